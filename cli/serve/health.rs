//! The routes for operators' tools. They carry no recorded data, and need no key.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, Uri, header};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use reach_collector::{Collector, Metrics};
use reach_http::ApiError;
use reach_schemas::api::Backup;
use reach_schemas::keys::{Grant, KeyInfo, NewKey};
use reach_schemas::openapi::OpenApi;
use serde_json::{Value, json};

#[derive(Clone)]
pub(super) struct Parts {
    pub(super) metrics: Arc<Metrics>,
    pub(super) collector: Option<Arc<Collector>>,
    pub(super) gateway: Option<reach_router::Router>,
}

pub(super) fn routes(parts: Parts) -> Router {
    Router::new()
        .route("/healthz", get(async || Json(json!({"status": "ok"}))))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .route("/openapi.json", get(openapi))
        .with_state(parts)
}

/// Makes the refusals that axum itself gives look like all others.
pub(super) fn with_json_errors(routes: Router) -> Router {
    let no_route =
        async |uri: Uri| ApiError::not_found(format!("there is no {}; see /openapi.json", uri.path()));
    let wrong_method = async || {
        ApiError::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "wrong_method",
            "this route does not take that method; see /openapi.json",
        )
    };
    routes.fallback(no_route).method_not_allowed_fallback(wrong_method)
}

async fn ready(State(parts): State<Parts>) -> Result<Json<Value>, ApiError> {
    if let Some(collector) = &parts.collector {
        collector.check_ready().await?;
    }
    if let Some(gateway) = &parts.gateway {
        gateway.check_ready().map_err(ApiError::unavailable)?;
    }
    Ok(Json(json!({"status": "ready"})))
}

async fn metrics(State(parts): State<Parts>) -> impl IntoResponse {
    let calls = parts.gateway.as_ref().map(reach_router::Router::metrics).unwrap_or_default();
    let text = format!("{}{calls}# EOF\n", parts.metrics.render());
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}

async fn openapi(State(parts): State<Parts>) -> Json<Value> {
    let mut api = OpenApi::default();
    if parts.collector.is_some() {
        reach_collector::describe(&mut api);
        let backup = api.route("POST", "/api/backup", "Write a backup on the server's disk");
        backup.needs("admin").reply::<Backup>(200, "It is whole.").add();
    }
    if parts.gateway.is_some() {
        reach_gateway::describe(&mut api);
    }
    api.route("GET", "/api/keys", "List the keys")
        .needs("admin")
        .reply::<Vec<KeyInfo>>(200, "Oldest first.")
        .add();
    let adding = api.route("POST", "/api/keys", "Make a key").needs("admin").body::<Grant>();
    adding.reply::<NewKey>(200, "The key, which is shown only now.").add();
    let revoking = api.route("DELETE", "/api/keys/{name}", "Revoke a key").needs("admin");
    revoking.reply::<Grant>(200, "What it could do.").add();
    api.route("GET", "/healthz", "Whether the server is alive").reply::<Value>(200, "It is.").add();
    api.route("GET", "/readyz", "Whether it can do all its work").reply::<Value>(200, "It can.").add();
    api.route("GET", "/metrics", "Counters and gauges")
        .reply_as("application/openmetrics-text", "All.")
        .add();
    Json(api.finish())
}
