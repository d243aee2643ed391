//! Readers of other programs' files, each told apart by its content. `formats.rs` has the table of them.

#[cfg(feature = "archives")]
mod archive;
mod file;
mod folder;
mod formats;
pub(crate) mod frameworks;
pub(crate) mod labels;
pub(crate) mod message;
mod non_finite;
mod output;
mod record;
mod runs;
mod spans;
mod split;
mod sub_agents;

pub use file::{Events, events};
pub use folder::Input;
pub use output::{ReadError, Reader};
pub(crate) use runs::{FOLLOWED_BY, PARALLEL, TOTALS, UNANSWERED};
pub(crate) use spans::{AGENT_OPERATION, RESOURCE, SERVICE_NAME, SPAN_NAME};
pub use spans::{
    Logs, MessageList, OtlpError, Sent, Spans, otlp_json, otlp_logs_json, otlp_logs_protobuf, otlp_protobuf,
    otlp_request,
};
pub use split::{RecordError, records, records_by_line};
