//! Why an erasure, an expiry or a change to the legal holds failed.

use std::io;
use std::sync::Arc;

use reach_schemas::limits::MAX_NAME_BYTES;

use super::GatewayError;
use crate::audit::AuditError;
use crate::error_code::ErrorCode;
use crate::log::LogError;
use crate::search::SearchError;
use crate::store::query_failure;

#[derive(Debug, thiserror::Error)]
pub(crate) enum RemovalError {
    #[error("{field} must have from 1 to {MAX_NAME_BYTES} bytes")]
    BadLength { field: &'static str },
    #[error(transparent)]
    BadSubject(#[from] regex::Error),
    /// `outcome` says how far the erasure had come.
    #[error("{outcome}: the legal hold {id} ({reason}) blocks it; release the hold first")]
    Held { outcome: &'static str, id: String, reason: String },
    #[error("no such hold is in force; `reach audit hold list` shows them")]
    UnknownHold,
    #[error("a legal hold cannot be read; run `reach audit verify`")]
    UnreadableHold,
    #[error("{limit} holds are in force; release some, or hold everything")]
    TooManyHolds { limit: usize },
    #[error("another collector took a legal hold meanwhile")]
    HoldPlacedMeanwhile,
    #[error("the gateway cannot deliver its events: {0}")]
    GatewayFlush(GatewayError),
    #[error("the gateway cannot erase its copy: {0}")]
    GatewayErase(GatewayError),
    #[error("cannot save audit/{name}: {cause}")]
    Save { name: &'static str, cause: io::Error },
    #[error("cannot save the tombstones: {0}")]
    SaveTombstones(io::Error),
    #[error(
        "the data is out of view, but ClickHouse has not deleted its old files yet; a long query may \
         hold them. Run the erasure again to be told when they are gone"
    )]
    OldFilesRemain,
    #[error("the erasure is not finished, and the collector keeps trying: {0}")]
    NotRecorded(Box<Self>),
    #[error("it is recorded but not finished, and the collector keeps trying: {0}")]
    NotApplied(Arc<Self>),
    #[error("{}", query_failure(.0))]
    Query(#[from] clickhouse::error::Error),
    #[error(transparent)]
    Log(#[from] LogError),
    #[error(transparent)]
    Search(#[from] SearchError),
    #[error(transparent)]
    Audit(#[from] AuditError),
}

impl RemovalError {
    pub(crate) fn code(&self) -> ErrorCode {
        match self {
            Self::BadLength { .. } | Self::BadSubject(_) => ErrorCode::BadRequest,
            Self::Held { .. } => ErrorCode::Held,
            Self::UnknownHold => ErrorCode::NotFound,
            Self::UnreadableHold | Self::TooManyHolds { .. } | Self::HoldPlacedMeanwhile => {
                ErrorCode::Conflict
            }
            Self::GatewayFlush(_)
            | Self::GatewayErase(_)
            | Self::Save { .. }
            | Self::SaveTombstones(_)
            | Self::OldFilesRemain => ErrorCode::Unavailable,
            Self::NotRecorded(cause) => cause.code(),
            Self::NotApplied(cause) => cause.code(),
            Self::Query(_) => ErrorCode::StoreUnavailable,
            Self::Log(error) => error.code(),
            Self::Search(error) => error.code(),
            Self::Audit(error) => error.code(),
        }
    }
}
