//! `/v1/approvals`.

use axum::extract::State;
use axum::{Extension, Json};
use reach_http::{ApiError, ApiJson, ApiPath, Authorized};
use reach_router::{Approver, Caller, Router};
use reach_schemas::Outcome;
use reach_schemas::approval::{ApprovalDecision, ApprovalList};
use reach_schemas::keys::{Grant, Permission};

use crate::error::RouteError;
use crate::host::Host;

pub(super) fn holder_of(grant: &Grant) -> Approver {
    Approver::Person { name: grant.name.clone(), agent: grant.agent.clone(), roles: grant.roles.clone() }
}

/// A key that is pinned to some users or scenes has no say beyond them.
pub(super) fn covers(grant: &Grant, user: Option<&str>, scene: Option<&str>) -> bool {
    let is_user = |pin: &String| user == Some(pin);
    let is_scene = |pin: &String| scene.is_some_and(|scene| reach_policy::same_name(pin, scene));
    (grant.users.is_empty() || grant.users.iter().any(is_user))
        && (grant.scenes.is_empty() || grant.scenes.iter().any(is_scene))
}

pub(super) fn outside_pins() -> RouteError {
    ApiError::forbidden("This key is for other users or scenes.").into()
}

pub(super) async fn list(
    State(router): State<Router>,
    Extension(grant): Authorized,
) -> Result<Json<ApprovalList>, RouteError> {
    let mut approvals = router.operator().approvals().await?;
    approvals.retain(|request| covers(&grant, request.user_id.as_deref(), request.scene.as_deref()));
    Ok(Json(ApprovalList { approvals }))
}

/// With `Reach-User`, the key's holder passes on that user's answer: the calling agent's host may, and so may an
/// `approve` key. Without it, the answer is the holder's own, and needs an `approve` key.
pub(super) async fn decide(
    State(router): State<Router>,
    Extension(grant): Authorized,
    host: Host,
    ApiPath(id): ApiPath<String>,
    ApiJson(decision): ApiJson<ApprovalDecision>,
) -> Result<Json<Outcome>, RouteError> {
    let can_approve = grant.allows(Permission::Approve);
    if !can_approve && (host.user.is_none() || router.outcome(&Caller::from(&*grant), &id).await?.is_none()) {
        let message = format!("the key `{}` may not do this: use one made with `--can approve`", grant.name);
        return Err(ApiError::forbidden(message).into());
    }
    let request = router.operator().approval(&id).await?;
    if !covers(&grant, request.user_id.as_deref(), request.scene.as_deref()) {
        return Err(outside_pins());
    }
    let approver = host.user.map_or_else(|| holder_of(&grant), Approver::User);
    Ok(Json(router.operator().decide(&id, &approver, decision).await?))
}
