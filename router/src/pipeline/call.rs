//! One call: what is fixed about it, and what it holds while it runs.

use std::sync::Arc;

use reach_schemas::ids::digest;
use reach_schemas::{Action, Timestamp};
use tokio::time::Instant;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::claim::Lease;
use super::stored::Stored;
use crate::caller::{Approver, CallOptions};
use crate::core::Core;
use crate::registry::Registry;

/// Who is calling, for whom, and under which ids.
#[derive(Default)]
pub(super) struct CallIdentity {
    pub(super) agent: String,
    pub(super) role: Option<String>,
    pub(super) user: Option<String>,
    pub(super) scene: Option<String>,
    pub(super) session_id: Option<String>,
    pub(super) trace_id: String,
    pub(super) action_id: String,
    pub(super) parent_id: Option<String>,
    pub(super) idempotency_key: Option<String>,
    /// The `time` of all the call's events, except an approver's answer.
    pub(super) began_at: Timestamp,
    /// The trace whose loop detector sees this call. A call in a trace of its own cannot be part of a loop.
    pub(super) trace_key: Option<u64>,
    /// How many calls stand above this one.
    pub(super) depth: u32,
}

/// What no stage changes.
pub(super) struct Call {
    pub(super) core: Arc<Core>,
    /// The tools and policies of the moment when the call began. A reload does not reach it.
    pub(super) registry: Arc<Registry>,
    pub(super) identity: CallIdentity,
    pub(super) options: CallOptions,
    /// Set when the call runs again after their approval.
    pub(super) approver: Option<Approver>,
    pub(super) began: Instant,
    /// A shutdown waits for the call while this lives.
    _running: TaskTrackerToken,
}

/// What a call holds, and must store or give back when it ends.
#[derive(Default)]
pub(super) struct Hold {
    /// What a later router would need to finish this call.
    pub(super) stored: Stored,
    /// Set while this call owns a row of the state store.
    pub(super) lease: Option<Lease>,
    /// Set once the tool may have been called.
    pub(super) has_started: bool,
}

impl Call {
    pub(super) fn new(core: Arc<Core>, identity: CallIdentity, options: CallOptions) -> Self {
        Self {
            registry: core.registry.load_full(),
            identity,
            options,
            approver: None,
            began: Instant::now(),
            _running: core.tasks.token(),
            core,
        }
    }

    /// The same call, now that someone has answered its request. `action` has the ids that its event had to mask.
    pub(super) fn answered_by(self, approver: Approver, action: &Action) -> Self {
        let (idempotency_key, session_id) = (action.idempotency_key.clone(), action.session_id.clone());
        Self {
            identity: CallIdentity { idempotency_key, session_id, ..self.identity },
            approver: Some(approver),
            ..self
        }
    }

    pub(super) fn action_id(&self) -> &str {
        &self.identity.action_id
    }

    /// The trace, unless it is only a guess.
    pub(super) fn certain_trace(&self) -> Option<&str> {
        Some(self.identity.trace_id.as_str()).filter(|_| !self.options.trace_inferred)
    }

    /// The scope of this call's `grants` and `requires`.
    pub(super) fn conversation(&self) -> Option<String> {
        let CallIdentity { agent, user, session_id, .. } = &self.identity;
        conversation(agent, user.as_deref(), session_id.as_deref(), self.certain_trace())
    }
}

/// The scope of `grants` and `requires`: one agent, user and session, or else trace.
pub(super) fn conversation(
    agent: &str,
    user: Option<&str>,
    session: Option<&str>,
    trace: Option<&str>,
) -> Option<String> {
    let (kind, id) = session.map(|id| ("session", id)).or(trace.map(|id| ("trace", id)))?;
    Some(digest(&[kind, id, agent, user.unwrap_or_default()]))
}
