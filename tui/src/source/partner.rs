//! Chooses the run to compare another with.

use std::sync::Arc;

use reach_client::ClientError;
use reach_schemas::traces::{TraceFilter, TraceSummary, VerdictFilter};
use reach_schemas::{Chain, Status};

use super::{Source, not_found, off_thread};

/// How many runs are listed on either side in time.
const LISTED_RUNS: u32 = 200;
/// How many of the runs nearest in time are compared to find the most alike.
const CANDIDATE_RUNS: usize = 5;

impl Source {
    /// The passing run of its task whose writes are most like its own. Failing that, the most alike nearby run that
    /// passed, of its task or else of its agent and scene; and failing that, one that only had no fault.
    pub async fn partner(&self, chain: &Arc<Chain>) -> Result<Arc<Chain>, ClientError> {
        if let Some(id) = &chain.nearest_passing {
            match self.trace(id).await {
                // An export names a run that was not saved with it.
                Err(ClientError::Refused { status: 404, .. }) => {}
                found => return found,
            }
        }
        let any = TraceFilter { limit: Some(LISTED_RUNS), ..TraceFilter::default() };
        let alike = TraceFilter { agent: chain.agent_id.clone(), scene: chain.scene.clone(), ..any.clone() };
        let verdict = Some(VerdictFilter::Passed);
        let preferences = [
            chain.task.is_some().then(|| TraceFilter { task: chain.task.clone(), verdict, ..any }),
            Some(TraceFilter { verdict, ..alike.clone() }),
            Some(TraceFilter { status: Some(Status::Success), ..alike }),
        ];
        for filter in preferences.into_iter().flatten() {
            if let Some(run) = self.most_alike(chain, filter).await? {
                return Ok(run);
            }
        }
        Err(not_found("no other run of this agent and scene succeeded; name the second trace, or mark it with m in the debugger".into()))
    }

    async fn most_alike(
        &self,
        chain: &Arc<Chain>,
        filter: TraceFilter,
    ) -> Result<Option<Arc<Chain>>, ClientError> {
        let earlier = TraceFilter { until: chain.started_at.map(|time| time.to_string()), ..filter.clone() };
        let mut runs = self.traces(earlier).await?.traces;
        runs.extend(self.traces(filter).await?.traces);
        runs.retain(|run| run.trace_id != chain.trace_id);
        let request = reach_analysis::summary(chain).request;
        let distance = |run: &TraceSummary| {
            let times = run.started_at.zip(chain.started_at);
            let apart = times.map(|(own, other)| own.duration_since(other).unsigned_abs());
            (
                run.request != request,
                apart,
                run.steps.abs_diff(chain.steps.len() as u64),
                run.trace_id.clone(),
            )
        };
        runs.sort_by_cached_key(distance);
        runs.dedup_by(|run, other| run.trace_id == other.trace_id);

        let mut candidates = Vec::new();
        for run in runs.iter().take(CANDIDATE_RUNS) {
            candidates.push(self.trace(&run.trace_id).await?);
        }
        let chain = chain.clone();
        Ok(off_thread(move || candidates.into_iter().min_by_key(|other| differences(&chain, other))).await)
    }
}

fn differences(one: &Chain, other: &Chain) -> usize {
    let rows = reach_analysis::diff(one, other).rows;
    rows.iter().map(|row| row.differs.len() + usize::from(row.left.is_none() || row.right.is_none())).sum()
}
