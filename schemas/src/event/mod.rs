//! The reach event: one flat record of something that an agent did.

mod bounds;
mod details;
mod policy_set;
mod read;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::approval::Approval;
use crate::failure::reports_failure;
pub use crate::token_usage::Tokens;
use crate::{Decision, Effect, Encoded, Json, Status, Timestamp};
pub(crate) use bounds::Content;
pub use details::{
    Attempt, Candidate, Change, ChangeKind, Handling, LimitState, LoopMode, Receipt, RecordedBy,
};
pub use read::EventError;

/// The field of an audit record, or of a step's `extra`, that holds an approval which no router recorded.
pub const CLAIMED_APPROVAL_FIELD: &str = "claimed_approval";

named_enum! {
    /// What an event records.
    #[derive(Default)]
    pub enum EventKind {
        /// A tool call that finished, was refused, or now waits.
        #[default]
        Call = "call",
        /// A write that is about to run.
        Started = "started",
        /// An approver's answer.
        Approval = "approval",
        /// A model's turn.
        Model = "model",
        /// Any other OpenTelemetry span.
        Span = "span",
        /// A judgement of the whole run.
        Verdict = "verdict",
        /// A change of configuration or keys, an audit read, or an erasure.
        Admin = "admin",
    }
}

/// A reach event. Only `trace_id` and `tool` are required, and unknown fields are kept.
#[derive(Debug, Clone, Default, PartialEq, Serialize, JsonSchema)]
pub struct Event {
    /// The run: any text up to 128 bytes.
    pub trace_id: String,
    /// The tool that was called; for other kinds, the model, the span or the admin operation.
    pub tool: String,
    /// With the sender and the trace, identifies a resend. Without one, each record is a new event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event_id: Option<String>,
    /// When it began. Without it, events stand in order of arrival.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub time: Option<Timestamp>,
    /// What this records.
    #[serde(default)]
    pub kind: EventKind,
    /// How it ended, as the sender says. A denial is an error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
    /// Why: one of the router's codes, or the sender's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    /// What went wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_id: Option<String>,
    /// The role that it acted in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    /// The situation that it was working in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scene: Option<String>,
    /// The user that it acted for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_id: Option<String>,
    /// The conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    /// Shared by all the events of one call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action_id: Option<String>,
    /// The `action_id` or `event_id` of the step above this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_id: Option<String>,
    /// The action whose outcome this one returned without running the tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay_of: Option<String>,
    /// The router process that numbered this event.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_id: Option<String>,
    /// Its number there, from 0 and with no gaps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    /// The tool's operation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<String>,
    /// The connector that ran the tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connector: Option<String>,
    /// The call's idempotency key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    /// The policy that decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reach_policy: Option<String>,
    /// That policy's conditions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matched_conditions: Option<Json>,
    /// Whether policy let the call through.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed: Option<bool>,
    /// How long it took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<f64>,
    /// The arguments that the tool got, or would have got.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_snapshot: Option<Json>,
    /// The whole result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_snapshot: Option<Json>,
    /// The model's own words that led to the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_output: Option<String>,
    /// The tokens spent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<Encoded<Tokens>>,
    /// The decision, with its explanation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Encoded<Decision>>,
    /// Each try at the tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<Encoded<Vec<Attempt>>>,
    /// The approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Encoded<Approval>>,
    /// What the router changed, the state of its limits, and how it chose the tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handling: Option<Encoded<Handling>>,
    /// What the caller was warned of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Where a collector stored this event. Set on reading, and never taken from a sender.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub receipt: Option<Receipt>,
    /// Every other field, as it was sent.
    #[serde(flatten)]
    pub extra: BTreeMap<String, Json>,
}

/// The field in which a sender gives what a step cost, in dollars.
pub const COST_FIELD: &str = "cost_usd";

/// The start of a decision, which is cheap to read.
#[derive(Default, Deserialize)]
#[serde(default)]
struct DecisionHead {
    effect: Option<Effect>,
    policy: Option<String>,
}

