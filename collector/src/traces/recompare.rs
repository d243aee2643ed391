//! Summarises failed runs again when the passing runs of their task have changed.
//!
//! A failed run's summary holds the hash of what it was compared with. Whoever writes a summary that has or had a
//! verdict notes its task afterwards, and a noted task's failed runs are checked against that hash. So of two
//! collectors that write at once, the later one to check sees both rows.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clickhouse::error::Result;
use parking_lot::Mutex;
use reach_schemas::keys::Pins;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::Traces;
use super::passing::{PassingRuns, TASKS_PER_QUERY, runs_judged};
use super::summarise::{Change, Summariser};

/// How many runs are summarised again at a time, the newest first.
const RUNS_PER_BATCH: usize = 512;
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(5);

/// The tasks whose failed runs are yet to be checked.
#[derive(Default)]
pub(super) struct NotedTasks {
    tasks: Mutex<BTreeSet<u64>>,
    has_some: Notify,
}

impl NotedTasks {
    pub(super) fn note(&self, tasks: impl IntoIterator<Item = u64>) {
        let mut noted = self.tasks.lock();
        noted.extend(tasks);
        if !noted.is_empty() {
            self.has_some.notify_one();
        }
    }

    fn take_some(&self) -> Vec<u64> {
        let mut noted = self.tasks.lock();
        let some = std::iter::from_fn(|| noted.pop_first()).take(TASKS_PER_QUERY).collect();
        drop(noted);
        self.note([]);
        some
    }
}

/// Does one batch, and leaves the rest to [`keep_compared`].
pub(super) async fn one_batch(summariser: &Summariser<'_>) -> Result<()> {
    let noted = &summariser.traces.noted_tasks;
    let tasks = noted.take_some();
    if tasks.is_empty() {
        return Ok(());
    }
    let count = summarise_stale(summariser, &tasks).await;
    if !count.as_ref().is_ok_and(|&count| count < RUNS_PER_BATCH) {
        noted.note(tasks);
    }
    count.map(drop)
}

async fn summarise_stale(summariser: &Summariser<'_>, tasks: &[u64]) -> Result<usize> {
    let passing = PassingRuns::of(summariser.traces, tasks.into(), &Pins::default()).await?;
    let current: Vec<_> = tasks.iter().map(|&task| (task, passing.hash(task))).collect();
    let sql = format!(
        "SELECT trace_id, task_key FROM {} AND (task_key, compared_with) NOT IN ?
         ORDER BY listed_at DESC LIMIT {RUNS_PER_BATCH}",
        runs_judged("failed", tasks)
    );
    let stale: Vec<(String, u64)> = summariser.traces.client().query(&sql).bind(current).fetch_all().await?;
    let stale: Vec<_> = stale.into_iter().map(|(trace_id, _)| trace_id).collect();
    summariser.summarise(&stale, Vec::new(), Vec::new(), Change::Arrival).await?;
    Ok(stale.len())
}

/// Works through the noted tasks for at most half the time, so that new events are not held up for long.
pub(super) async fn keep_compared(traces: Arc<Traces>) {
    // What was noted before a restart is lost, so every task that has a failed run is checked once.
    let sql = "SELECT DISTINCT task_key FROM traces WHERE task_key != 0 AND verdict = 'failed'";
    loop {
        match traces.client().query(sql).fetch_all().await {
            Ok(tasks) => break traces.noted_tasks.note(tasks),
            // The follower reports an outage.
            Err(_) => sleep(RETRY).await,
        }
    }
    loop {
        traces.noted_tasks.has_some.notified().await;
        let summariser = Summariser::wait_for_turn(&traces).await;
        let started = Instant::now();
        let outcome = one_batch(&summariser).await;
        drop(summariser);
        if let Err(error) = &outcome {
            tracing::warn!("failed runs could not be compared with those that passed, and will be: {error}");
        }
        sleep(if outcome.is_ok() { started.elapsed().max(SHORTEST_PAUSE) } else { RETRY }).await;
    }
}
