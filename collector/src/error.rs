//! Why a collector cannot start, and how its failures look over HTTP.

use std::io;
use std::path::{Path, PathBuf};

use axum::http::StatusCode;
use reach_http::ApiError;

use crate::engine::EngineError;
use crate::log::LogError;
use crate::store::{BadRow, StoreError};

/// Why a collector cannot start, or a backup cannot be restored.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// A setting is wrong.
    #[error("{0}")]
    Settings(String),
    /// A backup cannot be restored here.
    #[error("{0}")]
    Restore(String),
    /// A file or folder cannot be used.
    #[error("cannot use {}: {cause}", path.display())]
    File {
        /// Which.
        path: PathBuf,
        /// Why.
        cause: io::Error,
    },
    /// The embedded ClickHouse cannot be fetched or run.
    #[error(transparent)]
    Engine(#[from] EngineError),
    /// The log cannot be opened.
    #[error(transparent)]
    Log(#[from] LogError),
    /// ClickHouse cannot be reached, or does not fit this data folder.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl StartError {
    pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::File { path: path.into(), cause }
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "store_unavailable", error)
    }
}

impl From<BadRow> for ApiError {
    fn from(error: BadRow) -> Self {
        Self::new(StatusCode::BAD_GATEWAY, "bad_row", error)
    }
}

impl From<LogError> for ApiError {
    fn from(error: LogError) -> Self {
        let code = match error {
            LogError::Journal(reach_journal::Error::Full(_)) => "journal_full",
            LogError::Journal(reach_journal::Error::Busy) => "overloaded",
            _ => "journal_failing",
        };
        Self::new(StatusCode::SERVICE_UNAVAILABLE, code, error)
    }
}

/// The reply for a failed query: `query.fetch_all().await.map_err(query_failed)?`.
pub(crate) fn query_failed(error: clickhouse::error::Error) -> ApiError {
    StoreError::from(error).into()
}
