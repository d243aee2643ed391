//! Traces: the list, one trace, the overview and the live tail.
//!
//! Status and looping come from `reach_analysis` alone. A follower runs it over each trace that has new
//! rows, and keeps the result in the table `traces`, so that the list never reads a payload. Everything in
//! that table can be made again from `events`, and none of it names a person.

mod arrivals;
mod defer;
mod follower;
mod list;
mod open;
mod openings;
mod overview;
mod params;
mod progress;
mod read;
mod schedule;
mod settle;
mod summarise;
mod summary;
mod tail;

use std::sync::Arc;

use axum::Router;
use axum::routing::{get, post};
use reach_http::{protect, protect_narrowed};
use reach_keys::Keys;
use reach_schemas::keys::Permission;
use reach_schemas::openapi::OpenApi;
use reach_schemas::traces::{Overview, OverviewQuery, TraceFilter, TracePage};
use reach_schemas::{Chain, Step};
use tokio::sync::watch;

pub(crate) use follower::start;
pub(crate) use open::{chain, whole_step};
pub(crate) use params::{bad_cursor, microseconds, page_size};
pub(crate) use settle::{patiently, settle, settle_here, settle_other_logs};
pub(crate) use summarise::{expire, refresh};

use crate::Collector;

/// So many of the longest ids, escaped, stay under ClickHouse's limit of 256 KiB a query.
pub(crate) const IDS_PER_QUERY: usize = 750;

/// What requests share with the follower.
#[derive(Default)]
pub(crate) struct Traces {
    /// How many leaves of this collector's log the list reflects.
    summarised: watch::Sender<u64>,
    /// The highest such count that a reader has waited for.
    wanted: watch::Sender<u64>,
    /// How many leaves of logs with no running collector are yet to be followed; `None` until that is known.
    adopted_backlog: watch::Sender<Option<u64>>,
    adopting: tokio::sync::Mutex<()>,
    opened: open::Opened,
    openings: openings::Openings,
}

impl Traces {
    pub(crate) fn summarised(&self) -> watch::Receiver<u64> {
        self.summarised.subscribe()
    }

    pub(crate) fn adopted_backlog(&self) -> Option<u64> {
        *self.adopted_backlog.borrow()
    }
}

pub(crate) fn routes(keys: &Keys) -> Router<Arc<Collector>> {
    let for_readers = Router::new()
        .route("/api/traces", get(list::list))
        .route("/api/traces/{id}", get(open::get_chain))
        .route("/api/traces/{id}/steps/{index}", get(open::step))
        .route("/api/traces/{id}/events", get(open::events))
        .route("/api/overview", get(overview::overview))
        .route("/api/tail", get(tail::tail));
    let for_peers = Router::new()
        .route(settle::PEER_PATH, post(settle::for_peer))
        .route(settle::FOLD_PATH, post(settle::fold_for_peer))
        .route(tail::PEER_PATH, post(tail::for_peer));
    protect_narrowed(keys, &[Permission::Read], for_readers).merge(protect(
        keys,
        &[Permission::Admin],
        for_peers,
    ))
}

pub(crate) fn describe(api: &mut OpenApi) {
    let read = Permission::Read;
    api.route("GET", "/api/traces", "List traces")
        .needs(read)
        .query::<TraceFilter>()
        .reply::<TracePage>(200, "One page, newest first.")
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
    api.route("GET", "/api/overview", "Count calls over time, by tool and by policy")
        .needs(read)
        .query::<OverviewQuery>()
        .reply::<Overview>(200, "The counts.")
        .add();
    api.route("GET", "/api/tail", "Follow new events")
        .needs(read)
        .reply_as("text/event-stream", "One message for each event.")
        .add();
}
