//! The three things that an exporter sends, and how each is read.

use reach_analysis::read::{Logs, OtlpError, otlp_json, otlp_logs_json, otlp_logs_protobuf, otlp_protobuf};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Signal {
    Traces,
    Logs,
    /// Only acknowledged, so that an exporter that sends everything to one address reports no errors.
    Metrics,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Protobuf,
    Json,
}

impl Signal {
    pub(super) const ALL: [Self; 3] = [Self::Traces, Self::Logs, Self::Metrics];

    pub(super) fn http_path(self) -> &'static str {
        match self {
            Self::Traces => "/v1/traces",
            Self::Logs => "/v1/logs",
            Self::Metrics => "/v1/metrics",
        }
    }

    pub(super) fn grpc_path(self) -> &'static str {
        match self {
            Self::Traces => "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
            Self::Logs => "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
            Self::Metrics => "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
        }
    }

    /// The field of a JSON reply that counts what was rejected. In protobuf, all three replies are the same bytes.
    pub(super) fn rejected_field(self) -> &'static str {
        match self {
            Self::Traces => "rejectedSpans",
            Self::Logs => "rejectedLogRecords",
            Self::Metrics => "rejectedDataPoints",
        }
    }

    /// The events of a request. Only log records are ever dropped.
    pub(super) fn read(self, format: Format, body: &[u8]) -> Result<Logs, OtlpError> {
        let all_kept = |kept| Logs { kept, dropped: 0 };
        match (self, format) {
            (Self::Traces, Format::Protobuf) => otlp_protobuf(body).map(all_kept),
            (Self::Traces, Format::Json) => otlp_json(body).map(all_kept),
            (Self::Logs, Format::Protobuf) => otlp_logs_protobuf(body),
            (Self::Logs, Format::Json) => otlp_logs_json(body),
            (Self::Metrics, _) => Ok(Logs::default()),
        }
    }
}
