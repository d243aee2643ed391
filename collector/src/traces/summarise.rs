//! Brings the summaries of some traces up to date.
//!
//! Collectors do this side by side, with no lock. Each first adds its new rows to the trace's count in
//! `trace_parts`, then reads that count, then reads the rows, and writes the count as the summary's
//! version. So a higher version was always made from at least the rows that a lower one counted.

use std::mem::take;
use std::sync::Arc;

use clickhouse::error::Result;
use foldhash::HashMap;
use reach_analysis::Analyser;
use reach_ledger::Format1Routers;
use reach_schemas::keys::Pins;
use reach_schemas::time::is_dated_ahead;
use reach_schemas::{Chain, Timestamp};
use serde::Deserialize;
use tokio::sync::MutexGuard;

use super::Traces;
use super::arrivals::OF_VERDICTS;
use super::long::{self, LONG_WEIGHT};
use super::passing::PassingRuns;
use super::read::{self, ByTrace};
use super::summary::{Resend, Summary};
use crate::actions::{self, Naming, Owners, totals};
use crate::store::{Row, insert, received_within};

const TRACES_PER_QUERY: usize = 4096;

/// What is known of a trace before its rows are read.
#[derive(Debug, Clone, Default, clickhouse::Row, Deserialize)]
pub(super) struct KnownTrace {
    pub(super) trace_id: String,
    /// The receipt and the time of each log's first row, verdicts aside, in order. The first says where it is listed.
    firsts: Vec<(i64, i64)>,
    /// When its first row of any kind was received.
    pub(super) first_received: i64,
    /// When the last row that is counted was received. Any number of later ones may be stored already.
    last_received: i64,
    /// Never decreases.
    pub(super) weight: u64,
}

impl KnownTrace {
    pub(super) fn listed_at(&self) -> i64 {
        self.firsts.first().copied().map(listed).unwrap_or_default()
    }
}

/// Gives a first row that is dated ahead the time of its receipt. That is in nanoseconds, and a time in microseconds.
fn listed((received_at, time): (i64, i64)) -> i64 {
    let is_ahead = is_dated_ahead(time.saturating_mul(1000), received_at);
    if is_ahead { received_at / 1000 } else { time }
}

impl From<&KnownTrace> for actions::TraceExtent {
    fn from(trace: &KnownTrace) -> Self {
        Self {
            id: trace.trace_id.clone(),
            first_received: trace.first_received,
            last_received: Some(trace.last_received).filter(|_| trace.weight > 0),
            weight: trace.weight,
        }
    }
}

/// What `trace_parts` says of these traces. Of one that it lacks, nothing is known.
pub(super) async fn look_up(state: &Traces, mut trace_ids: Vec<String>) -> Result<Vec<KnownTrace>> {
    trace_ids.sort_unstable();
    let mut traces: Vec<KnownTrace> = Vec::new();
    for trace_ids in trace_ids.chunks(TRACES_PER_QUERY) {
        let sql = "SELECT trace_id, arraySort(groupArrayIf((earliest.2, earliest.3), NOT endsWith(log, ?))),
                       min(earliest.2), max(latest), sum(size)
                   FROM (SELECT trace_id, log, min(first) AS earliest, max(last_received) AS latest, sum(weight) AS size
                         FROM trace_parts WHERE trace_id IN ? GROUP BY trace_id, log)
                   GROUP BY trace_id";
        traces.extend(
            state.client().query(sql).bind(OF_VERDICTS).bind(trace_ids).fetch_all::<KnownTrace>().await?,
        );
    }
    if traces.len() < trace_ids.len() {
        let found: foldhash::HashSet<_> = traces.iter().map(|trace| &trace.trace_id).collect();
        trace_ids.retain(|trace_id| !found.contains(trace_id));
        traces.extend(trace_ids.into_iter().map(|trace_id| KnownTrace { trace_id, ..KnownTrace::default() }));
    }
    Ok(traces)
}

/// Why traces are summarised.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    /// They, or others of their task, have new events.
    Arrival,
    /// Some of their events were blanked or deleted, so a verdict may be gone.
    Removal,
}

/// The right to write summaries, which one job has at a time. It is taken before events are read, so that what an
/// erasure writes is never followed by a summary of the events as they were.
pub(super) struct Summariser<'a> {
    pub(super) traces: &'a Traces,
    _turn: MutexGuard<'a, ()>,
}

impl<'a> Summariser<'a> {
    pub(super) async fn wait_for_turn(traces: &'a Traces) -> Self {
        Self { traces, _turn: traces.summarising.lock().await }
    }

