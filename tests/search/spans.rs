//! Builds OTLP requests.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::logs::v1::{LogRecord, LogsData, ResourceLogs, ScopeLogs};
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};
use prost::Message;

/// The trace whose id is this byte 16 times, as the API names it.
pub(super) fn trace_id(trace: u8) -> String {
    format!("{trace:02x}").repeat(16)
}

/// A span whose id is the byte `id` 8 times, and which starts `id` seconds into its trace. Parent 0 is none.
pub(super) fn span(trace: u8, id: u8, parent: u8, attributes: &[(&str, &str)]) -> Span {
    let start = 1_790_000_000_000_000_001 + u64::from(id) * 1_000_000_000;
    Span {
        trace_id: vec![trace; 16],
        span_id: vec![id; 8],
        parent_span_id: if parent == 0 { Vec::new() } else { vec![parent; 8] },
        name: format!("span-{id}"),
        start_time_unix_nano: start,
        end_time_unix_nano: start + 1_000_000,
        attributes: key_values(attributes),
        ..Span::default()
    }
}

fn key_values(attributes: &[(&str, &str)]) -> Vec<KeyValue> {
    let attribute = |&(key, value): &(&str, &str)| KeyValue {
        key: key.into(),
        value: Some(AnyValue { value: Some(any_value::Value::StringValue(value.into())) }),
        ..KeyValue::default()
    };
    attributes.iter().map(attribute).collect()
}

/// A log record that is written as the span with these ids starts. Trace 0 is none.
pub(super) fn log_record(trace: u8, span_id: u8, name: &str, attributes: &[(&str, &str)]) -> LogRecord {
    let Span { trace_id, span_id, start_time_unix_nano, attributes, .. } =
        span(trace, span_id, 0, attributes);
    let time_unix_nano = start_time_unix_nano;
    LogRecord {
        trace_id,
        span_id,
        time_unix_nano,
        event_name: name.into(),
        attributes,
        ..LogRecord::default()
    }
}

pub(super) fn logs_request(log_records: Vec<LogRecord>) -> Vec<u8> {
    let scope_logs = vec![ScopeLogs { log_records, ..ScopeLogs::default() }];
    LogsData { resource_logs: vec![ResourceLogs { scope_logs, ..ResourceLogs::default() }] }.encode_to_vec()
}

/// A call of the tool `stock.check`.
pub(super) fn tool_span(trace: u8, id: u8, parent: u8, arguments: Option<&str>, result: &str) -> Span {
    let mut attributes = vec![
        ("gen_ai.operation.name", "execute_tool"),
        ("gen_ai.tool.name", "stock.check"),
        ("gen_ai.tool.call.result", result),
    ];
    attributes.extend(arguments.map(|arguments| ("gen_ai.tool.call.arguments", arguments)));
    span(trace, id, parent, &attributes)
}

pub(super) fn request(spans: Vec<Span>) -> Vec<u8> {
    let scope_spans = vec![ScopeSpans { spans, ..ScopeSpans::default() }];
    let resource_spans = vec![ResourceSpans { scope_spans, ..ResourceSpans::default() }];
    ExportTraceServiceRequest { resource_spans }.encode_to_vec()
}

/// Gzip, with each half of the bytes as a member of its own.
pub(super) fn gzip_in_two_members(bytes: &[u8]) -> Vec<u8> {
    let member = |half: &[u8]| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(half).unwrap();
        encoder.finish().unwrap()
    };
    bytes.chunks(bytes.len().div_ceil(2)).flat_map(member).collect()
}

/// About a megabyte of gzip that inflates to 200 MiB.
pub(super) fn bomb() -> Vec<u8> {
    gzip_in_two_members(&vec![0; 1 << 20]).repeat(200)
}
