//! The fields that a query can name, such as `tool:order.refund`.

use reach_policy::fold_name;
use reach_schemas::traces::status_named;
use reach_schemas::{Effect, Event, EventKind};

/// A field. The index stores its place in this list, so add new ones at the end.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is the field of an event of the same name")]
pub enum Tag {
    Tool,
    Status,
    Kind,
    Effect,
    Policy,
    Code,
    Agent,
    Role,
    Scene,
    User,
    Session,
    Trace,
}

impl Tag {
    /// The field with this name, if `value` is one that it can have.
    pub(super) fn named(name: &str, value: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "tool" => Self::Tool,
            "status" if status_named(value).is_ok() => Self::Status,
            "kind" if value.parse::<EventKind>().is_ok() => Self::Kind,
            "effect" if value.parse::<Effect>().is_ok() => Self::Effect,
            "policy" | "reach_policy" => Self::Policy,
            "code" => Self::Code,
            "agent" | "agent_id" => Self::Agent,
            "role" => Self::Role,
            "scene" => Self::Scene,
            "user" | "user_id" => Self::User,
            "session" | "session_id" => Self::Session,
            "trace" | "trace_id" => Self::Trace,
            _ => return None,
        })
    }

    /// The index's term for a value of this field. Ids keep their case; names do not.
    pub fn term(self, value: &str) -> String {
        let mut term = String::with_capacity(1 + value.len());
        self.write_term(value, &mut term);
        term
    }

    fn write_term(self, value: &str, term: &mut String) {
        term.clear();
        term.push(char::from(b'A' + self as u8));
        match self {
            Self::User | Self::Session | Self::Trace => term.push_str(value),
            Self::Status => term.push_str(status_named(value).map_or(value, |status| status.as_str())),
            Self::Role | Self::Scene => term.push_str(&fold_name(value)),
            _ if !value.bytes().any(|byte| byte.is_ascii_uppercase() || !byte.is_ascii()) => {
                term.push_str(value)
            }
            _ => term.extend(value.chars().flat_map(char::to_lowercase)),
        }
    }

    /// The terms of an event. One that names no user or session has the empty one, and takes its trace's.
    pub fn terms_of(event: &Event, mut visit: impl FnMut(&str)) {
        let policy = event.policy();
        let values = [
            (Self::Tool, Some(event.tool.as_str())),
            (Self::Status, Some(event.effective_status().as_str())),
            (Self::Kind, Some(event.kind.as_str())),
            (Self::Effect, Some(event.effect().as_str())),
            (Self::Policy, policy.as_deref()),
            (Self::Code, event.code.as_deref()),
            (Self::Agent, event.agent_id.as_deref()),
            (Self::Role, event.role.as_deref()),
            (Self::Scene, event.scene.as_deref()),
            (Self::User, event.user_id.as_deref().or(Some(""))),
            (Self::Session, event.session_id.as_deref().or(Some(""))),
            (Self::Trace, Some(event.trace_id.as_str())),
        ];
        let mut term = String::with_capacity(64);
        for (tag, value) in values {
            if let Some(value) = value {
                tag.write_term(value, &mut term);
                visit(&term);
            }
        }
    }
}
