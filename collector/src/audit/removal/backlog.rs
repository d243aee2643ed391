//! The erasures and expiries that this collector has yet to finish, in memory and on disk.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use parking_lot::Mutex;
use reach_ledger::{Ranges, Removal};
use reach_schemas::audit::{RemovalProgress, RemovalStage, RemovalStatus, Subject};
use reach_schemas::private_files::write_private;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::RemovalError;

/// It names whom to erase, so it exists only until the log has the erasure's removals, and is in no backup.
const ACCEPTED_FILE: &str = "erasures.json";
/// Without it, every removal in the log is checked again.
const RECORDED_FILE: &str = "removals.json";

/// An erasure that has begun, and whose removals may not all be in the log.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct AcceptedErasure {
    pub(super) id: String,
    /// The name of the key that asked.
    pub(super) by: String,
    /// Whether a gateway ran beside the collector, which must then be there for the erasure to go on.
    pub(super) has_gateway: bool,
    pub(super) plan: Plan,
    pub(super) failure: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Plan {
    /// Its rows have yet to be found.
    Find { subject: Subject, reason: String },
    /// These have yet to be recorded. They are kept, since once some are carried out the rest cannot be found again.
    Record(Vec<Removal>),
}

/// How far this collector is with the removals in the log.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct JobProgress {
    /// By log, the leaf after the last removal that was seen.
    #[serde(flatten)]
    pub(super) next: BTreeMap<String, u64>,
    /// Those that were seen and are not done.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) unfinished: Vec<UnfinishedJob>,
}

/// Where the records of one erasure or expiry are.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct UnfinishedJob {
    pub(super) log: String,
    pub(super) records: Ranges,
    pub(super) failure: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Backlog {
    folder: PathBuf,
    /// Changed only under `Remover::removing`.
    accepted: Mutex<Vec<AcceptedErasure>>,
    /// Changed only under `Remover::applying`.
    recorded: Mutex<JobProgress>,
    progress: Mutex<Option<RemovalProgress>>,
}

impl Backlog {
    /// Only reads. Blocks.
    pub(crate) fn open(folder: &Path) -> io::Result<Self> {
        let accepted = match fs::read(folder.join(ACCEPTED_FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => serde_json::from_slice(&read?)?,
        };
        let recorded =
            fs::read(folder.join(RECORDED_FILE)).ok().and_then(|text| serde_json::from_slice(&text).ok());
        Ok(Self {
            folder: folder.into(),
            accepted: Mutex::new(accepted),
            recorded: Mutex::new(recorded.unwrap_or_default()),
            progress: Mutex::default(),
        })
    }

    pub(crate) fn status(&self) -> RemovalStatus {
        let mut failures: Vec<_> = self.accepted.lock().iter().map(|job| job.failure.clone()).collect();
        failures.extend(self.recorded.lock().unfinished.iter().map(|job| job.failure.clone()));
        RemovalStatus {
            unfinished: failures.len() as u64,
            failures: failures.into_iter().flatten().collect(),
            progress: *self.progress.lock(),
        }
    }

    pub(super) fn accepted(&self) -> Vec<AcceptedErasure> {
        self.accepted.lock().clone()
    }

    /// Returns once the change is on disk.
    pub(super) async fn change_accepted(
        &self,
        change: impl FnOnce(&mut Vec<AcceptedErasure>),
    ) -> Result<(), RemovalError> {
        let mut accepted = self.accepted();
        change(&mut accepted);
        self.save(ACCEPTED_FILE, Some(&accepted).filter(|accepted| !accepted.is_empty())).await?;
        *self.accepted.lock() = accepted;
        Ok(())
    }

    pub(super) fn recorded(&self) -> JobProgress {
        self.recorded.lock().clone()
    }

    pub(super) async fn set_recorded(&self, recorded: &JobProgress) -> Result<(), RemovalError> {
        self.recorded.lock().clone_from(recorded);
        self.save(RECORDED_FILE, Some(recorded)).await
    }

    /// Reads a file that [`Self::save`] wrote. `None` if it is missing or damaged.
    pub(super) async fn load<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(&tokio::fs::read(self.folder.join(name)).await.ok()?).ok()
    }

    /// Writes a file, or with no content deletes it.
    pub(super) async fn save(
        &self,
        name: &'static str,
        content: Option<&(impl Serialize + Sync)>,
    ) -> Result<(), RemovalError> {
        let (path, json) = (self.folder.join(name), content.map(reach_schemas::Json::of));
        let saved = crate::blocking(move || match json {
            Some(json) => write_private(&path, json.get().as_bytes()),
            None if path.exists() => fs::remove_file(&path),
            None => Ok(()),
        });
        saved.await.map_err(|cause| RemovalError::Save { name, cause })
    }

    /// Shows a stage as running until the result is dropped. `total` is 0 if it cannot be counted.
    pub(super) fn begin(&self, stage: RemovalStage, total: u64) -> Running<'_> {
        let running = Running { backlog: self, progress: RemovalProgress { stage, done: 0, total } };
        *self.progress.lock() = Some(running.progress);
        running
    }
}

pub(super) struct Running<'a> {
    backlog: &'a Backlog,
    progress: RemovalProgress,
}

impl Running<'_> {
    pub(super) fn advance(&mut self, count: u64) {
        self.progress.done += count;
        *self.backlog.progress.lock() = Some(self.progress);
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.backlog.progress.lock().take_if(|shown| *shown == self.progress);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_first_releases_file_is_read_and_what_is_unfinished_survives_a_restart() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(RECORDED_FILE), r#"{"5f2c": 12}"#).unwrap();
        let backlog = Backlog::open(folder.path()).unwrap();
        let mut recorded = backlog.recorded();
        assert_eq!(recorded.next["5f2c"], 12);

        let failure = Some("no space".into());
        recorded.unfinished.push(UnfinishedJob {
            log: "5f2c".into(),
            records: Ranges::from_iter([3]),
            failure,
        });
        backlog.set_recorded(&recorded).await.unwrap();
        assert_eq!(Backlog::open(folder.path()).unwrap().recorded(), recorded);
    }
}
