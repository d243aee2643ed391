//! `/api/keys`: add, list and revoke. Each change is recorded as an admin event.

use std::pin::Pin;
use std::sync::Arc;

use axum::extract::State;
use axum::routing::{delete, get};
use axum::{Extension, Json, Router};
use reach_keys::{KeyError, Keys};
use reach_schemas::Event;
use reach_schemas::keys::{Grant, KeyInfo, NewKey, Permission};

use crate::{ApiError, ApiJson, ApiPath, Authorized, protect};

/// Puts an event in the audit log, and returns once it is durable.
pub type Recorder =
    Arc<dyn Fn(Event) -> Pin<Box<dyn Future<Output = Result<(), ApiError>> + Send>> + Send + Sync>;

#[derive(Clone)]
struct Admin {
    keys: Keys,
    record: Recorder,
}

/// The routes that manage keys, open to `admin` keys.
pub fn key_routes(keys: &Keys, record: Recorder) -> Router {
    let routes =
        Router::new().route("/api/keys", get(list).post(add)).route("/api/keys/{name}", delete(revoke));
    protect(keys, &[Permission::Admin], routes).with_state(Admin { keys: keys.clone(), record })
}

async fn list(State(admin): State<Admin>) -> Result<Json<Vec<KeyInfo>>, ApiError> {
    admin.with_file(Keys::list).await.map(Json)
}

async fn add(
    State(admin): State<Admin>,
    Extension(by): Authorized,
    ApiJson(grant): ApiJson<Grant>,
) -> Result<Json<NewKey>, ApiError> {
    let event = change_event("reach.key_added", &by, &grant);
    let made = admin.with_file(|keys| keys.add(grant)).await?;
    if let Err(unrecorded) = (admin.record)(event).await {
        admin.with_file(move |keys| keys.revoke(&made.name)).await?;
        return Err(unrecorded);
    }
    Ok(Json(made))
}

/// A revocation stands even if it cannot be recorded: the key may have leaked.
async fn revoke(
    State(admin): State<Admin>,
    Extension(by): Authorized,
    ApiPath(name): ApiPath<String>,
) -> Result<Json<Grant>, ApiError> {
    let grant = admin.with_file(move |keys| keys.revoke(&name)).await?;
    let recorded = (admin.record)(change_event("reach.key_revoked", &by, &grant)).await;
    recorded.map_err(|error| {
        ApiError::unavailable(format!("the key is revoked, but that was not recorded: {error}"))
    })?;
    Ok(Json(grant))
}

fn change_event(operation: &str, by: &Grant, changed: &Grant) -> Event {
    Event {
        agent_id: Some(by.name.clone()),
        input_snapshot: Some(reach_schemas::Json::of(changed)),
        ..Event::admin(operation)
    }
}

impl Admin {
    async fn with_file<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Keys) -> Result<T, KeyError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let keys = self.keys.clone();
        let done = tokio::task::spawn_blocking(move || work(&keys)).await.map_err(ApiError::unavailable)?;
        done.map_err(|error| match error {
            KeyError::Invalid(_) => ApiError::bad_request(error),
            KeyError::Taken(_) => ApiError::conflict(error),
            KeyError::Unknown(_) => ApiError::not_found(error),
            KeyError::File { .. } => ApiError::unavailable(error),
        })
    }
}
