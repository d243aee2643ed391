//! Why a collector cannot start.

use std::io;
use std::path::{Path, PathBuf};

use crate::engine::EngineError;
use crate::log::LogError;
use crate::store::StoreError;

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
