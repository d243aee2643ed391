//! Where traces come from. A file answers the same questions as a server, with the same errors.

mod file;
mod file_overview;
mod file_queries;

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use reach_client::{Client, ClientError};
use reach_schemas::traces::{
    Overview, OverviewQuery, SearchQuery, SearchReply, TraceFilter, TracePage, TraceSummary,
};
use reach_schemas::{Chain, Status, Step};

pub(crate) use file::Origin;
pub use file::{FileError, TraceFile};

/// How many of the runs nearest in time are compared to find the most alike.
const CANDIDATE_RUNS: usize = 5;
const PAGE: u32 = 200;
/// The longest session that is followed.
const MAX_SESSION_TRACES: usize = 10_000;

/// A server or a file of traces.
#[derive(Debug, Clone)]
pub enum Source {
    /// A running collector.
    Server(Client),
    /// A file or a folder, read whole.
    File(Arc<TraceFile>),
}

impl Source {
    /// A trace with all its payloads, by its id or a unique prefix.
    pub async fn trace(&self, id: &str) -> Result<Arc<Chain>, ClientError> {
        let chain = self.quick_trace(id).await?;
        match self {
            Self::Server(client) if chain.steps.iter().any(|step| step.deferred) => {
                let events = client.trace_events(&chain.trace_id).await?;
                Ok(Arc::new(off_thread(move || with_payloads(&chain, reach_analysis::chain(events))).await))
            }
            _ => Ok(chain),
        }
    }

    /// The ids of a session's traces, oldest first.
    pub async fn session(&self, session: &str) -> Result<Vec<String>, ClientError> {
        let filter = TraceFilter { session: Some(session.to_owned()), ..TraceFilter::default() };
        let traces = self.list(filter, MAX_SESSION_TRACES).await?.traces;
        if traces.is_empty() {
            return Err(not_found(format!(
                "no trace is in the session {session:?}; `reach traces --json` shows each one's session"
            )));
        }
        Ok(traces.into_iter().rev().map(|trace| trace.trace_id).collect())
    }

    /// Up to `most` traces, newest first, over as many pages as that takes.
    pub async fn list(&self, mut filter: TraceFilter, most: usize) -> Result<TracePage, ClientError> {
        let mut traces = Vec::new();
        loop {
            filter.limit = Some((most - traces.len()).min(PAGE as usize) as u32);
            let page = self.traces(filter.clone()).await?;
            traces.extend(page.traces);
            if page.next.is_none() || traces.len() >= most {
                return Ok(TracePage { traces, ..page });
            }
            filter.cursor = page.next;
        }
    }

    /// One page of the events that match.
    pub async fn search(&self, query: SearchQuery) -> Result<SearchReply, ClientError> {
        match self.clone() {
            Self::Server(client) => client.search(&query).await,
            Self::File(file) => off_thread(move || file.search(&query)).await,
        }
    }

    /// Of the successful runs of the same agent and scene that are nearest in time, the most alike.
    pub async fn nearest_success(&self, chain: &Arc<Chain>) -> Result<Arc<Chain>, ClientError> {
        let alike = TraceFilter {
            status: Some(Status::Success),
            agent: chain.agent_id.clone(),
            scene: chain.scene.clone(),
            limit: Some(PAGE),
            ..TraceFilter::default()
        };
        let earlier = TraceFilter { until: chain.started_at.map(|time| time.to_string()), ..alike.clone() };
        let mut runs = self.traces(earlier).await?.traces;
        runs.extend(self.traces(alike).await?.traces);
        runs.retain(|run| run.trace_id != chain.trace_id);
        let distance = |run: &TraceSummary| {
            let apart = run
                .started_at
                .zip(chain.started_at)
                .map(|(own, other)| own.duration_since(other).unsigned_abs());
            (apart, run.steps.abs_diff(chain.steps.len() as u64), run.trace_id.clone())
        };
        runs.sort_by_cached_key(distance);
        runs.dedup_by(|run, other| run.trace_id == other.trace_id);

        let mut compared = Vec::new();
        for run in runs.iter().take(CANDIDATE_RUNS) {
            let (own, other) = (chain.clone(), self.trace(&run.trace_id).await?);
            compared.push(
                off_thread(move || {
                    (
                        reach_analysis::diff(&own, &other)
                            .rows
                            .iter()
                            .map(|row| {
                                row.differs.len() + usize::from(row.left.is_none() || row.right.is_none())
                            })
                            .sum::<usize>(),
                        other,
                    )
                })
                .await,
            );
        }
        let nearest = compared.into_iter().min_by_key(|(differences, _)| *differences);
        nearest.map(|(_, run)| run).ok_or_else(|| {
            not_found("no other run of this agent and scene succeeded; name the second trace, or mark it with m in the debugger".into())
        })
    }

