//! OTLP as JSON, as exporters really write it: ids in hex or base64, enums by name or number, 64-bit
//! numbers in quotes or out of them, nulls for what is absent, and the field names of older versions.

use reach_schemas::Json;
use reach_schemas::json::tokens;
use reach_schemas::text::{one_line, without_position};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::logs::{LogGatherer, LogRecord, Logs};
use super::{
    Attribute, Attributes, Gatherer, Link, OtlpError, Resource, SPAN_ID_BYTES, Span, SpanError, SpanEvent,
    Spans, TRACE_ID_BYTES, id_from_text, required,
};

/// Reads an `ExportTraceServiceRequest` in JSON, or a Grafana Tempo download.
pub fn otlp_json(body: &[u8]) -> Result<Spans, OtlpError> {
    let text = String::from_utf8_lossy(body);
    let request: Request<'_> =
        serde_json::from_str(object_in(&text).ok_or(OtlpError::NotAnObject)?).map_err(not_otlp)?;
    let mut gatherer = Gatherer::default();
    for batch in request.resource_spans.into_iter().flatten() {
        let resource = Resource::new(attributes(batch.resource.and_then(|resource| resource.attributes)));
        let scopes = batch.scope_spans.into_iter().chain(batch.instrumentation_library_spans).flatten();
        for sent in scopes.flat_map(|scope| scope.spans.into_iter().flatten()) {
            let sent = serde_json::from_str(sent.get()).map_err(SpanError::from);
            gatherer.add(sent.and_then(span), &resource);
        }
    }
    Ok(gatherer.spans)
}

/// Reads an `ExportLogsServiceRequest` in JSON.
pub fn otlp_logs_json(body: &[u8]) -> Result<Logs, OtlpError> {
    let text = String::from_utf8_lossy(body);
    let request: LogsRequest<'_> =
        serde_json::from_str(object_in(&text).ok_or(OtlpError::NotLogs)?).map_err(not_otlp)?;
    let mut gatherer = LogGatherer::default();
    for batch in request.resource_logs.into_iter().flatten() {
        let resource = Resource::new(attributes(batch.resource.and_then(|resource| resource.attributes)));
        for sent in
            batch.scope_logs.into_iter().flatten().flat_map(|scope| scope.log_records.into_iter().flatten())
        {
            let sent = serde_json::from_str(sent.get()).map_err(SpanError::from);
            gatherer.add(sent.and_then(log_record), &resource);
        }
    }
    Ok(gatherer.finish())
}

fn object_in(text: &str) -> Option<&str> {
    Some(text.trim_start_matches('\u{feff}').trim_start()).filter(|text| text.starts_with('{'))
}

/// Reads a request inside the reply of Jaeger's or Tempo's query API.
pub(in crate::read) fn wrapped_otlp_json(text: &str) -> Result<Spans, OtlpError> {
    #[derive(Deserialize)]
    struct Reply<'a> {
        #[serde(borrow, alias = "trace")]
        result: &'a RawValue,
    }
    let spans =
        otlp_json(serde_json::from_str::<Reply<'_>>(text).map_err(not_otlp)?.result.get().as_bytes())?;
    if spans.sent.is_empty() && spans.rejected == 0 {
        return Err(OtlpError::NoSpans);
    }
    Ok(spans)
}

fn not_otlp(error: serde_json::Error) -> OtlpError {
    OtlpError::NotJson(without_position(&error))
}

type List<T> = Option<Vec<T>>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    #[serde(borrow, alias = "resource_spans", alias = "batches")]
    resource_spans: List<Batch<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Batch<'a> {
    #[serde(borrow)]
    resource: Option<SentResource<'a>>,
    #[serde(alias = "scope_spans")]
    scope_spans: List<Scope<'a>>,
    #[serde(alias = "instrumentation_library_spans")]
    instrumentation_library_spans: List<Scope<'a>>,
}

