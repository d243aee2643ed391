//! Events as OpenTelemetry spans, and W3C trace context.
