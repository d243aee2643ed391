//! OTLP as protobuf.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::logs::v1 as log_wire;
use opentelemetry_proto::tonic::trace::v1 as wire;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use prost::Message;
use reach_schemas::Json;

use super::logs::{LogGatherer, LogRecord, Logs};
use super::{
    Attribute, Attributes, Gatherer, Link, OtlpError, Resource, SPAN_ID_BYTES, Span, SpanError, SpanEvent,
    Spans, TRACE_ID_BYTES, id_from_bytes, required, to_fields,
};

/// Reads the bytes of an `ExportTraceServiceRequest`.
pub fn otlp_protobuf(body: &[u8]) -> Result<Spans, OtlpError> {
    let request = wire::TracesData::decode(body).map_err(OtlpError::NotProtobuf)?;
    Ok(otlp_request(request.resource_spans))
}

/// Reads the content of a request that has already been decoded.
pub fn otlp_request(resource_spans: Vec<wire::ResourceSpans>) -> Spans {
    let mut gatherer = Gatherer::default();
    for batch in resource_spans {
        let resource = Resource::new(attributes(batch.resource.unwrap_or_default().attributes));
        for sent in batch.scope_spans.into_iter().flat_map(|scope| scope.spans) {
            gatherer.add(span(sent), &resource);
        }
    }
    gatherer.spans
}

/// Reads the bytes of an `ExportLogsServiceRequest`.
pub fn otlp_logs_protobuf(body: &[u8]) -> Result<Logs, OtlpError> {
    let request = log_wire::LogsData::decode(body).map_err(OtlpError::NotProtobuf)?;
    let mut gatherer = LogGatherer::default();
    for batch in request.resource_logs {
        let resource = Resource::new(attributes(batch.resource.unwrap_or_default().attributes));
        for sent in batch.scope_logs.into_iter().flat_map(|scope| scope.log_records) {
            gatherer.add(log_record(sent), &resource);
        }
    }
    Ok(gatherer.finish())
}

fn log_record(sent: log_wire::LogRecord) -> Result<LogRecord, SpanError> {
    Ok(LogRecord {
        trace_id: id_from_bytes(&sent.trace_id, TRACE_ID_BYTES)?,
        span_id: id_from_bytes(&sent.span_id, SPAN_ID_BYTES)?,
        event_name: sent.event_name,
        nanos: sent.time_unix_nano,
        observed_nanos: sent.observed_time_unix_nano,
        body: attribute(sent.body.unwrap_or_default()),
        attributes: attributes(sent.attributes),
    })
}

fn span(sent: wire::Span) -> Result<Span, SpanError> {
    let status = sent.status.unwrap_or_default();
    let event = |event: wire::span::Event| SpanEvent {
        name: event.name,
        nanos: event.time_unix_nano,
        attributes: attributes(event.attributes),
    };
    let link = |link: wire::span::Link| Link {
        trace_id: id_from_bytes(&link.trace_id, TRACE_ID_BYTES).ok().flatten(),
        span_id: id_from_bytes(&link.span_id, SPAN_ID_BYTES).ok().flatten(),
        attributes: to_fields(attributes(link.attributes)),
    };
    Ok(Span {
        trace_id: required(id_from_bytes(&sent.trace_id, TRACE_ID_BYTES)?, "trace")?,
        id: required(id_from_bytes(&sent.span_id, SPAN_ID_BYTES)?, "span")?,
        parent_id: id_from_bytes(&sent.parent_span_id, SPAN_ID_BYTES)?,
        name: sent.name,
        start_nanos: sent.start_time_unix_nano,
        end_nanos: sent.end_time_unix_nano,
        failed: match status.code() {
            StatusCode::Unset => None,
            code => Some(code == StatusCode::Error),
        },
        status_message: status.message,
        attributes: attributes(sent.attributes),
        events: sent.events.into_iter().map(event).collect(),
        links: sent.links.into_iter().map(link).collect(),
    })
}

fn attributes(sent: Vec<KeyValue>) -> Attributes {
    sent.into_iter().map(|pair| (pair.key, attribute(pair.value.unwrap_or_default()))).collect()
}

/// prost has already refused values that nest too deep for this recursion.
fn attribute(sent: AnyValue) -> Attribute {
    match sent.value {
        Some(Value::StringValue(text)) => Attribute::Text(text),
        Some(Value::BoolValue(flag)) => Attribute::Other(Json::of(&flag)),
        Some(Value::IntValue(number)) => Attribute::Other(Json::of(&number)),
        Some(Value::DoubleValue(number)) => Attribute::double(number),
        Some(Value::BytesValue(bytes)) => Attribute::Text(STANDARD.encode(bytes)),
        Some(Value::ArrayValue(list)) => Attribute::list(list.values.into_iter().map(attribute)),
        Some(Value::KvlistValue(map)) => Attribute::map(attributes(map.values)),
        Some(Value::StringValueStrindex(_)) | None => Attribute::Other(Json::default()),
    }
}
