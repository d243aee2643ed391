//! One trace: as a chain, one step at a time, or as its events.

use std::collections::VecDeque;
use std::error::Error;
use std::sync::Arc;

use clickhouse::Client;
use futures_util::stream::{Stream, try_unfold};
use parking_lot::Mutex;
use reach_analysis::passing::{compare, task_key};
use reach_schemas::keys::{Grant, Pins};
use reach_schemas::{Chain, Event, EventKind, Step};
use tokio::sync::Semaphore;

use super::TraceError;
use super::Traces;
use super::defer::{is_large, outline};
use super::error::CANDIDATES_SHOWN;
use super::freshness::{wait_for_events, wait_for_summaries};
use super::openings;
use super::passing::PassingRuns;
use super::read::{self, CitedSets, NOT_ADMIN, Rows, event_of};
use crate::actions::pins;
use crate::store::{Row, string_literal};

const MAX_KEPT_TRACES: usize = 4;
const MAX_KEPT_BYTES: usize = 256 << 20;
const MAX_OPENING_AT_ONCE: usize = 4;

/// A cache of the last few large traces, so that asking for one step does not read them all again.
pub(super) struct Opened {
    kept: Mutex<VecDeque<Arc<Loaded>>>,
    opening: Semaphore,
}

#[derive(Clone)]
pub(super) struct Loaded {
    pub(super) chain: Chain,
    bytes: usize,
    /// The count of rows and the length of their seals, which any arrival, erasure or expiry changes.
    state: (u64, u64),
}

/// The trace with this id or unique prefix. The payloads of a large one are deferred.
pub(crate) async fn chain(traces: &Arc<Traces>, id: &str, pins: &Pins) -> Result<Chain, TraceError> {
    let loaded = load(traces, id, pins).await?;
    if loaded.chain.passed() == Some(false) {
        // Its cause depends on the passing runs, which may only just have arrived.
        wait_for_summaries(traces).await;
    }
    compared(traces, vec![loaded], pins).await?.pop().ok_or_else(|| TraceError::UnknownTrace(id.into()))
}

/// The chains as they are shown: compared with the passing runs of their tasks, and outlined if they are large.
pub(super) async fn compared(
    traces: &Traces,
    loaded: Vec<Arc<Loaded>>,
    pins: &Pins,
) -> Result<Vec<Chain>, TraceError> {
    let task_of = |loaded: &Loaded| task_key(&loaded.chain).filter(|_| loaded.chain.passed() != Some(true));
    let passing = PassingRuns::of(traces, loaded.iter().filter_map(|it| task_of(it)).collect(), pins).await?;
    let shown = move |loaded: Arc<Loaded>| {
        let passing = task_of(&loaded).map_or(&[][..], |task| passing.of_task(task));
        let is_large = is_large(&loaded.chain, loaded.bytes);
        if is_large && passing.is_empty() {
            return outline(&loaded.chain);
        }
        let mut chain = Arc::unwrap_or_clone(loaded).chain;
        compare(&mut chain, passing);
        if is_large { outline(&chain) } else { chain }
    };
    Ok(crate::blocking(move || loaded.into_iter().map(shown).collect()).await)
}

/// One step with its payloads, which the chain of a large trace leaves out.
pub(crate) async fn whole_step(
    traces: &Arc<Traces>,
    id: &str,
    index: usize,
    pins: &Pins,
) -> Result<Step, TraceError> {
    step_of(&load(traces, id, pins).await?.chain, index).cloned()
}

pub(super) fn step_of(chain: &Chain, index: usize) -> Result<&Step, TraceError> {
    chain.steps.get(index).ok_or(TraceError::UnknownStep { steps: chain.steps.len() })
}

