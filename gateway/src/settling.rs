//! `GET /v1/actions` and `/v1/actions/{id}/settle`: calls whose outcome only a person can find out.

use axum::extract::State;
use axum::{Extension, Json};
use reach_http::{ApiError, ApiJson, ApiPath, Authorized};
use reach_router::Router;
use reach_schemas::Outcome;
use reach_schemas::gateway::{Settlement, UnsettledList};

use crate::approvals::{covers, holder_of, outside_pins};
use crate::error::RouteError;

pub(super) async fn list(
    State(router): State<Router>,
    Extension(grant): Authorized,
) -> Result<Json<UnsettledList>, RouteError> {
    let mut actions = router.operator().unsettled().await?;
    actions.retain(|call| covers(&grant, call.user_id.as_deref(), call.scene.as_deref()));
    Ok(Json(UnsettledList { actions }))
}

pub(super) async fn settle(
    State(router): State<Router>,
    Extension(grant): Authorized,
    ApiPath(id): ApiPath<String>,
    ApiJson(settlement): ApiJson<Settlement>,
) -> Result<Json<Outcome>, RouteError> {
    if settlement.reason.trim().is_empty() {
        return Err(ApiError::bad_request("give a `reason`: how you know what happened").into());
    }
    let call = router.operator().unsettled_call(&id).await?;
    if !covers(&grant, call.user_id.as_deref(), call.scene.as_deref()) {
        return Err(outside_pins());
    }
    Ok(Json(router.operator().settle(&id, &holder_of(&grant), settlement).await?))
}
