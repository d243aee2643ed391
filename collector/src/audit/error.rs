//! Why an audit query, an export or a proof has no answer.

use std::error::Error;
use std::io;

use reach_ledger::{Inconclusive, NoteError};
use reach_query::ParamError;
use reach_schemas::UnknownName;
use reach_schemas::time::TimeError;

use crate::error_code::ErrorCode;
use crate::log::LogError;
use crate::search::SearchError;
use crate::store::{BadRow, StoreError, query_failure};
use crate::traces::TraceError;

/// A filter that cannot be understood. Text that a variant quotes is already cut to one short line.
#[derive(Debug, thiserror::Error)]
pub(crate) enum FilterError {
    #[error("the filters may have {limit} bytes in all")]
    TooLong { limit: usize },
    #[error("`user` or `session` is empty; name one, or leave the filter out")]
    EmptyOwner,
    #[error("{0}")]
    Zone(Box<dyn Error + Send + Sync>),
    #[error(transparent)]
    Time(#[from] TimeError),
    #[error(transparent)]
    Param(#[from] ParamError),
    #[error("`kind`: {0}, or all")]
    Kind(UnknownName),
    #[error(
        "{text:?} is not a condition; write it like args.amount>500 or result.note~\"two words\". A path \
         begins with args, result or facts, and `and` joins up to {limit}"
    )]
    Condition { text: String, limit: usize },
    #[error("{operator} needs a number such as 1500.50 or a date, not {value:?}; put text in quotes")]
    NotOrdered { operator: String, value: String },
    #[error(
        "cannot group by {0:?}; use user, session, agent, role, scene, tool, operation, connector, risk, \
         policy, effect, approval, approver, status, code, error, kind, trace, sender, recorded_by, hour, \
         day, month, or a path such as args.order_id"
    )]
    UnknownField(String),
    #[error("group by at most {limit} fields")]
    TooManyFields { limit: usize },
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum AuditError {
    #[error(transparent)]
    Filter(#[from] FilterError),
    #[error("give at most {limit} earlier checkpoints")]
    TooManyCheckpoints { limit: usize },
    #[error("a bundle holds at most {records} records and {mib} MiB; narrow the query, or export it")]
    BundleTooLarge { records: usize, mib: usize },
    #[error("no record matches, so there is nothing to prove")]
    NothingToProve,
    #[error("log {0} does not match its checkpoints; `reach audit verify` says how")]
    Unprovable(String),
    #[error("other exports or verifications are running; try again later")]
    Busy,
    #[error(
        "ClickHouse is behind the journal, so the answer would be incomplete; {}",
        .insert_failure.as_deref().unwrap_or("try again")
    )]
    StoreBehind { insert_failure: Option<String> },
    #[error(
        "the audit records of {events} events are still being worked out, so the answer would be incomplete; try again"
    )]
    ActionsBehind { events: u64 },
    #[error("cannot write the export in the server's data folder: {0}")]
    Export(io::Error),
    #[error("the verifier went away")]
    VerifierGone,
    #[error(transparent)]
    Memory(#[from] reach_http::NoMemory),
    #[error(transparent)]
    Inconclusive(#[from] Inconclusive),
    #[error(transparent)]
    Sign(#[from] NoteError),
    #[error(transparent)]
    Task(#[from] tokio::task::JoinError),
    /// ClickHouse wrote a column as JSON that cannot be read.
    #[error(transparent)]
    BadColumn(serde_json::Error),
    #[error(transparent)]
    BadRow(#[from] BadRow),
    #[error("{}", query_failure(.0))]
    Query(#[from] clickhouse::error::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Log(#[from] LogError),
    #[error(transparent)]
    Search(#[from] SearchError),
    #[error(transparent)]
    Trace(#[from] TraceError),
}

impl AuditError {
    pub(crate) fn code(&self) -> ErrorCode {
        match self {
            Self::Filter(_) | Self::TooManyCheckpoints { .. } | Self::BundleTooLarge { .. } => {
                ErrorCode::BadRequest
            }
            Self::NothingToProve => ErrorCode::NotFound,
            Self::Unprovable(_) => ErrorCode::Conflict,
            Self::Busy
            | Self::StoreBehind { .. }
            | Self::ActionsBehind { .. }
            | Self::Export(_)
            | Self::VerifierGone
            | Self::Inconclusive(_)
            | Self::Sign(_)
            | Self::Task(_)
            | Self::BadColumn(_) => ErrorCode::Unavailable,
            Self::BadRow(_) => ErrorCode::BadRow,
            Self::Query(_) | Self::Store(_) => ErrorCode::StoreUnavailable,
            Self::Memory(error) => error.into(),
            Self::Log(error) => error.code(),
            Self::Search(error) => error.code(),
            Self::Trace(error) => error.code(),
        }
    }
}
