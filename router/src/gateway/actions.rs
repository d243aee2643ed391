//! `/v1/actions` and `/v1/callbacks`.

use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use reach_keys::{ApiError, ApiJson, ApiPath, ApiQuery, Authorized};
use reach_schemas::gateway::{CallbackReport, Settlement, UnsettledList};
use reach_schemas::json::{TokenKind, tokens};
use reach_schemas::text::one_line;
use reach_schemas::{Action, Code, Outcome, Redactor};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Host, status_of};
use crate::{Caller, ControlError, Router};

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

pub(super) async fn call(
    State(router): State<Router>,
    Extension(grant): Authorized,
    host: Host,
    ApiJson(body): ApiJson<Box<RawValue>>,
) -> Result<Response, ApiError> {
    let mut action = read_action(body.get())?;
    if let Some(user) = host.user {
        if action.user_id().is_some_and(|named| named != user) {
            return Err(ApiError::forbidden(
                "Reach-User and actor.delegated_by name different users; send one",
            ));
        }
        action = action.for_user(user);
    }
    Ok(reply(router.call_with(&Caller::from(&*grant), action, host.options).await))
}

/// A whole number beyond 64 bits would reach the tool rounded, as another id or amount.
fn read_action(text: &str) -> Result<Action, ApiError> {
    let invalid = |why: String| ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid_arguments", why);
    let is_rounded = |number: &&str| {
        number.len() > 18
            && !number.contains(['.', 'e', 'E'])
            && number.parse::<i64>().is_err()
            && number.parse::<u64>().is_err()
    };
    let mut scalars = tokens(text).filter(|token| token.kind == TokenKind::Scalar).map(|token| token.text);
    if let Some(number) = scalars.find(is_rounded) {
        return Err(invalid(format!(
            "{} is too large to pass on exactly; send it as a string",
            one_line(number, 40)
        )));
    }
    serde_json::from_str(text).map_err(|error| {
        invalid(format!(
            "this is not an action: {}",
            Redactor::default().text(&one_line(&error.to_string(), 500))
        ))
    })
}

pub(super) async fn outcome(
    State(router): State<Router>,
    Extension(grant): Authorized,
    host: Host,
    ApiPath(id): ApiPath<String>,
    ApiQuery(Wait { wait_ms }): ApiQuery<Wait>,
) -> Result<Response, ApiError> {
    let mut caller = Caller::from(&*grant);
    if let Some(user) = host.user {
        caller.user(Some(&user)).map_err(ApiError::forbidden)?;
        caller.users = vec![user];
    }
    let outcome = router.wait(&caller, &id, Duration::from_millis(wait_ms.min(MAX_WAIT_MS))).await?;
    Ok(reply(outcome.ok_or_else(|| ControlError::no_call(&id))?))
}

fn reply(outcome: Outcome) -> Response {
    #[derive(Deserialize)]
    struct Pause {
        retry_after_s: u64,
    }
    let is_pause = matches!(outcome.code, Code::RateLimited | Code::CircuitOpen);
    let pause = outcome.data.as_ref().filter(|_| is_pause).and_then(|data| data.decode::<Pause>().ok());
    let mut response = (status_of(&outcome), Json(outcome)).into_response();
    response
        .headers_mut()
        .extend(pause.map(|pause| (header::RETRY_AFTER, HeaderValue::from(pause.retry_after_s))));
    response
}

pub(super) async fn unsettled(State(router): State<Router>) -> Result<Json<UnsettledList>, ApiError> {
    Ok(Json(UnsettledList { actions: router.unsettled().await? }))
}

pub(super) async fn settle(
    State(router): State<Router>,
    Extension(grant): Authorized,
    ApiPath(id): ApiPath<String>,
    ApiJson(settlement): ApiJson<Settlement>,
) -> Result<Json<Outcome>, ApiError> {
    if settlement.reason.trim().is_empty() {
        return Err(ApiError::bad_request("give a `reason`: how you know what happened"));
    }
    let approver = super::approvals::holder_of(&grant);
    Ok(Json(router.settle(&id, &approver, settlement).await?))
}

pub(super) async fn callback(
    State(router): State<Router>,
    headers: HeaderMap,
    ApiJson(mut report): ApiJson<CallbackReport>,
) -> Result<Json<Taken>, ApiError> {
    let bearer =
        || headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ').map(|(_, token)| token.into());
    report.token = report.token.or_else(bearer);
    let action_id = report.action_id.clone();
    router.callback(report).await.map_err(|error| match error {
        ControlError::Forbidden(message) => ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", message),
        other => other.into(),
    })?;
    Ok(Json(Taken { action_id }))
}
