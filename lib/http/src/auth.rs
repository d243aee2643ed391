//! Lets a request through only if its key may do what the route does, and for only as long as the key stands.

use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::{Extension, Router};
use futures_util::{StreamExt, stream};
use reach_keys::{KeyId, Keys};
use reach_schemas::keys::{Grant, Permission};

use crate::ApiError;

/// The extractor that gives a handler behind [`protect`] the grant of the request's key.
pub type Authorized = Extension<Arc<Grant>>;

/// What a group of routes asks of a key.
#[derive(Clone, Copy)]
struct Rule {
    wanted: &'static [Permission],
    /// Whether the routes narrow what they answer to a key's pins.
    narrows: bool,
}

/// The grant of the request's bearer key, if it has any of the `wanted` permissions.
pub fn authorize(keys: &Keys, headers: &HeaderMap, wanted: &[Permission]) -> Result<Arc<Grant>, ApiError> {
    grant_for(keys, headers, wanted).map(|(_, grant)| grant)
}

fn grant_for(
    keys: &Keys,
    headers: &HeaderMap,
    wanted: &[Permission],
) -> Result<(KeyId, Arc<Grant>), ApiError> {
    let unauthorized = |message| ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", message);
    let key = bearer(headers).map(KeyId::of).ok_or_else(|| {
        unauthorized("no key was sent: send `Authorization: Bearer KEY` (`reach keys add` makes one)")
    })?;
    let grant = keys
        .grant_of(&key)
        .ok_or_else(|| unauthorized("the key is wrong or was revoked (`reach keys add` makes a new one)"))?;
    if wanted.iter().any(|&permission| grant.allows(permission)) {
        return Ok((key, grant));
    }
    let needed = wanted.iter().map(|permission| format!("`--can {permission}`")).collect::<Vec<_>>();
    Err(ApiError::forbidden(format!(
        "the key `{}` may not do this: make one with `reach keys add NAME` and {}, and send that (commands read REACH_KEY)",
        grant.name,
        needed.join(" or ")
    )))
}

/// Closes all of `routes`, before any body is read, to keys that have none of the `wanted` permissions.
///
/// Here the `read`, `audit` and `admin` of a pinned key do not count, since the routes may show it too much.
pub fn protect<S>(keys: &Keys, wanted: &'static [Permission], routes: Router<S>) -> Router<S>
where
    S: Clone + Send + Sync + 'static,
{
    routes.route_layer(from_fn_with_state((keys.clone(), Rule { wanted, narrows: false }), admit))
}

/// Like [`protect`], for routes that narrow all that they answer to [`Grant::pins`], and so admit a pinned key.
pub fn protect_narrowed<S>(keys: &Keys, wanted: &'static [Permission], routes: Router<S>) -> Router<S>
where
    S: Clone + Send + Sync + 'static,
{
    routes.route_layer(from_fn_with_state((keys.clone(), Rule { wanted, narrows: true }), admit))
}

/// Breaks off a streamed reply when its key is revoked. It ends in an error, so it never looks complete.
fn until_revoked(keys: Keys, key: KeyId, body: Body) -> Body {
    let revoked = Box::pin(async move { keys.revocation(key).await });
    let chunks = stream::unfold(Some((body.into_data_stream(), revoked)), async |state| {
        let (mut chunks, mut revoked) = state?;
        tokio::select! {
            biased;
            () = &mut revoked => Some((Err(axum::Error::new("the key was revoked")), None)),
            chunk = chunks.next() => Some((chunk?, Some((chunks, revoked)))),
        }
    });
    Body::from_stream(chunks)
}

async fn admit(
    State((keys, Rule { wanted, narrows })): State<(Keys, Rule)>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let (key, grant) = grant_for(&keys, request.headers(), wanted)?;
    let acts = |&permission: &Permission| !permission.shows_records() && grant.allows(permission);
    if !narrows && !wanted.iter().any(acts) && !grant.pins().is_empty() {
        return Err(ApiError::forbidden(format!(
            "the key `{}` is pinned to some users, scenes or an agent, and this cannot be narrowed to those; use a \
             key with no pins",
            grant.name
        )));
    }
    request.extensions_mut().insert(grant);
    let response = next.run(request).await;
    let is_streamed = response.body().size_hint().exact().is_none();
    Ok(if is_streamed { response.map(|body| until_revoked(keys, key, body)) } else { response })
}

/// The [`KeyId`] of the request's key, as text for [`Keys::is_valid`].
pub fn key_id(headers: &HeaderMap) -> Option<String> {
    bearer(headers).map(|key| KeyId::of(key).to_string())
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, key) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| key.trim())
}
