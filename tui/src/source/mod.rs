//! Where traces come from. A file answers the same questions as a server, with the same errors.

mod by_trace;
mod file;
mod file_overview;
mod partner;
mod search;
mod session;

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use reach_client::{Client, ClientError};
use reach_query::{ParamError, failures, matching};
use reach_schemas::failures::{Failures, SplitBy};
use reach_schemas::traces::{Overview, OverviewQuery, TraceFilter, TracePage};
use reach_schemas::verdict::NewVerdict;
use reach_schemas::{Chain, Step};

pub use by_trace::ByTrace;
pub(crate) use file::Origin;
pub use file::{FileError, LargeFile, TraceFile};

/// The most that a server lists at once.
const PAGE: u32 = 1000;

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
        self.whole(self.quick_trace(id).await?).await
    }

    /// Fetches the payloads that the server left out of a large trace.
    async fn whole(&self, chain: Arc<Chain>) -> Result<Arc<Chain>, ClientError> {
        match self {
            Self::Server(client) if chain.steps.iter().any(|step| step.deferred) => {
                let events = client.trace_events(&chain.trace_id).await?;
                Ok(Arc::new(off_thread(move || with_payloads(&chain, reach_analysis::chain(events))).await))
            }
            _ => Ok(chain),
        }
    }

    /// Up to `most` traces, over as many pages as that takes.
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

    /// The failed runs among those that a filter keeps, grouped by what went wrong.
    pub async fn failures(&self, filter: TraceFilter, by: Option<SplitBy>) -> Result<Failures, ClientError> {
        match self {
            Self::Server(client) => client.failures(&filter, by).await,
            Self::File(file) => {
                ask(file, move |file| Ok(failures::of_runs(matching(file.listings(), &filter)?, by))).await
            }
        }
    }

    /// Records whether a run did its task.
    pub async fn give_verdict(&self, verdict: NewVerdict) -> Result<(), ClientError> {
        match self {
            Self::Server(client) => client.give_verdict(&verdict).await.map(drop),
            Self::File(_) => {
                let message =
                    "a file is only read, so it cannot take a verdict; load it with `reach import` first";
                Err(refusal(400, "bad_request", message.into()))
            }
        }
    }

    /// A trace whose payloads may be `deferred`. One that is too large for its server to open is folded here.
    pub(crate) async fn quick_trace(&self, id: &str) -> Result<Arc<Chain>, ClientError> {
        match self {
            Self::Server(client) => match client.trace(id).await {
                Err(ClientError::Refused { code, .. }) if code == "too_large" => {
                    let events = client.trace_events(id).await?;
                    Ok(Arc::new(off_thread(|| reach_analysis::chain(events)).await))
                }
                opened => opened.map(Arc::new),
            },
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
        match self {
            Self::Server(client) => client.traces(&filter).await,
            Self::File(file) => ask(file, move |file| reach_query::page(file.listings(), &filter)).await,
        }
    }

    /// Calls counted over time, by tool and by policy; and tokens and cost, by model and by agent.
    pub async fn overview(&self, query: OverviewQuery) -> Result<Overview, ClientError> {
        match self {
            Self::Server(client) => client.overview(&query).await,
            Self::File(file) => ask(file, move |file| file.overview(&query)).await,
        }
    }
}

/// Runs a query over a file, and refuses a bad parameter as a server would.
async fn ask<T: Send + 'static>(
    file: &Arc<TraceFile>,
    query: impl FnOnce(&TraceFile) -> Result<T, ParamError> + Send + 'static,
) -> Result<T, ClientError> {
    let file = file.clone();
    off_thread(move || query(&file)).await.map_err(|error| refusal(400, "bad_request", error.to_string()))
}

/// The server's outline of a chain, filled in from the same chain as it was built here. Only the server knows its
/// own prices, tools, `errors_when` and passing runs, so its word on all else stands, unless the trace has grown since.
fn with_payloads(outline: &Chain, mut whole: Chain) -> Chain {
    let is_same = |(one, other): (&Step, &Step)| one.id == other.id && one.tool == other.tool;
    if outline.steps.len() != whole.steps.len() || !outline.steps.iter().zip(&whole.steps).all(is_same) {
        return whole;
    }
    for (step, outlined) in whole.steps.iter_mut().zip(&outline.steps) {
        (step.status, step.cost_usd) = (outlined.status, outlined.cost_usd);
        step.writes = outlined.writes;
        step.origins.clone_from(&outlined.origins);
        step.warnings.clone_from(&outlined.warnings);
    }
    Chain {
        status: outline.status,
        cause: outline.cause.clone(),
        cost_usd: outline.cost_usd,
        findings: outline.findings.clone(),
        nearest_passing: outline.nearest_passing.clone(),
        ..whole
    }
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
