//! `/api/tail`: events as they are accepted. A reader that falls behind is dropped; none ever misses one.
//!
//! Each reader follows the journal by itself, so nothing is queued for it and nothing waits for it.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{Stream, StreamExt, stream};
use reach_http::{ApiJson, Authorized};
use reach_ledger::Record;
use reach_schemas::EventKind;
use reach_schemas::keys::Pins;
use reach_schemas::traces::TailEvent;
use tokio::time::sleep;

use super::Traces;
use crate::actions::{self, pins};
use crate::log::Log;

/// How many events a reader may fall behind, if the journal keeps them that long.
const MAX_BEHIND: u64 = 250_000;
const BATCH_BYTES: usize = 256 << 10;
/// A stream that lacks a collector ends after this long, so that its reader connects again.
const ABSENT_PEER_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) const PEER_PATH: &str = "/api/peer/tail";

/// The events that the log accepts from now on, a batch at a time.
fn batches(log: &Arc<Log>, max_behind: u64) -> impl Stream<Item = Vec<Record>> + use<> {
    stream::unfold((log.clone(), log.follow(log.accepted())), move |(log, journal)| async move {
        log.wait_for(journal.leaf()).await;
        if log.accepted() - journal.leaf() > max_behind {
            return None;
        }
        let (journal, mut records) = journal.next_async(BATCH_BYTES).await.ok()?;
        records.retain(|record| record.kind != EventKind::Admin);
        Some((records, (log, journal)))
    })
}

/// Those of them that are within the pins. The stream ends if that cannot be told.
fn follow(traces: &Arc<Traces>, pins: Pins) -> impl Stream<Item = TailEvent> + use<> {
    let own = traces.clone();
    let visible =
        batches(&traces.log, MAX_BEHIND).then(move |records| within(own.clone(), pins.clone(), records));
    visible.scan((), |(), records| ready(records)).flat_map(stream::iter).map(brief)
}

/// An event may get its user from its trace, so a pinned reader hears of it once `actions` has its row.
async fn within(traces: Arc<Traces>, pins: Pins, mut records: Vec<Record>) -> Option<Vec<Record>> {
    let Some((first, last)) = records.first().zip(records.last()).filter(|_| !pins.is_empty()) else {
        return Some(records);
    };
    drop(traces.log.folded().wait_for(|&folded| folded > last.leaf).await);
    let listed = || records.iter().map(Record::listed_at);
    let sql = format!(
        "SELECT leaf FROM actions FINAL WHERE log = ? AND leaf BETWEEN ? AND ? AND {} AND {} AND {}",
        actions::listed_since(listed().min()?),
        actions::listed_until(listed().max()?),
        pins::within(&pins)
    );
    let query =
        traces.store.client_for_actions().query(&sql).bind(&first.log).bind(first.leaf).bind(last.leaf);
    let visible: foldhash::HashSet<u64> = query.fetch_all().await.ok()?.into_iter().collect();
    records.retain(|record| visible.contains(&record.leaf));
    Some(records)
}

fn brief(record: Record) -> TailEvent {
    let event_id = record.shown_id();
    TailEvent { trace_id: record.trace_id, event_id, tool: record.tool, status: record.status }
}

/// The events of every collector. The stream ends when one of them stops or leaves this reader behind.
pub(super) async fn tail(State(traces): State<Arc<Traces>>, Extension(key): Authorized) -> impl IntoResponse {
    let own = follow(&traces, key.pins()).map(|event| Event::default().json_data(event).ok());
    let mut sources = vec![own.boxed()];
    for (peer, lines) in traces.peers.follow(PEER_PATH, &key.pins()).await {
        sources.push(match lines {
            Ok(lines) => lines.map(|line| Some(Event::default().data(line.ok()?))).boxed(),
            Err(_) => {
                let notice = stream::iter([Some(Event::default().comment(format!("unanswered: {peer}")))]);
                notice.chain(stream::once(sleep(ABSENT_PEER_TIMEOUT)).map(|()| None)).boxed()
            }
        });
    }
    let sources = sources.into_iter().map(|source| source.chain(stream::iter([None])));
    let hello = stream::iter([Event::default().comment("following")]);
    let events = hello.chain(stream::select_all(sources).scan((), |(), event| ready(event)));
    let events = events.take_until(traces.tasks.closing.clone().cancelled_owned());
    Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default())
}

/// This collector's own events, one a line.
pub(super) async fn for_peer(State(traces): State<Arc<Traces>>, ApiJson(pins): ApiJson<Pins>) -> Body {
    let events = follow(&traces, pins).take_until(traces.tasks.closing.clone().cancelled_owned());
    Body::from_stream(events.map(|event| serde_json::to_string(&event).map(|line| line + "\n")))
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use reach_ledger::{Draft, Sender};

    use super::*;

    #[tokio::test]
    async fn a_slow_reader_is_dropped_and_a_quick_one_misses_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let log = Arc::new(Log::open(folder.path(), 1 << 30).unwrap());
        let (mut quick, mut slow) = (pin!(batches(&log, 3)), pin!(batches(&log, 3)));
        for trace_id in ["a", "b", "c", "d"] {
            log.append(
                vec![
                    Draft::new(reach_schemas::Event::new(trace_id, "tool"), Sender::ingesting("sender"))
                        .into(),
                ],
                reach_schemas::Timestamp::now(),
            );
            log.sync().await.unwrap();
            assert_eq!(quick.next().await.unwrap()[0].trace_id, trace_id);
        }
        assert_eq!(slow.next().await, None);
    }
}
