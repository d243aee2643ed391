//! What people and workers do to calls that are waiting: approve them, report on them, settle them.

pub(crate) mod approvals;
pub(crate) mod definitions;
mod extension;
mod outcomes;
mod tools;

use crate::core::Core;
use crate::state::{CallRow, StateError};

/// Why an approval, a callback, a settlement or a switch was not accepted.
#[derive(Debug, Clone, thiserror::Error)]
pub enum ControlError {
    /// The request makes no sense for this call.
    #[error("{0}")]
    Invalid(String),
    /// There is no such call or tool.
    #[error("{0}")]
    NotFound(String),
    /// It is not theirs to do.
    #[error("{0}")]
    Forbidden(String),
    /// Someone else was first, or the time has passed.
    #[error("{0}")]
    Conflict(String),
    /// It could not be stored or recorded. Nothing changed.
    #[error("{0}")]
    Unavailable(String),
}

impl ControlError {
    /// The error for an action id that names no call, or none of this caller's.
    pub fn no_call(action_id: &str) -> Self {
        let action_id = reach_schemas::text::one_line(action_id, 100);
        Self::NotFound(format!("No call with the id {action_id} is kept here. Check the id."))
    }
}

impl Core {
    async fn row(&self, action_id: &str) -> Result<CallRow, ControlError> {
        self.state()?.call_by_id(action_id).await?.ok_or_else(|| ControlError::no_call(action_id))
    }
}

impl From<StateError> for ControlError {
    fn from(error: StateError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<reach_journal::Error> for ControlError {
    fn from(error: reach_journal::Error) -> Self {
        Self::Unavailable(error.to_string())
    }
}
