//! `log/state.json`: the log's name, and its tree at a recent size, from which the journal is replayed.

use std::io;
use std::path::Path;

use reach_ledger::Tree;
use reach_schemas::Timestamp;
use reach_schemas::private_files::{create_private_folder, write_private};
use serde::{Deserialize, Serialize};

use super::LogError;

pub(super) const FORMAT: u32 = 2;
const FILE_NAME: &str = "state.json";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedState {
    format: u32,
    pub(crate) id: String,
    pub(crate) tree: Tree,
    pub(crate) last_receipt: Timestamp,
    /// ClickHouse holds at least this many leaves.
    pub(crate) stored: u64,
    /// The ClickHouse that last proved to belong with this log.
    pub(crate) store_address: Option<String>,
    pub(crate) inherited: Vec<Inherited>,
}

/// A finished log that this collector answers for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Inherited {
    pub(crate) id: String,
    pub(crate) tree: Tree,
}

#[derive(Deserialize)]
struct Version {
    format: u32,
}

impl SavedState {
    /// Saves the state of a new, empty log.
    pub(crate) fn begin(folder: &Path, inherited: Vec<Inherited>) -> Result<Self, LogError> {
        let state = Self {
            format: FORMAT,
            id: hex::encode(rand::random::<[u8; 8]>()),
            tree: Tree::default(),
            last_receipt: Timestamp::UNIX_EPOCH,
            stored: 0,
            store_address: None,
            inherited,
        };
        let unusable = |cause| LogError::State { path: folder.into(), cause };
        create_private_folder(folder).map_err(unusable)?;
        state.save(folder).map(|()| state)
    }

    pub(super) fn load(folder: &Path) -> Result<Option<Self>, LogError> {
        let path = folder.join(FILE_NAME);
        let failed = |cause: io::Error| LogError::State { path: path.clone(), cause };
        let bytes = match std::fs::read(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(failed)?,
        };
        match serde_json::from_slice(&bytes) {
            Ok(Version { format }) if format > FORMAT => Err(LogError::NewerFormat(format)),
            _ => serde_json::from_slice(&bytes).map(Some).map_err(|cause| failed(cause.into())),
        }
    }

    /// Marks the folder as of this release's format, before anything is written that an older one cannot read.
    pub(super) fn upgrade(mut self, folder: &Path) -> Result<Self, LogError> {
        if self.format < FORMAT {
            self.format = FORMAT;
            self.save(folder)?;
        }
        Ok(self)
    }

    pub(super) fn save(&self, folder: &Path) -> Result<(), LogError> {
        let path = folder.join(FILE_NAME);
        let bytes = serde_json::to_vec(self).map_err(io::Error::from);
        bytes.and_then(|bytes| write_private(&path, &bytes)).map_err(|cause| LogError::State { path, cause })
    }
}
