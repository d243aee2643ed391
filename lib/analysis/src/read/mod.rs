//! Readers: reach events, OTLP, Jaeger downloads and chat transcripts, each told apart by its content.

mod file;
pub(crate) mod frameworks;
mod message;
mod record;
mod spans;
mod split;
mod transcript;

pub use file::{Events, ReadError, events};
pub(crate) use spans::{AGENT_OPERATION, SERVICE_NAME, SPAN_NAME};
pub use spans::{
    Logs, OtlpError, Spans, otlp_json, otlp_logs_json, otlp_logs_protobuf, otlp_protobuf, otlp_request,
};
pub use split::{RecordError, records, records_by_line};
pub(crate) use transcript::PARALLEL;
