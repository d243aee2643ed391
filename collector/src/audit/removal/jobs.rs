//! Finds the removals in the log that this collector has not carried out, and carries each out.
//!
//! The removals that were recorded together are one job. A job that fails is tried again later, and holds up no other.

use std::sync::Arc;
use std::time::Duration;

use reach_ledger::{Record, Removal};
use reach_schemas::audit::RemovalStage;

use super::backlog::{JobProgress, UnfinishedJob};
use super::{RemovalError, Remover, apply, derived, erasure, is_own, named_by};
use crate::audit::reads::wait_stored;
use crate::audit::sql::Params;
use crate::peers::PeerError;
use crate::store::Row;
use crate::store::any_of;

pub(crate) const PEER_PATH: &str = "/api/peer/audit/removals";

const LOOK_EVERY: Duration = Duration::from_secs(60);
const OLD_PARTS_TIMEOUT: Duration = Duration::from_secs(120);

struct Job {
    /// The `action_id` of its records.
    id: String,
    unfinished: UnfinishedJob,
    removals: Vec<Removal>,
}

/// Has every collector carry out the job that was just recorded. Returns the others that could not, with why.
pub(super) async fn finish_everywhere(
    remover: &Arc<Remover>,
    id: &str,
) -> Result<Vec<(String, PeerError)>, RemovalError> {
    finish(remover, id).await?;
    let answers = remover.peers.ask::<_, ()>(PEER_PATH, &id).await;
    Ok(answers.into_iter().filter_map(|(peer, answer)| Some((peer, answer.err()?))).collect())
}

/// Runs every unfinished job, and fails if this one does.
pub(crate) async fn finish(remover: &Arc<Remover>, id: &str) -> Result<(), RemovalError> {
    wait_stored(&remover.log, remover.log.accepted()).await?;
    match catch_up(remover).await?.into_iter().find(|(failed, _)| failed == id) {
        Some((_, error)) => Err(RemovalError::NotApplied(error)),
        None => Ok(()),
    }
}

/// Finishes what failed, what a crash cut short, and what another collector recorded while this one was away.
pub(crate) async fn keep_applying(remover: Arc<Remover>) {
    loop {
        erasure::resume(&remover).await;
        let caught_up = async {
            wait_stored(&remover.log, remover.log.accepted()).await?;
            catch_up(&remover).await
        };
        if let Err(error) = caught_up.await {
            tracing::warn!("cannot check for unfinished erasures and expiries, and will try again: {error}");
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

/// Returns the id of each job that failed, with why.
pub(crate) async fn catch_up(
    remover: &Arc<Remover>,
) -> Result<Vec<(String, Arc<RemovalError>)>, RemovalError> {
    let _lock = remover.applying.lock().await;
    let backlog = &remover.backlog;
    let mut recorded = backlog.recorded();
    let jobs = find_jobs(remover, &mut recorded).await?;
    if jobs.is_empty() {
        return Ok(Vec::new());
    }
    recorded.unfinished = jobs.iter().map(|job| job.unfinished.clone()).collect();
    backlog.set_recorded(&recorded).await?;
    // The records must be signed where every verifier finds them before any data goes.
    remover.checkpoints.store().await?;

    let mut outcomes = Vec::new();
    for job in &jobs {
        outcomes.push(apply::apply(remover, &job.removals).await);
    }
    let files_deleted = delete_old_files(remover).await.map_err(Arc::new);

    let mut failed = Vec::new();
    recorded.unfinished.clear();
    for (Job { id, unfinished, .. }, outcome) in jobs.into_iter().zip(outcomes) {
        let Err(error) = outcome.map_err(Arc::new).and(files_deleted.clone()) else { continue };
        tracing::error!(id, "an erasure or expiry failed, and will be tried again: {error}");
        recorded.unfinished.push(UnfinishedJob { failure: Some(error.to_string()), ..unfinished });
        failed.push((id, error));
    }
    backlog.set_recorded(&recorded).await?;
    Ok(failed)
}

/// The unfinished jobs and the new ones, which this notes as seen.
async fn find_jobs(remover: &Remover, recorded: &mut JobProgress) -> Result<Vec<Job>, RemovalError> {
    let mut params = Params::default();
    let is_new: String = (recorded.next.iter())
        .map(|(log, next)| format!(" AND (log != {} OR leaf >= {next})", params.text(log)))
        .collect();
    let is_unfinished =
        any_of(recorded.unfinished.iter().map(|job| named_by(&job.log, &job.records, &mut params)));
    let sql = format!(
        "SELECT ?fields FROM events WHERE trace_id = '{}' AND {} AND ((1{is_new}) OR {is_unfinished})
         ORDER BY log, leaf",
        Removal::TRACE_ID,
        is_own()
    );
    let rows: Vec<Row> = params.query(&remover.store.client(), &sql).fetch_all().await?;
    let records: Vec<_> = rows.into_iter().filter_map(|row| Record::try_from(row).ok()).collect();

    let mut jobs = Vec::new();
    for records in records.chunk_by(|a, b| (&a.log, a.received_at) == (&b.log, b.received_at)) {
        let removals: Vec<_> = records.iter().filter_map(Removal::from_record).collect();
        let Some(last) = records.last().filter(|_| !removals.is_empty()) else { continue };
        let next = recorded.next.entry(last.log.clone()).or_default();
        *next = last.leaf.saturating_add(1).max(*next);
        let earlier =
            recorded.unfinished.iter().find(|job| job.log == last.log && job.records.contains(last.leaf));
        let unfinished = UnfinishedJob {
            log: last.log.clone(),
            records: records.iter().map(|record| record.leaf).collect(),
            failure: earlier.and_then(|job| job.failure.clone()),
        };
        jobs.push(Job { id: last.action_id.clone(), unfinished, removals });
    }
    Ok(jobs)
}

async fn delete_old_files(remover: &Remover) -> Result<(), RemovalError> {
    let _running = remover.backlog.begin(RemovalStage::Files, 0);
    super::partitions::drop_staging(remover).await?;
    derived::finish(remover).await?;
    let (journal, parts) = tokio::join!(remover.log.purge(), wait_for_old_parts(remover));
    journal?;
    parts
}

/// The data is gone only when ClickHouse has deleted the parts that the mutations replaced.
async fn wait_for_old_parts(remover: &Remover) -> Result<(), RemovalError> {
    let tables = [&["events"][..], &derived::PERSONAL_TABLES].concat();
    let gone = tokio::time::timeout(OLD_PARTS_TIMEOUT, remover.store.wait_for_replaced_parts(&tables, 0));
    Ok(gone.await.map_err(|_| RemovalError::OldFilesRemain)??)
}
