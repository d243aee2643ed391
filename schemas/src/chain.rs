//! A trace as a person reads it: its steps, its loops, and the step where it went wrong.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::approval::Approval;
use crate::decision::PolicyTexts;
use crate::event::{Attempt, Handling, Tokens};
use crate::message::Speaker;
use crate::origin::{Finding, Origin};
use crate::verdict::Verdict;
use crate::{Decision, Json, Status, Timestamp};

/// One run, folded from its events.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Chain {
    /// The run.
    pub trace_id: String,
    /// What its verdict says, if it has one. Otherwise `error` exactly when there is a cause.
    pub status: Status,
    /// The name that runs of the same task share.
    pub task: Option<String>,
    /// The user's first words.
    pub request: Option<String>,
    /// The latest judgement of it.
    pub verdict: Option<Verdict>,
    /// The agent's version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Where it ran, such as `staging`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub environment: Option<String>,
    /// The sender's own labels.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// The first agent that acted.
    pub agent_id: Option<String>,
    /// The user that it acted for.
    pub user_id: Option<String>,
    /// The conversation.
    pub session_id: Option<String>,
    /// The first scene.
    pub scene: Option<String>,
    /// When the first step began.
    #[schemars(with = "Option<String>")]
    pub started_at: Option<Timestamp>,
    /// From the first step's start to the last one's end.
    pub duration_ms: Option<f64>,
    /// The tokens of all its steps, each counted once, cached input included.
    pub tokens: u64,
    /// The same in their parts.
    pub usage: Tokens,
    /// What its model turns cost, in dollars; null unless the cost of every one is known.
    pub cost_usd: Option<f64>,
    /// Each message of the system, the user and the assistant, once and in order. Tools' results are steps.
    pub conversation: Vec<Said>,
    /// The steps, each parent before its children.
    pub steps: Vec<Step>,
    /// Where it repeated itself.
    pub loops: Vec<Loop>,
    /// Hints about its calls, in the order of the steps.
    pub findings: Vec<Finding>,
    /// Where it went wrong. A run that passed has none.
    pub cause: Option<Cause>,
    /// Of the passing runs of its task that it was compared with, the one whose writes are most like its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nearest_passing: Option<String>,
    /// The step at which the origin tracker reached its limit. From there on, a value that was not found has no origin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origins_limited_from: Option<usize>,
    /// The text of the policies that its decisions name, as they were then, by the hash of their set.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub policy_sets: BTreeMap<String, PolicyTexts>,
}

impl Chain {
    /// What its verdict says, if it has one that says.
    pub fn passed(&self) -> Option<bool> {
        self.verdict.as_ref()?.passed
    }
}

/// One message of a run's conversation.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Said {
    /// `system`, `user` or `assistant`.
    pub role: Speaker,
    /// The words.
    pub text: String,
    /// The index of the step that first read it, or that said it.
    pub step: usize,
    /// Whether it came after that step, as the last, with no step to read it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unanswered: bool,
    /// Whether a program wrote it in the user's place: a sub-agent's prompt, a summary, a reminder or a tool's result.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub relayed: bool,
}

named_enum! {
    /// What a step is.
    #[derive(Default)]
    pub enum StepKind {
        /// A tool call.
        #[default]
        Tool = "tool",
        /// A model's turn.
        Model = "model",
        /// An agent at work, with its steps beneath it.
        Agent = "agent",
        /// Any other span.
        Other = "other",
        /// A stand-in for a parent that never arrived.
        Missing = "missing",
    }
}

