//! Queries over traces, and their replies.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Chain, Status, Timestamp, UnknownName};

/// The query of `GET /api/traces`. Times are RFC 3339, a date, or a span such as `7d`. A name that ends in `*`
/// stands for all that start so.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TraceFilter {
    /// Only traces that ended so. `failed` and `ok` will do for `error` and `success`.
    #[serde(deserialize_with = "status_by_any_name")]
    pub status: Option<Status>,
    /// Only traces with a loop, or without.
    pub looping: Option<bool>,
    /// Only traces in which this agent acted.
    pub agent: Option<String>,
    /// Only this user's traces.
    pub user: Option<String>,
    /// Only this conversation's traces.
    pub session: Option<String>,
    /// Only traces with this scene.
    pub scene: Option<String>,
    /// Only traces that called this tool.
    pub tool: Option<String>,
    /// Only traces in which this policy decided a call.
    pub policy: Option<String>,
    /// Only traces of this version of the agent.
    pub version: Option<String>,
    /// Only traces from this environment.
    pub environment: Option<String>,
    /// Only traces with this tag.
    pub tag: Option<String>,
    /// Only traces of this task.
    pub task: Option<String>,
    /// Only traces that were judged so.
    pub verdict: Option<VerdictFilter>,
    /// Only traces that failed in this way: the `summary` of a group of failures.
    pub failure: Option<String>,
    /// Only traces that have each of these words, in any case, within their id, request, cause, task or agent.
    pub text: Option<String>,
    /// Only traces from this time on.
    pub since: Option<String>,
    /// Only traces up to this time.
    pub until: Option<String>,
    /// The column to sort by: the newest or largest first, and text from A to Z.
    pub sort: Option<SortBy>,
    /// Whether to turn that order round.
    pub reverse: Option<bool>,
    /// How many to return.
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

/// A status by its own name or by a common word for it, such as `failed` or `ok`, in any case.
pub fn status_named(name: &str) -> Result<Status, UnknownName> {
    name.parse().or_else(|unknown| match name.to_ascii_lowercase().as_str() {
        "failed" | "failure" | "fail" | "errored" => Ok(Status::Error),
        "ok" | "succeeded" | "successful" => Ok(Status::Success),
        "waiting" | "running" => Ok(Status::Pending),
        _ => Err(unknown),
    })
}

fn status_by_any_name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Status>, D::Error> {
    let name = Option::<String>::deserialize(deserializer)?;
    name.map(|name| status_named(&name).map_err(serde::de::Error::custom)).transpose()
}

named_enum! {
    /// What a trace's verdict must say.
    pub enum VerdictFilter {
        /// That it passed.
        Passed = "passed",
        /// That it failed.
        Failed = "failed",
        /// Neither.
        None = "none",
    }
}

named_enum! {
    /// A column of the trace list.
    #[derive(Default)]
    pub enum SortBy {
        /// When it began.
        #[default]
        Time = "time",
        /// Its id.
        Id = "id",
        /// How it ended.
        Status = "status",
        /// The first agent that acted.
        Agent = "agent",
        /// The user's first words.
        Request = "request",
        /// Where it went wrong.
        Cause = "cause",
        /// How many steps it has.
        Steps = "steps",
        /// How long it took.
        Duration = "duration",
        /// The tokens spent.
        Tokens = "tokens",
        /// What they cost.
        Cost = "cost",
    }
}

/// One line of the trace list.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TraceSummary {
    /// The run.
    pub trace_id: String,
    /// What its verdict says, if it has one. Otherwise `error` exactly when it has a cause.
    pub status: Status,
    /// What its verdict says; null if it has none.
    pub passed: Option<bool>,
    /// The start of the user's first words, on one line.
    pub request: Option<String>,
    /// Where it went wrong, on one line. It quotes no other run.
    pub cause: Option<String>,
    /// The `summary` of its group of failures, if it failed.
    pub failure: Option<String>,
    /// The name that runs of the same task share.
    pub task: Option<String>,
    /// The agent's version.
    pub version: Option<String>,
    /// Where it ran.
    pub environment: Option<String>,
    /// The sender's own labels.
    pub tags: Vec<String>,
    /// Whether it has a loop.
    pub looping: bool,
    /// The first agent that acted.
    pub agent_id: Option<String>,
    /// The first scene.
    pub scene: Option<String>,
    /// The user.
    pub user_id: Option<String>,
    /// The conversation.
    pub session_id: Option<String>,
    /// When it began; if its events have no times, when the first was received.
    #[schemars(with = "Option<String>")]
    pub started_at: Option<Timestamp>,
    /// How long it took.
    pub duration_ms: Option<f64>,
    /// Its steps.
    pub steps: u64,
    /// The steps that policy denied.
    pub denials: u64,
    /// The tokens spent.
    pub tokens: u64,
    /// What they cost, in dollars; null if that is not known.
    pub cost_usd: Option<f64>,
    /// Whether an event's `time` was still in the future when it arrived, and so counts as the time of its receipt.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dated_ahead: bool,
}

