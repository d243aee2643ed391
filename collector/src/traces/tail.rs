//! `/api/tail`: events as they are accepted. A reader that falls behind is dropped; none ever misses one.

use std::sync::Arc;

use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use futures_util::{Stream, StreamExt, stream};
use reach_ledger::Record;
use reach_schemas::EventKind;
use reach_schemas::traces::TailEvent;
use tokio::sync::broadcast;
use tokio_stream::wrappers::BroadcastStream;

use super::Traces;
use crate::Collector;

/// How many batches a reader may fall behind, beyond what its connection buffers.
const MAX_BEHIND: usize = 2048;
const EVENTS_PER_BATCH: usize = 128;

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
        batches.scan((), |(), received| std::future::ready(received.ok())).flat_map(stream::iter)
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

pub(super) async fn tail(State(collector): State<Arc<Collector>>) -> impl IntoResponse {
    let events = collector.traces.tail.subscribe().map(|event| Event::default().json_data(event));
    let hello = stream::iter([Ok(Event::default().comment("following"))]);
    let events = hello.chain(events).take_until(collector.closing.clone().cancelled_owned());
    Sse::new(events).keep_alive(KeepAlive::default())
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
