//! Moves events from journals to the sink. A record is released only after the sink has taken it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use backon::Retryable;
use bytes::Bytes;
use reach_connectors::backoff;
use reach_journal::{Error, Journal, Options, Reader};
use reach_schemas::{Event, EventKind, Status};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until, timeout};

use super::{Sink, SinkError};

const BATCH_BYTES: usize = 4 << 20;
/// The least time from one round to the next. Each costs an fsync at the collector, however few its events.
const MIN_ROUND_INTERVAL: Duration = Duration::from_millis(50);
/// After this long with nothing to send, what was delivered is deleted from the disk.
const IDLE: Duration = Duration::from_millis(500);
/// How often to look for what other processes have left.
const ADOPTION_PERIOD: Duration = Duration::from_millis(500);
/// A journal with no records is smaller than this, and one with an event is larger.
const EMPTY_JOURNAL_BYTES: u64 = 80;

pub(super) struct Delivery {
    journal: Arc<Journal>,
    root: PathBuf,
    sink: Arc<dyn Sink>,
    /// Keeps the background task and a flush from sending the same records. It holds the last round's reader,
    /// since a new one must find its place from the start of the segment.
    turn: Mutex<Option<Reader>>,
}

impl Delivery {
    pub(super) fn new(journal: Arc<Journal>, root: PathBuf, sink: Arc<dyn Sink>) -> Self {
        Self { journal, root, sink, turn: Mutex::new(None) }
    }

    pub(super) async fn run(&self) {
        let pauses =
            backoff(Duration::from_millis(100), 0).with_max_delay(Duration::from_secs(3)).without_max_times();
        let mut next_adoption = Instant::now();
        loop {
            let is_idle = timeout(IDLE, self.journal.wait_for(self.journal.start())).await.is_err();
            let next_round = Instant::now() + MIN_ROUND_INTERVAL;
            let adopts = next_adoption <= Instant::now();
            let mut has_failed = false;
            let warn_once = |error: &SinkError, _| {
                if !std::mem::replace(&mut has_failed, true) {
                    tracing::warn!("events wait in the spool, since they cannot be delivered: {error}");
                }
            };
            (|| self.round(is_idle, adopts)).retry(pauses).notify(warn_once).await.ok();
            if has_failed {
                tracing::info!("events are being delivered again");
            }
            if adopts {
                next_adoption = Instant::now() + ADOPTION_PERIOD;
            }
            sleep_until(next_round).await;
        }
    }

    pub(super) async fn flush(&self) -> Result<(), SinkError> {
        self.round(true, true).await
    }

    async fn round(&self, deletes: bool, adopts: bool) -> Result<(), SinkError> {
        let mut turn = self.turn.lock().await;
        *turn = Some(self.drain(&self.journal, turn.take(), deletes).await?);
        if adopts {
            let root = self.root.clone();
            for folder in blocking(move || Ok(journals_with_records(&root))).await? {
                // One at a time, so that a process that looks for a free journal finds few locked.
                let Some(orphan) = blocking(move || Ok(adopt(&folder))).await? else { continue };
                match self.drain(&orphan, None, true).await {
                    Ok(_) => {}
                    // It stays for the next round, and must not hold up this process's own events.
                    Err(error) => tracing::warn!("another process's events still wait: {error}"),
                }
            }
        }
        Ok(())
    }

    /// Sends what the journal holds now. With `deletes`, none of that stays on the disk.
    async fn drain(
        &self,
        journal: &Arc<Journal>,
        reader: Option<Reader>,
        deletes: bool,
    ) -> Result<Reader, SinkError> {
        if deletes && journal.oldest_on_disk() < journal.end() {
            journal.roll().await?;
        }
        let end = journal.durable_end();
        let mut reader = reader.unwrap_or_else(|| journal.reader(journal.start()));
        while reader.offset() < end {
            let is_collector = self.sink.is_collector();
            let lines;
            (reader, lines) = blocking(move || {
                let mut lines = Vec::new();
                for (_, record) in reader.read(BATCH_BYTES)?.iter() {
                    let worded = if is_collector { None } else { in_words(record) };
                    lines.extend_from_slice(worded.as_deref().unwrap_or(record));
                    lines.push(b'\n');
                }
                Ok((reader, lines))
            })
            .await?;
            self.send(lines.into()).await?;
            release(journal, reader.offset()).await?;
        }
        if deletes {
            release(journal, end).await?;
        }
        Ok(reader)
    }

    async fn send(&self, lines: Bytes) -> Result<(), SinkError> {
        let (mut batches, mut stubs) = (vec![lines], Vec::new());
        while let Some(batch) = batches.pop() {
            let lines = || batch.split_inclusive(|byte| *byte == b'\n');
            match self.sink.send(batch.clone()).await {
                Ok(reply) if reply.rejected.is_empty() => {}
                Ok(reply) => {
                    let lines: Vec<_> = lines().collect();
                    for rejection in reply.rejected {
                        let line = lines.get((rejection.line as usize).wrapping_sub(1));
                        stubs.extend(line.and_then(|line| stub(line, &rejection.error)));
                    }
                }
                Err(SinkError::TooLarge) => match lines().take(lines().count() / 2).map(<[u8]>::len).sum() {
                    0 => stubs.extend(stub(&batch, "it is too large")),
                    half => batches.extend([batch.slice(half..), batch.slice(..half)]),
                },
                Err(error) => return Err(error),
            }
        }
        for stubs in stubs.chunks(100) {
            self.sink.send(stubs.concat().into()).await?;
        }
        Ok(())
    }
}

fn parse(line: &[u8]) -> Option<Event> {
    Event::parse(std::str::from_utf8(line).ok()?).ok()
}

fn in_words(line: &[u8]) -> Option<Vec<u8>> {
    let mut event = parse(line).filter(|event| event.decision.is_some())?;
    event.put_decision_in_words();
    serde_json::to_vec(&event).ok()
}

/// Stands in for a rejected event, so that its number is no gap and its trace shows what is missing.
fn stub(line: &[u8], reason: &str) -> Option<String> {
    let lost = parse(line)?;
    let error = format!("The collector rejected the {} event of {}: {reason}", lost.kind, lost.tool);
    tracing::error!("{error}");
    let stub = Event {
        kind: EventKind::Span,
        status: Some(Status::Error),
        error: Some(error),
        time: lost.time,
        event_id: lost.event_id,
        source_id: lost.source_id,
        seq: lost.seq,
        ..Event::new(lost.trace_id, "reach.rejected_event")
    };
    Some(serde_json::to_string(&stub).ok()? + "\n")
}

fn journals_with_records(root: &Path) -> Vec<PathBuf> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let size =
        |folder: &Path| entries(folder).flat_map(|file| file.metadata()).map(|file| file.len()).sum::<u64>();
    entries(root).map(|entry| entry.path()).filter(|folder| size(folder) > EMPTY_JOURNAL_BYTES).collect()
}

/// `None` if a process has it open, or it is damaged.
fn adopt(folder: &Path) -> Option<Arc<Journal>> {
    match Journal::open(folder, Options::default()) {
        Ok(journal) => Some(Arc::new(journal)),
        Err(Error::Locked(_)) => None,
        Err(error) => {
            tracing::error!("another process's events cannot be read: {error}");
            None
        }
    }
}

async fn release(journal: &Arc<Journal>, offset: u64) -> Result<(), SinkError> {
    let journal = journal.clone();
    blocking(move || journal.release(offset)).await
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, SinkError> {
    Ok(tokio::task::spawn_blocking(work).await.map_err(SinkError::unavailable)??)
}
