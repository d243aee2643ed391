//! The router's part of `/metrics`.

use prometheus_client::encoding::text::encode_registry;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use reach_schemas::Code;

pub(crate) struct Metrics {
    calls: Family<[(&'static str, &'static str); 1], Counter>,
    /// The same counters in the order of `Code::ALL`, so that a call takes no lock.
    by_code: Vec<Counter>,
}

/// A value that is read when the metrics are.
pub(crate) struct Gauge {
    pub(crate) name: &'static str,
    pub(crate) help: &'static str,
    pub(crate) value: u64,
}

impl Default for Metrics {
    fn default() -> Self {
        let calls = Family::<_, Counter>::default();
        let by_code =
            Code::ALL.iter().map(|code| calls.get_or_create(&[("code", code.as_str())]).clone()).collect();
        Self { calls, by_code }
    }
}

impl Metrics {
    pub(crate) fn count(&self, code: Code) {
        self.by_code.get(code as usize).map(Counter::inc);
    }

    /// OpenMetrics lines, with no `# EOF`.
    pub(crate) fn encode(&self, gauges: impl IntoIterator<Item = Gauge>) -> String {
        let mut registry = Registry::with_prefix("reach");
        registry.register("calls", "Calls, by outcome", self.calls.clone());
        for Gauge { name, help, value } in gauges {
            registry.register(name, help, ConstGauge::new(i64::try_from(value).unwrap_or(i64::MAX)));
        }
        let mut text = String::new();
        // A string takes any write.
        encode_registry(&mut text, &registry).ok();
        text
    }
}
