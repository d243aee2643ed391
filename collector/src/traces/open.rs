//! One trace: as a chain, one step at a time, or as its events.

use std::error::Error;
use std::sync::Arc;

use clickhouse::Client;
use futures_util::stream::{Stream, try_unfold};
use reach_analysis::passing::{compare, task_key};
use reach_http::Share;
use reach_schemas::keys::{Grant, Pins};
use reach_schemas::{Chain, Event, Step};

use super::error::CANDIDATES_SHOWN;
use super::freshness::{wait_for_events, wait_for_summaries};
use super::in_order::RowsInOrder;
use super::loaded::{Loaded, visible_in};
use super::passing::PassingRuns;
use super::read::{CitedSets, NOT_ADMIN, event_of};
use super::{TraceError, Traces, openings};
use crate::actions::pins;
use crate::store::threads::Threads;

/// The trace with this id or unique prefix. The payloads of a large one are deferred.
pub(crate) async fn chain(
    traces: &Arc<Traces>,
    id: &str,
    pins: &Pins,
    share: &mut Share,
) -> Result<Chain, TraceError> {
    let loaded = load(traces, id, pins, share).await?;
    if loaded.is_large() {
        // For its outline, whether it was read now or is kept.
        share.grow_to(loaded.bytes).await?;
    }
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
        if !loaded.is_large() {
            let mut chain = Arc::unwrap_or_clone(loaded).chain;
            compare(&mut chain, passing);
            return chain;
        }
        if passing.is_empty() {
            return loaded.outline(&loaded.chain);
        }
        let mut chain = loaded.chain.clone();
        compare(&mut chain, passing);
        loaded.outline(&chain)
    };
    Ok(crate::blocking(move || loaded.into_iter().map(shown).collect()).await)
}

/// One step with its payloads, which the chain of a large trace leaves out.
pub(crate) async fn whole_step(
    traces: &Arc<Traces>,
    id: &str,
    index: usize,
    pins: &Pins,
    share: &mut Share,
) -> Result<Step, TraceError> {
    load(traces, id, pins, share).await?.step(index)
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
    let rows = RowsInOrder::of(&traces.store, &trace_id, &visible_in(&[&trace_id], &pins))?;
    let routers = traces.actions.format_1_routers().await?;
    let state = (client, rows, routers, CitedSets::default(), Threads::default());
    let chunks = try_unfold(Some(state), async |state| {
        let Some((client, mut rows, routers, mut cited, mut threads)) = state else {
            return Ok::<_, Box<dyn Error + Send + Sync>>(None);
        };
        let mut lines = Vec::new();
        while let Some(row) = rows.next().await? {
            threads.extend(&client, [&row]).await?;
            let event = event_of(threads.complete(row), &routers);
            cited.note(&event);
            write_line(&mut lines, &event)?;
            if lines.len() >= 64 << 10 {
                return Ok(Some((lines, Some((client, rows, routers, cited, threads)))));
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

pub(super) async fn load(
    traces: &Arc<Traces>,
    id: &str,
    pins: &Pins,
    share: &mut Share,
) -> Result<Arc<Loaded>, TraceError> {
    wait_for_events(traces, Some(id), pins).await?;
    if let Some(loaded) = traces.opened.load(traces, id, pins, share).await? {
        return Ok(loaded);
    }
    wait_for_events(traces, None, pins).await?;
    let whole_id = resolve(&traces.store.client_for_few_rows(), id, pins).await?;
    traces
        .opened
        .load(traces, &whole_id, pins, share)
        .await?
        .ok_or_else(|| TraceError::UnknownTrace(id.into()))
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