/// The reply of `GET /api/traces`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TracePage {
    /// In the order asked for; by default, newest first.
    pub traces: Vec<TraceSummary>,
    /// The cursor of the next page; null on the last.
    pub next: Option<String>,
    /// Up to how many acknowledged events this does not reflect yet.
    pub behind: u64,
    /// The collectors that did not answer, whose latest events may be missing too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unanswered: Vec<String>,
}

/// The reply of `GET /api/chains`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ChainPage {
    /// In the order of the list. There are fewer than `limit` if they are large.
    pub chains: Vec<Chain>,
    /// The cursor of the next page; null on the last.
    pub next: Option<String>,
    /// Up to how many acknowledged events the list does not reflect yet.
    pub behind: u64,
    /// The collectors that did not answer, whose latest events may be missing too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unanswered: Vec<String>,
}

/// The query of `GET /api/search`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SearchQuery {
    /// Words, phrases, prefixes and fields.
    pub q: String,
    /// Only events from this time on.
    pub since: Option<String>,
    /// Only events up to this time.
    pub until: Option<String>,
    /// How many hits to return.
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

/// The reply of `GET /api/search`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SearchReply {
    /// How many events match.
    pub total: u64,
    /// Newest first.
    pub hits: Vec<Hit>,
    /// The cursor of the next page; null on the last.
    pub next: Option<String>,
    /// Up to how many acknowledged events this does not reflect yet.
    pub behind: u64,
    /// The collectors that did not answer, whose events are missing from this reply.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unanswered: Vec<String>,
}

/// One event that a search found.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Hit {
    /// Its run.
    pub trace_id: String,
    /// The event.
    pub event_id: String,
    /// Its tool.
    pub tool: String,
    /// When it happened.
    #[schemars(with = "Option<String>")]
    pub time: Option<Timestamp>,
    /// Whether its own time was still in the future when it arrived. `time` is then that of its receipt.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dated_ahead: bool,
    /// The text around the match.
    pub snippet: String,
    /// The byte ranges of `snippet` that matched.
    pub highlights: Vec<(usize, usize)>,
}

/// One server-sent event of `GET /api/tail`: an event that was just accepted, without its payload.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TailEvent {
    /// Its run.
    pub trace_id: String,
    /// The event.
    pub event_id: String,
    /// Its tool.
    pub tool: String,
    /// How it ended.
    pub status: Status,
}

/// The query of `GET /api/overview`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct OverviewQuery {
    /// From this time on; by default, the first event.
    pub since: Option<String>,
    /// Up to this time; by default, the last event.
    pub until: Option<String>,
    /// Into how many equal periods to split that time.
    pub buckets: Option<u32>,
}

/// Calls counted together.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Tally {
    /// Tool calls.
    pub calls: u64,
    /// Those that failed, denials aside.
    pub errors: u64,
    /// Those that policy denied.
    pub denials: u64,
    /// The traces with a loop that they belong to.
    pub loops: u64,
    /// Their median duration.
    pub p50_ms: Option<f64>,
    /// The duration that 95 in 100 stayed under.
    pub p95_ms: Option<f64>,
}

/// Models' turns counted together.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Spend {
    /// How many.
    pub turns: u64,
    /// Their tokens, each counted once.
    pub tokens: u64,
    /// What they cost, in dollars; null unless the cost of every one is known.
    pub cost_usd: Option<f64>,
}

/// The reply of `GET /api/overview`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Overview {
    /// All the calls.
    pub total: Tally,
    /// The length of a period.
    pub bucket_ms: u64,
    /// By the start of each period, oldest first, empty ones included.
    #[schemars(with = "Vec<(String, Tally)>")]
    pub over_time: Vec<(Timestamp, Tally)>,
    /// By tool, busiest first.
    pub by_tool: Vec<(String, Tally)>,
    /// By deciding policy, busiest first.
    pub by_policy: Vec<(String, Tally)>,
    /// By model, most tokens first.
    pub by_model: Vec<(String, Spend)>,
    /// By agent, most tokens first.
    pub by_agent: Vec<(String, Spend)>,
    /// Up to how many acknowledged events this does not reflect yet.
    pub behind: u64,
    /// The collectors that did not answer, whose latest events may be missing too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unanswered: Vec<String>,
}
