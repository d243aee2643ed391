//! Why traces cannot be listed or opened.

use reach_query::ParamError;
use reach_schemas::text::one_line;

use reach_http::NoMemory;

use crate::error_code::ErrorCode;
use crate::log::LogError;
use crate::store::query_failure;

/// The server opens no longer trace. A step takes about 2.5 KB as it is worked out.
pub(super) const MAX_TRACE_ROWS: usize = 150_000;
/// How many of the traces that share a prefix are named.
pub(super) const CANDIDATES_SHOWN: usize = 5;

#[derive(Debug, thiserror::Error)]
pub(crate) enum TraceError {
    #[error(transparent)]
    Param(#[from] ParamError),
    #[error("no trace's id starts with {:?}; `reach traces` lists them", one_line(.0, 128))]
    UnknownTrace(String),
    #[error("the trace has {steps} steps, numbered from 0")]
    UnknownStep { steps: usize },
    #[error("several traces start with {prefix:?}: {}; give more of the id", list(.candidates))]
    Ambiguous { prefix: String, candidates: Vec<String> },
    #[error(
        "the trace has over {MAX_TRACE_ROWS} events, or is too large for the server's `memory_limit_mib`; read its \
         `/events`, as `reach replay` does"
    )]
    TooLarge,
    #[error("{}", NoMemory::Busy)]
    Busy,
    #[error(
        "{missing} acknowledged events cannot be read yet, so the trace could be incomplete; {}",
        .insert_failure.as_deref().unwrap_or("try again")
    )]
    NotStoredYet { missing: u64, insert_failure: Option<String> },
    #[error("the audit records of the collector of log {log} {STILL_BEHIND}")]
    PeerBehind { log: String },
    #[error("the audit records of restored logs and stopped collectors {STILL_BEHIND}")]
    AdoptedLogsBehind,
    #[error("the collector is shutting down")]
    ShuttingDown,
    #[error("{}", query_failure(.0))]
    Query(#[from] clickhouse::error::Error),
    #[error(transparent)]
    Log(#[from] LogError),
}

impl From<NoMemory> for TraceError {
    fn from(error: NoMemory) -> Self {
        match error {
            NoMemory::Busy => Self::Busy,
            NoMemory::TooLarge { .. } => Self::TooLarge,
        }
    }
}

const STILL_BEHIND: &str = "are still being worked out, so the answer would be incomplete; try again";

impl TraceError {
    pub(crate) fn code(&self) -> ErrorCode {
        match self {
            Self::Param(_) => ErrorCode::BadRequest,
            Self::UnknownTrace(_) | Self::UnknownStep { .. } => ErrorCode::NotFound,
            Self::Ambiguous { .. } => ErrorCode::Ambiguous,
            Self::TooLarge => ErrorCode::TooLarge,
            Self::Busy => ErrorCode::Overloaded,
            Self::NotStoredYet { .. }
            | Self::PeerBehind { .. }
            | Self::AdoptedLogsBehind
            | Self::ShuttingDown => ErrorCode::Unavailable,
            Self::Query(_) => ErrorCode::StoreUnavailable,
            Self::Log(error) => error.code(),
        }
    }
}

fn list(candidates: &[String]) -> String {
    let shown: Vec<_> = candidates.iter().take(CANDIDATES_SHOWN).map(|id| one_line(id, 128)).collect();
    shown.join(", ") + if candidates.len() > CANDIDATES_SHOWN { " and more" } else { "" }
}