/// Streams any number of events as JSON lines. A failure midway ends it in an error, so it never looks complete.
pub(super) async fn events(
    traces: &Arc<Traces>,
    key: &Grant,
    id: &str,
) -> Result<impl Stream<Item = Result<Vec<u8>, Box<dyn Error + Send + Sync>>> + use<>, TraceError> {
    let (client, pins) = (traces.store.client(), key.pins());
    wait_for_events(traces, None, &pins).await?;
    let trace_id = resolve(&client, id, &pins).await?;
    openings::record(traces, key, &[&trace_id]).await?;
    let sql = format!(
        "SELECT ?fields FROM events WHERE trace_id = ? AND {NOT_ADMIN} AND {} ORDER BY received_at, log, leaf",
        visible_in(&[&trace_id], &pins)
    );
    let rows = client.query(&sql).bind(trace_id).fetch::<Row>()?;
    let routers = traces.actions.format_1_routers().await?;
    let chunks = try_unfold(Some((client, rows, CitedSets::default(), routers)), async |state| {
        let Some((client, mut rows, mut cited, routers)) = state else {
            return Ok::<_, Box<dyn Error + Send + Sync>>(None);
        };
        let mut lines = Vec::new();
        while let Some(event) = rows.next().await?.map(|row| event_of(row, &routers)) {
            cited.note(&event);
            write_line(&mut lines, &event)?;
            if lines.len() >= 64 << 10 {
                return Ok(Some((lines, Some((client, rows, cited, routers)))));
            }
        }
        cited.events(&client, &routers).await?.iter().try_for_each(|set| write_line(&mut lines, set))?;
        Ok(Some((lines, None)))
    });
    Ok(chunks)
}

fn write_line(lines: &mut Vec<u8>, event: &Event) -> serde_json::Result<()> {
    serde_json::to_writer(&mut *lines, event).map(|()| lines.push(b'\n'))
}

/// A SQL predicate for the events of some traces that are within the pins.
fn visible_in(trace_ids: &[&str], pins: &Pins) -> String {
    let ids: Vec<_> = trace_ids.iter().map(|id| string_literal(id)).collect();
    pins::events_and_verdicts_within(pins, &format!("trace_id IN ({})", ids.join(", ")))
}

pub(super) async fn load(traces: &Arc<Traces>, id: &str, pins: &Pins) -> Result<Arc<Loaded>, TraceError> {
    wait_for_events(traces, Some(id), pins).await?;
    let _permit = traces.opened.permit().await;
    if let Some(loaded) = traces.opened.load(traces, id, pins).await? {
        return Ok(loaded);
    }
    wait_for_events(traces, None, pins).await?;
    let whole_id = resolve(&traces.store.client_for_few_rows(), id, pins).await?;
    traces.opened.load(traces, &whole_id, pins).await?.ok_or_else(|| TraceError::UnknownTrace(id.into()))
}

impl Opened {
    pub(super) fn new() -> Self {
        Self { kept: Mutex::default(), opening: Semaphore::new(MAX_OPENING_AT_ONCE) }
    }

    /// Bounds the memory of the traces that are being read.
    pub(super) async fn permit(&self) -> impl Send {
        self.opening.acquire().await
    }

    async fn load(
        &self,
        traces: &Traces,
        trace_id: &str,
        pins: &Pins,
    ) -> Result<Option<Arc<Loaded>>, TraceError> {
        let read =
            async || read_chains(traces, &[trace_id], 0, pins).await.map(|mut it| it.pop().map(Arc::new));
        // Only whole traces are kept, and they are not for a pinned key.
        if !pins.is_empty() {
            return read().await;
        }
        let kept = self.kept.lock().iter().find(|loaded| loaded.chain.trace_id == trace_id).cloned();
        if let Some(kept) = kept {
            let sql = format!(
                "SELECT count(), sum(length(identity_seal) + length(payload_seal) + length(approver_seal)) FROM events
                 WHERE trace_id = ? AND {NOT_ADMIN}"
            );
            let client = traces.store.client_for_few_rows();
            if client.query(&sql).bind(trace_id).fetch_all::<(u64, u64)>().await? == [kept.state] {
                return Ok(Some(kept));
            }
            self.kept.lock().retain(|loaded| loaded.chain.trace_id != trace_id);
        }

        let Some(loaded) = read().await? else { return Ok(None) };
        if is_large(&loaded.chain, loaded.bytes) {
            let mut kept = self.kept.lock();
            kept.push_front(loaded.clone());
            kept.truncate(MAX_KEPT_TRACES);
            while kept.len() > 1 && kept.iter().map(|loaded| loaded.bytes).sum::<usize>() > MAX_KEPT_BYTES {
                kept.pop_back();
            }
        }
        Ok(Some(loaded))
    }
}

