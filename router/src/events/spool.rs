//! The way out for events: numbered, written to a disk spool, and delivered in batches.
//!
//! An event that has a number is never dropped. When the spool is full the router refuses new calls, and the
//! events of calls that were already running go in beyond its limit.
//!
//! The spool is a folder of journals, each locked by the process that writes it. A router that has a destination
//! also delivers every journal that is not locked. One that has none moves to another journal every second, so
//! that a server on the same folder can deliver its events while it runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reach_journal::{Error, Journal, Options};
use reach_schemas::Event;
use reach_schemas::ids::new_source_id;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::delivery::Delivery;
use super::sink::{Sink, SinkError};

/// Without its result.
const TYPICAL_EVENT_BYTES: usize = 1000;
const HAND_OVER_PERIOD: Duration = Duration::from_secs(1);

struct Head {
    journal: Arc<Journal>,
    next_seq: u64,
}

pub(crate) struct Spool {
    head: Arc<Mutex<Head>>,
    source_id: String,
    delivery: Option<Arc<Delivery>>,
    tasks: TaskTracker,
    stop: CancellationToken,
}

impl Spool {
    /// Takes the first journal under `root` that no other process has, with whatever is left in it.
    pub(crate) fn open(root: PathBuf, max_bytes: u64, sink: Option<Arc<dyn Sink>>) -> Result<Self, Error> {
        let journal = Arc::new(first_free_journal(&root, max_bytes)?);
        let delivery = sink.map(|sink| Arc::new(Delivery::new(journal.clone(), root.clone(), sink)));
        let head = Arc::new(Mutex::new(Head { journal, next_seq: 0 }));
        let (tasks, stop) = (TaskTracker::new(), CancellationToken::new());
        let (shared_head, shared_delivery) = (head.clone(), delivery.clone());
        tasks.spawn(stop.clone().run_until_cancelled_owned(async move {
            match shared_delivery {
                Some(delivery) => delivery.run().await,
                None => keep_handing_over(shared_head, root, max_bytes).await,
            }
        }));
        Ok(Self { head, source_id: new_source_id(), delivery, tasks, stop })
    }

    /// Fails when a new call could not be recorded.
    pub(crate) fn check_room(&self) -> Result<(), Error> {
        self.head.lock().journal.check_room()
    }

    /// Numbers an event that is already redacted and has no `source_id` or `seq`, and appends it.
    ///
    /// Returns its journal, and the offset after it. Call `check_room` before taking on the work.
    pub(crate) fn append(&self, event: &Event) -> (Arc<Journal>, u64) {
        let result_bytes = event.output_snapshot.as_ref().map_or(0, |result| result.get().len());
        let mut line = Vec::with_capacity(TYPICAL_EVENT_BYTES + result_bytes);
        // Neither can fail: an event's keys are strings, and a vector takes any write.
        serde_json::to_writer(&mut line, event).ok();
        line.pop();

        // The number is given under the lock, so the journal holds events in the order of their numbers.
        let mut head = self.head.lock();
        let mut digits = itoa::Buffer::new();
        let (source, seq) = (self.source_id.as_str(), digits.format(head.next_seq));
        let mut write = |parts: [&str; 5]| parts.iter().for_each(|part| line.extend(part.as_bytes()));
        if event.event_id.is_none() {
            write([r#","event_id":""#, source, "-", seq, "\""]);
        }
        write([r#","source_id":""#, source, r#"","seq":"#, seq, "}"]);
        head.next_seq += 1;
        (head.journal.clone(), head.journal.append_admitted([line]).end)
    }

    /// Delivers all that is waiting, in this journal and the unlocked ones, and deletes it from the disk.
    pub(crate) async fn flush(&self) -> Result<(), SinkError> {
        let journal = self.head.lock().journal.clone();
        journal.sync().await?;
        match &self.delivery {
            Some(delivery) => delivery.flush().await,
            None => Ok(()),
        }
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.head.lock().journal.bytes()
    }

    /// Ends the background tasks.
    pub(crate) async fn close(&self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

async fn keep_handing_over(head: Arc<Mutex<Head>>, root: PathBuf, max_bytes: u64) {
    let mut handed_over = 0;
    loop {
        tokio::time::sleep(HAND_OVER_PERIOD).await;
        let (journal, next_seq) = {
            let head = head.lock();
            (head.journal.clone(), head.next_seq)
        };
        // A full journal is let go too, or no server could ever empty it.
        if next_seq == handed_over && journal.check_room().is_ok() {
            continue;
        }
        handed_over = next_seq;
        let (head, root) = (head.clone(), root.clone());
        let moving = tokio::task::spawn_blocking(move || {
            let next = Arc::new(first_free_journal(&root, max_bytes)?);
            head.lock().journal = next;
            // The last handle writes what is still in memory and unlocks, which must not hold up a call.
            drop(journal);
            Ok::<_, Error>(())
        });
        if let Ok(Err(error)) = moving.await {
            tracing::warn!("events stay with this process until it ends: {error}");
        }
    }
}

fn first_free_journal(root: &Path, max_bytes: u64) -> Result<Journal, Error> {
    // A segment is freed whole, so a small spool needs small segments.
    let segment_bytes = Options::default().segment_bytes.min(max_bytes / 8);
    let options = Options { max_bytes, segment_bytes, ..Options::default() };
    let mut slot = 0_u32;
    loop {
        match Journal::open(root.join(slot.to_string()), options) {
            Err(Error::Locked(_)) => slot += 1,
            opened => return opened,
        }
    }
}
