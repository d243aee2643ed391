//! The thread that writes the index: from the journal as events arrive, and from ClickHouse when the journal
//! no longer has them.
//!
//! After any failure it drops what was not committed and opens the index again, so there is one way to recover.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use reach_ledger::Record;
use reach_schemas::Timestamp;
use tantivy::TantivyError;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::Search;
use super::layout::RowId;
use super::rows::searchable;
use super::splits::Splits;
use crate::log::{LogError, LogReader};
use crate::store::threads::HAS_MESSAGES;
use crate::store::{LEAVES_PER_BLOCK, Row};
use crate::tasks::Tasks;

const BATCH_BYTES: usize = 512 << 10;
/// Each commit costs a dozen fsyncs and makes a segment, so events gather between these two ages.
const COMMIT_WHEN_IDLE: Duration = Duration::from_millis(250);
const COMMIT_WHEN_BUSY: Duration = Duration::from_secs(1);
/// An index that is behind anyway gathers for as long as it lags, up to this: large segments cost less an event.
const COMMIT_WHEN_BEHIND: Duration = Duration::from_secs(5);
const NICENESS: i32 = 5;
const IDLE: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
enum IndexError {
    #[error(transparent)]
    Index(#[from] TantivyError),
    #[error(transparent)]
    Log(#[from] LogError),
    #[error("cannot read ClickHouse: {0}")]
    Store(#[from] clickhouse::error::Error),
}

/// Opens the index before it returns, so that `/api/stats` never counts what a lost index once held.
pub(crate) async fn start(search: &Arc<Search>, folder: PathBuf, tasks: &Tasks) {
    let own_log = search.position(search.log.id()).unwrap_or_default();

    let follower = Follower {
        search: search.clone(),
        stop: tasks.stop.clone(),
        runtime: Handle::current(),
        folder,
        own_log,
    };
    let (running, (is_open, opening)) = (tasks.tracker.token(), oneshot::channel());
    let spawned = std::thread::Builder::new().name("index".into()).spawn(move || {
        let _running = running;
        crate::cpu::yield_to_requests(NICENESS);
        let opened = follower.open();
        let _ = is_open.send(());
        follower.run(opened);
    });
    if let Err(error) = spawned {
        tracing::error!("cannot start the search index: {error}");
    }
    let _ = opening.await;
}

struct Follower {
    search: Arc<Search>,
    stop: CancellationToken,
    runtime: Handle,
    folder: PathBuf,
    own_log: usize,
}

impl Follower {
    fn run(self, mut opened: Result<Splits, IndexError>) {
        let mut last_failure = String::new();
        while let Err(failure) = opened.and_then(|splits| self.follow(splits)) {
            if failure.to_string() != last_failure {
                tracing::error!("the search index is stalled, and will try again: {failure}");
                last_failure = failure.to_string();
            }
            self.search.purges.lock().clear();
            if self.unless_stopped(async { tokio::time::sleep(RETRY).await }).is_none() {
                break;
            }
            opened = self.open();
        }
        self.search.purges.lock().clear();
    }

    fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.runtime.block_on(self.stop.run_until_cancelled(work))
    }

    fn open(&self) -> Result<Splits, IndexError> {
        let splits = Splits::open(self.folder.clone(), &self.sizes_of_logs())?;
        let indexed = splits.first_missing(self.own_log).start;
        let log = &self.search.log;
        let lacks_a_split =
            indexed < log.accepted() && !splits.has_split_of(RowId::new(self.own_log, indexed));
        if lacks_a_split || indexed < *log.indexed().borrow() {
            self.begin_rebuilding(&splits, "a part of it is missing, or is of another version");
        }
        log.set_indexed(indexed);
        Ok(splits)
    }

    /// In the order of [`Search::logs`].
    fn sizes_of_logs(&self) -> Vec<(String, u64)> {
        let log = &self.search.log;
        let inherited = |id: &String| log.inherited().iter().find(|it| it.id == *id).map(|it| it.tree.size());
        self.search.logs.iter().map(|id| (id.clone(), inherited(id).unwrap_or(log.accepted()))).collect()
    }

    fn begin_rebuilding(&self, splits: &Splits, cause: &str) {
        tracing::warn!("rebuilding the search index from ClickHouse: {cause}");
        self.search.catalog.send_replace(None);
        self.search.log.set_indexed(splits.first_missing(self.own_log).start);
    }

    /// Returns when the collector stops.
    fn follow(&self, mut splits: Splits) -> Result<(), IndexError> {
        let (search, log) = (&self.search, &self.search.log);
        let mut journal: Option<LogReader> = None;
        let mut last_commit = Instant::now();
        while !self.stop.is_cancelled() {
            if search.is_suspect.swap(false, Ordering::Relaxed) {
                splits.recheck();
            }
            if let Some(damage) = splits.check_some()? {
                self.begin_rebuilding(&splits, &damage.to_string());
                journal = None;
                continue;
            }
            let Some(reader) = journal.as_mut().filter(|reader| reader.leaf() >= log.start()) else {
                splits.commit()?;
                let Some(refilled) = self.unless_stopped(self.refill(&mut splits)) else { return Ok(()) };
                refilled?;
                self.publish(&splits);
                journal = Some(log.follow(splits.first_missing(self.own_log).start));
                continue;
            };

            let records = match reader.next(BATCH_BYTES, IDLE) {
                Err(_) if reader.leaf() < log.start() => continue,
                records => records?,
            };
            let commit_after = records.last().map_or(COMMIT_WHEN_IDLE, |last| {
                let lag = last.received_at.duration_until(Timestamp::now()).unsigned_abs();
                lag.clamp(COMMIT_WHEN_BUSY, COMMIT_WHEN_BEHIND)
            });
            for record in records {
                let row_id = RowId::new(self.own_log, record.leaf);
                add(&mut splits, record, self.own_log)?;
                splits.advance(row_id)?;
            }
            if last_commit.elapsed() >= commit_after && reader.leaf() > *log.indexed().borrow() {
                last_commit = Instant::now();
                splits.commit()?;
                self.publish(&splits);
            }
            if splits.keep_merging()? {
                self.publish(&splits);
            }
            splits.close_unused();
            self.purge(&mut splits, reader.leaf())?;
        }
        splits.commit()?;
        log.set_indexed(splits.first_missing(self.own_log).start);
        Ok(())
    }

    fn publish(&self, splits: &Splits) {
        self.search.catalog.send_replace(Some(splits.catalog()));
        self.search.log.set_indexed(splits.first_missing(self.own_log).start);
    }

    /// Carries out each purge whose leaves have all been added. `next_leaf` is the first of this log that has not.
    fn purge(&self, splits: &mut Splits, next_leaf: u64) -> Result<(), IndexError> {
        let has_caught_up = next_leaf == self.search.log.accepted();
        let is_added = |row_id: &RowId| row_id.log() != self.own_log || row_id.leaf() < next_leaf;
        let is_due = |purge: &mut super::Purge| {
            has_caught_up || purge.row_ids.last().is_none_or(|last| is_added(last.end()))
        };
        let due: Vec<_> = self.search.purges.lock().extract_if(.., is_due).collect();
        for purge in due {
            splits.purge(purge.row_ids.as_slice().into())?;
            let Some(added) = self.unless_stopped(self.add_kept_messages(splits, &purge.row_ids)) else {
                break;
            };
            added?;
            self.publish(splits);
            let _ = purge.done.send(());
        }
        Ok(())
    }

    /// Adds again those of the purged rows that keep their messages for later turns. All are of one log.
    async fn add_kept_messages(
        &self,
        splits: &mut Splits,
        purged: &[RangeInclusive<RowId>],
    ) -> Result<(), IndexError> {
        let (Some(first), Some(last)) = (purged.first(), purged.last()) else { return Ok(()) };
        let (first, last) = (*first.start(), *last.end());
        let sql = format!(
            "SELECT ?fields FROM events
             WHERE log = ? AND leaf BETWEEN ? AND ? AND {HAS_MESSAGES} AND length(payload_seal) != 16"
        );
        let query = self.search.store.client().query(&sql).bind(self.search.log_of(first));
        let mut rows = query.bind(first.leaf()).bind(last.leaf()).fetch::<Row>()?;
        while let Some(row) = rows.next().await? {
            if RowId::new(first.log(), row.leaf).is_among(purged) {
                add_row(splits, row, first.log())?;
            }
        }
        Ok(splits.commit()?)
    }

    /// Reads from ClickHouse what the index lacks and the journal may no longer have.
    async fn refill(&self, splits: &mut Splits) -> Result<(), IndexError> {
        let (search, log) = (&self.search, &self.search.log);
        for inherited in log.inherited() {
            let position = search.position(&inherited.id).unwrap_or_default();
            self.refill_log(splits, position, &inherited.id, inherited.tree.size()).await?;
        }
        // A lost split starts from the rows even if the journal has them: they reflect erasures first.
        let missing = splits.first_missing(self.own_log).start;
        if missing < log.start() || !splits.has_split_of(RowId::new(self.own_log, missing)) {
            let stored = *log.stored().borrow();
            self.refill_log(splits, self.own_log, log.id(), stored).await?;
        }
        Ok(splits.delete_after_gap(self.own_log)?)
    }

    async fn refill_log(
        &self,
        splits: &mut Splits,
        position: usize,
        log: &str,
        end: u64,
    ) -> Result<(), IndexError> {
        while let missing = splits.first_missing(position)
            && missing.start < end
        {
            let block_end = end.min(missing.end).min((missing.start + 1).next_multiple_of(LEAVES_PER_BLOCK));
            let sql = "SELECT ?fields FROM events WHERE log = ? AND leaf >= ? AND leaf < ?";
            let query = self.search.store.client().query(sql).bind(log).bind(missing.start).bind(block_end);
            let mut rows = query.fetch::<Row>()?;
            while let Some(row) = rows.next().await? {
                add_row(splits, row, position)?;
            }
            splits.advance(RowId::new(position, block_end - 1))?;
            splits.commit()?;
            self.search.log.set_indexed(splits.first_missing(self.own_log).start);
        }
        Ok(())
    }
}

fn add_row(splits: &mut Splits, row: Row, log: usize) -> tantivy::Result<()> {
    let record =
        Record::try_from(row).inspect_err(|bad| tracing::error!("left out of the search index: {bad}"));
    record.map_or(Ok(()), |record| add(splits, record, log))
}

fn add(splits: &mut Splits, record: Record, log: usize) -> tantivy::Result<()> {
    let (time, row_id) = (record.listed_at().as_microsecond(), RowId::new(log, record.leaf));
    searchable(record).map_or(Ok(()), |event| splits.add(&event, time, row_id))
}
