//! OTLP over HTTP and gRPC. Spans and log records become events through the same code as the file readers.

mod density;
mod grpc;
mod http;
mod signal;

use std::sync::Arc;

use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceResponse as Reply,
};
use reach_analysis::read::{Logs, Spans};
use reach_schemas::keys::{Grant, Permission};

pub(crate) use grpc::routes as grpc_routes;
pub(crate) use http::routes as http_routes;

use crate::body::COPIES_OF_BODY;
use crate::ingest::Ingest;
use axum::http::StatusCode;
use reach_http::{ApiError, HeldBody};
use reach_keys::Keys;
use reach_schemas::openapi::OpenApi;
use signal::{Format, Signal};

/// About what a value takes once it is decoded.
const BYTES_PER_VALUE: usize = 50;
const SENDERS: &[Permission] = &[Permission::Ingest];

/// These routes check keys themselves, since a refusal must be in OTLP's own format.
pub(crate) struct Otlp {
    pub(crate) keys: Keys,
    pub(crate) ingest: Arc<Ingest>,
}

pub(crate) fn describe(api: &mut OpenApi) {
    for (signal, summary, service) in [
        (Signal::Traces, "Send spans, as OTLP in protobuf or JSON", "Trace"),
        (Signal::Logs, "Send log records, as OTLP in protobuf or JSON", "Logs"),
        (Signal::Metrics, "Send metrics, which are acknowledged and dropped", "Metrics"),
    ] {
        let reply = format!("An Export{service}ServiceResponse, in the encoding of the request.");
        api.route("POST", signal.http_path(), summary)
            .needs(Permission::Ingest)
            .reply_as("application/x-protobuf", &reply)
            .add();
    }
}

/// Reads a request, which begins `start` bytes into the body, and returns when all that could be kept is on disk.
async fn export(
    Otlp { ingest, .. }: &Otlp,
    grant: &Grant,
    (signal, format): (Signal, Format),
    mut body: HeldBody,
    start: usize,
) -> Result<Reply, ApiError> {
    if signal == Signal::Metrics {
        ingest.metrics.count_dropped("metrics_requests", 1);
        return Ok(Reply::default());
    }
    let (own, sender) = (ingest.clone(), grant.clone());
    let append = move || {
        let read = read(signal, format, &mut body, start);
        let Logs { kept: Spans { sent, rejected, reason }, dropped } =
            read.map_err(|error| ApiError { message: own.redactor.text(&error.message).into(), ..error })?;
        Ok::<_, ApiError>((own.append_sent(&sender, sent)?, rejected, reason, dropped))
    };
    let (reply, rejected, reason, dropped) = ingest.cpu.run(append).await?;
    ingest.acknowledge(reply).await?;
    let redacted = |message: &str| ingest.redactor.text(message).into_owned();
    ingest.metrics.count_unreadable(rejected);
    if signal == Signal::Logs {
        ingest.metrics.count_dropped("log_records", dropped);
    }
    let rejected_spans = rejected as i64;
    let partial_success =
        reason.map(|reason| ExportTracePartialSuccess { rejected_spans, error_message: redacted(&reason) });
    Ok(Reply { partial_success })
}

fn read(signal: Signal, format: Format, body: &mut HeldBody, start: usize) -> Result<Logs, ApiError> {
    let request = body.bytes.get(start..).unwrap_or_default();
    let values = match format {
        Format::Protobuf => density::check_protobuf(signal, request),
        Format::Json => density::check_json(request),
    };
    let values = values.map_err(|error| ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", error))?;
    body.share.try_grow_up_to(request.len() * COPIES_OF_BODY + values * BYTES_PER_VALUE)?;
    signal.read(format, request).map_err(ApiError::bad_request)
}
