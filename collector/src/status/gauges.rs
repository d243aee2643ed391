//! The gauges of `/metrics`. They are read at each scrape, so they cost nothing in between.

use std::fmt;
use std::sync::{Arc, Weak};

use prometheus_client::collector::Collector as Probe;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use tokio::sync::watch;

use super::Status;
use crate::audit::Backlog;
use crate::log::Log;
use crate::metrics::Metrics;
use crate::store::Health;

impl Status {
    pub(crate) fn register_gauges(&self, metrics: &Metrics, backlog: Arc<Backlog>) {
        let log = Arc::downgrade(&self.log);
        metrics.register(LogGauges { log: log.clone(), summarised: self.traces.summarised() });
        metrics.register(StoreGauges { log, health: self.store.health(), backlog });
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
        let is_up = *self.health.borrow() == Health::Up && log.insert_failure().is_none();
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

#[derive(Debug)]
struct LogGauges {
    log: Weak<Log>,
    summarised: watch::Receiver<u64>,
}

impl Probe for LogGauges {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let Some(log) = self.log.upgrade() else { return Ok(()) };
        let followers = [
            ("clickhouse", *log.stored().borrow()),
            ("index", *log.indexed().borrow()),
            ("actions", *log.folded().borrow()),
            ("traces", *self.summarised.borrow()),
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
