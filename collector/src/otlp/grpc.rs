//! The one gRPC method, `TraceService/Export`.
//!
//! Its five bytes of framing are read here, not by tonic's server, which stops at the first member of
//! a gzip stream and knows nothing of the memory budget and deadlines that every other body is under.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use prost::Message;
use reach_http::{ApiError, authorize};
use tonic::metadata::GRPC_CONTENT_TYPE;
use tonic::{Code, Status};

use super::{Otlp, SENDERS, export, read_protobuf};

/// Whether the message is compressed, and then its length.
const PREFIX_BYTES: usize = 5;

pub(crate) fn routes(otlp: Arc<Otlp>) -> Router {
    let unknown =
        async || refusal(ApiError::not_found("this port takes OTLP traces over gRPC, and nothing else"));
    Router::new()
        .route("/opentelemetry.proto.collector.trace.v1.TraceService/Export", post(call))
        .fallback(unknown)
        .with_state(otlp)
}

async fn call(State(otlp): State<Arc<Otlp>>, request: Request) -> Response {
    let mut response = receive(&otlp, request).await.map_or_else(refusal, |reply| success(&reply));
    response.headers_mut().insert("grpc-accept-encoding", HeaderValue::from_static("gzip,zstd,identity"));
    response
}

async fn receive(otlp: &Otlp, request: Request) -> Result<ExportTraceServiceResponse, ApiError> {
    let grant = authorize(&otlp.keys, request.headers(), SENDERS)?;
    let encoding = request.headers().get("grpc-encoding").cloned();
    let framed = otlp.ingest.bodies.read(request).await?;
    let malformed = || ApiError::bad_request("the body is not one gRPC message");
    let ([is_compressed, length @ ..], message) =
        framed.split_first_chunk::<PREFIX_BYTES>().ok_or_else(malformed)?;
    if u32::from_be_bytes(*length) as usize != message.len() {
        return Err(malformed());
    }
    if *is_compressed == 0 {
        let read = |framed: &[u8]| read_protobuf(framed.get(PREFIX_BYTES..).unwrap_or_default());
        return export(otlp, &grant, framed, read).await;
    }
    let mut compressed = Request::new(Body::from(message.to_vec()));
    compressed.headers_mut().insert(CONTENT_ENCODING, encoding.ok_or_else(malformed)?);
    drop(framed);
    export(otlp, &grant, otlp.ingest.bodies.read(compressed).await?, read_protobuf).await
}

fn success(reply: &ExportTraceServiceResponse) -> Response {
    let message = reply.encode_to_vec();
    let framed = Bytes::from([&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat());
    let status = HeaderMap::from_iter([(Status::GRPC_STATUS, HeaderValue::from(Code::Ok as i32))]);
    let body = Full::new(framed).with_trailers(std::future::ready(Some(Ok::<_, Infallible>(status))));
    ([(CONTENT_TYPE, GRPC_CONTENT_TYPE)], Body::new(body)).into_response()
}

fn refusal(error: ApiError) -> Response {
    let mut response: Response = Status::new(code_of(&error), &error.message).into_http();
    response.extensions_mut().insert(error);
    response
}

/// Exporters try again on `UNAVAILABLE` and `DEADLINE_EXCEEDED`, and give up on the others here.
pub(super) fn code_of(error: &ApiError) -> Code {
    match error.status {
        StatusCode::BAD_REQUEST => Code::InvalidArgument,
        StatusCode::UNAUTHORIZED => Code::Unauthenticated,
        StatusCode::FORBIDDEN => Code::PermissionDenied,
        StatusCode::NOT_FOUND | StatusCode::UNSUPPORTED_MEDIA_TYPE => Code::Unimplemented,
        StatusCode::REQUEST_TIMEOUT => Code::DeadlineExceeded,
        StatusCode::PAYLOAD_TOO_LARGE => Code::ResourceExhausted,
        _ => Code::Unavailable,
    }
}
