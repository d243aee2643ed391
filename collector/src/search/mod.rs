//! Full-text search: a tantivy index that follows this collector's logs, and queries over every collector's.

mod answer;
mod collect;
mod compile;
mod error;
mod follower;
mod layout;
mod phrases;
mod postings;
mod routes;
mod rows;
mod segment;
mod split;
mod splits;
#[cfg(test)]
mod tests;
mod writer;

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};

pub(crate) use answer::matching_leaves;
pub(crate) use error::SearchError;
pub(crate) use follower::start;
pub(crate) use routes::{describe, routes};

use layout::RowId;
use phrases::RecentSearches;
use splits::Catalog;

use crate::log::Log;
use crate::peers::Peers;
use crate::store::Store;
use crate::traces::Traces;

/// How long a query waits for an index that is being opened or rebuilt.
const OPENING_TIMEOUT: Duration = Duration::from_secs(10);

/// What queries share with the thread that writes the index.
pub(crate) struct Search {
    log: Arc<Log>,
    store: Arc<Store>,
    peers: Arc<Peers>,
    traces: Arc<Traces>,

    /// The ids of this collector's logs, in order. A [`RowId`] names one by its position here.
    logs: Vec<String>,
    /// `None` while the index is being opened or rebuilt: half an index would give wrong answers.
    catalog: watch::Sender<Option<Arc<Catalog>>>,
    recent: RecentSearches,
    /// Set by a query that failed, to have the index's checksums checked.
    is_suspect: AtomicBool,
    purges: Mutex<Vec<Purge>>,
}

struct Purge {
    /// In order, and not overlapping.
    row_ids: Vec<RangeInclusive<RowId>>,
    done: oneshot::Sender<()>,
}

impl Search {
    pub(crate) fn new(log: Arc<Log>, store: Arc<Store>, peers: Arc<Peers>, traces: Arc<Traces>) -> Self {
        let mut logs: Vec<String> = log.inherited().iter().map(|inherited| inherited.id.clone()).collect();
        logs.push(log.id().into());
        logs.sort();
        Self {
            log,
            store,
            peers,
            traces,
            logs,
            catalog: watch::Sender::new(None),
            recent: RecentSearches::default(),
            is_suspect: false.into(),
            purges: Mutex::default(),
        }
    }

    /// Removes leaves of one of this collector's logs, and returns when none of their words is on disk.
    ///
    /// Blank their rows first, or a rebuild would bring them back.
    pub(crate) async fn purge(
        &self,
        log: &str,
        mut leaves: Vec<RangeInclusive<u64>>,
    ) -> Result<(), SearchError> {
        let Some(log) = self.position(log).filter(|_| !leaves.is_empty()) else { return Ok(()) };
        leaves.sort_by_key(|range| *range.start());
        let mut row_ids: Vec<RangeInclusive<RowId>> = Vec::new();
        for range in leaves {
            let (first, last) = (RowId::new(log, *range.start()), RowId::new(log, *range.end()));
            match row_ids.last_mut() {
                Some(before) if first <= *before.end() => *before = *before.start()..=last.max(*before.end()),
                _ => row_ids.push(first..=last),
            }
        }
        self.recent.forget();
        let (done, finished) = oneshot::channel();
        self.purges.lock().push(Purge { row_ids, done });
        finished.await.map_err(|_| SearchError::PurgeFailed)
    }

    fn position(&self, log: &str) -> Option<usize> {
        self.logs.iter().position(|id| id == log)
    }

    fn log_of(&self, row_id: RowId) -> &str {
        self.logs.get(row_id.log()).map_or("", String::as_str)
    }

    async fn catalog(&self) -> Result<Arc<Catalog>, SearchError> {
        let mut catalog = self.catalog.subscribe();
        let opened = tokio::time::timeout(OPENING_TIMEOUT, catalog.wait_for(Option::is_some)).await;
        opened.ok().and_then(|opened| opened.ok()?.clone()).ok_or(SearchError::IndexRebuilding)
    }
}
