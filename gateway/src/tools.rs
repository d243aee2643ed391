//! `/v1/tools`.

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use reach_http::{ApiJson, ApiPath, ApiQuery, Authorized};
use reach_router::{Caller, Router};
use reach_schemas::gateway::{Acceptance, Situation, ToolInfo, ToolList};
use reach_schemas::keys::Permission;

use crate::error::RouteError;
use crate::host::Host;

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub(super) struct Formatted {
    /// List them as this model vendor takes them.
    format: Option<reach_models::Format>,
}

pub(super) async fn list(
    State(router): State<Router>,
    Extension(grant): Authorized,
    host: Host,
    ApiQuery(mut situation): ApiQuery<Situation>,
    ApiQuery(Formatted { format }): ApiQuery<Formatted>,
) -> Response {
    situation.user = host.user.or(situation.user);
    let tools = if grant.allows(Permission::Call) {
        router.tools(&Caller::from(&*grant), &situation).await
    } else {
        router.all_tools()
    };
    if let Some(format) = format {
        return Json(reach_models::tool_list(format, &tools)).into_response();
    }
    Json(ToolList {
        tools: tools.iter().map(|tool| router.describe_tool(tool)).collect(),
        config_error: router.config_error().filter(|_| grant.allows(Permission::Admin)),
    })
    .into_response()
}

pub(super) async fn disable(
    State(router): State<Router>,
    Extension(grant): Authorized,
    ApiPath(name): ApiPath<String>,
) -> Result<Json<ToolInfo>, RouteError> {
    Ok(Json(router.operator().set_disabled(&name, true, &grant.name).await?))
}

pub(super) async fn enable(
    State(router): State<Router>,
    Extension(grant): Authorized,
    ApiPath(name): ApiPath<String>,
) -> Result<Json<ToolInfo>, RouteError> {
    Ok(Json(router.operator().set_disabled(&name, false, &grant.name).await?))
}

pub(super) async fn accept(
    State(router): State<Router>,
    Extension(grant): Authorized,
    ApiPath(name): ApiPath<String>,
    ApiJson(acceptance): ApiJson<Acceptance>,
) -> Result<Json<ToolInfo>, RouteError> {
    Ok(Json(router.operator().accept_tool(&name, &acceptance.digest, &grant.name).await?))
}
