//! `POST /v1/tool-calls`: a model's message in, its tool messages out.

use axum::extract::State;
use axum::http::HeaderValue;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use reach_http::{ApiError, ApiJson, ApiQuery, Authorized, HeldBody, Memory};
use reach_router::{Caller, Router};
use reach_schemas::gateway::Situation;
use reach_schemas::openapi::OpenApi;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Format, Setting, Turn};
use crate::host::Host;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TurnQuery {
    /// Whose format the message is in: openai, anthropic or gemini.
    format: Format,
    /// The run. A new one is made if there is neither this nor a `traceparent`.
    trace_id: Option<String>,
    /// The conversation.
    session_id: Option<String>,
    /// The situation that the agent is working in.
    scene: Option<String>,
    /// One of the key's roles; by default its first.
    role: Option<String>,
    /// Tells this turn from an identical one in the same run, which would otherwise be taken for a resend.
    turn: Option<String>,
}

pub(crate) async fn tool_calls(
    State((router, memory)): State<(Router, Memory)>,
    Extension(grant): Authorized,
    Host { user, options }: Host,
    ApiQuery(TurnQuery { format, trace_id, session_id, scene, role, turn: mark }): ApiQuery<TurnQuery>,
    body: axum::body::Body,
) -> Result<Response, ApiError> {
    let request = HeldBody::read_calls(body, &memory).await?;
    let message: Box<RawValue> = ApiJson::parse(&request)?;
    let turn =
        Turn::parse(format, message.get()).map_err(|error| ApiError::bad_request(error.to_string()))?;
    let situation = Situation { user, scene, role, session_id, trace_id };
    let setting = Setting { situation, turn: mark, options, ..Setting::default() };
    let outcomes = super::call_all(&router, &Caller::from(&*grant), &turn, &setting).await;
    let mut response = Json(turn.tool_messages(format, &outcomes)).into_response();
    if let Some(trace_id) = outcomes.first().and_then(|outcome| HeaderValue::from_str(&outcome.trace_id).ok())
    {
        response.headers_mut().insert("reach-trace-id", trace_id);
    }
    Ok(response)
}

pub(crate) fn describe(api: &mut OpenApi) {
    api.route(
        "POST",
        "/v1/tool-calls",
        "Make the calls in a model's message, or in the whole response around it",
    )
    .needs("call")
    .query::<TurnQuery>()
    .header("Reach-User", "The user that the agent acts for.")
    .body::<Value>()
    .reply::<Vec<Value>>(
        200,
        "The messages to add to the conversation. The header Reach-Trace-Id names the run.",
    )
    .add();
}
