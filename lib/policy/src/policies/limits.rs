//! `resource_limits`.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ConfigError;

/// How much use a policy permits.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ResourceLimits {
    /// The most calls a minute.
    pub rate_per_minute: Option<u32>,
    /// The most records of a result that the caller gets.
    pub max_records: Option<usize>,
    /// The most calls at once.
    pub concurrency: Option<u32>,
    /// How long a call may take.
    pub timeout_ms: Option<u64>,
    /// Whom the rate, the count and the sums are kept for; by default all callers together.
    pub per: Option<Per>,
    /// The most calls within `window`.
    pub max_calls: Option<u64>,
    /// The greatest total of each of these arguments within `window`.
    pub max_sum: BTreeMap<String, f64>,
    /// The span that `max_calls` and `max_sum` cover, such as `90m` or `1d`.
    pub window: Option<Window>,
}

/// Whom a limit is kept for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Per {
    /// Each user.
    User,
    /// Each agent.
    Agent,
}

/// A span of time, such as `90m` or `1d`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Window(pub Duration);

impl TryFrom<String> for Window {
    type Error = ConfigError;

    fn try_from(text: String) -> Result<Self, ConfigError> {
        let span =
            text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        let length = span.ok().filter(|length| length.is_positive()).map(|length| length.unsigned_abs());
        length.map(Self).ok_or_else(|| {
            ConfigError::new(format!("`{text}` is not a span; write one such as 90s, 15m, 24h or 30d"))
        })
    }
}

impl From<Window> for String {
    fn from(window: Window) -> Self {
        format!("{:#}", jiff::SignedDuration::try_from(window.0).unwrap_or(jiff::SignedDuration::MAX))
    }
}
