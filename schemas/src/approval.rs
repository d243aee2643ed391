//! Calls that wait for a person.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::one_line;
use crate::{Json, Timestamp};

const MAX_NAME_CHARS: usize = 200;

named_enum! {
    /// Where a request for approval stands.
    #[derive(Default)]
    pub enum ApprovalState {
        /// Nobody has decided yet.
        #[default]
        Pending = "pending",
        /// The call may run.
        Approved = "approved",
        /// The call may not run.
        Rejected = "rejected",
        /// Nobody decided in time.
        Expired = "expired",
    }
}

/// What an event records of an approval.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Approval {
    /// Where it stands.
    pub state: ApprovalState,
    /// Who decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approver: Option<String>,
    /// Why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// When.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub decided_at: Option<Timestamp>,
    /// The earlier action whose approval was extended to this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extended_from: Option<String>,
}

impl Approval {
    /// Where it stands and on whose word: `approved by sam`, or `covered by sam's approval of a_17`.
    pub fn summary(&self) -> String {
        let approver = self.approver.as_deref().map(|name| one_line(name, MAX_NAME_CHARS));
        if let Some(action) = self.extended_from.as_deref().map(|action| one_line(action, MAX_NAME_CHARS)) {
            let whose = approver.map_or("the".into(), |name| format!("{name}'s"));
            return format!("covered by {whose} approval of {action}");
        }
        match (self.state, approver) {
            (ApprovalState::Pending, _) => "awaiting approval".into(),
            (ApprovalState::Expired, _) => "not approved in time".into(),
            (state, Some(name)) => format!("{state} by {name}"),
            (state, None) => format!("{state} (approver's name not kept)"),
        }
    }

    /// Itself, unless it was extended from another call, in which case its approver never saw this one.
    pub fn of_this_call(&self) -> Option<&Self> {
        self.extended_from.is_none().then_some(self)
    }

    /// The summary, and the whole reason if that was written for this call.
    pub fn with_reason(&self) -> String {
        match self.of_this_call().and_then(|own| own.reason.as_deref()).filter(|reason| !reason.is_empty()) {
            Some(reason) => format!("{}: {reason}", self.summary()),
            None => self.summary(),
        }
    }
}

/// A call that waits for an approver.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ApprovalRequest {
    /// The call.
    pub action_id: String,
    /// Its run.
    pub trace_id: String,
    /// The tool.
    pub tool: String,
    /// The exact arguments that the tool will get.
    pub args: Json,
    /// The calling agent.
    pub agent_id: String,
    /// The user that it acts for.
    pub user_id: Option<String>,
    /// The scene.
    pub scene: Option<String>,
    /// The policy that asks for approval.
    pub policy: Option<String>,
    /// The roles that may decide, or `user`. Empty means any `approve` key.
    pub approvers: Vec<String>,
    /// What the model said.
    pub model_output: Option<String>,
    /// When it was asked.
    #[schemars(with = "String")]
    pub requested_at: Timestamp,
    /// When it lapses.
    #[schemars(with = "String")]
    pub expires_at: Timestamp,
}

/// The reply of `GET /v1/approvals`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ApprovalList {
    /// Pending requests, oldest first.
    pub approvals: Vec<ApprovalRequest>,
}

named_enum! {
    /// An approver's answer.
    pub enum Answer {
        /// Run the call.
        Approve = "approve",
        /// Do not run it.
        Reject = "reject",
    }
}

/// The body of `POST /v1/approvals/{action_id}`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApprovalDecision {
    /// Yes or no.
    pub decision: Answer,
    /// Why, for the audit log.
    #[serde(default)]
    pub reason: Option<String>,
    /// Also approve like calls for the rest of this trace: the same text, and no larger quantities.
    #[serde(default)]
    pub extend: bool,
    /// The arguments in which a like call may have any value, such as `order_id`. Naming one implies `extend`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub any: Vec<String>,
}

impl ApprovalDecision {
    /// An answer for this call alone.
    pub fn new(decision: Answer, reason: Option<String>) -> Self {
        Self { decision, reason, extend: false, any: Vec::new() }
    }
}
