//! What `/metrics` shows.

use axum::response::Response;
use parking_lot::Mutex;
use prometheus_client::collector::Collector as Probe;
use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::Registry;
use reach_http::ApiError;
use reach_schemas::api::IngestReply;

type ByLabel = Family<[(&'static str, &'static str); 1], Counter>;

/// A server's counters.
pub struct Metrics {
    registry: Mutex<Registry>,
    events: ByLabel,
    refusals: ByLabel,
    dropped: ByLabel,
}

impl Default for Metrics {
    fn default() -> Self {
        let (events, refusals, dropped) = (ByLabel::default(), ByLabel::default(), ByLabel::default());
        let mut registry = Registry::with_prefix("reach");
        registry.register(
            "ingest_events",
            "Events sent to this collector, by what became of them",
            events.clone(),
        );
        registry.register("refusals", "Requests that were refused or failed, by reason", refusals.clone());
        registry.register(
            "otlp_dropped",
            "What exporters sent that tells nothing of a run, by kind",
            dropped.clone(),
        );
        Self { registry: Mutex::new(registry), events, refusals, dropped }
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

    pub(crate) fn count_accepted(&self) {
        self.events.get_or_create(&[("result", "accepted")]).inc();
    }

    /// Counts what was acknowledged and is not kept.
    pub(crate) fn count_dropped(&self, kind: &'static str, count: u64) {
        self.dropped.get_or_create(&[("kind", kind)]).inc_by(count);
    }

    /// Counts spans and log records that never became events.
    pub(crate) fn count_unreadable(&self, spans: u64) {
        self.events.get_or_create(&[("result", "rejected")]).inc_by(spans);
    }

    /// Adds gauges that are read at each scrape.
    pub(crate) fn register(&self, gauges: impl Probe) {
        self.registry.lock().register_collector(Box::new(gauges));
    }
}
