//! Audit: queries, exports, reports, proofs, erasure and expiry.
//!
//! Queries, checkpoints and removals each have a state of their own. [`Audit`] holds the three, for the routes
//! and for the exports, proofs and reports that use more than one.

mod checkpoints;
mod checks;
mod error;
mod export;
mod hints;
mod openapi;
mod page;
mod proof;
mod query;
mod reads;
mod removal;
mod report;
mod routes;
mod sql;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use reach_ledger::Signer;
use reach_schemas::Redactor;
use reach_schemas::audit::RemovalStatus;
use reach_schemas::private_files::create_private_folder;
use tokio::sync::{Mutex, Semaphore, SemaphorePermit, SetOnce};

use checkpoints::Checkpoints;
pub(crate) use error::{AuditError, FilterError};
pub(crate) use openapi::describe;
pub(crate) use query::Queries;
pub(crate) use removal::RemovalError;
use removal::Remover;
pub(crate) use removal::backlog::Backlog;
pub use removal::{GatewayError, LocalGateway};
pub(crate) use routes::routes;

use crate::backup_folder::BackupFolder;
use crate::body::BodyReader;
use crate::error::StartError;
use crate::peers::Peers;
use crate::settings::{CheckpointSettings, Settings};
use crate::tasks::Tasks;
use crate::tombstones::Tombstones;

const FOLDER: &str = "audit";

/// How many exports, bundles and verifications run at once, and how long another waits for a permit.
const HEAVY_JOBS: usize = 2;
const PERMIT_TIMEOUT: Duration = Duration::from_secs(60);

/// What the data folder holds for the audit. It is read before ClickHouse starts, so that a fault shows at once.
pub(crate) struct AuditFiles {
    folder: PathBuf,
    backups: BackupFolder,
    signer: Signer,
    tombstones: Tombstones,
    backlog: Backlog,
}

impl AuditFiles {
    pub(crate) fn open(data_dir: &Path, settings: &Settings) -> Result<Self, StartError> {
        if let Some(CheckpointSettings { folder: None, webhook: None, .. }) = settings.checkpoints {
            return Err(StartError::Settings(
                "`checkpoints` needs a `folder` or a `webhook` to send them to".into(),
            ));
        }
        let folder = data_dir.join(FOLDER);
        create_private_folder(&folder).map_err(StartError::at(&folder))?;
        let (key_file, tombstone_file) = (folder.join("signing.key"), folder.join("tombstones.json"));
        Ok(Self {
            backups: BackupFolder::new(settings, data_dir),
            signer: checkpoints::signer_at(&key_file).map_err(StartError::at(&key_file))?,
            tombstones: Tombstones::open(tombstone_file.clone()).map_err(StartError::at(&tombstone_file))?,
            backlog: Backlog::open(&folder).map_err(StartError::at(&folder))?,
            folder,
        })
    }
}

pub(crate) struct Audit {
    queries: Arc<Queries>,
    pub(crate) checkpoints: Arc<Checkpoints>,
    pub(crate) remover: Arc<Remover>,
    redactor: Arc<Redactor>,
    bodies: BodyReader,
    tasks: Tasks,
    /// Where exports are written before they are sent.
    folder: PathBuf,
    heavy_jobs: Semaphore,
}

impl Audit {
    pub(crate) fn new(
        files: AuditFiles,
        settings: &Settings,
        queries: Queries,
        peers: Arc<Peers>,
        redactor: Arc<Redactor>,
        bodies: BodyReader,
        tasks: Tasks,
    ) -> Self {
        let AuditFiles { folder, backups, signer, tombstones, backlog } = files;
        let Queries { log, store, traces, search, .. } = &queries;
        let checkpoints =
            Arc::new(Checkpoints { log: log.clone(), store: store.clone(), peers: peers.clone(), signer });
        let remover = Arc::new(Remover {
            log: log.clone(),
            store: store.clone(),
            peers,
            traces: traces.clone(),
            search: search.clone(),
            checkpoints: checkpoints.clone(),
            redactor: redactor.clone(),
            tombstones: Arc::new(tombstones),
            backlog: Arc::new(backlog),
            backups,
            has_external_clickhouse: settings.clickhouse.is_some(),
            expects_gateway: settings.only.is_none(),
            gateway: SetOnce::new(),
            removing: Mutex::new(()),
            applying: Mutex::new(()),
        });
        let (queries, heavy_jobs) = (Arc::new(queries), Semaphore::new(HEAVY_JOBS));
        Self { queries, checkpoints, remover, redactor, bodies, tasks, folder, heavy_jobs }
    }

    /// Starts the jobs that run until the collector stops.
    pub(crate) fn start(&self, settings: &Settings) {
        let Self { tasks, checkpoints, remover, .. } = self;
        tasks.spawn(checkpoints.clone().keep_stored());
        if let Some(delivery) = settings.checkpoints.clone() {
            tasks.spawn(proof::delivery::keep_sending(checkpoints.clone(), delivery));
        }
        tasks.spawn(removal::jobs::keep_applying(remover.clone()));
        tasks.spawn(removal::expiry::keep_expiring(remover.clone(), settings.retention.clone()));
    }

    async fn heavy_job_permit(&self) -> Result<SemaphorePermit<'_>, AuditError> {
        let permit = tokio::time::timeout(PERMIT_TIMEOUT, self.heavy_jobs.acquire()).await;
        permit.ok().and_then(Result::ok).ok_or(AuditError::Busy)
    }
}

/// The erasures and expiries that the collector of this data folder has not finished. It need not be running.
pub fn unfinished_removals(data_dir: &Path) -> std::io::Result<RemovalStatus> {
    Backlog::open(&data_dir.join(FOLDER)).map(|backlog| backlog.status())
}
