//! What `/metrics` shows.

use std::fmt;
use std::sync::{Arc, Weak};

use axum::response::Response;
use parking_lot::Mutex;
use prometheus_client::collector::Collector as Probe;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;
use reach_http::ApiError;
use reach_schemas::api::IngestReply;
use tokio::sync::watch;

use crate::audit::Backlog;
use crate::log::Log;
use crate::store::Health;

type ByLabel = Family<[(&'static str, &'static str); 1], Counter>;

/// A server's counters.
pub struct Metrics {
    registry: Mutex<Registry>,
    events: ByLabel,
    refusals: ByLabel,
}

impl Default for Metrics {
    fn default() -> Self {
        let (events, refusals) = (ByLabel::default(), ByLabel::default());
        let mut registry = Registry::with_prefix("reach");
        registry.register(
            "ingest_events",
            "Events sent to this collector, by what became of them",
            events.clone(),
        );
        registry.register("refusals", "Requests that were refused or failed, by reason", refusals.clone());
        Self { registry: Mutex::new(registry), events, refusals }
    }
}

impl Metrics {
    /// The OpenMetrics text, without its closing `# EOF`.
    pub fn render(&self) -> String {
        let mut lines = String::new();
        // Writing to a string cannot fail.
        let _ = text::encode_registry(&mut lines, &self.registry.lock());
        lines
    }

    /// Counts a response if it is a refusal.
    pub fn observe(&self, response: &Response) {
        if let Some(error) = response.extensions().get::<ApiError>() {
            self.count_refusal(error.code);
        }
    }

    pub(crate) fn count_refusal(&self, reason: &'static str) {
        self.refusals.get_or_create(&[("reason", reason)]).inc();
    }

    pub(crate) fn count_ingest(&self, reply: &IngestReply) {
        let counts = [
            ("accepted", reply.accepted),
            ("duplicate", reply.duplicates),
            ("rejected", reply.rejected_count()),
        ];
        for (result, count) in counts {
            self.events.get_or_create(&[("result", result)]).inc_by(count);
        }
    }

    /// Counts spans that never became events.
    pub(crate) fn count_unreadable(&self, spans: u64) {
        self.events.get_or_create(&[("result", "rejected")]).inc_by(spans);
    }

    pub(crate) fn watch(&self, log: &Arc<Log>, summarised: watch::Receiver<u64>) {
        self.count_ingest(&IngestReply::default());
        self.registry.lock().register_collector(Box::new(LogGauges(Arc::downgrade(log), summarised)));
    }

    pub(crate) fn watch_store(&self, log: &Arc<Log>, health: watch::Receiver<Health>, backlog: Arc<Backlog>) {
        self.registry.lock().register_collector(Box::new(StoreGauges {
            log: Arc::downgrade(log),
            health,
            backlog,
        }));
    }
}

#[derive(Debug)]
struct StoreGauges {
    log: Weak<Log>,
    health: watch::Receiver<Health>,
    backlog: Arc<Backlog>,
}

impl Probe for StoreGauges {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let Some(log) = self.log.upgrade() else { return Ok(()) };
        let is_up = *self.health.borrow() == Health::Up && log.store_trouble().is_none();
        let removals = self.backlog.status();
        let gauges = [
            ("clickhouse_up", "1 unless the last ping or the last insert failed.", is_up.into()),
            (
                "removals_unfinished",
                "Erasures and expiries that have begun and not finished.",
                removals.unfinished,
            ),
            ("removals_failing", "Those of them whose last try failed.", removals.failures.len() as u64),
        ];
        for (name, help, value) in gauges {
            encoder.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)?;
        }
        Ok(())
    }
}

/// Read at each scrape, so they cost nothing in between.
#[derive(Debug)]
struct LogGauges(Weak<Log>, watch::Receiver<u64>);

impl Probe for LogGauges {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let Some(log) = self.0.upgrade() else { return Ok(()) };
        let followers = [
            ("clickhouse", *log.stored().borrow()),
            ("index", *log.indexed().borrow()),
            ("actions", *log.folded().borrow()),
            ("traces", *self.1.borrow()),
        ];
        let accepted = log.accepted();
        let gauges = [
            ("log_leaves", "Events in this collector's log.", accepted),
            ("journal_bytes", "The size of the journal on disk.", log.journal_bytes()),
        ];
        for (name, help, value) in gauges {
            encoder.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)?;
        }
        let help = "Accepted events that a follower does not hold yet.";
        let mut lag = encoder.encode_descriptor("follower_lag_events", help, None, MetricType::Gauge)?;
        for (follower, count) in followers {
            lag.encode_family(&[("follower", follower)])?.encode_gauge(&accepted.saturating_sub(count))?;
        }
        Ok(())
    }
}
