//! How far the collector has come, and whether it is fit to take events.

mod gauges;

use std::sync::Arc;

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router};
use reach_http::protect;
use reach_keys::Keys;
use reach_schemas::api::Stats;
use reach_schemas::keys::Permission::{Admin, Audit, Ingest, Read};
use reach_schemas::openapi::OpenApi;

use crate::error_code::ErrorCode;
use crate::log::{Log, LogError};
use crate::peers::Peers;
use crate::store::{Store, StoreError};
use crate::traces::Traces;

const PEER_PATH: &str = "/api/peer/stats";

/// Why a collector cannot do all its work.
#[derive(Debug, thiserror::Error)]
pub enum NotReady {
    /// The journal takes no events.
    #[error(transparent)]
    Log(#[from] LogError),
    /// ClickHouse does not answer.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The last insert failed, with this message.
    #[error("{0}")]
    InsertsFailing(String),
}

impl NotReady {
    pub(crate) fn code(&self) -> ErrorCode {
        match self {
            Self::Log(error) => error.code(),
            Self::Store(_) => ErrorCode::StoreUnavailable,
            Self::InsertsFailing(_) => ErrorCode::Unavailable,
        }
    }
}

pub(crate) struct Status {
    pub(crate) log: Arc<Log>,
    pub(crate) store: Arc<Store>,
    pub(crate) peers: Arc<Peers>,
    pub(crate) traces: Arc<Traces>,
}

pub(crate) fn routes(keys: &Keys, status: Arc<Status>) -> Router {
    let own = post(async |State(status): State<Arc<Status>>| Json(status.own_stats()));
    protect(keys, &[Read, Audit, Ingest], Router::new().route("/api/stats", get(stats)))
        .merge(protect(keys, &[Admin], Router::new().route(PEER_PATH, own)))
        .with_state(status)
}

pub(crate) fn describe(api: &mut OpenApi) {
    api.route("GET", "/api/stats", "Count the events in the ledger, and those that each follower has")
        .needs("read, audit or ingest")
        .reply::<Stats>(200, "The counts.")
        .add();
}

async fn stats(State(status): State<Arc<Status>>) -> Json<Stats> {
    let answers = status.peers.ask::<_, Stats>(PEER_PATH, &()).await;
    let mut total = status.own_stats();
    for (peer, answer) in answers {
        match answer {
            Ok(stats) => {
                total.accepted += stats.accepted;
                total.stored += stats.stored;
                total.indexed += stats.indexed;
                total.auditable += stats.auditable;
                total.summarised += stats.summarised;
            }
            Err(_) => total.unanswered.push(peer),
        }
    }
    Json(total)
}

impl Status {
    fn own_stats(&self) -> Stats {
        let inherited: u64 = self.log.inherited().iter().map(|log| log.tree.size()).sum();
        // The followers are read first, so that neither seems to be ahead of the log.
        let (stored, indexed) = (*self.log.stored().borrow(), *self.log.indexed().borrow());
        let (folded, summarised) = (*self.log.folded().borrow(), *self.traces.summarised().borrow());
        let adopted = inherited.saturating_sub(self.traces.adopted_backlog().unwrap_or(inherited));
        Stats {
            auditable: adopted + folded,
            summarised: adopted + summarised,
            accepted: inherited + self.log.accepted(),
            stored: inherited + stored,
            // The index takes in the inherited logs before it begins on this one.
            indexed: if indexed == 0 { 0 } else { inherited + indexed },
            unanswered: Vec::new(),
        }
    }

    /// Succeeds if events are being taken and stored, and queries can be answered.
    pub(crate) async fn check_ready(&self) -> Result<(), NotReady> {
        self.log.check_room()?;
        self.store.unless_silent(self.store.ping()).await??;
        self.log.insert_failure().map_or(Ok(()), |failure| Err(NotReady::InsertsFailing(failure)))
    }
}
