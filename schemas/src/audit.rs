//! Audit queries, and their replies.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Effect, Event, Status};

/// The query of `GET /api/audit`. Times are RFC 3339, a date, or a span such as `7d`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AuditFilter {
    /// The user that the agent acted for.
    pub user: Option<String>,
    /// The agent.
    pub agent: Option<String>,
    /// The tool.
    pub tool: Option<String>,
    /// The scene.
    pub scene: Option<String>,
    /// The policy that decided.
    pub policy: Option<String>,
    /// What policy said.
    pub effect: Option<Effect>,
    /// How the call ended.
    pub status: Option<Status>,
    /// The conversation.
    pub session: Option<String>,
    /// A kind of event, or `all`. By default, one record an action.
    pub kind: Option<String>,
    /// From this time on.
    pub since: Option<String>,
    /// Up to this time.
    pub until: Option<String>,
    /// A full-text search.
    pub q: Option<String>,
    /// How many records to return.
    pub limit: Option<u32>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
}

/// The reply of `GET /api/audit`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AuditPage {
    /// How many records match, exactly.
    pub total: u64,
    /// This page of them.
    pub records: Vec<Event>,
    /// The cursor of the next page; null on the last.
    pub next: Option<String>,
}
