//! `/v1/tools`.

use axum::extract::State;
use axum::{Extension, Json};
use reach_keys::{ApiError, ApiPath, ApiQuery, Authorized};
use reach_schemas::gateway::{Situation, ToolInfo, ToolList};
use reach_schemas::keys::Permission;

use super::Host;
use crate::{Caller, Router};

pub(super) async fn list(
    State(router): State<Router>,
    Extension(grant): Authorized,
    host: Host,
    ApiQuery(mut situation): ApiQuery<Situation>,
) -> Json<ToolList> {
    situation.user = host.user.or(situation.user);
    let tools = if grant.allows(Permission::Call) {
        router.tools(&Caller::from(&*grant), &situation).await
    } else {
        router.all_tools()
    };
    Json(ToolList {
        tools: tools.iter().map(|tool| router.describe_tool(tool)).collect(),
        config_error: router.config_error().filter(|_| grant.allows(Permission::Admin)),
    })
}

pub(super) async fn disable(
    State(router): State<Router>,
    Extension(grant): Authorized,
    ApiPath(name): ApiPath<String>,
) -> Result<Json<ToolInfo>, ApiError> {
    Ok(Json(router.set_disabled(&name, true, &grant.name).await?))
}

pub(super) async fn enable(
    State(router): State<Router>,
    Extension(grant): Authorized,
    ApiPath(name): ApiPath<String>,
) -> Result<Json<ToolInfo>, ApiError> {
    Ok(Json(router.set_disabled(&name, false, &grant.name).await?))
}
