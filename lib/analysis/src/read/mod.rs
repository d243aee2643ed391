//! Readers: reach events, OTLP, Jaeger downloads and chat transcripts, each told apart by its content.

mod file;
mod record;
mod spans;
mod split;
mod transcript;

pub use file::{Events, ReadError, events};
pub(crate) use spans::{AGENT_OPERATION, SERVICE_NAME, SPAN_NAME};
pub use spans::{OtlpError, Spans, otlp_json, otlp_protobuf, otlp_request};
pub use split::records;
pub(crate) use transcript::PARALLEL;

/// serde's message without its position, which counts from the start of a record and not of the file.
fn without_position(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    reach_schemas::text::one_line(cause, 300)
}
