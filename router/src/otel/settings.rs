//! `otel` in `reach.yaml`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

/// Where events also go, as OpenTelemetry spans.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OtelSettings {
    /// An OTLP/HTTP receiver, such as `http://127.0.0.1:4318`. `/v1/traces` is added unless it ends in `/traces`.
    /// Without it, `OTEL_EXPORTER_OTLP_ENDPOINT` says where.
    #[serde(default)]
    pub endpoint: String,
    /// Headers sent with every request. Secrets belong in `credentials`.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// The alias of the receiver's key.
    pub credentials: Option<String>,
    /// The `service.name`; by default `OTEL_SERVICE_NAME`, or else `agent-reach`.
    pub service_name: Option<String>,
    /// Also send arguments, results, errors and explanations, redacted as in events. Erasure cannot reach them there.
    #[serde(default)]
    pub content: bool,
}
