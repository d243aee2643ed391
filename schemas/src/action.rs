//! What an agent asks for, and what it gets back.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::json::exact;
use crate::token_usage::Tokens;
use crate::{Effect, Json};

/// All that a model may write: a tool and its arguments. Parse a model's JSON as this, and never as an [`Action`],
/// which also says who the call is for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolRequest {
    /// The tool, by its own name or the one that models are shown.
    pub name: String,
    /// Its arguments.
    #[serde(default)]
    pub arguments: Value,
}

/// One call that an agent wants to make.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Action {
    /// The tool, as `namespace.name`. Required unless `intent` is given.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// What the agent wants, in words, when it names no tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub intent: Option<String>,
    /// The arguments: an object.
    #[serde(skip_serializing_if = "Value::is_null", serialize_with = "exact::serialize")]
    pub payload: Value,
    /// The run that this call belongs to. A new one is made if it is missing.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "id")]
    pub trace_id: Option<String>,
    /// The situation that the agent is working in, such as `order_refund`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scene: Option<String>,
    /// Required for anything but a read. The same key never runs twice.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "id")]
    pub idempotency_key: Option<String>,
    /// Who is calling, and for whom.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actor: Option<Actor>,
    /// How long to wait for the tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    /// The id of this call. A new one is made if it is missing.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "id")]
    pub action_id: Option<String>,
    /// The action that delegated this one.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "id")]
    pub parent_id: Option<String>,
    /// The conversation that the trace belongs to.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "id")]
    pub session_id: Option<String>,
    /// The namespace to look for the tool in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reach: Option<String>,
    /// One of the operations that the tool declares; by default its first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<String>,
    /// One of the caller's roles; by default its first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    /// The version of the tool.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "id")]
    pub version: Option<String>,
    /// The time that the caller has left. A tool that usually takes longer is refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget_ms: Option<u64>,
    /// The model's own words that led to this call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_output: Option<String>,
    /// The user's latest message, which only the host sets. A new one ends a loop.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_said: Option<String>,
    /// The tokens spent on the turn that led to this call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<Tokens>,
}

impl Action {
    /// A call to `tool` with these arguments.
    pub fn new(tool: impl Into<String>, payload: Value) -> Self {
        Self { tool: Some(tool.into()), payload, ..Self::default() }
    }

    /// The same call, as a step of this run.
    #[must_use]
    pub fn in_trace(self, trace_id: impl Into<String>) -> Self {
        Self { trace_id: Some(trace_id.into()), ..self }
    }

    /// The same call, in this scene.
    #[must_use]
    pub fn in_scene(self, scene: impl Into<String>) -> Self {
        Self { scene: Some(scene.into()), ..self }
    }

    /// The same call, with this idempotency key.
    #[must_use]
    pub fn with_key(self, idempotency_key: impl Into<String>) -> Self {
        Self { idempotency_key: Some(idempotency_key.into()), ..self }
    }

    /// The same call, made for this user.
    #[must_use]
    pub fn for_user(mut self, user_id: impl Into<String>) -> Self {
        self.actor.get_or_insert_default().delegated_by = Some(user_id.into());
        self
    }

    /// The user that the agent acts for.
    pub fn user_id(&self) -> Option<&str> {
        self.actor.as_ref()?.delegated_by.as_deref()
    }
}

/// An id is text, and a number stands for its digits.
fn id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let value = Value::deserialize(deserializer)?;
    if let Some(digits) = exact::digits(&value) {
        return Ok(Some(digits.into()));
    }
    match value {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text)),
        Value::Number(number) => Ok(Some(number.to_string())),
        _ => Err(serde::de::Error::custom("an id, a key or a version must be a string or a number")),
    }
}

/// Who is calling, and for whom.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Actor {
    /// What kind of caller this is, such as `agent`.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The agent. It must agree with the key.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "id")]
    pub id: Option<String>,
    /// The user that the agent acts for.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "id")]
    pub delegated_by: Option<String>,
}

named_enum! {
    /// How a call, a step or a trace ended.
    #[derive(Default)]
    pub enum Status {
        /// It worked.
        #[default]
        Success = "success",
        /// It failed or was refused.
        Error = "error",
        /// It awaits an approval or a result.
        Pending = "pending",
    }
}