/// One call or span, from its decision to its result.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Step {
    /// Its place in the chain, from 0.
    pub index: usize,
    /// What it is.
    pub kind: StepKind,
    /// The tool, model, agent or span.
    pub tool: String,
    /// The arguments; null if they were not recorded.
    pub args: Option<Json>,
    /// The result.
    pub result: Option<Json>,
    /// How it ended.
    pub status: Status,
    /// The index of the step above it.
    pub parent: Option<usize>,
    /// What policy said.
    pub decision: Decision,
    /// Whether it is a call of a tool that changes something.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub writes: bool,
    /// Where each value in a call's arguments came from.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub origins: Vec<Origin>,
    /// Its `action_id`, or else its `event_id`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Why it ended as it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    /// What went wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// When it began.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub time: Option<Timestamp>,
    /// How long it took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<f64>,
    /// Whether it ran at the same time as a sibling.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub parallel: bool,
    /// The agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_id: Option<String>,
    /// Its role.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    /// The scene.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scene: Option<String>,
    /// The user.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_id: Option<String>,
    /// The tool's operation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<String>,
    /// The model's own words that led to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_output: Option<String>,
    /// The index of the model's turn that led to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<usize>,
    /// The tokens spent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<Tokens>,
    /// What they cost, in dollars: the sender's own figure, or else from a table of prices.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// Each try at the tool.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attempts: Vec<Attempt>,
    /// The approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
    /// What the router did around the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handling: Option<Handling>,
    /// The action whose outcome this one returned without running the tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay_of: Option<String>,
    /// What the caller was warned of, and any conflict among its events.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// The other fields of its events, span attributes among them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub extra: BTreeMap<String, Json>,
    /// Whether the payloads were left out to keep a large trace quick; ask for this step to get them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub deferred: bool,
}

named_enum! {
    /// How an agent repeated itself.
    #[derive(Default)]
    pub enum LoopKind {
        /// The same call, with the same result.
        #[default]
        Repeat = "repeat",
        /// The same few calls, round and round.
        Cycle = "cycle",
        /// The same error, whatever was tried.
        SameError = "same_error",
        /// Paging that wrapped round.
        Paging = "paging",
        /// Agents handing work round in a circle.
        Delegation = "delegation",
        /// Polling with no pause, or past its time budget.
        Polling = "polling",
    }
}

/// Repetition without new information.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Loop {
    /// What kind.
    pub kind: LoopKind,
    /// The steps in it, its first round included.
    pub steps: Vec<usize>,
    /// The first step that the live guard would have refused; null if it would only have warned.
    pub stop_at: Option<usize>,
    /// How many of `steps` make one round.
    pub period: usize,
    /// One line, such as `stock.check ▶ purchase.create, 14 times`.
    pub summary: String,
    /// The time spent after the first round.
    pub wasted_ms: f64,
    /// The tokens spent after the first round.
    pub wasted_tokens: u64,
}

/// Where a run went wrong: a write that sets it apart from the runs that passed, or the first fault that it never
/// recovered from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cause {
    /// The index of the step.
    pub step: usize,
    /// One sentence.
    pub summary: String,
    /// The same without ids, numbers and values, so that runs which failed in one way share it.
    #[serde(default)]
    pub pattern: String,
}

/// Two traces, aligned step by step.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Diff {
    /// Every step of both, in order.
    pub rows: Vec<DiffRow>,
    /// The index of the first row whose difference matters, such as a write; null if the traces do the same.
    pub first: Option<usize>,
    /// One sentence on where they part.
    pub summary: String,
}

/// A step of one trace beside its counterpart in the other.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DiffRow {
    /// The index of the step in the first trace; null if only the second has it.
    pub left: Option<usize>,
    /// The index of the step in the second trace; null if only the first has it.
    pub right: Option<usize>,
    /// What differs. A step with no counterpart differs in its tool.
    pub differs: Vec<Aspect>,
}

named_enum! {
    /// What can differ between two steps.
    pub enum Aspect {
        /// What was called.
        Tool = "tool",
        /// With what.
        Arguments = "arguments",
        /// The effect, or the policy that decided.
        Decision = "decision",
        /// How it ended, or what came back.
        Result = "result",
    }
}

/// One field that differs between two JSON values.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FieldChange {
    /// Where, such as `items[2].sku`; empty for the whole value.
    pub path: String,
    /// Its value in the first; null if it is not there.
    pub left: Option<Json>,
    /// Its value in the second.
    pub right: Option<Json>,
}