#[derive(Deserialize)]
struct SentResource<'a> {
    #[serde(borrow)]
    attributes: List<KeyValue<'a>>,
}

/// Its spans are read one by one, so that a bad one is rejected alone.
#[derive(Deserialize)]
struct Scope<'a> {
    #[serde(borrow)]
    spans: List<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SentSpan<'a> {
    #[serde(borrow, alias = "trace_id")]
    trace_id: Scalar<'a>,
    #[serde(alias = "span_id")]
    span_id: Scalar<'a>,
    #[serde(alias = "parent_span_id")]
    parent_span_id: Scalar<'a>,
    name: Scalar<'a>,
    #[serde(alias = "start_time_unix_nano")]
    start_time_unix_nano: Scalar<'a>,
    #[serde(alias = "end_time_unix_nano")]
    end_time_unix_nano: Scalar<'a>,
    attributes: List<KeyValue<'a>>,
    events: List<SentEvent<'a>>,
    links: List<SentLink<'a>>,
    status: Option<SentStatus<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SentLink<'a> {
    #[serde(borrow, alias = "trace_id")]
    trace_id: Scalar<'a>,
    #[serde(alias = "span_id")]
    span_id: Scalar<'a>,
    attributes: List<KeyValue<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SentEvent<'a> {
    #[serde(borrow)]
    name: Scalar<'a>,
    #[serde(alias = "time_unix_nano")]
    time_unix_nano: Scalar<'a>,
    attributes: List<KeyValue<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LogsRequest<'a> {
    #[serde(borrow, alias = "resource_logs")]
    resource_logs: List<LogsBatch<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LogsBatch<'a> {
    #[serde(borrow)]
    resource: Option<SentResource<'a>>,
    #[serde(alias = "scope_logs")]
    scope_logs: List<LogsScope<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LogsScope<'a> {
    #[serde(borrow, alias = "log_records")]
    log_records: List<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SentRecord<'a> {
    #[serde(borrow, alias = "trace_id")]
    trace_id: Scalar<'a>,
    #[serde(alias = "span_id")]
    span_id: Scalar<'a>,
    #[serde(alias = "event_name")]
    event_name: Scalar<'a>,
    #[serde(alias = "time_unix_nano")]
    time_unix_nano: Scalar<'a>,
    #[serde(alias = "observed_time_unix_nano")]
    observed_time_unix_nano: Scalar<'a>,
    body: Option<AnyValue<'a>>,
    attributes: List<KeyValue<'a>>,
}

#[derive(Default, Deserialize)]
struct SentStatus<'a> {
    #[serde(borrow)]
    code: Scalar<'a>,
    message: Scalar<'a>,
}

#[derive(Deserialize)]
struct KeyValue<'a> {
    #[serde(borrow)]
    key: Scalar<'a>,
    value: Option<AnyValue<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct AnyValue<'a> {
    #[serde(borrow, alias = "string_value")]
    string_value: Scalar<'a>,
    #[serde(alias = "bytes_value")]
    bytes_value: Scalar<'a>,
    #[serde(alias = "bool_value")]
    bool_value: Scalar<'a>,
    #[serde(alias = "int_value")]
    int_value: Scalar<'a>,
    #[serde(alias = "double_value")]
    double_value: Scalar<'a>,
    #[serde(alias = "array_value")]
    array_value: Option<Values<Option<AnyValue<'a>>>>,
    #[serde(alias = "kvlist_value")]
    kvlist_value: Option<Values<KeyValue<'a>>>,
}

#[derive(Deserialize)]
struct Values<T> {
    values: List<T>,
}

/// A string or a number, left as text so that no 64-bit value passes through a float.
pub(super) type Scalar<'a> = Option<&'a RawValue>;

pub(super) fn text(scalar: Scalar<'_>) -> String {
    match scalar.map(RawValue::get) {
        Some(quoted) if quoted.starts_with('"') => tokens(quoted).map(|token| token.unquoted()).collect(),
        other => other.unwrap_or_default().into(),
    }
}

