//! `/api/search`: asks every collector, and merges what they say.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use reach_keys::Keys;
use reach_query::{ParamError, TimeRange};
use reach_schemas::keys::Permission;
use reach_schemas::openapi::OpenApi;
use reach_schemas::traces::{SearchQuery, SearchReply};

use super::answer::{self, Leaves, LeavesRequest, PEER_LEAVES, Page, PageRequest, Position};
use super::{Search, SearchError};
use crate::params::page_size;
use reach_http::{ApiError, ApiJson, ApiQuery, Authorized, protect, protect_narrowed};

const PEER_PAGE: &str = "/api/peer/search";

/// Someone is waiting, and would rather have the other collectors' hits than none.
const PAGE_TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) fn routes(keys: &Keys, search: Arc<Search>) -> Router {
    let for_peers = Router::new().route(PEER_PAGE, post(own_page)).route(PEER_LEAVES, post(own_leaves));
    let for_readers = Router::new().route("/api/search", get(search_all));
    protect_narrowed(keys, &[Permission::Read], for_readers)
        .merge(protect(keys, &[Permission::Admin], for_peers))
        .with_state(search)
}

pub(crate) fn describe(api: &mut OpenApi) {
    api.route("GET", "/api/search", "Find events by their words and fields")
        .needs(Permission::Read)
        .query::<SearchQuery>()
        .reply::<SearchReply>(200, "One page of hits, newest first.")
        .add();
}

async fn search_all(
    State(search): State<Arc<Search>>,
    Extension(key): Authorized,
    ApiQuery(query): ApiQuery<SearchQuery>,
) -> Result<Json<SearchReply>, ApiError> {
    let limit = page_size(query.limit);
    let request = PageRequest {
        times: TimeRange::parse(&query.since, &query.until).map_err(SearchError::Param)?.bounds(),
        below: query
            .cursor
            .filter(|cursor| !cursor.is_empty())
            .map(|cursor| position(&cursor).ok_or(SearchError::Param(ParamError::Cursor)))
            .transpose()?,
        words: query.q,
        limit: limit + 1,
        pins: key.pins(),
    };
    let (own, others) = tokio::join!(
        answer::page(&search, &request),
        search.peers.ask_within(PAGE_TIMEOUT, PEER_PAGE, &request)
    );

    let mut reply = SearchReply::default();
    let mut pages: Vec<Page> = vec![own?];
    for (peer, answer) in others {
        match answer {
            Ok(page) => pages.push(page),
            Err(cause) => {
                tracing::warn!("{peer} did not answer a search: {cause}");
                reply.unanswered.push(peer);
            }
        }
    }
    // A collector that is listed under two names answers twice.
    let pages: BTreeMap<String, Page> = pages.into_iter().map(|page| (page.log.clone(), page)).collect();
    reply.total = pages.values().map(|page| page.total).sum();
    reply.behind = pages.values().map(|page| page.behind).sum();
    let mut hits: Vec<_> = pages.into_values().flat_map(|page| page.hits).collect();
    hits.sort_by(|(a, _), (b, _)| b.cmp(a));
    if hits.len() > limit {
        hits.truncate(limit);
        reply.next = hits.last().map(|((time, log, leaf), _)| format!("{time}.{leaf}.{log}"));
    }
    reply.hits = hits.into_iter().map(|(_, hit)| hit).collect();
    Ok(Json(reply))
}

fn position(cursor: &str) -> Option<Position> {
    let (time, rest) = cursor.split_once('.')?;
    let (leaf, log) = rest.split_once('.')?;
    Some((time.parse().ok()?, log.into(), leaf.parse().ok()?))
}

async fn own_page(
    State(search): State<Arc<Search>>,
    ApiJson(request): ApiJson<PageRequest>,
) -> Result<Json<Page>, ApiError> {
    Ok(Json(answer::page(&search, &request).await?))
}

async fn own_leaves(
    State(search): State<Arc<Search>>,
    ApiJson(request): ApiJson<LeavesRequest>,
) -> Result<Json<Leaves>, ApiError> {
    Ok(Json(answer::leaves(&search, &request).await?))
}
