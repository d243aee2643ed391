//! Why a search has no answer.

use reach_query::ParamError;

use crate::error_code::ErrorCode;
use crate::peers::PeerError;
use crate::store::query_failure;

#[derive(Debug, thiserror::Error)]
pub(crate) enum SearchError {
    #[error(transparent)]
    Param(#[from] ParamError),
    #[error("the query has {length} bytes, and the limit is {limit}; search for a part of it")]
    QueryTooLong { length: usize, limit: usize },
    #[error("over {limit} traces have that {column}; name fewer")]
    TooManyTraces { limit: usize, column: &'static str },
    #[error("over {limit} events match those words; add more")]
    TooManyMatches { limit: usize },
    #[error("the search index is behind; try again when /api/stats shows that it has caught up")]
    IndexBehind,
    #[error("the search index is being rebuilt; `indexed` in /api/stats shows how far it is")]
    IndexRebuilding,
    #[error("the search index cannot be read; it is being checked, and rebuilt if it is damaged")]
    IndexUnreadable,
    #[error("the search index could not be rewritten; the log says why")]
    PurgeFailed,
    #[error("{peer} did not answer: {cause}")]
    Peer { peer: String, cause: PeerError },
    #[error("{}", query_failure(.0))]
    Query(#[from] clickhouse::error::Error),
}

impl SearchError {
    pub(crate) fn code(&self) -> ErrorCode {
        match self {
            Self::Param(_)
            | Self::QueryTooLong { .. }
            | Self::TooManyTraces { .. }
            | Self::TooManyMatches { .. } => ErrorCode::BadRequest,
            Self::IndexBehind | Self::IndexRebuilding | Self::IndexUnreadable | Self::PurgeFailed => {
                ErrorCode::IndexUnavailable
            }
            Self::Peer { .. } => ErrorCode::Unavailable,
            Self::Query(_) => ErrorCode::StoreUnavailable,
        }
    }
}
