//! The `call` column: what any router needs to finish a call that another began.

use reach_schemas::approval::ApprovalRequest;
use reach_schemas::{Action, Event, Json, Object};
use serde::{Deserialize, Serialize};

use crate::Caller;
use crate::shape::Shape;
use crate::state::{CallRow, Spend, StateError};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Stored {
    pub(crate) agent: String,
    pub(crate) user: Option<String>,
    /// The router made up the key, so it is given up once the outcome has reached the caller.
    pub(crate) keyless: bool,
    pub(crate) is_read: bool,
    pub(crate) trace_inferred: bool,
    pub(crate) shape: Shape,
    /// What the call took from budgets, to give back if it never runs.
    pub(crate) spends: Vec<Spend>,
    /// The scope in which its success unlocks other tools.
    pub(crate) conversation: Option<String>,
    /// The event so far, redacted. A finished call has none.
    pub(crate) event: Option<Json>,
    pub(crate) awaiting: Option<Box<Awaiting>>,
    pub(crate) poll_args: Option<Object>,
    /// When pending work is reported as stuck; `None` once it has been.
    pub(crate) stuck_at: Option<i64>,
}

/// A call that waits for an approver. It is not redacted, since exactly this will run.
#[derive(Serialize, Deserialize)]
pub(crate) struct Awaiting {
    pub(crate) request: ApprovalRequest,
    pub(crate) caller: Caller,
    pub(crate) action: Action,
}

impl Stored {
    /// `None` if the row was erased.
    pub(crate) fn of(row: &CallRow) -> Result<Option<Self>, StateError> {
        Ok((!row.call.is_empty()).then(|| serde_json::from_str(&row.call)).transpose()?)
    }

    pub(crate) fn take_event(&mut self) -> Option<Event> {
        Event::parse(self.event.take()?.get()).ok()
    }

    pub(crate) fn is_owned_by(&self, caller: &Caller) -> bool {
        self.agent == caller.agent && caller.covers(self.user.as_deref().unwrap_or_default())
    }

    /// The little that a finished call keeps.
    pub(super) fn finished(&self) -> Self {
        Self {
            agent: self.agent.clone(),
            user: self.user.clone(),
            keyless: self.keyless,
            is_read: self.is_read,
            ..Self::default()
        }
    }
}