    /// Summarises the traces that are `due`, and returns the weight that was read of each. `traces` were just looked up, and
    /// `in_memory` holds every row of some of them, which saves reading those again.
    pub(super) async fn summarise(
        &self,
        due: &[String],
        mut traces: Vec<KnownTrace>,
        in_memory: Vec<Vec<Row>>,
        change: Change,
    ) -> Result<Vec<(String, u64)>> {
        let (state, client) = (self.traces, self.traces.client());
        let mut unknown: foldhash::HashSet<&String> = due.iter().collect();
        traces.retain(|trace| unknown.remove(&trace.trace_id));
        traces.extend(look_up(state, unknown.into_iter().cloned().collect()).await?);
        // A verdict that came before its run lists nothing.
        traces.retain(|trace| !trace.firsts.is_empty());
        let long_traces = Vec::from_iter(traces.extract_if(.., |trace| trace.weight > LONG_WEIGHT));
        let mut weights = Vec::from_iter(traces.iter().map(|trace| (trace.trace_id.clone(), trace.weight)));
        if change == Change::Removal {
            state.long_traces.forget();
        }

        let mut summaries = Summaries {
            routers: state.actions.format_1_routers().await?,
            analyser: state.analyser.clone(),
            ..Default::default()
        };
        let (mut summaries, mut traces) = crate::cpu::in_background(move || {
            let of_trace =
                |rows: Vec<Row>| Some((rows.first().filter(|row| !row.is_admin())?.trace_id.clone(), rows));
            let mut in_memory: HashMap<String, Vec<Row>> =
                in_memory.into_iter().filter_map(of_trace).collect();
            traces.retain(|trace| {
                in_memory.remove(&trace.trace_id).map(|rows| summaries.add(trace, rows)).is_none()
            });
            (summaries, traces)
        })
        .await;

        // Neighbours by id share granules, and one old trace must not send the new ones' query through old blocks.
        let newest = traces.iter().map(|trace| trace.first_received).max().unwrap_or_default();
        let age = move |trace: &KnownTrace| {
            (newest.abs_diff(trace.first_received) / 60_000_000_000).checked_ilog(16)
        };
        traces.sort_by(|a, b| (age(a), &a.trace_id).cmp(&(age(b), &b.trace_id)));
        let mut traces = traces.into_iter().peekable();
        while let Some(first) = traces.next() {
            let (group_age, mut weight, mut group) = (age(&first), first.weight, vec![first]);
            while let Some(next) = traces.next_if(|next| {
                group.len() < TRACES_PER_QUERY
                    && age(next) == group_age
                    && weight + next.weight <= LONG_WEIGHT
            }) {
                weight += next.weight;
                group.push(next);
            }
            let ids: Vec<&str> = group.iter().map(|trace| trace.trace_id.as_str()).collect();
            let received_from = group.iter().map(|trace| trace.first_received).min().unwrap_or_default();
            let received_until = group.iter().map(|trace| trace.last_received).max().unwrap_or_default();
            let mut cursor = read::rows_of(&client, &ids, &received_within(received_from..=received_until))?;
            let mut rows = ByTrace::default();
            while let Some(row) = cursor.next().await? {
                rows.push(row);
            }
            summaries = crate::cpu::in_background(move || summaries.with(&group, rows)).await;
            // Chains are large, so they are not left to pile up.
            if !summaries.failed.is_empty() {
                summaries.write(state, change).await?;
            }
        }
        for trace in long_traces {
            let long::Read { summary, resends, times, weight } = long::summarise(state, &trace).await?;
            summaries.resends.extend(resends);
            summaries.times.extend(times);
            summaries.push(&trace, summary, None);
            weights.push((trace.trace_id, weight));
        }
        summaries.write(state, change).await.map(|()| weights)
    }
}

/// New rows for the tables of these names.
#[derive(Default)]
struct Summaries {
    routers: Arc<Format1Routers>,
    analyser: Arc<Analyser>,
    /// The times whose cached counts these summaries may change: of loops, tokens and cost.
    times: Vec<i64>,
    traces: Vec<Summary>,
    /// The runs whose verdict is that they failed, which are yet to be compared with those that passed.
    failed: Vec<(Summary, Chain)>,
    resends: Vec<Resend>,
}

impl Summaries {
    /// Writes and forgets what has been gathered. Failed runs go last, to be compared with the others too.
    async fn write(&mut self, state: &Traces, change: Change) -> Result<()> {
        let (client, failed) = (state.client(), take(&mut self.failed));
        let (summaries, resends) = (take(&mut self.traces), take(&mut self.resends));
        let all = || summaries.iter().chain(failed.iter().map(|(summary, _)| summary));
        let may_have_passed = all().filter(|summary| change == Change::Removal || summary.has_verdict);
        let mut tasks =
            tasks_passed_by(state, may_have_passed.map(|summary| summary.listed_at).collect()).await?;
        tasks.extend(all().map(|summary| summary.task_key).filter(|&task| task != 0));

        let written = async {
            tokio::try_join!(insert(&client, "resends", &resends), insert(&client, "traces", &summaries))?;
            if !failed.is_empty() {
                let of_failed = failed.iter().map(|(summary, _)| summary.task_key).collect();
                let passing = PassingRuns::of(state, of_failed, &Pins::default()).await?;
                let compare = move |(summary, chain): (Summary, Chain)| summary.compared(chain, &passing);
                let compared: Vec<_> =
                    crate::cpu::in_background(move || failed.into_iter().map(compare).collect()).await;
                insert(&client, "traces", &compared).await?;
            }
            totals::note_changes(&state.store, take(&mut self.times)).await
        };
        let written = written.await;
        // Also after a failure, since a second try would no longer find the summaries that were replaced.
        state.noted_tasks.note(tasks);
        written
    }

