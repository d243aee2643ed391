//! One trace: as a chain, one step at a time, or as its events.

use std::collections::VecDeque;
use std::error::Error;
use std::sync::Arc;

use clickhouse::Client;
use futures_util::stream::{Stream, try_unfold};
use parking_lot::Mutex;
use reach_analysis::Analyser;
use reach_ledger::Format1Routers;
use reach_schemas::keys::{Grant, Pins};
use reach_schemas::{Chain, Event, Step};
use tokio::sync::Semaphore;

use super::TraceError;
use super::Traces;
use super::defer::{is_large, outline};
use super::error::CANDIDATES_SHOWN;
use super::freshness::wait_for_events;
use super::openings;
use super::read::{self, CitedSets, NOT_ADMIN, Rows, event_of};
use crate::actions::pins;
use crate::store::Row;

const MAX_KEPT_TRACES: usize = 4;
const MAX_KEPT_BYTES: usize = 256 << 20;
const MAX_OPENING_AT_ONCE: usize = 4;

/// A cache of the last few large traces, so that asking for one step does not read them all again.
pub(super) struct Opened {
    kept: Mutex<VecDeque<Arc<Loaded>>>,
    opening: Semaphore,
    analyser: Arc<Analyser>,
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
    if is_large(&loaded.chain, loaded.bytes) {
        return Ok(crate::blocking(move || outline(&loaded.chain)).await);
    }
    Ok(Arc::unwrap_or_clone(loaded).chain)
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
    openings::record(traces, key, &trace_id).await?;
    let sql = format!(
        "SELECT ?fields FROM events WHERE trace_id = ? AND {NOT_ADMIN} AND {} ORDER BY received_at, log, leaf",
        visible_in(&trace_id, &pins)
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

/// A SQL predicate for the events of a trace that are within the pins.
fn visible_in(trace_id: &str, pins: &Pins) -> String {
    pins::events_within(pins, &format!("trace_id = {}", crate::store::string_literal(trace_id)))
}

pub(super) async fn load(traces: &Arc<Traces>, id: &str, pins: &Pins) -> Result<Arc<Loaded>, TraceError> {
    wait_for_events(traces, Some(id), pins).await?;
    let (opened, client) = (&traces.opened, traces.store.client_for_few_rows());
    let routers = traces.actions.format_1_routers().await?;
    let _permit = opened.opening.acquire().await;
    if let Some(loaded) = opened.load(&client, &routers, id, pins).await? {
        return Ok(loaded);
    }
    wait_for_events(traces, None, pins).await?;
    opened
        .load(&client, &routers, &resolve(&client, id, pins).await?, pins)
        .await?
        .ok_or_else(|| TraceError::UnknownTrace(id.into()))
}

impl Opened {
    pub(super) fn new(analyser: Arc<Analyser>) -> Self {
        Self { kept: Mutex::default(), opening: Semaphore::new(MAX_OPENING_AT_ONCE), analyser }
    }

    async fn load(
        &self,
        client: &Client,
        routers: &Arc<Format1Routers>,
        trace_id: &str,
        pins: &Pins,
    ) -> Result<Option<Arc<Loaded>>, TraceError> {
        // Only whole traces are kept, and they are not for a pinned key.
        if !pins.is_empty() {
            return Ok(read_chain(client, routers, self.analyser.clone(), trace_id, pins)
                .await?
                .map(Arc::new));
        }
        let kept = self.kept.lock().iter().find(|loaded| loaded.chain.trace_id == trace_id).cloned();
        if let Some(kept) = kept {
            let sql = format!(
                "SELECT count(), sum(length(identity_seal) + length(payload_seal) + length(approver_seal)) FROM events
                 WHERE trace_id = ? AND {NOT_ADMIN}"
            );
            if client.query(&sql).bind(trace_id).fetch_all::<(u64, u64)>().await? == [kept.state] {
                return Ok(Some(kept));
            }
            self.kept.lock().retain(|loaded| loaded.chain.trace_id != trace_id);
        }

        let Some(loaded) =
            read_chain(client, routers, self.analyser.clone(), trace_id, pins).await?.map(Arc::new)
        else {
            return Ok(None);
        };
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

async fn read_chain(
    client: &Client,
    routers: &Arc<Format1Routers>,
    analyser: Arc<Analyser>,
    trace_id: &str,
    pins: &Pins,
) -> Result<Option<Loaded>, TraceError> {
    let Rows { mut rows, bytes, is_partial } =
        read::rows_of(client, &[trace_id], 0, &visible_in(trace_id, pins)).await?;
    if is_partial {
        return Err(TraceError::TooLarge);
    }
    if rows.is_empty() {
        return Ok(None);
    }
    let seals = rows
        .iter()
        .map(|row| (row.identity_seal.len() + row.payload_seal.len() + row.approver_seal.len()) as u64)
        .sum();
    let state = (rows.len() as u64, seals);
    let known = routers.clone();
    let (mut events, cited) = crate::blocking(move || {
        Row::sort_by_trace(&mut rows);
        let mut cited = CitedSets::default();
        let events: Vec<Event> =
            rows.into_iter().map(|row| event_of(row, &known)).inspect(|event| cited.note(event)).collect();
        (events, cited)
    })
    .await;
    events.extend(cited.events(client, routers).await?);
    Ok(Some(Loaded { chain: crate::blocking(move || analyser.chain(events)).await, bytes, state }))
}

/// The trace with this id, or else the only one whose id starts so.
async fn resolve(client: &Client, id: &str, pins: &Pins) -> Result<String, TraceError> {
    let is_hex = id.bytes().all(|byte| byte.is_ascii_hexdigit());
    let as_otlp = if is_hex { id.to_ascii_lowercase() } else { id.into() };
    let (table, is_visible) = (if pins.is_empty() { "events" } else { "actions FINAL" }, pins::within(pins));
    let sql = format!(
        "SELECT DISTINCT trace_id, trace_id = ? AS is_whole FROM {table}
         WHERE (startsWith(trace_id, ?) OR startsWith(trace_id, ?)) AND {NOT_ADMIN} AND {is_visible}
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
