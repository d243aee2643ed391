//! Reads traces and folds them into chains.

use std::sync::Arc;

use foldhash::HashMap;
use reach_http::Share;
use reach_ledger::messages::{EARLIER_MESSAGES_GONE, read_whole_text};
use reach_schemas::json::View;
use reach_schemas::keys::Pins;
use reach_schemas::message::EarlierMessages;
use reach_schemas::{Chain, EventKind, Json, Step};

use super::defer::{MAX_WHOLE_BYTES, MAX_WHOLE_STEPS, outline};
use super::error::MAX_TRACE_ROWS;
use super::read::{self, ByTrace, CitedSets, event_of, lean_events};
use super::{TraceError, Traces};
use crate::actions::pins;
use crate::store::threads::Threads;
use crate::store::{Row, string_literal};

#[derive(Clone)]
pub(super) struct Loaded {
    /// If `turns` is there, a model's step may have only its latest messages. [`Self::step`] gives them all.
    pub(super) chain: Chain,
    turns: Option<Arc<Turns>>,
    /// About how much memory it holds.
    pub(super) bytes: usize,
    /// The count of rows and the length of their seals, which any arrival, erasure or expiry changes.
    pub(super) state: (u64, u64),
}

/// The messages of a trace that would be too large with every turn whole.
struct Turns {
    threads: Threads,
    /// By log and leaf, each turn's thread and the length of its text.
    places: HashMap<(String, u64), (u64, usize)>,
}

impl Loaded {
    pub(super) fn is_large(&self) -> bool {
        self.turns.is_some() || self.chain.steps.len() > MAX_WHOLE_STEPS
    }

    /// The outline of its chain, or of a copy of that.
    pub(super) fn outline(&self, chain: &Chain) -> Chain {
        let mut outline = outline(chain);
        outline.steps.iter_mut().for_each(|step| self.complete(step));
        outline
    }

    pub(super) fn step(&self, index: usize) -> Result<Step, TraceError> {
        let steps = &self.chain.steps;
        let mut step = steps.get(index).ok_or(TraceError::UnknownStep { steps: steps.len() })?.clone();
        self.complete(&mut step);
        Ok(step)
    }

    fn complete(&self, step: &mut Step) {
        let Some((turns, list)) = self.turns.as_ref().zip(step.args.as_ref()) else { return };
        let Some(EarlierMessages { before_record: place }) = EarlierMessages::at_start_of(list) else {
            return;
        };
        let text =
            turns.places.get(&place).and_then(|&(thread, bytes)| turns.threads.text(&place.0, thread, bytes));
        match text.and_then(read_whole_text) {
            Some((messages, tools)) => {
                step.args = Some(messages);
                step.extra.extend(tools);
            }
            None => {
                step.args = View::from(list).items().get(1..).map(Json::of);
                step.warnings.push(EARLIER_MESSAGES_GONE.into());
            }
        }
    }
}

/// A SQL predicate for the events of some traces that are within the pins.
pub(super) fn visible_in(trace_ids: &[&str], pins: &Pins) -> String {
    let ids: Vec<_> = trace_ids.iter().map(|id| string_literal(id)).collect();
    pins::events_and_verdicts_within(pins, &format!("trace_id IN ({})", ids.join(", ")))
}

/// The rows of these traces that are within the pins. `narrowing` holds for all their rows, and spares ClickHouse work.
pub(super) async fn rows_by_trace(
    traces: &Traces,
    trace_ids: &[&str],
    narrowing: &str,
    pins: &Pins,
    share: &mut Share,
) -> Result<ByTrace, TraceError> {
    let mut by_trace = ByTrace::default();
    if trace_ids.is_empty() {
        return Ok(by_trace);
    }
    let client = traces.client().with_setting("max_threads", "1");
    let mut rows =
        read::rows_of(&client, trace_ids, &format!("{narrowing} AND {}", visible_in(trace_ids, pins)))?;
    let (mut count, mut repeated_bytes) = (0, 0);
    while let Some(row) = rows.next().await? {
        count += 1;
        if count > MAX_TRACE_ROWS {
            return Err(TraceError::TooLarge);
        }
        // Turns get their earlier messages back only while that stays small.
        let repeated = row.whole_text_bytes().min(MAX_WHOLE_BYTES - repeated_bytes);
        repeated_bytes += repeated;
        share.grow(Row::memory_for(row.stored_bytes() + repeated)).await?;
        by_trace.push(row);
    }
    Ok(by_trace)
}

/// How much memory a trace's payloads take once it is loaded.
pub(super) fn loaded_bytes(rows: &[Row]) -> usize {
    rows.iter().map(if is_lean(rows) { Row::stored_bytes } else { Row::sent_bytes }).sum()
}

fn is_lean(rows: &[Row]) -> bool {
    rows.iter().map(Row::sent_bytes).sum::<usize>() > MAX_WHOLE_BYTES
}

/// One chain for the rows of each trace. One that has nothing but verdicts is left out.
pub(super) async fn analyse(traces: &Traces, by_trace: Vec<Vec<Row>>) -> Result<Vec<Loaded>, TraceError> {
    let client = traces.store.client_for_few_rows();
    let routers = traces.actions.format_1_routers().await?;
    let mut with_threads = Vec::new();
    for rows in by_trace {
        with_threads.push((Threads::of(&client, &rows).await?, rows));
    }
    let known = routers.clone();
    let (decoded, cited) = crate::blocking(move || {
        let mut cited = CitedSets::default();
        let decode = |(threads, rows): (Threads, Vec<Row>)| {
            let state = (rows.len() as u64, rows.iter().map(Row::seal_bytes).sum::<usize>() as u64);
            let bytes = rows.iter().map(|row| Row::memory_for(row.stored_bytes()) / 2).sum();
            let (events, turns) = if is_lean(&rows) {
                let place = |row: &Row| ((row.log.clone(), row.leaf), (row.thread, row.whole_text_bytes()));
                let places = rows.iter().filter(|row| row.has_base()).map(place).collect();
                (lean_events(rows, &known), Some(Arc::new(Turns { threads, places })))
            } else {
                (rows.into_iter().map(|row| event_of(threads.complete(row), &known)).collect(), None)
            };
            events.iter().for_each(|event| cited.note(event));
            (events, Loaded { chain: Chain::default(), turns, bytes, state })
        };
        (Vec::from_iter(with_threads.into_iter().map(decode)), cited)
    })
    .await;
    let (sets, analyser) = (cited.events(&client, &routers).await?, traces.analyser.clone());
    let fold = move |(mut events, loaded): (Vec<reach_schemas::Event>, Loaded)| {
        events.iter().find(|event| event.kind != EventKind::Verdict)?;
        events.extend_from_slice(&sets);
        Some(Loaded { chain: analyser.chain(events), ..loaded })
    };
    Ok(crate::blocking(move || decoded.into_iter().filter_map(fold).collect()).await)
}
