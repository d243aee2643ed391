//! Traces: the list, groups of failures, one trace, the overview and the live tail.
//!
//! Status and looping come from `reach_analysis` alone. A follower runs it over each trace that has new
//! rows, and keeps the result in the table `traces`, so that the list never reads a payload. Everything in
//! that table can be made again from `events`. It quotes users, so erasure and expiry rewrite it.

mod arrivals;
mod chains;
mod columns;
mod defer;
mod error;
mod failures;
mod follower;
mod freshness;
mod in_order;
mod list;
mod loaded;
mod locate;
mod long;
mod open;
mod opened;
mod openings;
mod overview;
mod passing;
mod progress;
mod read;
mod recompare;
mod routes;
mod schedule;
mod spend;
mod summarise;
mod summary;
mod tail;

use std::path::PathBuf;
use std::sync::Arc;

use clickhouse::Client;
use reach_analysis::Analyser;
use reach_http::Memory;
use tokio::sync::watch;

pub(crate) use error::TraceError;
pub(crate) use follower::start;
pub(crate) use freshness::{
    wait_for_other_logs, wait_for_own_summaries, wait_for_summaries, wait_while_idle,
};
pub(crate) use list::refuse_if_outside;
pub(crate) use open::{chain, whole_step};
pub(crate) use routes::{describe, routes};
pub(crate) use summarise::{expire, refresh};

use crate::actions::Actions;
use crate::log::Log;
use crate::peers::Peers;
use crate::store::Store;
use crate::tasks::Tasks;

/// So many of the longest ids, escaped, stay under ClickHouse's limit of 256 KiB a query.
pub(crate) const IDS_PER_QUERY: usize = 750;
const MAX_QUERY_BYTES: &str = "4194304";

/// What requests share with the follower.
pub(crate) struct Traces {
    log: Arc<Log>,
    store: Arc<Store>,
    peers: Arc<Peers>,
    actions: Arc<Actions>,
    tasks: Tasks,
    memory: Memory,
    data_dir: PathBuf,
    analyser: Arc<Analyser>,

    /// How many leaves of this collector's log the list reflects.
    summarised: watch::Sender<u64>,
    /// The highest such count that a reader has waited for.
    wanted: watch::Sender<u64>,
    /// How many leaves of logs with no running collector are yet to be followed; `None` until that is known.
    adopted_backlog: watch::Sender<Option<u64>>,
    adopting: tokio::sync::Mutex<()>,
    /// Held by the one [`summarise::Summariser`] that is at work.
    summarising: tokio::sync::Mutex<()>,
    long_traces: long::LongTraces,
    noted_tasks: recompare::NotedTasks,
    daily_spend: spend::DailySpend,
    opened: opened::Opened,
    openings: openings::Openings,
}

/// What [`Traces`] is made from.
pub(crate) struct Parts {
    pub(crate) log: Arc<Log>,
    pub(crate) store: Arc<Store>,
    pub(crate) peers: Arc<Peers>,
    pub(crate) actions: Arc<Actions>,
    pub(crate) tasks: Tasks,
    pub(crate) memory: Memory,
    pub(crate) data_dir: PathBuf,
    pub(crate) analyser: Analyser,
}

impl Traces {
    pub(crate) fn new(
        Parts { log, store, peers, actions, tasks, memory, data_dir, analyser }: Parts,
    ) -> Self {
        let analyser = Arc::new(analyser);
        Self {
            log,
            store,
            peers,
            actions,
            tasks,
            memory,
            long_traces: Default::default(),
            data_dir,
            summarised: Default::default(),
            wanted: Default::default(),
            adopted_backlog: Default::default(),
            adopting: Default::default(),
            summarising: Default::default(),
            noted_tasks: Default::default(),
            daily_spend: Default::default(),
            opened: Default::default(),
            openings: Default::default(),
            analyser,
        }
    }

    /// For queries that name many ids, and whose columns are read by position.
    fn client(&self) -> Client {
        self.store.client().with_setting("max_query_size", MAX_QUERY_BYTES).with_validation(false)
    }

    pub(crate) fn summarised(&self) -> watch::Receiver<u64> {
        self.summarised.subscribe()
    }

    pub(crate) fn adopted_backlog(&self) -> Option<u64> {
        *self.adopted_backlog.borrow()
    }
}
