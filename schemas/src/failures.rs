//! Failed runs, grouped by what went wrong.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Timestamp;

named_enum! {
    /// What the counts of failures can be split by.
    pub enum SplitBy {
        /// The agent's version.
        Version = "version",
        /// Where it ran.
        Environment = "environment",
        /// The first agent that acted.
        Agent = "agent",
    }
}

/// The reply of `GET /api/failures`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Failures {
    /// Largest first.
    pub groups: Vec<FailureGroup>,
    /// How many smaller groups were left out.
    pub more_groups: u64,
    /// How many runs match the filters, failed or not.
    pub runs: u64,
    /// How many of those failed.
    pub failed: u64,
    /// With `by`, each of its values, in the order in which they first ran.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub splits: Vec<Split>,
    /// Up to how many acknowledged events this does not reflect yet.
    pub behind: u64,
    /// The collectors that did not answer, whose latest events may be missing too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unanswered: Vec<String>,
}

/// The runs of one version, environment or agent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Split {
    /// Null for the runs that name none.
    pub name: Option<String>,
    /// How many there are.
    pub runs: u64,
    /// How many of them failed.
    pub failed: u64,
    /// How many have a verdict. One without may have failed its task unseen.
    pub judged: u64,
}

/// The runs that failed in one way.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FailureGroup {
    /// What went wrong, without ids and numbers. The filter `failure` takes it, and lists these runs.
    pub summary: String,
    /// How many runs.
    pub count: u64,
    /// When the first of them began.
    #[schemars(with = "Option<String>")]
    pub first: Option<Timestamp>,
    /// When the last began.
    #[schemars(with = "Option<String>")]
    pub last: Option<Timestamp>,
    /// The ids of the newest few.
    pub examples: Vec<String>,
    /// The count in each of some equal periods, from the first matching run to the last. Empty if runs have no times.
    pub trend: Vec<u64>,
    /// The count for each of `splits`, in the same order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub split_counts: Vec<u64>,
}
