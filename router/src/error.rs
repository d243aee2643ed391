//! Why the router did not do what it was asked.

use crate::caller::NotPermitted;
use crate::state::StateError;

/// Why the router takes no calls.
#[derive(Debug, Clone, thiserror::Error)]
pub enum NotReady {
    /// It was told to shut down.
    #[error("the router is shutting down")]
    ShuttingDown,
    /// Its spool is full, or its disk fails.
    #[error("the call could not be recorded: {0}")]
    Unrecordable(String),
}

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
    pub(crate) fn too_late() -> Self {
        Self::Conflict("This request has been decided already, or has expired.".into())
    }

    /// The error for an action id that names no call, or none of this caller's.
    pub fn no_call(action_id: &str) -> Self {
        let action_id = reach_schemas::text::one_line(action_id, 100);
        Self::NotFound(format!("No call with the id {action_id} is kept here. Check the id."))
    }
}

impl From<StateError> for ControlError {
    fn from(error: StateError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<NotReady> for ControlError {
    fn from(error: NotReady) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<NotPermitted> for ControlError {
    fn from(error: NotPermitted) -> Self {
        Self::Forbidden(error.to_string())
    }
}