    /// `by_trace` has all their rows.
    fn with(mut self, traces: &[KnownTrace], mut by_trace: ByTrace) -> Self {
        for trace in traces {
            self.add(trace, by_trace.take(&trace.trace_id));
        }
        self
    }

    fn add(&mut self, trace: &KnownTrace, rows: Vec<Row>) {
        self.times.extend(changed_hours(&rows));
        self.resends.extend(Resend::among(&rows));
        let owners = Owners::of(&rows, Naming::among(&rows, &self.routers), &self.routers);
        let (summary, failed) =
            Summary::of(trace, rows, &self.routers, owners, |events| self.analyser.brief(events));
        self.push(trace, summary, failed);
    }

    fn push(&mut self, trace: &KnownTrace, summary: Summary, failed: Option<Chain>) {
        self.times.push(summary.started_at.saturating_mul(1000));
        // A collector that saw only its own log's rows may have listed the trace at that log's time, and format 1
        // listed it at a time that was ahead.
        let times = trace.firsts.iter().flat_map(|&first| [first.1, listed(first)]);
        let other_times = times.filter(|&time| time != summary.listed_at);
        self.traces.extend(other_times.map(|time| summary.hiding(time)));
        match failed {
            Some(chain) => self.failed.push((summary, chain)),
            None => self.traces.push(summary),
        }
    }
}

/// Times that stand for all those of the rows, since calls of one hour invalidate the same cached counts.
pub(super) fn changed_hours(rows: &[Row]) -> Vec<i64> {
    let mut times: Vec<_> = rows.iter().map(Row::listed_at).collect();
    times.dedup_by_key(|time| *time / totals::HOUR);
    times
}

/// The tasks of the runs that are listed at these times, and that have so far been summarised as passing.
async fn tasks_passed_by(state: &Traces, listed_at: Vec<i64>) -> Result<Vec<u64>> {
    if listed_at.is_empty() {
        return Ok(Vec::new());
    }
    let sql =
        "SELECT DISTINCT task_key FROM traces WHERE listed_at IN ? AND verdict = 'passed' AND task_key != 0";
    state.client().query(sql).bind(listed_at).fetch_all().await
}

/// Works out the summaries and the `actions` of traces again, after their rows were blanked or deleted. The
/// version stays, and the later row wins.
pub(crate) async fn refresh(state: &Traces, trace_ids: Vec<String>) -> Result<()> {
    for trace_ids in trace_ids.chunks(16 * TRACES_PER_QUERY) {
        let traces = look_up(state, trace_ids.into()).await?;
        state.actions.rewrite(traces.iter().map(Into::into).collect()).await?;
        let summariser = Summariser::wait_for_turn(state).await;
        // They are looked up again, since the follower may have written a higher version meanwhile.
        summariser.summarise(trace_ids, Vec::new(), Vec::new(), Change::Removal).await?;
        super::recompare::one_batch(&summariser).await?;
    }
    Ok(())
}

/// Updates the summaries after the deletion of the rows received before `cutoff`, of which some may have been kept by a hold.
pub(crate) async fn expire(state: &Traces, cutoff: Timestamp) -> Result<()> {
    let (store, cutoff) = (&state.store, i64::try_from(cutoff.as_nanosecond()).unwrap_or_default());
    let [events, traces, parts, resends] =
        ["events", "traces", "trace_parts", "resends"].map(|name| store.local(name));
    let database = store.database();
    let held = format!(
        "SELECT trace_id FROM `{database}`.{events} WHERE received_at < fromUnixTimestamp64Nano({cutoff})"
    );
    let living =
        format!("SELECT trace_id FROM `{database}`.{traces} WHERE NOT hidden AND first_received < {cutoff}");
    for statement in [
        format!("ALTER TABLE {resends} DELETE WHERE first_received < {cutoff} AND trace_id NOT IN ({held})"),
        format!("ALTER TABLE {traces} DELETE WHERE last_received < {cutoff} AND trace_id NOT IN ({held})"),
        format!("ALTER TABLE {parts} DELETE WHERE last_received < {cutoff} AND trace_id NOT IN ({living})"),
    ] {
        for node in store.nodes() {
            node.query_raw(&statement)
                .with_setting("allow_nondeterministic_mutations", "1")
                .execute()
                .await?;
        }
    }
    let sql = "SELECT DISTINCT trace_id, 0 FROM traces FINAL WHERE NOT hidden AND first_received < ?";
    let shortened = store.client().query(sql).bind(cutoff).fetch_all::<(String, u8)>().await?;
    refresh(state, shortened.into_iter().map(|(trace_id, _)| trace_id).collect()).await
}
