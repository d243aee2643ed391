//! OTLP over HTTP and gRPC. Spans become events through the same code as the file readers.

mod density;
mod grpc;
mod http;

use std::sync::Arc;

use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceResponse,
};
use reach_analysis::read::{Spans, otlp_json, otlp_protobuf};
use reach_schemas::keys::{Grant, Permission};

pub(crate) use grpc::routes as grpc_routes;
pub(crate) use http::routes as http_routes;

use crate::body::Body;
use crate::ingest::Ingest;
use axum::http::StatusCode;
use reach_http::ApiError;
use reach_keys::Keys;
use reach_schemas::openapi::OpenApi;

const SENDERS: &[Permission] = &[Permission::Ingest];

/// These routes check keys themselves, since a refusal must be in OTLP's own format.
pub(crate) struct Otlp {
    pub(crate) keys: Keys,
    pub(crate) ingest: Arc<Ingest>,
}

pub(crate) fn describe(api: &mut OpenApi) {
    api.route("POST", "/v1/traces", "Send spans, as OTLP in protobuf or JSON")
        .needs(Permission::Ingest)
        .reply_as("application/x-protobuf", "An ExportTraceServiceResponse, in the encoding of the request.")
        .add();
}

fn read_protobuf(body: &[u8]) -> Result<Spans, ApiError> {
    density::check_protobuf(body).map_err(too_large)?;
    otlp_protobuf(body).map_err(ApiError::bad_request)
}

fn read_json(body: &[u8]) -> Result<Spans, ApiError> {
    density::check_json(body).map_err(too_large)?;
    otlp_json(body).map_err(ApiError::bad_request)
}

fn too_large(error: density::TooDense) -> ApiError {
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", error)
}

/// Reads a request's spans, and returns when all that could be kept are on disk.
async fn export(
    Otlp { ingest, .. }: &Otlp,
    grant: &Grant,
    body: Body,
    read: fn(&[u8]) -> Result<Spans, ApiError>,
) -> Result<ExportTraceServiceResponse, ApiError> {
    // The body is kept for its share of the memory budget, which now stands for its events.
    let (spans, _body) = ingest.cpu.run(move || (read(&body), body)).await;
    let redacted = |message: &str| ingest.redactor.text(message).into_owned();
    let Spans { events, rejected, reason } =
        spans.map_err(|error| ApiError { message: redacted(&error.message), ..error })?;
    let reply = ingest.submit(grant, events).await?;
    ingest.metrics.count_unreadable(rejected);
    let rejected_spans = (rejected + reply.rejected_count()) as i64;
    let reason = reason.as_deref().or(reply.rejected.first().map(|rejection| rejection.error.as_str()));
    let partial_success =
        reason.map(|reason| ExportTracePartialSuccess { rejected_spans, error_message: redacted(reason) });
    Ok(ExportTraceServiceResponse { partial_success })
}
