//! The JSON that Jaeger's web page downloads.

use std::collections::BTreeMap;
use std::sync::Arc;

use reach_schemas::Json;
use reach_schemas::text::without_position;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::{Scalar, count, is_failure, text};
use super::{
    Attribute, Attributes, Gatherer, Link, OtlpError, Resource, SERVICE_NAME, SPAN_ID_BYTES, Span, SpanError,
    SpanEvent, Spans, TRACE_ID_BYTES, id_from_text, required,
};

/// A download, which lists traces under `data`, or one trace by itself.
#[derive(Deserialize)]
struct Document<'a> {
    #[serde(borrow)]
    data: Option<Vec<Document<'a>>>,
    spans: Option<Vec<&'a RawValue>>,
    processes: Option<BTreeMap<String, Process>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Process {
    service_name: Option<String>,
    tags: Tags,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SentSpan<'a> {
    #[serde(borrow, rename = "traceID")]
    trace_id: Scalar<'a>,
    #[serde(rename = "spanID")]
    span_id: Scalar<'a>,
    #[serde(rename = "parentSpanID")]
    parent_span_id: Scalar<'a>,
    #[serde(rename = "processID")]
    process_id: Scalar<'a>,
    operation_name: Scalar<'a>,
    references: Option<Vec<Reference<'a>>>,
    start_time: Scalar<'a>,
    duration: Scalar<'a>,
    tags: Tags,
    logs: Option<Vec<Log<'a>>>,
}

#[derive(Deserialize)]
struct Reference<'a> {
    #[serde(borrow, rename = "refType")]
    kind: Scalar<'a>,
    #[serde(rename = "traceID")]
    trace_id: Scalar<'a>,
    #[serde(rename = "spanID")]
    span_id: Scalar<'a>,
}

#[derive(Deserialize)]
struct Log<'a> {
    #[serde(borrow)]
    timestamp: Scalar<'a>,
    fields: Tags,
}

type Tags = Option<Vec<Tag>>;

#[derive(Deserialize)]
struct Tag {
    key: String,
    #[serde(default)]
    value: Json,
}

pub(in crate::read) fn jaeger(text: &str) -> Result<Spans, OtlpError> {
    let not_jaeger = |cause: &str| OtlpError::NotJaeger(cause.into());
    let mut document: Document<'_> =
        serde_json::from_str(text).map_err(|error| not_jaeger(&without_position(&error)))?;
    let mut gatherer = Gatherer::default();
    for trace in document.data.take().unwrap_or_else(|| vec![document]) {
        let processes = trace.processes.into_iter().flatten();
        let resources: BTreeMap<String, Arc<Resource>> =
            processes.map(|(id, process)| (id, resource(process))).collect();
        for sent in trace.spans.ok_or_else(|| not_jaeger("a trace has no `spans`"))? {
            let sent = serde_json::from_str::<SentSpan<'_>>(sent.get()).map_err(SpanError::from);
            let resource = sent.as_ref().ok().and_then(|sent| resources.get(&self::text(sent.process_id)));
            gatherer.add(sent.and_then(span), resource.unwrap_or(&Arc::default()));
        }
    }
    Ok(gatherer.spans)
}

fn resource(process: Process) -> Arc<Resource> {
    let mut resource = attributes(process.tags);
    resource.extend(process.service_name.map(|name| (SERVICE_NAME.into(), Attribute::Text(name))));
    Resource::new(resource)
}

fn span(sent: SentSpan<'_>) -> Result<Span, SpanError> {
    let nanos = |micros: Scalar<'_>| count(micros).map(|micros| micros.saturating_mul(1000));
    let references = sent.references.unwrap_or_default();
    let in_trace = references
        .iter()
        .filter(|other| other.trace_id.is_none() || text(other.trace_id) == text(sent.trace_id));
    let parent = in_trace.min_by_key(|other| text(other.kind) != "CHILD_OF").map(|other| other.span_id);
    let mut tags = attributes(sent.tags);
    let mut take = |name: &str| tags.remove(name).map(Attribute::into_text).unwrap_or_default();
    let (code, is_error, status_message) =
        (take("otel.status_code"), take("error"), take("otel.status_description"));
    let event = |log: Log<'_>| {
        let mut attributes = attributes(log.fields);
        let name = attributes.remove("event").map(Attribute::into_text).unwrap_or_default();
        SpanEvent { name, nanos: nanos(log.timestamp).unwrap_or(0), attributes }
    };
    let link = |other: &Reference<'_>| {
        Link::from_text(&text(other.trace_id), &text(other.span_id), Attributes::new())
    };
    let others =
        references.iter().filter(|other| parent.is_none_or(|parent| text(parent) != text(other.span_id)));
    Ok(Span {
        trace_id: required(id_from_text(&text(sent.trace_id), TRACE_ID_BYTES)?, "trace")?,
        id: required(id_from_text(&text(sent.span_id), SPAN_ID_BYTES)?, "span")?,
        parent_id: id_from_text(&text(parent.unwrap_or(sent.parent_span_id)), SPAN_ID_BYTES)?,
        name: text(sent.operation_name),
        start_nanos: nanos(sent.start_time)?,
        end_nanos: nanos(sent.start_time)?.saturating_add(nanos(sent.duration)?),
        failed: if is_error == "true" { Some(true) } else { is_failure(&code) },
        status_message,
        attributes: tags,
        events: sent.logs.into_iter().flatten().map(event).collect(),
        links: others.map(link).collect(),
    })
}

fn attributes(tags: Tags) -> Attributes {
    let attribute = |value: Json| match value.as_str() {
        Some(text) => Attribute::Text(text.into_owned()),
        None => Attribute::Other(value),
    };
    tags.into_iter().flatten().map(|tag| (tag.key, attribute(tag.value))).collect()
}
