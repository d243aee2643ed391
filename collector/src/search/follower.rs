//! The thread that writes the index: from the journal as events arrive, and from ClickHouse to rebuild.
//!
//! After any failure it drops what was not committed and opens the index again, so there is one way to recover.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use reach_ledger::Record;
use reach_schemas::Timestamp;
use reach_schemas::time::is_dated_ahead;
use tantivy::TantivyError;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::Search;
use super::layout::RowId;
use super::writer::Writer;
use crate::log::LogError;
use crate::store::{LEAVES_PER_BLOCK, Row};
use crate::tasks::Tasks;

const BATCH_BYTES: usize = 512 << 10;
/// Each commit costs a dozen fsyncs and makes a segment, so events gather between these two ages.
const COMMIT_WHEN_IDLE: Duration = Duration::from_millis(250);
const COMMIT_WHEN_BUSY: Duration = Duration::from_secs(1);
/// An index that is behind anyway gathers for as long as it lags, up to this: large segments cost less an event.
const COMMIT_WHEN_BEHIND: Duration = Duration::from_secs(5);
#[cfg(target_os = "linux")]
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
        // When cores are short, calls, acknowledgements and queries go first, and the journal holds the rest.
        // Only Linux sets this by thread; tantivy's threads inherit it.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::nice(NICENESS);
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
    fn run(self, mut opened: Result<Writer, IndexError>) {
        let mut last_failure = String::new();
        while let Err(failure) = opened.and_then(|writer| self.follow(writer)) {
            if failure.to_string() != last_failure {
                tracing::error!("the search index is stalled, and will try again: {failure}");
                last_failure = failure.to_string();
            }
            self.search.purges.lock().clear();
            if self
                .runtime
                .block_on(self.stop.run_until_cancelled(async { tokio::time::sleep(RETRY).await }))
                .is_none()
            {
                break;
            }
            opened = self.open();
        }
        self.search.purges.lock().clear();
    }

    fn open(&self) -> Result<Writer, IndexError> {
        let accepted = self.search.log.accepted();
        match Writer::open(&self.folder, &self.search.logs) {
            Ok(writer) if writer.leaves(self.own_log) > accepted => {
                drop(writer);
                self.replace("it is ahead of the log")
            }
            Ok(writer) if self.holds_future_times(&writer) => {
                drop(writer);
                self.replace("it lists events by times that are still in the future")
            }
            Ok(writer) => {
                self.search.log.set_indexed(writer.leaves(self.own_log));
                Ok(writer)
            }
            Err(error @ TantivyError::LockFailure(..)) => Err(error.into()),
            Err(error) => self.replace(&error.to_string()),
        }
    }

    /// Whether the index orders some event by a time in the future, as one from a format-1 folder may.
    fn holds_future_times(&self, writer: &Writer) -> bool {
        let now = crate::actions::nanos(self.search.log.snapshot().0);
        let latest = super::collect::latest_time(&writer.searcher()).ok().flatten();
        latest.is_some_and(|time| is_dated_ahead(time.saturating_mul(1000), now))
    }

    fn replace(&self, cause: &str) -> Result<Writer, IndexError> {
        let (search, log) = (&self.search, &self.search.log);
        if log.accepted() > 0 {
            tracing::warn!("rebuilding the search index from ClickHouse: {cause}");
        }
        search.searcher.send_replace(None);
        log.set_indexed(0);
        Ok(Writer::create(&self.folder, &search.logs)?)
    }

    /// Returns when the collector stops.
    fn follow(&self, mut writer: Writer) -> Result<(), IndexError> {
        let (search, log, stop) = (&self.search, &self.search.log, &self.stop);
        let mut journal = None;
        let mut last_commit = Instant::now();
        while !stop.is_cancelled() {
            if search.is_suspect.swap(false, Ordering::Relaxed) {
                writer.recheck()?;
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
            let commit_after = records.last().map_or(COMMIT_WHEN_IDLE, |last| {
                let lag = last.received_at.duration_until(Timestamp::now()).unsigned_abs();
                lag.clamp(COMMIT_WHEN_BUSY, COMMIT_WHEN_BEHIND)
            });
            records.into_iter().try_for_each(|record| add(&mut writer, record, self.own_log))?;
            writer.set_leaves(self.own_log, journal.leaf());
            if last_commit.elapsed() >= commit_after && journal.leaf() > *log.indexed().borrow() {
                last_commit = Instant::now();
                self.commit(&mut writer)?;
            }
            writer = self.purge(writer)?;
        }
        self.commit(&mut writer)
    }

    fn commit(&self, writer: &mut Writer) -> Result<(), IndexError> {
        writer.commit()?;
        self.search.searcher.send_replace(Some(writer.searcher()));
        self.search.log.set_indexed(writer.leaves(self.own_log));
        Ok(())
    }

    /// Carries out each purge whose leaves have all been added.
    fn purge(&self, mut writer: Writer) -> Result<Writer, IndexError> {
        let next = RowId::new(self.own_log, writer.leaves(self.own_log));
        let end = RowId::new(self.own_log, self.search.log.accepted());
        let is_due = |purge: &mut super::Purge| {
            next == end
                || purge
                    .row_ids
                    .last()
                    .is_none_or(|last| last.end().log() != self.own_log || *last.end() < next)
        };
        let due: Vec<_> = self.search.purges.lock().extract_if(.., is_due).collect();
        for purge in due {
            writer = writer.purge(purge.row_ids)?;
            self.commit(&mut writer)?;
            let _ = purge.done.send(());
        }
        Ok(writer)
    }

    /// Reads from ClickHouse what the index lacks and the journal may no longer have.
    async fn refill(&self, writer: &mut Writer) -> Result<(), IndexError> {
        let (search, log) = (&self.search, &self.search.log);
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
    ) -> Result<(), IndexError> {
        while writer.leaves(position) < end {
            let first = writer.leaves(position);
            let block_end = end.min((first + 1).next_multiple_of(LEAVES_PER_BLOCK));
            let sql = "SELECT ?fields FROM events WHERE log = ? AND leaf >= ? AND leaf < ?";
            let query = self.search.store.client().query(sql).bind(log).bind(first).bind(block_end);
            let mut rows = query.fetch::<Row>()?;
            while let Some(row) = rows.next().await? {
                match Record::try_from(row) {
                    Ok(record) => add(writer, record, position)?,
                    Err(bad_row) => tracing::error!("left out of the search index: {bad_row}"),
                }
            }
            writer.set_leaves(position, block_end);
            writer.commit()?;
            self.search.log.set_indexed(writer.leaves(self.own_log));
        }
        Ok(())
    }
}

/// Leaves out an event whose payload was erased or has expired.
fn add(writer: &mut Writer, mut record: Record, log: usize) -> tantivy::Result<()> {
    // The index can only drop whole events, and an approver is erased while the rest of the event stays.
    record.approver.clear();
    let (time, row_id) = (record.listed_at(), RowId::new(log, record.leaf));
    if record.payload.is_empty() { Ok(()) } else { writer.add(&record.into_event(), time, row_id) }
}
