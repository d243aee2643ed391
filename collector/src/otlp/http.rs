//! `POST /v1/traces`, `/v1/logs` and `/v1/metrics`. The reply, an error too, is in the encoding of the request.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};

use prost::Message;
use reach_http::{ApiError, authorize};
use serde::Serialize;
use serde_json::json;

use super::{Format, Otlp, Reply, SENDERS, Signal, export, grpc};

const PROTOBUF: &str = "application/x-protobuf";

pub(crate) fn routes(otlp: Arc<Otlp>) -> Router {
    let add = |router: Router<_>, signal: Signal| {
        router.route(signal.http_path(), post(move |State(otlp), request| respond(otlp, signal, request)))
    };
    Signal::ALL.into_iter().fold(Router::new(), add).with_state(otlp)
}

impl Format {
    fn of(request: &Request) -> Option<Self> {
        let media_type = request.headers().get(CONTENT_TYPE)?.to_str().ok()?.split(';').next()?;
        match media_type.trim().to_ascii_lowercase().as_str() {
            PROTOBUF | "application/protobuf" => Some(Self::Protobuf),
            "application/json" => Some(Self::Json),
            _ => None,
        }
    }
}

async fn respond(otlp: Arc<Otlp>, signal: Signal, request: Request) -> Response {
    let format = Format::of(&request);
    match (receive(&otlp, signal, format, request).await, format == Some(Format::Protobuf)) {
        (Ok(reply), true) => ([(CONTENT_TYPE, PROTOBUF)], reply.encode_to_vec()).into_response(),
        (Ok(reply), false) => Json(match reply.partial_success {
            // Protobuf's JSON writes 64-bit numbers as strings.
            Some(partial) => json!({"partialSuccess": {
                signal.rejected_field(): partial.rejected_spans.to_string(),
                "errorMessage": partial.error_message,
            }}),
            None => json!({}),
        })
        .into_response(),
        (Err(error), is_protobuf) => refusal(error, is_protobuf),
    }
}

async fn receive(
    otlp: &Otlp,
    signal: Signal,
    format: Option<Format>,
    request: Request,
) -> Result<Reply, ApiError> {
    let grant = authorize(&otlp.keys, request.headers(), SENDERS)?;
    let Some(format) = format else {
        let message = format!("Content-Type must be {PROTOBUF} or application/json; gRPC has its own port");
        return Err(ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_media_type", message));
    };
    export(otlp, &grant, (signal, format), otlp.ingest.bodies.read(request).await?, 0).await
}

/// `google.rpc.Status`, without its details.
#[derive(Message, Serialize)]
struct RpcStatus {
    #[prost(int32, tag = 1)]
    code: i32,
    #[prost(string, tag = 2)]
    message: String,
}

fn refusal(error: ApiError, is_protobuf: bool) -> Response {
    let status = RpcStatus { code: grpc::code_of(&error).into(), message: error.message.clone() };
    let (mut head, _json) = error.into_response().into_parts();
    head.headers.remove(CONTENT_LENGTH);
    if !is_protobuf {
        return (head, Json(status)).into_response();
    }
    head.headers.insert(CONTENT_TYPE, HeaderValue::from_static(PROTOBUF));
    Response::from_parts(head, status.encode_to_vec().into())
}
