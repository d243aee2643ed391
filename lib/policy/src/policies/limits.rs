//! `resource_limits`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Window;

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