/// Reads some traces, in order of id. One that has nothing but verdicts within the pins is left out.
pub(super) async fn read_chains(
    traces: &Traces,
    trace_ids: &[&str],
    received_from: i64,
    pins: &Pins,
) -> Result<Vec<Loaded>, TraceError> {
    if trace_ids.is_empty() {
        return Ok(Vec::new());
    }
    let client = traces.client().with_setting("max_threads", "1");
    let Rows { mut rows, is_partial, .. } =
        read::rows_of(&client, trace_ids, received_from, &visible_in(trace_ids, pins)).await?;
    if is_partial {
        return Err(TraceError::TooLarge);
    }
    let routers = traces.actions.format_1_routers().await?;
    let known = routers.clone();
    let (decoded, cited) = crate::blocking(move || {
        Row::sort_by_trace(&mut rows);
        let of_each = rows.chunk_by(|a, b| a.trace_id == b.trace_id).map(|rows| {
            let seal = |row: &Row| row.identity_seal.len() + row.payload_seal.len() + row.approver_seal.len();
            (rows.len(), rows.iter().map(seal).sum(), rows.iter().map(|row| row.payload.len()).sum())
        });
        let sizes: Vec<(usize, usize, usize)> = of_each.collect();
        let (mut events, mut cited) =
            (rows.into_iter().map(|row| event_of(row, &known)), CitedSets::default());
        let decode = |(count, seals, bytes): (usize, usize, usize)| {
            let events: Vec<_> = events.by_ref().take(count).inspect(|event| cited.note(event)).collect();
            (events, bytes, (count as u64, seals as u64))
        };
        (Vec::from_iter(sizes.into_iter().map(decode)), cited)
    })
    .await;
    let (sets, analyser) = (cited.events(&client, &routers).await?, traces.analyser.clone());
    let analyse = move |(mut events, bytes, state): (Vec<Event>, _, _)| {
        events.iter().find(|event| event.kind != EventKind::Verdict)?;
        events.extend_from_slice(&sets);
        Some(Loaded { chain: analyser.chain(events), bytes, state })
    };
    Ok(crate::blocking(move || decoded.into_iter().filter_map(analyse).collect()).await)
}

/// The trace with this id, or else the only one whose id starts so.
async fn resolve(client: &Client, id: &str, pins: &Pins) -> Result<String, TraceError> {
    let is_hex = id.bytes().all(|byte| byte.is_ascii_hexdigit());
    let as_otlp = if is_hex { id.to_ascii_lowercase() } else { id.into() };
    let (table, is_visible) = (if pins.is_empty() { "events" } else { "actions FINAL" }, pins::within(pins));
    let sql = format!(
        "SELECT DISTINCT trace_id, trace_id = ? AS is_whole FROM {table}
         WHERE (startsWith(trace_id, ?) OR startsWith(trace_id, ?)) AND {NOT_ADMIN} AND kind != 'verdict'
         AND {is_visible}
         ORDER BY is_whole DESC, trace_id LIMIT ?"
    );
    let query = client.query(&sql).bind(id).bind(id).bind(as_otlp).bind(CANDIDATES_SHOWN + 1);
    match query.fetch_all::<(String, u8)>().await?.as_slice() {
        [] => Err(TraceError::UnknownTrace(id.into())),
        [(only, _)] | [(only, 1), ..] => Ok(only.clone()),
        several => Err(TraceError::Ambiguous {
            prefix: id.into(),
            candidates: several.iter().map(|(id, _)| id.clone()).collect(),
        }),
    }
}
