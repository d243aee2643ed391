//! The thread that writes the index: from the journal as events arrive, and from ClickHouse to rebuild.
//!
//! After any failure it drops what was not committed and opens the index again, so there is one way to recover.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use reach_ledger::Record;
use tantivy::{TantivyDocument, TantivyError};
use tokio::runtime::Handle;

use super::layout::{Place, document};
use super::writer::Writer;
use crate::Collector;
use crate::log::LogError;
use crate::store::{LEAVES_PER_BLOCK, Row};

const BATCH_BYTES: usize = 1 << 20;
/// Each commit costs a dozen fsyncs and makes a segment, so events gather between these two ages.
const COMMIT_WHEN_IDLE: Duration = Duration::from_millis(250);
const COMMIT_WHEN_BUSY: Duration = Duration::from_secs(1);
/// tantivy queues batches faster than it indexes them, and only a commit waits for that queue.
const COMMIT_BYTES: usize = 64 << 20;
const IDLE: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
enum Trouble {
    #[error(transparent)]
    Index(#[from] TantivyError),
    #[error(transparent)]
    Log(#[from] LogError),
    #[error("cannot read ClickHouse: {0}")]
    Store(#[from] clickhouse::error::Error),
}

/// Opens the index before it returns, so that `/api/stats` never counts what a lost index once held.
pub(crate) async fn start(collector: &Arc<Collector>) {
    let own_log = collector.search.position(collector.log.id()).unwrap_or_default();
    let folder = collector.data_dir.join("index");
    let follower = Follower { collector: collector.clone(), runtime: Handle::current(), folder, own_log };
    let (opened, follower) = crate::blocking(move || (follower.open(), follower)).await;
    collector.tasks.spawn_blocking(move || follower.run(opened));
}

struct Follower {
    collector: Arc<Collector>,
    runtime: Handle,
    folder: PathBuf,
    own_log: usize,
}

impl Follower {
    fn run(self, mut opened: Result<Writer, Trouble>) {
        let mut last_trouble = String::new();
        while let Err(trouble) = opened.and_then(|writer| self.follow(writer)) {
            if trouble.to_string() != last_trouble {
                tracing::error!("the search index is stalled, and will try again: {trouble}");
                last_trouble = trouble.to_string();
            }
            self.collector.search.purges.lock().clear();
            if self
                .runtime
                .block_on(self.collector.stop.run_until_cancelled(async { tokio::time::sleep(RETRY).await }))
                .is_none()
            {
                break;
            }
            opened = self.open();
        }
        self.collector.search.purges.lock().clear();
    }

    fn open(&self) -> Result<Writer, Trouble> {
        let accepted = self.collector.log.accepted();
        match Writer::open(&self.folder, &self.collector.search.logs) {
            Ok(writer) if writer.leaves(self.own_log) > accepted => {
                drop(writer);
                self.replace("it is ahead of the log")
            }
            Ok(writer) => {
                self.collector.log.set_indexed(writer.leaves(self.own_log));
                Ok(writer)
            }
            Err(error @ TantivyError::LockFailure(..)) => Err(error.into()),
            Err(error) => self.replace(&error.to_string()),
        }
    }

    fn replace(&self, cause: &str) -> Result<Writer, Trouble> {
        let Collector { search, log, .. } = &*self.collector;
        if log.accepted() > 0 {
            tracing::warn!("rebuilding the search index from ClickHouse: {cause}");
        }
        search.searcher.send_replace(None);
        log.set_indexed(0);
        Ok(Writer::create(&self.folder, &search.logs)?)
    }

    /// Returns when the collector stops.
    fn follow(&self, mut writer: Writer) -> Result<(), Trouble> {
        let Collector { search, log, stop, .. } = &*self.collector;
        let mut journal = None;
        let (mut last_commit, mut uncommitted_bytes) = (Instant::now(), 0);
        while !stop.is_cancelled() {
            if search.is_suspect.swap(false, Ordering::Relaxed) {
                writer.doubt()?;
            }
            if let Some(file) = writer.check_some() {
                drop(writer);
                (writer, journal) = (self.replace(&format!("{} is damaged", file.display()))?, None);
            }
            let Some(journal) = &mut journal else {
                let Some(refilled) =
                    self.runtime.block_on(stop.run_until_cancelled(self.refill(&mut writer)))
                else {
                    return Ok(());
                };
                refilled?;
                search.searcher.send_replace(Some(writer.searcher()));
                journal = Some(log.follow(writer.leaves(self.own_log)));
                continue;
            };

            let records = journal.next(BATCH_BYTES, IDLE)?;
            let commit_after = if records.is_empty() { COMMIT_WHEN_IDLE } else { COMMIT_WHEN_BUSY };
            uncommitted_bytes += records.iter().map(|record| record.payload.len()).sum::<usize>();
            writer.add(records.into_iter().filter_map(|record| indexed(record, self.own_log)).collect())?;
            writer.set_leaves(self.own_log, journal.leaf());
            let is_due = last_commit.elapsed() >= commit_after || uncommitted_bytes >= COMMIT_BYTES;
            if is_due && journal.leaf() > *log.indexed().borrow() {
                (last_commit, uncommitted_bytes) = (Instant::now(), 0);
                self.commit(&mut writer)?;
            }
            writer = self.purge(writer)?;
        }
        self.commit(&mut writer)
    }

    fn commit(&self, writer: &mut Writer) -> Result<(), Trouble> {
        writer.commit()?;
        self.collector.search.searcher.send_replace(Some(writer.searcher()));
        self.collector.log.set_indexed(writer.leaves(self.own_log));
        Ok(())
    }

    /// Carries out each purge whose leaves have all been added.
    fn purge(&self, mut writer: Writer) -> Result<Writer, Trouble> {
        let next = Place::new(self.own_log, writer.leaves(self.own_log));
        let end = Place::new(self.own_log, self.collector.log.accepted());
        let is_due = |purge: &mut super::Purge| {
            next == end
                || purge
                    .places
                    .last()
                    .is_none_or(|last| last.end().log() != self.own_log || *last.end() < next)
        };
        let due: Vec<_> = self.collector.search.purges.lock().extract_if(.., is_due).collect();
        for purge in due {
            writer = writer.purge(purge.places)?;
            self.commit(&mut writer)?;
            let _ = purge.done.send(());
        }
        Ok(writer)
    }

    /// Reads from ClickHouse what the index lacks and the journal may no longer have.
    async fn refill(&self, writer: &mut Writer) -> Result<(), Trouble> {
        let Collector { search, log, .. } = &*self.collector;
        for inherited in log.inherited() {
            let position = search.position(&inherited.id).unwrap_or_default();
            self.refill_log(writer, position, &inherited.id, inherited.tree.size()).await?;
        }
        // An empty index starts from the rows even if the journal has them: they reflect erasures first.
        let held = writer.leaves(self.own_log);
        if held == 0 || held < log.start() {
            let stored = *log.stored().borrow();
            self.refill_log(writer, self.own_log, log.id(), stored).await?;
        }
        Ok(())
    }

    async fn refill_log(
        &self,
        writer: &mut Writer,
        position: usize,
        log: &str,
        end: u64,
    ) -> Result<(), Trouble> {
        while writer.leaves(position) < end {
            let first = writer.leaves(position);
            let block_end = end.min((first + 1).next_multiple_of(LEAVES_PER_BLOCK));
            let sql = "SELECT ?fields FROM events WHERE log = ? AND leaf >= ? AND leaf < ?";
            let query = self.collector.store.client().query(sql).bind(log).bind(first).bind(block_end);
            let mut rows = query.fetch::<Row>()?;
            while let Some(row) = rows.next().await? {
                match Record::try_from(row) {
                    // One at a time, so that tantivy's limit on queued batches bounds the memory.
                    Ok(record) => writer.add(Vec::from_iter(indexed(record, position)))?,
                    Err(bad_row) => tracing::error!("left out of the search index: {bad_row}"),
                }
            }
            writer.set_leaves(position, block_end);
            writer.commit()?;
            self.collector.log.set_indexed(writer.leaves(self.own_log));
        }
        Ok(())
    }
}

/// `None` for an event whose payload was erased or has expired.
fn indexed(record: Record, log: usize) -> Option<TantivyDocument> {
    let (time, place) = (record.time, Place::new(log, record.leaf));
    (!record.payload.is_empty()).then(|| document(&record.into_event(), time, place))
}
