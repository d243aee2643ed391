//! Lets a request through only if its key may do what the route does.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::map_request_with_state;
use axum::{Extension, Router};
use reach_schemas::keys::{Grant, Permission};
use sha2::{Digest, Sha256};

use crate::{ApiError, Keys};

/// The extractor that gives a handler behind [`Keys::protect`] the grant of the request's key.
pub type Authorized = Extension<Arc<Grant>>;

impl Keys {
    /// The grant of the request's bearer key, if it has any of the `wanted` permissions.
    pub fn authorize(&self, headers: &HeaderMap, wanted: &[Permission]) -> Result<Arc<Grant>, ApiError> {
        let unauthorized = |message| ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", message);
        let key = bearer(headers).ok_or_else(|| {
            unauthorized("no key was sent: send `Authorization: Bearer KEY` (`reach keys add` makes one)")
        })?;
        let grant = self.authenticate(key).ok_or_else(|| {
            unauthorized("the key is wrong or was revoked (`reach keys add` makes a new one)")
        })?;
        if wanted.iter().any(|&permission| grant.allows(permission)) {
            return Ok(grant);
        }
        let needed = wanted.iter().map(|permission| format!("`--can {permission}`")).collect::<Vec<_>>();
        Err(ApiError::forbidden(format!(
            "the key `{}` may not do this: make one with `reach keys add NAME` and {}, and send that (commands read REACH_KEY)",
            grant.name,
            needed.join(" or ")
        )))
    }

    /// Closes all of `routes`, before any body is read, to keys that have none of the `wanted` permissions.
    pub fn protect<S>(&self, wanted: &'static [Permission], routes: Router<S>) -> Router<S>
    where
        S: Clone + Send + Sync + 'static,
    {
        routes.route_layer(map_request_with_state((self.clone(), wanted), admit))
    }
}

async fn admit(
    State((keys, wanted)): State<(Keys, &'static [Permission])>,
    mut request: Request,
) -> Result<Request, ApiError> {
    let grant = keys.authorize(request.headers(), wanted)?;
    request.extensions_mut().insert(grant);
    Ok(request)
}

/// Names the request's key for [`Keys::is_valid`], without giving it away. A key that replaces it has another id.
pub fn key_id(headers: &HeaderMap) -> Option<String> {
    bearer(headers).map(|key| hex::encode(Sha256::digest(key)))
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, key) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| key.trim())
}
