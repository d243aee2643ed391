//! What can go wrong with a journal.

use std::io;
use std::path::{Path, PathBuf};

/// Why a journal could not be opened, written or read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Another process, or another handle, has this journal open.
    #[error("{} is in use by another process", .0.display())]
    Locked(PathBuf),
    /// The journal is at its size limit, and takes records again once some are released.
    #[error("the journal is full ({0} bytes are waiting to be delivered)")]
    Full(u64),
    /// Records come faster than the disk takes them.
    #[error("the disk is not keeping up with the journal")]
    Busy,
    /// The last write failed, and is being tried again.
    #[error("the journal cannot be written: {0}")]
    Failing(String),
    /// Bytes that were once on disk have changed.
    #[error("{} is damaged at byte {position}, where record {offset} should be", path.display())]
    Damaged {
        /// The segment.
        path: PathBuf,
        /// Where in it the damage begins.
        position: u64,
        /// The first record that cannot be read.
        offset: u64,
    },
    /// A later release wrote this segment.
    #[error("{} has journal format {version}, which is newer than this program; upgrade it", path.display())]
    NewerFormat {
        /// The segment.
        path: PathBuf,
        /// Its format.
        version: u8,
    },
    /// The record's segment has been deleted.
    #[error("record {0} has already left the journal")]
    Released(u64),
    /// The operating system refused.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What it said.
        cause: io::Error,
    },
}

impl Error {
    pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { path: path.into(), cause }
    }
}
