//! The ways in which a call ends, and what each means for the caller, the event and the idempotency key.

use std::time::Duration;

use reach_connectors::{ConnectorError, Fault};
use reach_schemas::redact::MARKER;
use reach_schemas::{Code, Json, Outcome};
use serde_json::json;

use crate::error::NotReady;
use crate::state::{Phase, StateError};

pub(crate) enum Ending {
    /// The tool gave this result.
    Done(Json),
    /// The upstream took the work, and gave this receipt.
    Accepted(Json),
    /// The call waits for an approver.
    Awaiting { expires_at: i64 },
    /// The router did not run the tool. The message is its own.
    Refused { code: Code, message: String, data: Option<Json>, retryable: bool },
    /// The call is over and has no result. The message may quote the upstream.
    Failed(Failure),
    /// An earlier call with the same key has this outcome.
    Replay(Box<Outcome>),
}

pub(crate) struct Failure {
    pub(super) code: Code,
    pub(super) message: String,
    pub(super) result: Option<Json>,
    pub(super) retryable: bool,
    fault: Fault,
}

impl Failure {
    fn ending(code: Code, fault: Fault, message: String) -> Ending {
        Ending::Failed(Self { code, message, result: None, retryable: code == Code::Timeout, fault })
    }

    pub(crate) fn of(error: ConnectorError, is_read: bool) -> Ending {
        let ConnectorError { fault, message, retryable, .. } = error;
        if fault == Fault::Unknown && !is_read {
            return Self::unknown(message);
        }
        if fault == Fault::Invalid {
            return Ending::invalid(message);
        }
        // Once a write has been sent, its key can only bring this outcome back.
        let retryable = retryable && (is_read || fault == Fault::NotSent);
        Ending::Failed(Self { code: Code::UpstreamError, message, result: None, retryable, fault })
    }

    /// The tool answered with a result that says that it failed.
    pub(crate) fn reported(result: Json) -> Ending {
        let message = format!("The tool reported an error: {result}");
        let (code, fault) = (Code::UpstreamError, Fault::Reported);
        Ending::Failed(Self { code, message, result: Some(result), retryable: false, fault })
    }

    pub(crate) fn timeout(message: String) -> Ending {
        Self::ending(Code::Timeout, Fault::Unknown, message)
    }

    pub(crate) fn unknown(cause: String) -> Ending {
        Self::ending(Code::OutcomeUnknown, Fault::Unknown, cause)
    }

    /// Unlike other refusals it keeps the key, so that an agent which asks again hears the answer.
    pub(crate) fn not_approved(message: String) -> Ending {
        Self::ending(Code::ApprovalRejected, Fault::Rejected, message)
    }
}

impl Ending {
    pub(crate) fn refused(code: Code, message: impl ToString) -> Self {
        Self::Refused { code, message: message.to_string(), data: None, retryable: false }
    }

    pub(super) fn invalid(message: impl ToString) -> Self {
        Self::refused(Code::InvalidArguments, message)
    }

    /// A refusal that time will cure.
    pub(super) fn later(code: Code, message: &str, wait: Duration) -> Self {
        let seconds = wait.as_secs_f64().ceil().max(1.0) as u64;
        let message = format!("{message} Nothing ran. Try again in {seconds} s.");
        Self::Refused { code, message, data: Some(json!({"retry_after_s": seconds}).into()), retryable: true }
    }

    pub(crate) fn unavailable(cause: impl std::fmt::Display) -> Self {
        let message = format!("Nothing ran, because {cause}.");
        Self::Refused { code: Code::Unavailable, message, data: None, retryable: true }
    }

    pub(crate) fn code(&self) -> Code {
        match self {
            Self::Done(_) | Self::Accepted(_) => Code::Ok,
            Self::Awaiting { .. } => Code::ApprovalRequired,
            Self::Refused { code, .. } | Self::Failed(Failure { code, .. }) => *code,
            Self::Replay(outcome) => outcome.code,
        }
    }

    pub(crate) fn message(&self) -> &str {
        match self {
            Self::Done(_) => "Done.",
            Self::Accepted(_) => "The work has been accepted, and is not finished.",
            Self::Awaiting { .. } => {
                "A person must approve this call. It has not run, and runs once they do."
            }
            Self::Refused { message, .. } | Self::Failed(Failure { message, .. }) => message,
            Self::Replay(outcome) => &outcome.message,
        }
    }

    /// The same, with a secret masked in all that came from the upstream.
    pub(crate) fn without(self, secret: &str) -> Self {
        let mask = |json: Json| Json::parse(&json.get().replace(secret, MARKER)).unwrap_or_default();
        match self {
            Self::Done(result) => Self::Done(mask(result)),
            Self::Accepted(receipt) => Self::Accepted(mask(receipt)),
            Self::Failed(failure) => {
                let message = failure.message.replace(secret, MARKER);
                Self::Failed(Failure { message, result: failure.result.map(mask), ..failure })
            }
            other => other,
        }
    }

    pub(super) fn phase(&self) -> Phase {
        match self {
            Self::Accepted(_) => Phase::Pending,
            Self::Awaiting { .. } => Phase::Awaiting,
            Self::Failed(Failure { code: Code::OutcomeUnknown, .. }) => Phase::Unknown,
            Self::Refused { .. } | Self::Failed(Failure { fault: Fault::NotSent, .. }) => Phase::Freed,
            Self::Done(_) | Self::Failed(_) | Self::Replay(_) => Phase::Done,
        }
    }

    pub(super) fn changed_nothing(&self) -> bool {
        matches!(
            self,
            Self::Refused { .. } | Self::Failed(Failure { fault: Fault::NotSent | Fault::Rejected, .. })
        )
    }
}

impl From<NotReady> for Ending {
    fn from(why: NotReady) -> Self {
        Self::unavailable(why)
    }
}

impl From<StateError> for Ending {
    fn from(error: StateError) -> Self {
        match error {
            StateError::Missing => Self::refused(Code::Unavailable, format!("Nothing ran, because {error}.")),
            StateError::Failed(_) => Self::unavailable(error),
        }
    }
}

pub(crate) fn unknown_outcome(cause: &str) -> String {
    format!(
        "It is not known whether this call took effect ({cause}). Do not repeat it under a new key: check with a \
         read, or tell the user. An operator can settle it."
    )
}

/// To the microsecond.
pub(super) fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}
