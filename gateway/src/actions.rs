//! `/v1/actions` and `/v1/callbacks`.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json};
use bytes::Bytes;
use reach_http::{ApiError, ApiJson, ApiPath, ApiQuery, Authorized, HeldBody, Memory};
use reach_router::{Caller, ControlError, Router};
use reach_schemas::gateway::CallbackReport;
use reach_schemas::limits::MAX_VALUE_BYTES;
use reach_schemas::{Code, Outcome};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::body::read_action;
use crate::answered::Answered;
use crate::error::RouteError;
use crate::host::Host;

const MAX_WAIT_MS: u64 = 60_000;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Wait {
    /// How long to wait for a pending call to end, up to a minute.
    #[serde(default)]
    wait_ms: u64,
}

/// A callback was taken.
#[derive(Serialize, JsonSchema)]
pub(super) struct Taken {
    action_id: String,
}

struct Calling {
    router: Router,
    memory: Memory,
    answered: Arc<Answered>,
}

/// The routes that make a call, and ask after one.
pub(super) fn calling_routes<S>(router: &Router, memory: &Memory) -> axum::Router<S> {
    let answered = Arc::new(Answered::new(&router.settings().retention));
    let forgetful = Arc::downgrade(&answered);
    router.on_erasure(move || forgetful.upgrade().iter().for_each(|answered| answered.forget_all()));
    axum::Router::new()
        .route("/v1/actions", post(call))
        .route("/v1/actions/{id}", get(outcome))
        .with_state(Arc::new(Calling { router: router.clone(), memory: memory.clone(), answered }))
}

async fn call(
    State(calling): State<Arc<Calling>>,
    Extension(grant): Authorized,
    host: Host,
    body: Body,
) -> Result<Response, RouteError> {
    let Calling { router, memory, answered } = &*calling;
    let request = HeldBody::read_calls(body, memory).await?;
    let (mut action, problem) = read_action(ApiJson::<Box<RawValue>>::parse(&request)?.get());
    let caller = Caller::from(&*grant);
    let mut refusal = problem.map(|problem| (Code::InvalidArguments, problem));
    if let Some(user) = host.user {
        if action.user_id().is_some_and(|named| named != user) {
            let message = "Reach-User and actor.delegated_by name different users. Send one.";
            refusal = Some((Code::PolicyDenied, message.into()));
        }
        action = action.for_user(user);
    }
    let user = caller.user(action.user_id()).unwrap_or(action.user_id()).unwrap_or_default().to_owned();
    let outcome = match refusal {
        Some((code, message)) => router.refuse(&caller, action, host.options, code, &message).await,
        None => router.call_with(&caller, action, host.options).await,
    };
    let body = encode(&outcome)?;
    answered.keep(&caller.agent, user, &outcome.action_id, status_of(&outcome), &body);
    let mut response = reply(status_of(&outcome), body);
    response.headers_mut().extend(retry_after(&outcome).map(|seconds| (header::RETRY_AFTER, seconds.into())));
    Ok(response)
}

async fn outcome(
    State(calling): State<Arc<Calling>>,
    Extension(grant): Authorized,
    host: Host,
    ApiPath(id): ApiPath<String>,
    ApiQuery(Wait { wait_ms }): ApiQuery<Wait>,
) -> Result<Response, RouteError> {
    let (Calling { router, answered, .. }, mut caller) = (&*calling, Caller::from(&*grant));
    if let Some(user) = host.user {
        caller.user(Some(&user)).map_err(ControlError::from)?;
        caller.users = vec![user];
    }
    let outcome = router.wait(&caller, &id, Duration::from_millis(wait_ms.min(MAX_WAIT_MS))).await?;
    let (status, body) = match outcome {
        Some(outcome) => (status_of(&outcome), encode(&outcome)?),
        None => answered.find(&caller, &id).ok_or_else(|| ControlError::no_call(&id))?,
    };
    Ok(reply(status, body))
}

fn status_of(outcome: &Outcome) -> StatusCode {
    StatusCode::from_u16(outcome.http_status()).unwrap_or(StatusCode::BAD_GATEWAY)
}

fn encode(outcome: &Outcome) -> Result<Bytes, RouteError> {
    const FIELD_BYTES: usize = 256;
    let mut body = Vec::with_capacity(FIELD_BYTES + outcome.data.as_ref().map_or(0, |data| data.get().len()));
    serde_json::to_writer(&mut body, outcome).map_err(ApiError::unavailable)?;
    Ok(body.into())
}

fn reply(status: StatusCode, outcome: Bytes) -> Response {
    (status, [(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], outcome).into_response()
}

fn retry_after(outcome: &Outcome) -> Option<u64> {
    let is_pause = matches!(outcome.code, Code::RateLimited | Code::CircuitOpen);
    outcome.data.as_ref().filter(|_| is_pause)?.to_value().get("retry_after_s")?.as_u64()
}

pub(super) async fn callback(
    State((router, memory)): State<(Router, Memory)>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Taken>, RouteError> {
    let request = HeldBody::read(body, &memory, MAX_VALUE_BYTES).await?;
    let mut report: CallbackReport = ApiJson::parse(&request)?;
    let bearer =
        || headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ').map(|(_, token)| token.into());
    report.token = report.token.or_else(bearer);
    let action_id = report.action_id.clone();
    router.callback(report).await.map_err(|error| match error {
        ControlError::Forbidden(message) => {
            ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", message).into()
        }
        other => RouteError::from(other),
    })?;
    Ok(Json(Taken { action_id }))
}
