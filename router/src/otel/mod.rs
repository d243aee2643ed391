//! OpenTelemetry: trace context in and out, and events sent on as spans.

mod context;
mod export;
mod span;

pub use context::TraceContext;
pub(crate) use export::Exporter;
pub use export::OtelSettings;
