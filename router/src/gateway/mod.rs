//! The router over HTTP. For an action, the agent and its roles come from the key and from nowhere else.

mod actions;
mod answered;
mod approvals;
mod body;
mod describe;
mod tools;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use reach_keys::{ApiError, Keys};
use reach_schemas::keys::Permission::{Admin, Approve, Call};

pub(crate) use answered::Answered;
pub use describe::describe;

use crate::otel::TraceContext;
use crate::{CallOptions, ControlError, Router};

/// The gateway's routes. All but `/v1/callbacks`, which takes a token, need a key.
pub fn routes(router: &Router, keys: &Keys) -> axum::Router {
    let known_keys = keys.clone();
    router.check_keys_with(move |key_id| known_keys.is_valid(key_id));
    let route = |path, handler| axum::Router::new().route(path, handler);
    let calling = route("/v1/actions", post(actions::call)).route("/v1/actions/{id}", get(actions::outcome));
    #[cfg(feature = "models")]
    let calling = calling.route("/v1/tool-calls", post(crate::models::http::tool_calls));
    #[cfg(feature = "mcp")]
    let calling = calling.merge(crate::mcp::routes(router));
    let settling =
        route("/v1/actions", get(actions::unsettled)).route("/v1/actions/{id}/settle", post(actions::settle));
    let switching = route("/v1/tools/{name}/disable", post(tools::disable))
        .route("/v1/tools/{name}/enable", post(tools::enable))
        .route("/v1/tools/{name}/accept", post(tools::accept));
    route("/v1/callbacks", post(actions::callback))
        .merge(keys.protect(&[Call], calling))
        .merge(keys.protect(&[Approve, Admin], settling))
        .merge(keys.protect(&[Approve, Admin], route("/v1/approvals", get(approvals::list))))
        .merge(keys.protect(&[Approve, Call], route("/v1/approvals/{id}", post(approvals::decide))))
        .merge(keys.protect(&[Call, Admin], route("/v1/tools", get(tools::list))))
        .merge(keys.protect(&[Admin], switching))
        .with_state(router.clone())
}

/// What the program that hosts an agent says in a request's headers.
#[derive(Clone, Default)]
pub struct Host {
    /// `Reach-User`: the user that the agent acts for.
    pub user: Option<String>,
    /// `traceparent`, `tracestate` and `Reach-User-Token`.
    pub options: CallOptions,
}

impl Host {
    /// Reads the headers.
    pub fn of(headers: &HeaderMap) -> Result<Self, ApiError> {
        let trace_context = TraceContext::from_headers(headers);
        let options = CallOptions {
            trace_context,
            key_id: reach_keys::key_id(headers),
            user_token: header_text(headers, "reach-user-token")?,
            ..CallOptions::default()
        };
        Ok(Self { user: header_text(headers, "reach-user")?, options })
    }
}

impl<S: Sync> FromRequestParts<S> for Host {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        Self::of(&parts.headers)
    }
}

pub(crate) fn header_text(headers: &HeaderMap, name: &'static str) -> Result<Option<String>, ApiError> {
    let mut values = headers.get_all(name).iter();
    match (values.next().map(|value| std::str::from_utf8(value.as_bytes())), values.next()) {
        (None | Some(Ok("")), None) => Ok(None),
        (Some(Ok(text)), None) => Ok(Some(text.into())),
        _ => Err(ApiError::bad_request(format!("send the header {name} once, in UTF-8"))),
    }
}

impl From<ControlError> for ApiError {
    fn from(error: ControlError) -> Self {
        match error {
            ControlError::Invalid(message) => Self::bad_request(message),
            ControlError::NotFound(message) => Self::not_found(message),
            ControlError::Forbidden(message) => Self::forbidden(message),
            ControlError::Conflict(message) => Self::conflict(message),
            ControlError::Unavailable(message) => Self::unavailable(message),
        }
    }
}

fn status_of(outcome: &crate::Outcome) -> StatusCode {
    StatusCode::from_u16(outcome.http_status()).unwrap_or(StatusCode::BAD_GATEWAY)
}
