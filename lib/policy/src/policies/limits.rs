//! `resource_limits`.

use std::collections::BTreeMap;

use reach_schemas::Object;
use reach_schemas::json::exact;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Tool, Window};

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

/// What one call adds to one count or sum.
#[derive(Debug, Clone, PartialEq)]
pub struct Cost {
    /// `max_calls`, or `max_sum.` and the argument.
    pub limit: String,
    /// How much the call adds.
    pub amount: f64,
    /// The greatest total.
    pub max: f64,
}

/// An argument that `max_sum` names is missing, negative or not a number.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{field}` counts against a budget, so it must be a number, 0 or more.")]
pub struct NotAnAmount {
    pub(crate) field: String,
}

impl ResourceLimits {
    /// What a call adds to `max_calls` and to each sum. A sum of an argument that the tool lacks is left out.
    pub fn costs(&self, tool: &Tool, args: &Object) -> Result<Vec<Cost>, NotAnAmount> {
        let count =
            self.max_calls.map(|max| Cost { limit: "max_calls".into(), amount: 1.0, max: max as f64 });
        let mut costs = Vec::from_iter(count);
        for (field, &max) in &self.max_sum {
            let mut names = field.split('.');
            let first = names.next().unwrap_or_default();
            if tool.schema()["properties"].get(first).is_none() && !args.contains_key(first) {
                continue;
            }
            let value = names.fold(args.get(first), |value, name| value?.get(name));
            let as_float = |value: &Value| value.as_f64().or_else(|| exact::digits(value)?.parse().ok());
            let amount = value.and_then(as_float).filter(|amount| *amount >= 0.0);
            let amount = amount.ok_or_else(|| NotAnAmount { field: field.clone() })?;
            costs.push(Cost { limit: format!("max_sum.{field}"), amount, max });
        }
        Ok(costs)
    }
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
