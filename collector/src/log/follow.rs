//! Reading the log in order, and how far each follower has come.

use std::time::Duration;

use reach_journal::Reader;
use reach_ledger::Record;
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::{Log, LogError};

/// Reads accepted records in order.
pub(crate) struct LogReader {
    reader: Reader,
    runtime: Handle,
}

impl LogReader {
    /// The next leaf to be read.
    pub(crate) fn leaf(&self) -> u64 {
        self.reader.offset()
    }

    /// Waits up to `wait` for a record, and then reads about `max_bytes` at most. Blocks.
    pub(crate) fn next(&mut self, max_bytes: usize, wait: Duration) -> Result<Vec<Record>, LogError> {
        let _ = self.runtime.block_on(async { tokio::time::timeout(wait, self.reader.wait()).await });
        self.read(max_bytes)
    }

    /// Reads what there is, off the async runtime.
    pub(crate) async fn next_async(mut self, max_bytes: usize) -> Result<(Self, Vec<Record>), LogError> {
        crate::blocking(move || self.read(max_bytes).map(|records| (self, records))).await
    }

    /// Reads what there is, up to about `max_bytes`. Blocks.
    pub(crate) fn read(&mut self, max_bytes: usize) -> Result<Vec<Record>, LogError> {
        let batch = self.reader.read(max_bytes)?;
        batch.iter().map(|(_, mut bytes)| Ok(Record::decode(&mut bytes)?)).collect()
    }
}

impl Log {
    /// A follower whose first record is leaf `from`, which must be [`Self::start`] or later.
    pub(crate) fn follow(&self, from: u64) -> LogReader {
        LogReader { reader: self.journal.reader(from), runtime: self.runtime.clone() }
    }

    /// The first leaf that the journal still has. ClickHouse holds all before it.
    pub(crate) fn start(&self) -> u64 {
        self.journal.start()
    }

    /// Returns when this leaf is on disk.
    pub(crate) async fn wait_for(&self, leaf: u64) {
        self.journal.wait_for(leaf).await;
    }

    /// Returns when an event of a trace, and not just an admin event, is on disk at this leaf or later.
    pub(crate) async fn wait_for_trace_event(&self, leaf: u64) {
        let mut next = leaf;
        loop {
            self.wait_for(next).await;
            next = self.accepted();
            if self.end_of_traces() > leaf {
                return;
            }
        }
    }

    /// How many leaves are readable in ClickHouse.
    pub(crate) fn stored(&self) -> watch::Receiver<u64> {
        self.stored.subscribe()
    }

    pub(crate) fn set_stored(&self, count: u64) {
        self.stored.send_replace(count);
    }

    /// Returns when ClickHouse has `count` leaves, and has them inserted without the usual batching delay.
    pub(crate) async fn wait_stored(&self, count: u64) {
        self.wanted.send_modify(|wanted| *wanted = count.max(*wanted));
        drop(self.stored().wait_for(|&stored| stored >= count).await);
    }

    /// Returns when someone is waiting for more than `count` leaves to be stored.
    pub(crate) async fn wanted_beyond(&self, count: u64) {
        drop(self.wanted.subscribe().wait_for(|&wanted| wanted > count).await);
    }

    /// How many leaves the `actions` table reflects.
    pub(crate) fn folded(&self) -> watch::Receiver<u64> {
        self.folded.subscribe()
    }

    pub(crate) fn set_folded(&self, count: u64) {
        self.folded.send_replace(count);
        self.head.lock().pending.traces.retain(|_, trace| trace.end > count);
    }

    /// Returns when `actions` reflects `count` leaves, and has that done without the usual batching delay.
    pub(crate) async fn wait_folded(&self, count: u64) {
        self.wait_stored(count).await;
        self.fold_wanted.send_modify(|wanted| *wanted = count.max(*wanted));
        drop(self.folded().wait_for(|&folded| folded >= count).await);
    }

    /// Returns when someone is waiting for `actions` to reflect more than `count` leaves.
    pub(crate) async fn fold_wanted_beyond(&self, count: u64) {
        drop(self.fold_wanted.subscribe().wait_for(|&wanted| wanted > count).await);
    }

    /// How many leaves the search index holds durably.
    pub(crate) fn indexed(&self) -> watch::Receiver<u64> {
        self.indexed.subscribe()
    }

    pub(crate) fn set_indexed(&self, count: u64) {
        self.indexed.send_replace(count);
    }

    /// Why events are not reaching ClickHouse, if they are not.
    pub(crate) fn insert_failure(&self) -> Option<String> {
        self.insert_failure.lock().clone()
    }

    /// Returns whether inserts have just begun or ceased to fail.
    pub(crate) fn set_insert_failure(&self, failure: Option<String>) -> bool {
        let is_failing = failure.is_some();
        std::mem::replace(&mut *self.insert_failure.lock(), failure).is_some() != is_failing
    }
}
