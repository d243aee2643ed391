//! Audit: queries, exports, reports, proofs, erasure and expiry.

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
mod settings;
mod sql;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use reach_ledger::Signer;
use reach_schemas::audit::RemovalStatus;
use tokio::sync::{Mutex, Semaphore, SemaphorePermit, SetOnce};

pub(crate) use error::{AuditError, FilterError};
pub(crate) use openapi::describe;
pub(crate) use proof::checkpoints::store as store_checkpoint;
use reach_schemas::private_files::create_private_folder;
pub(crate) use removal::RemovalError;
pub(crate) use removal::backlog::Backlog;
use removal::tombstones::Tombstones;
pub(crate) use routes::routes;
pub use settings::{CheckpointSettings, Period, PeriodError, RetentionSettings};

use crate::error::StartError;
use crate::{Collector, Settings};

const FOLDER: &str = "audit";

/// How many exports, bundles and verifications run at once, and how long another waits for its turn.
const HEAVY_JOBS: usize = 2;
const TURN_PATIENCE: Duration = Duration::from_secs(60);

/// Why a [`LocalGateway`] could not do as it was asked.
pub type GatewayError = Box<dyn std::error::Error + Send + Sync>;

/// The gateway that runs beside the collector, which has copies of what an erasure removes.
pub trait LocalGateway: Send + Sync {
    /// Returns when the collector has every event in the gateway's spool.
    fn flush(&self) -> BoxFuture<'_, Result<(), GatewayError>>;
    /// Erases these users and these traces from the gateway's state, and flushes the spool.
    fn erase(&self, users: Vec<String>, traces: Vec<String>) -> BoxFuture<'_, Result<(), GatewayError>>;
}

pub(crate) struct Audit {
    folder: PathBuf,
    signer: Signer,
    pub(crate) tombstones: Tombstones,
    pub(crate) backlog: Arc<Backlog>,
    gateway: SetOnce<Box<dyn LocalGateway>>,
    /// Held from reading the legal holds until the removals are recorded, so that no hold comes between.
    removing: Mutex<()>,
    /// Held while recorded removals are carried out.
    applying: Mutex<()>,
    heavy_jobs: Semaphore,
}

impl Audit {
    /// Needs no ClickHouse.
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
            signer: proof::checkpoints::signer_at(&key_file).map_err(StartError::at(&key_file))?,
            tombstones: Tombstones::open(tombstone_file.clone()).map_err(StartError::at(&tombstone_file))?,
            backlog: Arc::new(Backlog::open(&folder).map_err(StartError::at(&folder))?),
            folder,
            gateway: SetOnce::new(),
            removing: Mutex::new(()),
            applying: Mutex::new(()),
            heavy_jobs: Semaphore::new(HEAVY_JOBS),
        })
    }

    /// Keeps erasure and expiry from changing any row until the result is dropped.
    pub(crate) async fn pause_removals(&self) -> impl Send {
        (self.removing.lock().await, self.applying.lock().await)
    }

    /// The signed checkpoint of a log of this collector.
    pub(crate) fn sign(
        &self,
        log: &str,
        tree: &reach_ledger::Tree,
    ) -> Result<String, reach_ledger::NoteError> {
        Ok(self.signer.sign(log, tree)?.into())
    }

    async fn turn_at_heavy_work(&self) -> Result<SemaphorePermit<'_>, AuditError> {
        let turn =
            tokio::time::timeout(TURN_PATIENCE, self.heavy_jobs.acquire()).await.ok().and_then(Result::ok);
        turn.ok_or(AuditError::Busy)
    }
}

impl Collector {
    /// Has erasures reach the gateway's state too. Only the first call counts.
    pub fn set_gateway(&self, gateway: impl LocalGateway + 'static) {
        let _ = self.audit.gateway.set(Box::new(gateway));
    }
}

/// The erasures and expiries that the collector of this data folder has not finished. It need not be running.
pub fn unfinished_removals(data_dir: &Path) -> std::io::Result<RemovalStatus> {
    Backlog::open(&data_dir.join(FOLDER)).map(|backlog| backlog.status())
}

/// Starts the jobs that run until the collector stops. Each can be cut off anywhere.
pub(crate) fn start(collector: &Arc<Collector>) {
    let delivery = collector.settings.checkpoints.clone();
    let jobs = [
        Some(proof::checkpoints::keep_stored(collector.clone()).boxed()),
        delivery.map(|settings| proof::delivery::keep_sending(collector.clone(), settings).boxed()),
        Some(removal::jobs::keep_up(collector.clone()).boxed()),
        Some(removal::expiry::keep_expiring(collector.clone()).boxed()),
    ];
    for job in jobs.into_iter().flatten() {
        collector.tasks.spawn(collector.stop.clone().run_until_cancelled_owned(job));
    }
}