named_enum! {
    /// Why a call ended as it did.
    #[derive(Default)]
    pub enum Code {
        /// The tool ran, or accepted the work.
        #[default]
        Ok = "ok",
        /// No policy allows the call.
        NoPolicy = "no_policy",
        /// A policy forbids the call.
        PolicyDenied = "policy_denied",
        /// There is no such tool.
        ToolNotFound = "tool_not_found",
        /// The arguments do not fit the tool.
        InvalidArguments = "invalid_arguments",
        /// The idempotency key was used with other arguments.
        IdempotencyConflict = "idempotency_conflict",
        /// The call awaits a person's approval.
        ApprovalRequired = "approval_required",
        /// The approver said no, or the request expired.
        ApprovalRejected = "approval_rejected",
        /// Too many calls.
        RateLimited = "rate_limited",
        /// A count, sum, depth or time budget is spent.
        BudgetExceeded = "budget_exceeded",
        /// The tool keeps failing and is being rested.
        CircuitOpen = "circuit_open",
        /// The agent is going round in circles.
        LoopDetected = "loop_detected",
        /// The tool did not answer in time.
        Timeout = "timeout",
        /// The tool failed.
        UpstreamError = "upstream_error",
        /// A write may or may not have happened.
        OutcomeUnknown = "outcome_unknown",
        /// The router cannot keep the record or the state that the call needs, so it did not run.
        Unavailable = "unavailable",
    }
}

/// What a call came to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[must_use = "the call may have been refused, or may still be pending"]
pub struct Outcome {
    /// Whether it worked.
    pub status: Status,
    /// Why.
    pub code: Code,
    /// What happened, written for a model to act on.
    pub message: String,
    /// The tool's result.
    pub data: Option<Json>,
    /// Whether the same call may work later.
    pub retryable: bool,
    /// What the router changed or noticed.
    pub warnings: Vec<String>,
    /// How long the call took.
    pub elapsed_ms: f64,
    /// The id of the call.
    pub action_id: String,
    /// The run that it belongs to.
    pub trace_id: String,
    /// What policy said, if the call got that far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decision: Option<DecisionSummary>,
}

/// A decision without its explanation, which may quote facts that the caller has no right to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DecisionSummary {
    /// What was decided.
    pub effect: Effect,
    /// The winning policy; null when none matched.
    pub policy: Option<String>,
}

/// Why an outcome has no result to give.
#[derive(Debug, thiserror::Error)]
pub enum OutcomeError {
    /// The call was refused, or failed.
    #[error("{}: {}", .0.code, .0.message)]
    Failed(Box<Outcome>),
    /// The call waits for an approver, or for its result.
    #[error("pending: {}", .0.message)]
    Pending(Box<Outcome>),
    /// The call succeeded, so do not repeat it, but its result is not of the type that was asked for.
    #[error("the call succeeded, but its result has another shape: {0}")]
    Data(#[from] serde_json::Error),
}

/// Nothing ran: only a success that is spelt out is one.
impl Default for Outcome {
    fn default() -> Self {
        Self {
            status: Status::Error,
            code: Code::Unavailable,
            message: String::new(),
            data: None,
            retryable: false,
            warnings: Vec::new(),
            elapsed_ms: 0.0,
            action_id: String::new(),
            trace_id: String::new(),
            decision: None,
        }
    }
}

impl Outcome {
    /// The tool's result, if the call succeeded.
    pub fn into_result<T: DeserializeOwned>(self) -> Result<T, OutcomeError> {
        match self.status {
            Status::Success => Ok(self.data.unwrap_or_default().decode()?),
            Status::Pending => Err(OutcomeError::Pending(self.into())),
            Status::Error => Err(OutcomeError::Failed(self.into())),
        }
    }

    /// The HTTP status that the gateway sends with this outcome.
    pub fn http_status(&self) -> u16 {
        match self.code {
            Code::Ok if self.status == Status::Pending => 202,
            Code::Ok => 200,
            Code::ApprovalRequired => 202,
            Code::NoPolicy | Code::PolicyDenied | Code::ApprovalRejected => 403,
            Code::ToolNotFound => 404,
            Code::IdempotencyConflict => 409,
            Code::InvalidArguments => 422,
            Code::RateLimited | Code::BudgetExceeded | Code::LoopDetected => 429,
            Code::UpstreamError => 502,
            Code::CircuitOpen | Code::Unavailable => 503,
            Code::Timeout | Code::OutcomeUnknown => 504,
        }
    }
}
