//! The router's keys of `reach.yaml`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use reach_connectors::CredentialConfig;
use reach_policy::Window;
use reach_schemas::Timestamp;
use reach_schemas::event::LoopMode;
use reach_schemas::redact::RedactionSettings;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;

const fn seconds(count: u64) -> Window {
    Window(Duration::from_secs(count))
}

/// The router's keys of `reach.yaml`. `credentials`, `redaction` and `intent` are reloaded; the rest is read at the start.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// Secrets, by the alias that tools use.
    pub credentials: BTreeMap<String, CredentialConfig>,
    /// What to mask beyond the built-in rules.
    pub redaction: RedactionSettings,
    /// Where events also go, as OpenTelemetry spans.
    pub otel: Option<crate::otel::OtelSettings>,
    /// Who is told of what.
    pub alerts: Vec<AlertRule>,
    /// The limits that hold whatever the policies say.
    pub guards: GuardSettings,
    /// How a request in words finds its tool.
    pub intent: reach_intent::IntentSettings,
    /// Shows and runs only tools that change nothing.
    pub read_only: bool,
    /// A `postgres://` address, for state that several gateways share. By default, SQLite in the data folder.
    pub state_url: Option<String>,
    /// The file of the key that encrypts outcomes and waiting arguments in the state, relative to the configuration
    /// folder. By default it is in the data folder, and replicas hand it to one another.
    pub state_key_file: Option<PathBuf>,
    /// How long the state may keep outcomes and waiting arguments. The collector reads the same key.
    #[schemars(skip)]
    pub retention: Retention,
    /// The address at which workers reach the gateway with their callbacks.
    pub public_url: Option<String>,
    /// The model of `reach ask`.
    #[cfg(feature = "models")]
    pub model: Option<reach_models::ModelSettings>,
}

/// How long data may be kept. By default, for ever.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Retention {
    /// Arguments and results go after this long, such as `90d`.
    pub payloads: Option<jiff::Span>,
    /// Whole records go after this long, and their payloads with them.
    pub records: Option<jiff::Span>,
}

impl Retention {
    /// What began at or before this time has expired.
    pub(crate) fn cutoff(&self) -> Option<Timestamp> {
        let ago = |span: &jiff::Span| {
            Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::UTC).checked_sub(span.abs()).ok()
        };
        [&self.payloads, &self.records]
            .into_iter()
            .flatten()
            .filter_map(ago)
            .map(|time| time.timestamp())
            .max()
    }

    /// The given time, or the retention if that is shorter.
    pub fn limit(&self, wanted: Duration) -> Duration {
        self.cutoff()
            .map_or(wanted, |cutoff| wanted.min(Timestamp::now().duration_since(cutoff).unsigned_abs()))
    }
}

/// The limits that hold whatever the policies say.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GuardSettings {
    /// Calls a minute, in all.
    pub rate_per_minute: Option<u32>,
    /// Calls a minute for each user.
    pub user_rate_per_minute: Option<u32>,
    /// Calls at once to a tool that sets no limit of its own.
    pub concurrency: u32,
    /// The time for a call, retries included, to a tool that sets none of its own.
    pub timeout_ms: u64,
    /// The size at which a result is cut for the caller.
    pub max_result_bytes: usize,
    /// How many times a task may be handed on.
    pub delegation_depth: u32,
    /// Calls in one trace.
    pub calls_per_trace: Option<u64>,
    /// What happens to a call in a loop, unless its tool says otherwise.
    pub loops: LoopMode,
    /// How long paced polling may go on before it counts as a loop.
    pub poll_budget: Window,
    /// When a failing tool is rested.
    pub breaker: BreakerSettings,
    /// How long a finished call's idempotency key and outcome are kept.
    pub keep_keys: Window,
    /// How long a conversation keeps a grant or an extended approval.
    pub keep_grants: Window,
    /// How long a request waits for an approver.
    pub approval_expiry: Window,
    /// How long work may be pending before an alert, unless its tool says otherwise.
    pub stuck_after: Window,
    /// How many bytes of events may wait for the collector before calls are refused.
    pub max_spool_bytes: u64,
}

impl Default for GuardSettings {
    fn default() -> Self {
        Self {
            rate_per_minute: None,
            user_rate_per_minute: None,
            concurrency: 1024,
            timeout_ms: 30_000,
            max_result_bytes: 256 << 10,
            delegation_depth: 5,
            calls_per_trace: None,
            loops: LoopMode::Refuse,
            poll_budget: seconds(HOUR),
            breaker: BreakerSettings::default(),
            keep_keys: seconds(7 * 24 * HOUR),
            keep_grants: seconds(24 * HOUR),
            approval_expiry: seconds(24 * HOUR),
            stuck_after: seconds(15 * MINUTE),
            max_spool_bytes: 8 << 30,
        }
    }
}

/// When a failing tool is rested.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BreakerSettings {
    /// The failed calls that are tolerated. One more opens the breaker.
    pub failures: u16,
    /// The time in which they are counted.
    pub within: Window,
    /// The time until one call is let through as a probe.
    pub rest: Window,
}

impl Default for BreakerSettings {
    fn default() -> Self {
        Self { failures: 5, within: seconds(10), rest: seconds(10) }
    }
}

/// One webhook, and what it is told of.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AlertRule {
    /// What it is told of.
    pub events: Vec<AlertKind>,
    /// Where each alert is posted, as JSON.
    #[schemars(with = "String")]
    pub webhook: url::Url,
}

/// Something that a person should hear of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AlertKind {
    /// A call waits for an approver.
    Approval,
    /// A result has not come, or a write's outcome is unknown.
    PendingStuck,
    /// The loop guard refused a call.
    Loop,
    /// A tool is being rested.
    BreakerOpen,
    /// An agent was denied a tool.
    Denials,
    /// An upstream has changed a tool, which is withheld until someone accepts the change.
    ToolChanged,
}
