//! The gateway's requests and replies, other than actions and approvals.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Json, Risk, Timestamp};

/// Where an agent stands, which decides the tools that it is shown.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Situation {
    /// The user that it acts for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// The scene.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scene: Option<String>,
    /// One of its roles; by default the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    /// The conversation, whose earlier calls may have unlocked tools.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    /// The run, which stands in for the conversation when there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace_id: Option<String>,
}

/// A tool as `GET /v1/tools` lists it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolInfo {
    /// What to call it by, as `namespace.name`.
    pub name: String,
    /// What it does.
    pub description: String,
    /// How much harm it can do.
    pub risk: Risk,
    /// Its default version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The operations that it declares.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub operations: Vec<String>,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
    /// Whether an operator has stopped it. Only an `admin` key is shown such tools.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub disabled: bool,
    /// How its upstream has changed it, if it is withheld for that. Only an `admin` key is shown such tools.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<ToolChange>,
}

/// An upstream's change to a tool's description, schema or hints.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolChange {
    /// The definition that was last accepted; null if the state store could not say.
    pub accepted: Value,
    /// The one that the upstream now lists.
    pub listed: Value,
    /// Names the listed one.
    pub digest: String,
}

/// The body of `POST /v1/tools/{name}/accept`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Acceptance {
    /// The `digest` of the change that was read. If the tool has changed again since, nothing is accepted.
    pub digest: String,
}

/// The reply of `GET /v1/tools`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolList {
    /// The tools, by name.
    pub tools: Vec<ToolInfo>,
    /// For an `admin` key: why the last edit of the configuration is not in force.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_error: Option<String>,
}

/// The body of `POST /v1/callbacks`: a worker's report on one action.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CallbackReport {
    /// The action.
    pub action_id: String,
    /// The token that came with the work. It may be sent as a bearer token instead.
    #[serde(default, alias = "callback_token", skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    /// `success` (the default), `error`, or `pending` to report progress.
    #[serde(default)]
    pub status: crate::Status,
    /// The result, or the progress so far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Json>,
    /// What went wrong.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

named_enum! {
    /// What a person found when they looked into an unsettled call.
    pub enum Finding {
        /// It ran and worked.
        Succeeded = "succeeded",
        /// It ran and failed. Its idempotency key stays used.
        Failed = "failed",
        /// It never ran. Its idempotency key is free again.
        NotRun = "not_run",
    }
}

/// The body of `POST /v1/actions/{id}/settle`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settlement {
    /// What happened.
    pub finding: Finding,
    /// How that is known, for the audit log.
    pub reason: String,
    /// The result, if it worked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Json>,
}

/// A call whose outcome is unknown, or whose result has not come.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnsettledCall {
    /// The call.
    pub action_id: String,
    /// Its run.
    pub trace_id: String,
    /// The tool.
    pub tool: String,
    /// The arguments, redacted.
    pub args: Option<Json>,
    /// The calling agent.
    pub agent_id: String,
    /// The user that it acted for.
    pub user_id: Option<String>,
    /// Its scene.
    pub scene: Option<String>,
    /// Whether the upstream accepted the work. If not, nobody knows whether it ran.
    pub accepted: bool,
    /// When it began.
    #[schemars(with = "String")]
    pub started_at: Timestamp,
}

/// The reply of `GET /v1/actions`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UnsettledList {
    /// The calls, oldest first.
    pub actions: Vec<UnsettledCall>,
}
