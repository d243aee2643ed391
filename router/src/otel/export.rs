//! The queue in front of the OTLP exporter.
//!
//! Spans are a copy: the audit trail goes through the spool. So a back end that is slow or away never holds
//! up a call. Its spans are dropped when the queue is full, and counted. The SDK's own batch processor is not
//! used, since it does not tell how many it dropped, and does not bound a batch's bytes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::trace::{SpanData, SpanExporter as _};
use reach_connectors::{BindError, Credentials};
use reach_schemas::Event;
use tokio::sync::{mpsc, oneshot};

use super::OtelSettings;
use super::otlp::span_exporter;
use super::span::span_of;

const MAX_QUEUED_SPANS: usize = 8192;
const BATCH_BYTES: usize = 1 << 20;
/// How long the first span of a batch waits for others.
const BATCH_DELAY: Duration = Duration::from_millis(50);

enum Item {
    Span(Box<SpanData>),
    Flush(oneshot::Sender<()>),
}

pub(crate) struct Exporter {
    queue: mpsc::Sender<Item>,
    content: bool,
    dropped: Arc<AtomicU64>,
}

impl Exporter {
    pub(crate) fn start(settings: &OtelSettings, credentials: &Credentials) -> Result<Self, BindError> {
        let (queue, items) = mpsc::channel(MAX_QUEUED_SPANS);
        let dropped = Arc::<AtomicU64>::default();
        let exporter = span_exporter(settings, credentials, dropped.clone())
            .map_err(|problem| BindError::Setting("otel", problem))?;
        tokio::spawn(export_batches(exporter, items, dropped.clone()));
        Ok(Self { queue, content: settings.content, dropped })
    }

    /// Queues an event that is already redacted.
    pub(crate) fn send(&self, event: &Event) {
        let Some(span) = span_of(event, self.content) else { return };
        if self.queue.try_send(Item::Span(span.into())).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Returns when all that is queued has been sent or given up.
    pub(crate) async fn flush(&self) {
        let (done, waiting) = oneshot::channel();
        self.queue.send(Item::Flush(done)).await.ok();
        waiting.await.ok();
    }

    pub(crate) fn dropped(&self) -> u64 {
        self.dropped.load(Ordering::Relaxed)
    }
}

async fn export_batches(exporter: SpanExporter, mut items: mpsc::Receiver<Item>, dropped: Arc<AtomicU64>) {
    let mut was_failing = false;
    while let Some(first) = items.recv().await {
        if items.is_empty() {
            tokio::time::sleep(BATCH_DELAY).await;
        }
        let (mut spans, mut flushes, mut bytes) = (Vec::new(), Vec::new(), 0);
        for item in [first].into_iter().chain(std::iter::from_fn(|| items.try_recv().ok())) {
            match item {
                Item::Flush(done) => flushes.push(done),
                Item::Span(span) => {
                    bytes += attribute_bytes(&span);
                    spans.push(*span);
                }
            }
            if bytes >= BATCH_BYTES {
                break;
            }
        }
        if let count @ 1.. = spans.len() as u64 {
            let exported = exporter.export(spans).await;
            if let Err(error) = &exported {
                dropped.fetch_add(count, Ordering::Relaxed);
                if !was_failing {
                    tracing::warn!("spans are being dropped: {error}");
                }
            }
            was_failing = exported.is_err();
        }
        for done in flushes {
            done.send(()).ok();
        }
    }
}

fn attribute_bytes(span: &SpanData) -> usize {
    span.attributes.iter().map(|pair| pair.key.as_str().len() + pair.value.as_str().len()).sum()
}
