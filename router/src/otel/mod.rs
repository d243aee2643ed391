//! OpenTelemetry: trace context in and out, and events sent on as spans.

mod export;
mod otlp;
mod settings;
mod span;

pub(crate) use export::Exporter;
pub use reach_connectors::TraceContext;
pub use settings::OtelSettings;
