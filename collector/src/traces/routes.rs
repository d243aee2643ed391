//! The routes under `/api/traces`, the failures, the overview and the tail, and those that collectors call on one another.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::Uri;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use reach_http::{ApiError, ApiPath, ApiQuery, Authorized, protect, protect_narrowed};
use reach_keys::Keys;
use reach_schemas::failures::{Failures, SplitBy};
use reach_schemas::keys::Permission;
use reach_schemas::openapi::OpenApi;
use reach_schemas::traces::{ChainPage, Overview, OverviewQuery, TraceFilter, TracePage};
use reach_schemas::{Chain, Step};
use serde::Deserialize;

use super::Traces;
use super::{chains, failures, freshness, list, open, openings, overview, tail};
use crate::json_reply::json_reply;

pub(crate) fn routes(keys: &Keys, traces: Arc<Traces>) -> Router {
    let for_readers = Router::new()
        .route("/api/traces", get(list))
        .route("/api/traces/{id}", get(chain))
        .route("/api/traces/{id}/steps/{index}", get(step))
        .route("/api/traces/{id}/events", get(events))
        .route("/api/chains", get(chains))
        .route("/api/failures", get(failures))
        .route("/api/overview", get(overview))
        .route("/api/tail", get(tail::tail));
    let for_peers = Router::new()
        .route(freshness::PEER_PATH, post(summaries_for_peer))
        .route(freshness::FOLD_PATH, post(actions_for_peer))
        .route(tail::PEER_PATH, post(tail::for_peer));
    protect_narrowed(keys, &[Permission::Read], for_readers)
        .merge(protect(keys, &[Permission::Admin], for_peers))
        .with_state(traces)
}

pub(crate) fn describe(api: &mut OpenApi) {
    let read = Permission::Read;
    api.route("GET", "/api/traces", "List traces")
        .needs(read)
        .query::<TraceFilter>()
        .reply::<TracePage>(200, "One page, newest first unless `sort` says otherwise.")
        .add();
    api.route("GET", "/api/traces/{id}", "Open a trace, by its id or a unique prefix")
        .needs(read)
        .reply::<Chain>(200, "Its chain.")
        .add();
    api.route("GET", "/api/traces/{id}/steps/{index}", "Read one step")
        .needs(read)
        .reply::<Step>(200, "The step, with its payloads.")
        .add();
    api.route("GET", "/api/traces/{id}/events", "Download a trace")
        .needs(read)
        .reply_as("application/x-ndjson", "Its events, and the policy sets that they cite.")
        .add();
    api.route("GET", "/api/chains", "Open many traces at once")
        .needs(read)
        .query::<TraceFilter>()
        .reply::<ChainPage>(200, "One page of the list, as chains.")
        .add();
    api.route("GET", "/api/failures", "Group failed runs by what went wrong")
        .needs(read)
        .query::<TraceFilter>()
        .query::<SplitQuery>()
        .reply::<Failures>(200, "The groups, largest first.")
        .add();
    api.route("GET", "/api/overview", "Count calls, tokens and cost")
        .needs(read)
        .query::<OverviewQuery>()
        .reply::<Overview>(200, "The counts.")
        .add();
    api.route("GET", "/api/tail", "Follow new events")
        .needs(read)
        .reply_as("text/event-stream", "One message for each event.")
        .add();
}

/// A URL's path cannot hold the ids `.` and `..`, so `?id=` takes the place of the one in the path.
#[derive(Deserialize)]
struct InQuery {
    id: Option<String>,
}

/// What `/api/failures` takes beside the filters.
#[derive(Deserialize, schemars::JsonSchema)]
struct SplitQuery {
    /// Splits the counts by this label.
    by: Option<SplitBy>,
}

async fn failures(
    State(traces): State<Arc<Traces>>,
    Extension(key): Authorized,
    ApiQuery(SplitQuery { by }): ApiQuery<SplitQuery>,
    uri: Uri,
) -> Result<Json<Failures>, ApiError> {
    // A filter refuses the names that it does not know, so it is read from the rest of the query.
    let rest: Vec<_> =
        uri.query().unwrap_or_default().split('&').filter(|pair| !pair.starts_with("by=")).collect();
    let rest = format!("/?{}", rest.join("&")).parse().unwrap_or(uri);
    let Query(filter) =
        Query::try_from_uri(&rest).map_err(|error| ApiError::bad_request(error.body_text()))?;
    Ok(Json(failures::failures(&traces, &filter, by, &key.pins()).await?))
}

async fn chains(
    State(traces): State<Arc<Traces>>,
    Extension(key): Authorized,
    ApiQuery(filter): ApiQuery<TraceFilter>,
) -> Result<Response, ApiError> {
    let mut share = traces.memory.share();
    let page = chains::chains(&traces, &filter, &key.pins(), &mut share).await?;
    let ids: Vec<_> = page.chains.iter().map(|chain| chain.trace_id.as_str()).collect();
    openings::record(&traces, &key, &ids).await?;
    json_reply(&traces.data_dir, page, share).await
}

async fn list(
    State(traces): State<Arc<Traces>>,
    Extension(key): Authorized,
    ApiQuery(filter): ApiQuery<TraceFilter>,
) -> Result<Json<TracePage>, ApiError> {
    Ok(Json(list::list(&traces, &filter, &key.pins()).await?))
}

async fn overview(
    State(traces): State<Arc<Traces>>,
    Extension(key): Authorized,
    ApiQuery(query): ApiQuery<OverviewQuery>,
) -> Result<Json<Overview>, ApiError> {
    Ok(Json(overview::overview(&traces, &query, &key.pins()).await?))
}

async fn chain(
    State(traces): State<Arc<Traces>>,
    Extension(key): Authorized,
    ApiPath(id): ApiPath<String>,
    ApiQuery(query): ApiQuery<InQuery>,
) -> Result<Response, ApiError> {
    let mut share = traces.memory.share();
    let chain = open::chain(&traces, &query.id.unwrap_or(id), &key.pins(), &mut share).await?;
    openings::record(&traces, &key, &[&chain.trace_id]).await?;
    json_reply(&traces.data_dir, chain, share).await
}

async fn step(
    State(traces): State<Arc<Traces>>,
    Extension(key): Authorized,
    ApiPath((id, index)): ApiPath<(String, usize)>,
    ApiQuery(query): ApiQuery<InQuery>,
) -> Result<Response, ApiError> {
    let mut share = traces.memory.share();
    let loaded = open::load(&traces, &query.id.unwrap_or(id), &key.pins(), &mut share).await?;
    openings::record(&traces, &key, &[&loaded.chain.trace_id]).await?;
    json_reply(&traces.data_dir, loaded.step(index)?, share).await
}

async fn events(
    State(traces): State<Arc<Traces>>,
    Extension(key): Authorized,
    ApiPath(id): ApiPath<String>,
    ApiQuery(query): ApiQuery<InQuery>,
) -> Result<Response, ApiError> {
    let lines = open::events(&traces, &key, &query.id.unwrap_or(id)).await?;
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response())
}

async fn summaries_for_peer(State(traces): State<Arc<Traces>>) -> Json<u64> {
    Json(freshness::wait_for_own_summaries(&traces).await)
}

async fn actions_for_peer(State(traces): State<Arc<Traces>>) -> Json<freshness::Folded> {
    Json(freshness::wait_for_own_actions(&traces).await)
}