impl Event {
    /// The smallest whole event.
    pub fn new(trace_id: impl Into<String>, tool: impl Into<String>) -> Self {
        Self { trace_id: trace_id.into(), tool: tool.into(), ..Self::default() }
    }

    /// Something that was done to the system itself, now, in a trace of its own.
    pub fn admin(operation: impl Into<String>) -> Self {
        let id = crate::ids::new_id();
        Self {
            kind: EventKind::Admin,
            time: Some(Timestamp::now()),
            event_id: Some(id.clone()),
            ..Self::new(format!("admin:{id}"), operation)
        }
    }

    /// Whether this is only its sender's claim, and no router's record.
    pub fn is_claim(&self) -> bool {
        self.receipt.as_ref().is_some_and(|receipt| receipt.recorded_by == RecordedBy::Sender)
    }

    /// Moves an approval that no router recorded out of `approval`, where it would pass for a real one.
    pub fn set_claimed_approval_apart(&mut self) {
        let is_claim = self.is_claim();
        if let Some(approval) = self.approval.take_if(|_| is_claim) {
            self.extra.insert(CLAIMED_APPROVAL_FIELD.into(), approval.json);
        }
    }

    /// The time by which it is ordered and filtered: its own, unless it has none or is dated ahead.
    pub fn listed_at(&self) -> Option<Timestamp> {
        match &self.receipt {
            Some(receipt) if receipt.dated_ahead || self.time.is_none() => Some(receipt.received_at),
            _ => self.time,
        }
    }

    /// What policy said. A call that no policy saw is `unchecked`, never `allow`.
    pub fn effect(&self) -> Effect {
        self.decision_head().effect.unwrap_or(match self.allowed {
            Some(true) => Effect::Allow,
            Some(false) => Effect::Deny,
            None => Effect::Unchecked,
        })
    }

    /// The policy that decided.
    pub fn policy(&self) -> Option<String> {
        self.reach_policy.clone().or_else(|| self.decision_head().policy)
    }

    /// The decision, whether it was sent whole or as `allowed`, `reach_policy` and `matched_conditions`.
    pub fn full_decision(&self) -> Decision {
        self.completed(
            self.decision.as_ref().and_then(|decision| Decision::read(&decision.json)).unwrap_or_default(),
        )
    }

    /// Gives a decision that was recorded as its grounds the fields that readers are shown.
    pub fn put_decision_in_words(&mut self) {
        if let Some(decision) =
            self.decision.as_ref().and_then(|decision| Decision::from_grounds(&decision.json))
        {
            self.decision = Some(Encoded::new(&self.completed(decision)));
        }
    }

    /// The decision, with what it lacks taken from the event's other fields.
    fn completed(&self, mut decision: Decision) -> Decision {
        if decision.effect == Effect::Unchecked {
            decision.effect = self.effect();
        }
        decision.policy = decision.policy.or_else(|| self.policy());
        if let Some(conditions) = &self.matched_conditions
            && decision.matched_conditions.is_empty()
        {
            decision.matched_conditions = conditions.decode().unwrap_or_default();
        }
        decision
    }

    /// How it ended, whatever the sender left out. A denial is never a success.
    pub fn effective_status(&self) -> Status {
        match self.status {
            Some(Status::Error) => Status::Error,
            _ if self.effect() == Effect::Deny => Status::Error,
            Some(status) => status,
            None if self.error.is_some() => Status::Error,
            None if self.kind == EventKind::Started => Status::Pending,
            None if self.result_reports_failure() => Status::Error,
            None => Status::Success,
        }
    }

    /// Only a tool's result can say that it failed. A model's answer may be about anything.
    fn result_reports_failure(&self) -> bool {
        let result = self.output_snapshot.as_ref().filter(|_| self.kind == EventKind::Call);
        result.is_some_and(|result| reports_failure(&self.tool, self.input_snapshot.as_ref(), result))
    }

    fn decision_head(&self) -> DecisionHead {
        self.decision.as_ref().and_then(|decision| decision.json.decode().ok()).unwrap_or_default()
    }
}
