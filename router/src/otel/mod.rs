//! OpenTelemetry: trace context in and out, and events sent on as spans.

mod export;
mod span;

pub(crate) use export::Exporter;
pub use export::OtelSettings;
pub use reach_connectors::TraceContext;
