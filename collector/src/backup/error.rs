//! Why a backup was not written.

use reach_ledger::NoteError;

use crate::error_code::ErrorCode;
use crate::log::LogError;
use crate::store::query_failure;

/// Why a backup was not written.
#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    /// Its file cannot be written.
    #[error("the backup cannot be written: {0}; `backup_dir` in reach.yaml sets its folder")]
    Write(#[from] std::io::Error),
    /// ClickHouse did not catch up with the log in time.
    #[error("ClickHouse is too far behind for a backup; see /readyz")]
    StoreBehind,
    /// A table cannot be read.
    #[error("{}", query_failure(.0))]
    Query(#[from] clickhouse::error::Error),
    /// The backup cannot be recorded in the log.
    #[error(transparent)]
    Log(#[from] LogError),
    /// A checkpoint cannot be signed.
    #[error(transparent)]
    Sign(#[from] NoteError),
}

impl BackupError {
    pub(crate) fn code(&self) -> ErrorCode {
        match self {
            Self::Write(_) | Self::StoreBehind | Self::Sign(_) => ErrorCode::Unavailable,
            Self::Query(_) => ErrorCode::StoreUnavailable,
            Self::Log(error) => error.code(),
        }
    }
}
