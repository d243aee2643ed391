//! The `Export` method of OTLP's three gRPC services.
//!
//! A message's five bytes of framing are read here, not by tonic's server, which stops at the first member of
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

use prost::Message;
use reach_http::{ApiError, authorize};
use tonic::metadata::GRPC_CONTENT_TYPE;
use tonic::{Code, Status};

use super::{Format, Otlp, Reply, SENDERS, Signal, export};

/// Whether the message is compressed, and then its length.
const PREFIX_BYTES: usize = 5;

pub(crate) fn routes(otlp: Arc<Otlp>) -> Router {
    let unknown = async || refusal(ApiError::not_found("this port takes OTLP over gRPC, and nothing else"));
    let add = |router: Router<_>, signal: Signal| {
        router.route(signal.grpc_path(), post(move |State(otlp), request| call(otlp, signal, request)))
    };
    Signal::ALL.into_iter().fold(Router::new(), add).fallback(unknown).with_state(otlp)
}

async fn call(otlp: Arc<Otlp>, signal: Signal, request: Request) -> Response {
    let mut response = receive(&otlp, signal, request).await.map_or_else(refusal, |reply| success(&reply));
    response.headers_mut().insert("grpc-accept-encoding", HeaderValue::from_static("gzip,zstd,identity"));
    response
}

async fn receive(otlp: &Otlp, signal: Signal, request: Request) -> Result<Reply, ApiError> {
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
        return export(otlp, &grant, (signal, Format::Protobuf), framed, PREFIX_BYTES).await;
    }
    let mut compressed = Request::new(Body::from(message.to_vec()));
    compressed.headers_mut().insert(CONTENT_ENCODING, encoding.ok_or_else(malformed)?);
    drop(framed);
    export(otlp, &grant, (signal, Format::Protobuf), otlp.ingest.bodies.read(compressed).await?, 0).await
}

fn success(reply: &Reply) -> Response {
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
