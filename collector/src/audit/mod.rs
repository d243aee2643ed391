//! Audit: queries, exports, reports, proofs, erasure and expiry.

mod checks;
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
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use reach_keys::ApiError;
use reach_ledger::Signer;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

pub(crate) use openapi::describe;
pub(crate) use proof::checkpoints::store as store_checkpoint;
use removal::tombstones::Tombstones;
pub(crate) use routes::routes;
pub use settings::{CheckpointSettings, Period, RetentionSettings};

use crate::error::StartError;
use crate::{Collector, Settings};

/// How many exports, bundles and verifications run at once, and how long another waits for its turn.
const HEAVY_JOBS: usize = 2;
const TURN_PATIENCE: Duration = Duration::from_secs(60);

/// Erases these users, and these traces, from the gateway that runs beside the collector, and delivers its spool.
pub type GatewayEraser =
    Box<dyn Fn(Vec<String>, Vec<String>) -> BoxFuture<'static, Result<(), String>> + Send + Sync>;

pub(crate) struct Audit {
    folder: PathBuf,
    signer: Signer,
    pub(crate) tombstones: Tombstones,
    gateway_eraser: OnceLock<GatewayEraser>,
    /// Held from reading the legal holds until the data is gone, so that no hold comes between.
    removing: Mutex<()>,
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
        let folder = data_dir.join("audit");
        reach_keys::create_private_folder(&folder).map_err(StartError::at(&folder))?;
        let (key_file, tombstone_file) = (folder.join("signing.key"), folder.join("tombstones.json"));
        Ok(Self {
            signer: proof::checkpoints::signer_at(&key_file).map_err(StartError::at(&key_file))?,
            tombstones: Tombstones::open(tombstone_file.clone()).map_err(StartError::at(&tombstone_file))?,
            folder,
            gateway_eraser: OnceLock::new(),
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
    pub(crate) fn sign(&self, log: &str, tree: &reach_ledger::Tree) -> Result<String, ApiError> {
        Ok(self.signer.sign(log, tree).map_err(ApiError::unavailable)?.into())
    }

    async fn turn_at_heavy_work(&self) -> Result<SemaphorePermit<'_>, ApiError> {
        let turn =
            tokio::time::timeout(TURN_PATIENCE, self.heavy_jobs.acquire()).await.ok().and_then(Result::ok);
        turn.ok_or_else(|| {
            ApiError::unavailable("other exports or verifications are running; try again later")
        })
    }

    /// A note that a job keeps for itself. Without it, the job only repeats work.
    async fn load<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(&tokio::fs::read(self.folder.join(name)).await.ok()?).ok()
    }

    async fn save(&self, name: &str, note: &(impl Serialize + Sync)) -> Result<(), ApiError> {
        let (path, json) = (self.folder.join(name), reach_schemas::Json::of(note));
        let saved = crate::blocking(move || reach_keys::write_private(&path, json.get().as_bytes()));
        saved.await.map_err(ApiError::unavailable)
    }
}

impl Collector {
    /// Has erasures reach the gateway's state too. Only the first call counts.
    pub fn erase_in_gateway_with(&self, eraser: GatewayEraser) {
        self.audit.gateway_eraser.get_or_init(|| eraser);
    }
}

/// Starts the jobs that run until the collector stops. Each can be cut off anywhere.
pub(crate) fn start(collector: &Arc<Collector>) {
    let delivery = collector.settings.checkpoints.clone();
    let jobs = [
        Some(proof::checkpoints::keep_stored(collector.clone()).boxed()),
        delivery.map(|settings| proof::delivery::keep_sending(collector.clone(), settings).boxed()),
        Some(removal::apply::keep_up(collector.clone()).boxed()),
        Some(removal::expiry::keep_expiring(collector.clone()).boxed()),
    ];
    for job in jobs.into_iter().flatten() {
        collector.tasks.spawn(collector.stop.clone().run_until_cancelled_owned(job));
    }
}
