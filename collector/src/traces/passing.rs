//! The passing runs of some tasks, which other runs are compared with.

use clickhouse::error::Result;
use foldhash::HashMap;
use reach_analysis::passing::{MAX_PASSING_RUNS, PassingRun};
use reach_schemas::keys::Pins;
use xxhash_rust::xxh3::xxh3_64;

use super::Traces;
use super::columns::Columns;

/// How many tasks one query names.
pub(super) const TASKS_PER_QUERY: usize = 1000;

/// For each task, its earliest passing run for each distinct set of writes.
#[derive(Default)]
pub(super) struct PassingRuns(HashMap<u64, Vec<PassingRun>>);

/// What follows `FROM` to select the current summaries of some tasks' runs with this verdict. `FINAL` reads all of
/// its range, so a look that ignores versions narrows that first.
pub(super) fn runs_judged(verdict: &str, tasks: &[u64]) -> String {
    let is_wanted = format!("task_key IN {tasks:?} AND verdict = '{verdict}' AND NOT hidden");
    format!(
        "traces FINAL WHERE listed_at GLOBAL IN (SELECT listed_at FROM traces WHERE {is_wanted}) AND {is_wanted}"
    )
}

impl PassingRuns {
    /// Only the runs that lie wholly within the pins.
    pub(super) async fn of(traces: &Traces, mut tasks: Vec<u64>, pins: &Pins) -> Result<Self> {
        tasks.sort_unstable();
        tasks.dedup();
        let (client, mut found) = (traces.client(), Self::default());
        for tasks in tasks.chunks(TASKS_PER_QUERY) {
            // A task may have passed a great many times, so the runs are chosen before their writes are read.
            let sql = format!(
                "SELECT listed_at, trace_id, task_key FROM (
                     SELECT listed_at, trace_id, task_key, started_at, first_leaf FROM {} AND {}
                     ORDER BY started_at, first_leaf LIMIT 1 BY task_key, writes_hash)
                 ORDER BY started_at, first_leaf LIMIT {MAX_PASSING_RUNS} BY task_key",
                runs_judged("passed", tasks),
                Columns(pins).is_wholly_visible()
            );
            let chosen: Vec<(i64, String, u64)> = client.query(&sql).fetch_all().await?;
            for chosen in chosen.chunks(super::IDS_PER_QUERY) {
                let sql = "SELECT trace_id, writes, task_key FROM traces FINAL
                           WHERE (listed_at, trace_id) IN ? AND verdict = 'passed' ORDER BY started_at, first_leaf";
                let keys: Vec<_> = chosen.iter().map(|(time, trace_id, _)| (time, trace_id)).collect();
                for (trace_id, writes, task) in
                    client.query(sql).bind(keys).fetch_all::<(String, String, u64)>().await?
                {
                    let run =
                        serde_json::from_str(&writes).ok().map(|writes| PassingRun { trace_id, writes });
                    found.0.entry(task).or_default().extend(run);
                }
            }
        }
        Ok(found)
    }

    pub(super) fn of_task(&self, task: u64) -> &[PassingRun] {
        self.0.get(&task).map_or(&[], Vec::as_slice)
    }

    /// Changes whenever a task's distinct sets of writes do. It is 0 if no run has passed.
    pub(super) fn hash(&self, task: u64) -> u64 {
        let runs = self.of_task(task).iter();
        let bytes: Vec<u8> = runs.flat_map(|run| run.writes.fingerprint().to_le_bytes()).collect();
        if bytes.is_empty() { 0 } else { xxh3_64(&bytes) }
    }
}
