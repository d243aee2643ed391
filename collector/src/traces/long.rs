//! Summarises a long trace a piece at a time, and remembers how far it has come, so that more events cost only a piece.

use std::collections::{BTreeMap, VecDeque};
use std::mem::take;
use std::sync::Arc;

use clickhouse::error::Result;
use parking_lot::Mutex;
use reach_analysis::{Analyser, LongRun};
use reach_ledger::Format1Routers;

use super::Traces;
use super::arrivals::weight;
use super::in_order::RowsInOrder;
use super::summarise::{KnownTrace, changed_hours};
use super::summary::{Resend, Summary};
use crate::actions::{Naming, Owners};
use crate::store::{Row, string_literal};

/// A trace of more weight than this is long.
pub(super) const LONG_WEIGHT: u64 = 32 << 10;
const PIECE_WEIGHT: u64 = 16 << 10;
/// Any other long trace is read from its start again.
const MAX_REMEMBERED: usize = 4;

/// The long traces that were summarised last.
#[derive(Default)]
pub(super) struct LongTraces(Mutex<VecDeque<(String, Progress)>>);

impl LongTraces {
    /// They quote events, which a removal may have taken.
    pub(super) fn forget(&self) {
        self.0.lock().clear();
    }
}

/// The whole pieces of a trace.
#[derive(Clone, Default)]
struct Progress {
    /// For each log, the leaf after the last row.
    ends: BTreeMap<String, u64>,
    run: LongRun,
    /// The rows whose user the later ones inherit.
    naming: Vec<Row>,
    summary: Option<Summary>,
}

/// What reading a long trace gave.
#[derive(Default)]
pub(super) struct Read {
    pub(super) summary: Summary,
    pub(super) resends: Vec<Resend>,
    pub(super) times: Vec<i64>,
    /// Of the rows that were read this time.
    pub(super) weight: u64,
}

struct Job {
    trace: KnownTrace,
    routers: Arc<Format1Routers>,
    analyser: Arc<Analyser>,
    progress: Progress,
    read: Read,
}

pub(super) async fn summarise(traces: &Traces, trace: &KnownTrace) -> Result<Read> {
    let remembered = {
        let mut all = traces.long_traces.0.lock();
        all.iter().position(|(id, _)| *id == trace.trace_id).and_then(|place| all.remove(place))
    };
    let progress = remembered.map(|(_, progress)| progress).unwrap_or_default();
    let is_new = |(log, end): (&String, _)| format!(" AND (log != {} OR leaf >= {end})", string_literal(log));
    let is_new = format!("1{}", String::from_iter(progress.ends.iter().map(is_new)));
    let mut rows = RowsInOrder::of(&traces.store, &trace.trace_id, &is_new)?;

    let (routers, analyser) = (traces.actions.format_1_routers().await?, traces.analyser.clone());
    let mut job = Job { trace: trace.clone(), routers, analyser, progress, read: Read::default() };
    let (mut piece, mut piece_weight) = (Vec::new(), 0);
    while let Some(row) = rows.next().await? {
        // A piece ends before a step, so that the last one is never made of verdicts alone.
        if piece_weight >= PIECE_WEIGHT && !row.is_verdict() {
            let whole = take(&mut piece);
            job = crate::cpu::in_background(move || job.add(whole, false)).await;
            piece_weight = 0;
        }
        piece_weight += weight(&row);
        piece.push(row);
    }
    let progress = job.progress.clone();
    let Job { progress: whole, read, .. } = crate::cpu::in_background(move || job.add(piece, true)).await;
    let mut all = traces.long_traces.0.lock();
    all.push_front((trace.trace_id.clone(), progress));
    all.truncate(MAX_REMEMBERED);
    Ok(Read { summary: whole.summary.unwrap_or_default(), ..read })
}

impl Job {
    fn add(mut self, rows: Vec<Row>, is_last: bool) -> Self {
        let Self { trace, routers, analyser, progress, read } = &mut self;
        read.weight += rows.iter().map(weight).sum::<u64>();
        read.times.extend(changed_hours(&rows));
        read.resends.extend(Resend::among(&rows));
        progress.ends.extend(rows.iter().map(|row| (row.log.clone(), row.leaf + 1)));
        let naming = Naming::among(&progress.naming, routers).or(Naming::among(&rows, routers));
        let owners = Owners::of(&rows, naming, routers);
        progress.naming = naming.rows();
        let fold = |events| progress.run.add(analyser, events, is_last);
        let (next, _) = Summary::of(trace, rows, routers, owners, fold);
        progress.summary = Some(match progress.summary.take() {
            Some(earlier) => earlier.followed_by(next),
            None => next,
        });
        self
    }
}
