//! OpenTelemetry: trace context in and out, and events sent on as spans.

mod context;

pub use context::TraceContext;
