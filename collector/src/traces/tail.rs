//! `/api/tail`: events as they are accepted. A reader that falls behind is dropped; none ever misses one.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{Stream, StreamExt, stream};
use reach_ledger::Record;
use reach_schemas::EventKind;
use reach_schemas::traces::TailEvent;
use tokio::sync::broadcast;
use tokio::time::sleep;
use tokio_stream::wrappers::BroadcastStream;

use super::Traces;
use crate::Collector;

/// How many batches a reader may fall behind, beyond what its connection buffers.
const MAX_BEHIND: usize = 2048;
const EVENTS_PER_BATCH: usize = 128;
/// A stream that lacks a collector ends after this long, so that its reader connects again.
const ABSENT_PEER_PATIENCE: Duration = Duration::from_secs(30);

pub(super) const PEER_PATH: &str = "/api/peer/tail";

pub(super) struct Tail(broadcast::Sender<Vec<TailEvent>>);

impl Default for Tail {
    fn default() -> Self {
        Self(broadcast::Sender::new(MAX_BEHIND))
    }
}

impl Tail {
    fn send(&self, batch: Vec<TailEvent>) {
        let _ = self.0.send(batch);
    }

    fn subscribe(&self) -> impl Stream<Item = TailEvent> + use<> {
        let batches = BroadcastStream::new(self.0.subscribe());
        batches.scan((), |(), received| ready(received.ok())).flat_map(stream::iter)
    }
}

impl Traces {
    /// Tells the tail's readers of records that are on disk.
    pub(crate) fn announce(&self, records: &[Record]) {
        if self.tail.0.receiver_count() == 0 {
            return;
        }
        let brief = |record: &Record| {
            let (trace_id, tool) = (record.trace_id.clone(), record.tool.clone());
            TailEvent { trace_id, event_id: record.shown_id(), tool, status: record.status }
        };
        for batch in records.chunks(EVENTS_PER_BATCH) {
            self.tail
                .send(batch.iter().filter(|record| record.kind != EventKind::Admin).map(brief).collect());
        }
    }
}

/// The events of every collector. The stream ends when one of them stops or leaves this reader behind.
pub(super) async fn tail(State(collector): State<Arc<Collector>>) -> impl IntoResponse {
    let own = collector.traces.tail.subscribe().map(|event| Event::default().json_data(event).ok());
    let mut sources = vec![own.boxed()];
    for (peer, lines) in collector.peers.follow(PEER_PATH).await {
        sources.push(match lines {
            Ok(lines) => lines.map(|line| Some(Event::default().data(line.ok()?))).boxed(),
            Err(_) => {
                let notice = stream::iter([Some(Event::default().comment(format!("unanswered: {peer}")))]);
                notice.chain(stream::once(sleep(ABSENT_PEER_PATIENCE)).map(|()| None)).boxed()
            }
        });
    }
    let sources = sources.into_iter().map(|source| source.chain(stream::iter([None])));
    let hello = stream::iter([Event::default().comment("following")]);
    let events = hello.chain(stream::select_all(sources).scan((), |(), event| ready(event)));
    let events = events.take_until(collector.closing.clone().cancelled_owned());
    Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default())
}

/// This collector's own events, one a line.
pub(super) async fn for_peer(State(collector): State<Arc<Collector>>) -> Body {
    let events = collector.traces.tail.subscribe().take_until(collector.closing.clone().cancelled_owned());
    Body::from_stream(events.map(|event| serde_json::to_string(&event).map(|line| line + "\n")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_slow_reader_is_dropped_and_a_quick_one_misses_nothing() {
        let tail = Tail::default();
        let (mut quick, mut slow) = (tail.subscribe(), tail.subscribe());
        for number in 0..=MAX_BEHIND {
            tail.send(vec![TailEvent { event_id: number.to_string(), ..TailEvent::default() }]);
            assert_eq!(quick.next().await.unwrap().event_id, number.to_string());
        }
        assert_eq!(slow.next().await, None);
    }
}
