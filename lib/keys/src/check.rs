//! Lets a request through only if its key may do what the route does, and for only as long as the key stands.

use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::{Extension, Router};
use futures_util::{StreamExt, stream};
use reach_schemas::keys::{Grant, Permission};
use sha2::{Digest, Sha256};

use crate::store::{KeyHash, hash_of};
use crate::{ApiError, Keys};

/// The extractor that gives a handler behind [`Keys::protect`] the grant of the request's key.
pub type Authorized = Extension<Arc<Grant>>;

/// What a group of routes asks of a key.
#[derive(Clone, Copy)]
struct Rule {
    wanted: &'static [Permission],
    /// Whether the routes narrow what they answer to a key's pins.
    narrows: bool,
}

impl Keys {
    /// The grant of the request's bearer key, if it has any of the `wanted` permissions.
    pub fn authorize(&self, headers: &HeaderMap, wanted: &[Permission]) -> Result<Arc<Grant>, ApiError> {
        self.grant_for(headers, wanted).map(|(_, grant)| grant)
    }

    fn grant_for(
        &self,
        headers: &HeaderMap,
        wanted: &[Permission],
    ) -> Result<(KeyHash, Arc<Grant>), ApiError> {
        let unauthorized = |message| ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", message);
        let key = bearer(headers).map(hash_of).ok_or_else(|| {
            unauthorized("no key was sent: send `Authorization: Bearer KEY` (`reach keys add` makes one)")
        })?;
        let grant = self.grant_of(&key).ok_or_else(|| {
            unauthorized("the key is wrong or was revoked (`reach keys add` makes a new one)")
        })?;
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
    pub fn protect<S>(&self, wanted: &'static [Permission], routes: Router<S>) -> Router<S>
    where
        S: Clone + Send + Sync + 'static,
    {
        routes.route_layer(from_fn_with_state((self.clone(), Rule { wanted, narrows: false }), admit))
    }

    /// The same, for routes that narrow all that they answer to [`Grant::pins`], and so admit a pinned key.
    pub fn protect_narrowed<S>(&self, wanted: &'static [Permission], routes: Router<S>) -> Router<S>
    where
        S: Clone + Send + Sync + 'static,
    {
        routes.route_layer(from_fn_with_state((self.clone(), Rule { wanted, narrows: true }), admit))
    }

    /// Breaks off a streamed reply when its key is revoked. It ends in an error, so it never looks complete.
    fn until_revoked(self, key: KeyHash, body: Body) -> Body {
        let revoked = Box::pin(async move { self.revocation(key).await });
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
}

async fn admit(
    State((keys, Rule { wanted, narrows })): State<(Keys, Rule)>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let (key, grant) = keys.grant_for(request.headers(), wanted)?;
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
    Ok(if is_streamed { response.map(|body| keys.until_revoked(key, body)) } else { response })
}

/// Names the request's key for [`Keys::is_valid`], without giving it away. A key that replaces it has another id.
pub fn key_id(headers: &HeaderMap) -> Option<String> {
    bearer(headers).map(|key| hex::encode(Sha256::digest(key)))
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, key) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| key.trim())
}
