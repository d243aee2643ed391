//! API keys, and what each may do.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Timestamp;

named_enum! {
    /// One thing that a key may do.
    pub enum Permission {
        /// Call tools through the gateway.
        Call = "call",
        /// Send events and spans.
        Ingest = "ingest",
        /// Send a router's own records too: `started`, approvals and configuration.
        Route = "route",
        /// List, search and replay traces.
        Read = "read",
        /// Query, export and verify the audit log.
        Audit = "audit",
        /// Decide calls that wait for approval.
        Approve = "approve",
        /// Manage keys, holds and erasure. Includes `ingest`, `read` and `audit`.
        Admin = "admin",
    }
}

impl Permission {
    /// Whether it opens what others have recorded, unlike those with which a key acts for itself.
    pub fn shows_records(self) -> bool {
        matches!(self, Self::Read | Self::Audit | Self::Admin)
    }
}

/// The records that a key may read. A part that is empty does not narrow them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pins {
    /// Only those of these users.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub users: Vec<String>,
    /// Only those of this agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// Only those in these scenes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scenes: Vec<String>,
}

impl Pins {
    /// Whether the key may read everything.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// Who holds a key, and what it may do. Also the body of `POST /api/keys`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// The key's name, which the audit log shows as the sender. It outlives rotation.
    pub name: String,
    /// What it may do.
    pub can: Vec<Permission>,
    /// The agent that it calls as, and the only one whose records it may read. By default it calls as its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// Its roles; the first is the default.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub roles: Vec<String>,
    /// The only users that it may act for, or read the records of. Empty means any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub users: Vec<String>,
    /// The only scenes that it may act in, or read the records of. Empty means any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scenes: Vec<String>,
}

impl Grant {
    /// Whether the key may do this, by name or through a wider permission.
    pub fn allows(&self, wanted: Permission) -> bool {
        use Permission::{Admin, Audit, Ingest, Read, Route};
        self.can.iter().any(|&held| {
            held == wanted || matches!((held, wanted), (Admin, Ingest | Read | Audit) | (Route, Ingest))
        })
    }

    /// What it is pinned to.
    pub fn pins(&self) -> Pins {
        Pins { users: self.users.clone(), agent: self.agent.clone(), scenes: self.scenes.clone() }
    }

    /// The agent that the key calls as.
    pub fn agent_id(&self) -> &str {
        self.agent.as_deref().unwrap_or(&self.name)
    }
}

/// A key as `GET /api/keys` lists it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct KeyInfo {
    /// Who holds it.
    #[serde(flatten)]
    pub grant: Grant,
    /// When it was made.
    #[schemars(with = "String")]
    pub created_at: Timestamp,
}

/// The reply of `POST /api/keys`: the only time that the key itself is shown.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NewKey {
    /// Its name.
    pub name: String,
    /// The secret to send as a bearer token.
    pub key: String,
}