/// A count of nanoseconds or microseconds. JavaScript writes large ones with an exponent.
pub(super) fn count(scalar: Scalar<'_>) -> Result<u64, SpanError> {
    let text = text(scalar);
    let inexact = || text.parse::<f64>().ok().filter(|number| (0.0..1.8e19).contains(number));
    let count = text.parse().ok().or_else(|| Some(inexact()? as u64)).or(text.is_empty().then_some(0));
    count.ok_or_else(|| SpanError::NotATime(one_line(&text, 40)))
}

fn span(sent: SentSpan<'_>) -> Result<Span, SpanError> {
    let status = sent.status.unwrap_or_default();
    let event = |event: SentEvent<'_>| SpanEvent {
        name: text(event.name),
        nanos: count(event.time_unix_nano).unwrap_or(0),
        attributes: attributes(event.attributes),
    };
    let link = |link: SentLink<'_>| {
        Link::from_text(&text(link.trace_id), &text(link.span_id), attributes(link.attributes))
    };
    Ok(Span {
        trace_id: required(id_from_text(&text(sent.trace_id), TRACE_ID_BYTES)?, "trace")?,
        id: required(id_from_text(&text(sent.span_id), SPAN_ID_BYTES)?, "span")?,
        parent_id: id_from_text(&text(sent.parent_span_id), SPAN_ID_BYTES)?,
        name: text(sent.name),
        start_nanos: count(sent.start_time_unix_nano)?,
        end_nanos: count(sent.end_time_unix_nano)?,
        failed: is_failure(&text(status.code)),
        status_message: text(status.message),
        attributes: attributes(sent.attributes),
        events: sent.events.into_iter().flatten().map(event).collect(),
        links: sent.links.into_iter().flatten().map(link).collect(),
    })
}

fn log_record(sent: SentRecord<'_>) -> Result<LogRecord, SpanError> {
    Ok(LogRecord {
        trace_id: id_from_text(&text(sent.trace_id), TRACE_ID_BYTES)?,
        span_id: id_from_text(&text(sent.span_id), SPAN_ID_BYTES)?,
        event_name: text(sent.event_name),
        nanos: count(sent.time_unix_nano)?,
        observed_nanos: count(sent.observed_time_unix_nano)?,
        body: attribute(sent.body),
        attributes: attributes(sent.attributes),
    })
}

/// Reads a status code, by number or by name. `None` if it is unset.
pub(super) fn is_failure(code: &str) -> Option<bool> {
    match code.to_ascii_uppercase().trim_start_matches("STATUS_CODE_") {
        "1" | "OK" => Some(false),
        "2" | "ERROR" => Some(true),
        _ => None,
    }
}

fn attributes(sent: List<KeyValue<'_>>) -> Attributes {
    sent.into_iter().flatten().map(|pair| (text(pair.key), attribute(pair.value))).collect()
}

/// serde has already refused values that nest too deep for this recursion.
fn attribute(sent: Option<AnyValue<'_>>) -> Attribute {
    let sent = sent.unwrap_or_default();
    if let Some(string) = sent.string_value.or(sent.bytes_value) {
        Attribute::Text(text(Some(string)))
    } else if let Some(exact) = sent.int_value.or(sent.bool_value) {
        let exact = text(Some(exact));
        Json::parse(&exact).map_or(Attribute::Text(exact), Attribute::Other)
    } else if sent.double_value.is_some() {
        let number = text(sent.double_value);
        number.parse().map_or(Attribute::Text(number), Attribute::double)
    } else if let Some(list) = sent.array_value {
        Attribute::list(list.values.into_iter().flatten().map(attribute))
    } else if let Some(map) = sent.kvlist_value {
        Attribute::map(attributes(map.values))
    } else {
        Attribute::Other(Json::default())
    }
}
