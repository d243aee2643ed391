//! Spans whose `attributes` are a plain object: Phoenix's exports, OpenTelemetry's console exporters, AWS AgentCore.
//! Log records in the same form may be mixed in.

use reach_schemas::json::{Fields, View};

use super::exported::{attribute, attributes, id, nanos};
use super::json::is_failure;
use super::logs::{LogGatherer, LogRecord};
use super::{
    Attribute, Attributes, Gatherer, Link, Resource, Span, SpanError, SpanEvent, otlp_json, to_fields,
};
use crate::read::output::{Output, Stream};

const TRACE_ID: &[&str] = &["context.trace_id", "trace_id", "traceId"];
const SPAN_ID: &[&str] = &["context.span_id", "span_id", "spanId"];
const START: &[&str] = &["start_time", "startTimeUnixNano", "start_time_unix_nano", "startTime", "timestamp"];
const END: &[&str] = &["end_time", "endTimeUnixNano", "end_time_unix_nano", "endTime"];
/// The fields in which CloudWatch's exports wrap a record, as an object or as text.
const WRAPPERS: &[&str] = &["raw_otel_json", "@message"];
/// Phoenix nests attributes by the dots in their names. These last words name one whose own value is structured.
const STRUCTURED: &str = "arguments definitions invocation_parameters json_schema messages metadata parameters result \
    system_instructions value variables";
const MAX_DEPTH: usize = 10;

pub(in crate::read) fn is_record(fields: &Fields<'_>) -> bool {
    let is_span =
        fields.has("name") && fields.any(START).is_some() && ids(fields).iter().all(Option::is_some);
    is_span
        || is_log_record(fields)
        || fields.any(WRAPPERS).is_some_and(|inner| inner.get().contains("spanId"))
}

fn is_log_record(fields: &Fields<'_>) -> bool {
    fields.has("body")
        && ["severityNumber", "severity_number", "observedTimeUnixNano", "spanId"]
            .iter()
            .any(|name| fields.has(name))
}

/// The trace's id and the span's.
fn ids<'a>(fields: &Fields<'a>) -> [Option<View<'a>>; 2] {
    let context = fields.object("context");
    let own = fields.get("id").filter(|_| fields.has("duration") && fields.has("attributes"));
    [context.any(TRACE_ID).or(fields.any(TRACE_ID)), context.any(SPAN_ID).or(fields.any(SPAN_ID)).or(own)]
}

#[derive(Default)]
pub(in crate::read) struct FlatSpans;

impl Stream for FlatSpans {
    fn add(&mut self, text: &str, fields: &Fields<'_>, output: &mut Output<'_>) -> bool {
        let inner = fields.any(WRAPPERS).map(View::to_text);
        let inner_fields = inner.as_deref().and_then(|inner| Fields::parse(inner).ok());
        let (text, fields) = (inner.as_deref().unwrap_or(text), inner_fields.as_ref().unwrap_or(fields));
        if !is_record(fields) {
            return false;
        }
        if fields.get("attributes").is_some_and(View::is_array) {
            output.spans(otlp_json(
                format!(r#"{{"resourceSpans":[{{"scopeSpans":[{{"spans":[{text}]}}]}}]}}"#).as_bytes(),
            ));
            return true;
        }
        let resource = fields.object("resource");
        let resource = resource.get("attributes").map_or(resource, View::fields);
        let resource = Resource::new(attributes(&resource));
        if is_log_record(fields) {
            let mut gatherer = LogGatherer::default();
            gatherer.add(log_record(fields), &resource);
            output.logs(Ok(gatherer.finish()));
        } else {
            let mut gatherer = Gatherer::default();
            gatherer.add(span(fields), &resource);
            output.spans(Ok(gatherer.spans));
        }
        true
    }

    fn finish(&mut self, _: &mut Output<'_>) {}
}

fn log_record(fields: &Fields<'_>) -> Result<LogRecord, SpanError> {
    let [trace_id, span_id] = ids(fields).map(id);
    Ok(LogRecord {
        trace_id,
        span_id,
        event_name: fields.any(&["eventName", "event_name"]).map(View::to_text).unwrap_or_default().into(),
        nanos: nanos(fields.any(&["timeUnixNano", "timestamp"]))?,
        observed_nanos: nanos(fields.any(&["observedTimeUnixNano", "observed_timestamp"]))?,
        body: fields.get("body").map_or(Attribute::Text(String::new()), attribute),
        attributes: attributes(&fields.object("attributes")),
    })
}

fn span(fields: &Fields<'_>) -> Result<Span, SpanError> {
    let [trace, own] = ids(fields);
    let parent = fields.any(&["parent_id", "parentSpanId", "parent_span_id", "parentId"]);
    let parent = parent.or(fields.object("parentSpanContext").any(SPAN_ID));
    let mut span =
        Span::exported([trace, own, parent], [fields.any(START), fields.any(END)], fields.get("name"))?;
    // JavaScript's console exporter gives a duration in microseconds.
    if let Some(micros) = fields.get("duration").and_then(View::as_f64).filter(|_| span.end_nanos == 0) {
        span.end_nanos = span.start_nanos.saturating_add((micros * 1e3) as u64);
    }
    let status = fields.object("status");
    let code = status.any(&["status_code", "code"]).or(fields.any(&["status_code", "statusCode", "status"]));
    span.failed = code.and_then(|code| is_failure(&code.to_text()));
    let message =
        status.any(&["description", "message"]).or(fields.any(&["status_message", "statusMessage"]));
    span.status_message = message.map(View::to_text).unwrap_or_default().into();

    let sent = fields.get("attributes").map(View::to_text).unwrap_or_default();
    let nested = Fields::parse(&sent).unwrap_or_default();
    let columns = fields.iter().filter_map(|(name, value)| Some((name.strip_prefix("attributes.")?, value)));
    for (name, value) in nested.iter().chain(columns) {
        flatten(name.into(), value, MAX_DEPTH, &mut span.attributes);
    }
    if !span.attributes.contains_key("openinference.span.kind") {
        span.set(
            "openinference.span.kind",
            fields.get("span_kind").filter(|kind| kind.get() != "\"UNKNOWN\""),
        );
    }
    let event = |event: &Fields<'_>| SpanEvent {
        name: event.str("name").unwrap_or_default().into(),
        nanos: nanos(event.any(&["timestamp", "timeUnixNano", "time_unix_nano"])).unwrap_or(0),
        attributes: attributes(&event.object("attributes")),
    };
    span.events = fields.objects("events").iter().map(event).collect();
    let link = |link: &Fields<'_>| {
        let [trace_id, span_id] = ids(link).map(id);
        Link { trace_id, span_id, attributes: to_fields(attributes(&link.object("attributes"))) }
    };
    span.links = fields.objects("links").iter().map(link).collect();
    Ok(span)
}

fn flatten(name: String, value: View<'_>, depth: usize, attributes: &mut Attributes) {
    let is_leaf = depth == 0 || STRUCTURED.split(' ').any(|word| name.rsplit('.').next() == Some(word));
    let items = if is_leaf { Vec::new() } else { value.items() };
    if !is_leaf && value.is_object() {
        for (key, inner) in value.fields().iter() {
            flatten(format!("{name}.{key}"), inner, depth - 1, attributes);
        }
    } else if items.first().is_some_and(|first| first.is_object()) {
        for (place, item) in items.into_iter().enumerate() {
            flatten(format!("{name}.{place}"), item, depth - 1, attributes);
        }
    } else if !value.is_null() {
        attributes.insert(name, attribute(value));
    }
}
