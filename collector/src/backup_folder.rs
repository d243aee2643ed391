//! Where backups are written. An erasure looks here too, to say that it cannot reach them.

use std::io;
use std::path::{Path, PathBuf};

use reach_schemas::Timestamp;

use crate::Settings;

const EXTENSION: &str = ".tar.zst";

#[derive(Clone)]
pub(crate) struct BackupFolder(pub(crate) PathBuf);

impl BackupFolder {
    pub(crate) fn new(settings: &Settings, data_dir: &Path) -> Self {
        Self(settings.backup_dir.clone().unwrap_or_else(|| data_dir.join("backups")))
    }

    /// The absolute path for a new backup of this log.
    pub(crate) fn file_for(&self, log: &str, taken_at: Timestamp) -> io::Result<PathBuf> {
        let name = format!("reach-{}-{log}{EXTENSION}", taken_at.strftime("%Y%m%dT%H%M%S%.3fZ"));
        std::path::absolute(self.0.join(name))
    }

    /// Its absolute path, if any backup is still in it.
    pub(crate) async fn path_if_used(&self) -> Option<PathBuf> {
        let folder = std::path::absolute(&self.0).ok()?;
        let is_backup = |file: std::fs::DirEntry| file.file_name().to_string_lossy().ends_with(EXTENSION);
        crate::blocking(move || folder.read_dir().ok()?.flatten().any(is_backup).then_some(folder)).await
    }
}
