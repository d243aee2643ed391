//! The same calls as reach events, OTLP spans and Zipkin spans.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, Status, status::StatusCode};
use prost::Message;

use crate::payloads::{SampleCall, SampleCalls};

#[derive(Clone, Copy)]
pub(crate) enum Format {
    Events,
    Otlp,
    Zipkin,
}

impl Format {
    pub(crate) fn path(self) -> &'static str {
        match self {
            Self::Events => "/v1/events",
            Self::Otlp => "/v1/traces",
            Self::Zipkin => "/api/v2/spans",
        }
    }

    pub(crate) fn content_type(self) -> &'static str {
        match self {
            Self::Events => "application/x-ndjson",
            Self::Otlp | Self::Zipkin => "application/x-protobuf",
        }
    }

    /// The bodies of the requests that carry these calls, made as they are asked for.
    pub(crate) fn bodies(
        self,
        calls: &SampleCalls,
        numbers: Range<usize>,
        per_request: usize,
    ) -> impl Iterator<Item = Bytes> {
        let end = numbers.end;
        numbers.step_by(per_request).map(move |first| {
            let batch = (first..end.min(first + per_request)).map(|number| calls.get(number));
            match self {
                Self::Events => batch.map(|call| event_line(&call)).collect::<String>().into(),
                Self::Otlp => otlp_request(batch.map(otlp_span).collect()),
                Self::Zipkin => {
                    ZipkinSpans { spans: batch.map(zipkin_span).collect() }.encode_to_vec().into()
                }
            }
        })
    }
}

pub(crate) fn event_line(call: &SampleCall) -> String {
    let SampleCall { time, agent, user, tool, args, result, .. } = call;
    let (trace_id, id, duration_ms) =
        (hex::encode(call.trace_id), hex::encode(call.id), call.micros as f64 / 1000.0);
    let status = if call.failed { "error" } else { "success" };
    format!(
        "{{\"trace_id\":\"{trace_id}\",\"event_id\":\"{id}\",\"time\":\"{time}\",\"agent_id\":\"{agent}\",\
         \"user_id\":\"{user}\",\"tool\":\"{tool}\",\"status\":\"{status}\",\"duration_ms\":{duration_ms},\
         \"input_snapshot\":{args},\"output_snapshot\":{result}}}\n"
    )
}

fn attributes(call: SampleCall) -> impl Iterator<Item = (String, String)> {
    let attributes = [
        ("gen_ai.operation.name", "execute_tool".into()),
        ("gen_ai.tool.name", call.tool),
        ("gen_ai.agent.name", call.agent),
        ("user.id", call.user),
        ("gen_ai.tool.call.arguments", call.args),
        ("gen_ai.tool.call.result", call.result),
    ];
    attributes.into_iter().map(|(key, value)| (key.into(), value))
}

fn otlp_span(call: SampleCall) -> Span {
    let start = call.time.as_nanosecond() as u64;
    let code = if call.failed { StatusCode::Error } else { StatusCode::Ok };
    Span {
        trace_id: call.trace_id.into(),
        span_id: call.id.into(),
        name: format!("execute_tool {}", call.tool),
        start_time_unix_nano: start,
        end_time_unix_nano: start + call.micros * 1000,
        status: Some(Status { code: code.into(), ..Status::default() }),
        attributes: otlp_attributes(attributes(call)),
        ..Span::default()
    }
}

pub(crate) fn otlp_attributes(texts: impl IntoIterator<Item = (impl Into<String>, String)>) -> Vec<KeyValue> {
    let text = |value| Some(AnyValue { value: Some(any_value::Value::StringValue(value)) });
    texts
        .into_iter()
        .map(|(key, value)| KeyValue { key: key.into(), value: text(value), ..KeyValue::default() })
        .collect()
}

pub(crate) fn otlp_request(spans: Vec<Span>) -> Bytes {
    let scope_spans = vec![ScopeSpans { spans, ..ScopeSpans::default() }];
    let resource_spans = vec![ResourceSpans { scope_spans, ..ResourceSpans::default() }];
    ExportTraceServiceRequest { resource_spans }.encode_to_vec().into()
}

#[derive(Message)]
struct ZipkinSpans {
    #[prost(message, repeated, tag = "1")]
    spans: Vec<ZipkinSpan>,
}

#[derive(Message)]
struct ZipkinSpan {
    #[prost(bytes, tag = "1")]
    trace_id: Vec<u8>,
    #[prost(bytes, tag = "3")]
    id: Vec<u8>,
    #[prost(string, tag = "5")]
    name: String,
    #[prost(fixed64, tag = "6")]
    timestamp: u64,
    #[prost(uint64, tag = "7")]
    duration: u64,
    #[prost(message, optional, tag = "8")]
    local_endpoint: Option<ZipkinEndpoint>,
    #[prost(btree_map = "string, string", tag = "11")]
    tags: BTreeMap<String, String>,
}

#[derive(Message)]
struct ZipkinEndpoint {
    #[prost(string, tag = "1")]
    service_name: String,
    /// Jaeger fails on an endpoint that has none.
    #[prost(bytes, tag = "2")]
    ipv4: Vec<u8>,
}

fn zipkin_span(call: SampleCall) -> ZipkinSpan {
    ZipkinSpan {
        trace_id: call.trace_id.into(),
        id: call.id.into(),
        name: format!("execute_tool {}", call.tool),
        timestamp: call.time.as_microsecond() as u64,
        duration: call.micros,
        local_endpoint: Some(ZipkinEndpoint { service_name: call.agent.clone(), ipv4: vec![127, 0, 0, 1] }),
        tags: call
            .failed
            .then(|| ("error".into(), "true".into()))
            .into_iter()
            .chain(attributes(call))
            .collect(),
    }
}