    /// A trace whose payloads may be `deferred`.
    pub(crate) async fn quick_trace(&self, id: &str) -> Result<Arc<Chain>, ClientError> {
        match self {
            Self::Server(client) => Ok(Arc::new(client.trace(id).await?)),
            Self::File(file) => file.find(id),
        }
    }

    pub(crate) async fn step(&self, id: &str, index: usize) -> Result<Step, ClientError> {
        match self {
            Self::Server(client) => client.step(id, index).await,
            Self::File(_) => Err(not_found(
                "this file was saved without this step's payloads; save it with --export".into(),
            )),
        }
    }

    pub(crate) async fn traces(&self, filter: TraceFilter) -> Result<TracePage, ClientError> {
        match self.clone() {
            Self::Server(client) => client.traces(&filter).await,
            Self::File(file) => off_thread(move || file.list(&filter)).await,
        }
    }

    pub(crate) async fn overview(&self, query: OverviewQuery) -> Result<Overview, ClientError> {
        match self.clone() {
            Self::Server(client) => client.overview(&query).await,
            Self::File(file) => off_thread(move || file.overview(&query)).await,
        }
    }
}

/// The server's outline of a chain, filled in from the same chain as it was built here. Only the server knows its
/// own prices and `errors_when`, so its word on all else stands, unless the trace has grown since.
fn with_payloads(outline: &Chain, mut whole: Chain) -> Chain {
    let is_same = |(one, other): (&Step, &Step)| one.id == other.id && one.tool == other.tool;
    if outline.steps.len() != whole.steps.len() || !outline.steps.iter().zip(&whole.steps).all(is_same) {
        return whole;
    }
    for (step, outlined) in whole.steps.iter_mut().zip(&outline.steps) {
        (step.status, step.cost_usd) = (outlined.status, outlined.cost_usd);
        step.warnings.clone_from(&outlined.warnings);
    }
    Chain { status: outline.status, cause: outline.cause.clone(), cost_usd: outline.cost_usd, ..whole }
}

/// Saves traces, each with the text of its policies, as one file that [`TraceFile::open`] reads.
/// It never replaces a file.
pub fn export(chains: &[Arc<Chain>], path: &Path) -> io::Result<()> {
    let mut lines = Vec::new();
    for chain in chains {
        serde_json::to_writer(&mut lines, chain)?;
        lines.push(b'\n');
    }
    let written = fs::File::create_new(path).and_then(|mut file| io::Write::write_all(&mut file, &lines));
    written.map_err(|error| {
        let way_out = if error.kind() == io::ErrorKind::AlreadyExists { "; choose another name" } else { "" };
        io::Error::new(error.kind(), format!("cannot write {}: {error}{way_out}", path.display()))
    })
}

/// Runs work that may take a while where it cannot hold up a frame.
pub(crate) async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(done) => done,
        Err(error) => {
            std::panic::resume_unwind(error.try_into_panic().unwrap_or_else(|error| Box::new(error)))
        }
    }
}

fn not_found(message: String) -> ClientError {
    refusal(404, "not_found", message)
}

fn refusal(status: u16, code: &str, message: String) -> ClientError {
    ClientError::Refused { status, code: code.into(), message }
}
