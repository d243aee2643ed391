//! This collector's log: the journal of accepted events, and the Merkle tree over them.
//!
//! - A record's offset in the journal is its leaf. Both are given under one lock, with a time of receipt
//!   that never decreases.
//! - Nothing is acknowledged, signed or followed before it is fsynced.
//! - A segment is deleted only when ClickHouse and the saved tree both cover it. The other followers can read
//!   ClickHouse instead, so they keep a segment only while the journal has room to spare.

mod follow;
mod pending;
mod release;
mod resends;
mod state;

use std::io;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use reach_journal::{Journal, Options};
use reach_ledger::{DecodeError, Draft, Sender, Tree};
use reach_schemas::{Event, Timestamp};
use tokio::sync::watch;

pub(crate) use follow::LogReader;
use pending::Pending;
pub(crate) use pending::PendingTrace;
use resends::Window;
pub(crate) use resends::{KeyedDraft, RESEND_WINDOW, ResendKey};
pub(crate) use state::{Inherited, SavedState};

use crate::error_code::ErrorCode;

const KEPT_BUFFER_BYTES: usize = 1 << 20;

/// Why the log cannot be opened, read or written.
#[derive(Debug, thiserror::Error)]
pub enum LogError {
    /// The journal refused, or is damaged.
    #[error("{0}{advice}", advice = advice(.0))]
    Journal(#[from] reach_journal::Error),
    /// A record passed its checksum and yet cannot be read.
    #[error(transparent)]
    Record(#[from] DecodeError),
    /// The saved state cannot be read or written.
    #[error("cannot use {}: {cause}", path.display())]
    State {
        /// Its file.
        path: PathBuf,
        /// Why.
        cause: io::Error,
    },
    /// A later release wrote the data folder.
    #[error(
        "the data folder has stored format {0}, and this release reads formats up to {known}. Upgrade reach; \
         nothing was changed",
        known = state::FORMAT
    )]
    NewerFormat(u32),
    /// The journal and the saved state are not of one log.
    #[error("the journal in {} lacks events that were acknowledged, or belongs to another log{RECOVERY_ADVICE}", .0.display())]
    Mismatch(PathBuf),
}

impl LogError {
    pub(crate) fn code(&self) -> ErrorCode {
        match self {
            Self::Journal(reach_journal::Error::Full(_)) => ErrorCode::JournalFull,
            Self::Journal(reach_journal::Error::Busy) => ErrorCode::Overloaded,
            _ => ErrorCode::JournalFailing,
        }
    }
}

const RECOVERY_ADVICE: &str = ". Nothing was skipped. Put back a good copy, or move the `log` folder aside to begin a \
    new log: what ClickHouse already holds is kept";

fn advice(error: &reach_journal::Error) -> &'static str {
    match error {
        reach_journal::Error::Damaged { .. } => RECOVERY_ADVICE,
        _ => "",
    }
}

pub(crate) struct Log {
    id: String,
    inherited: Vec<Inherited>,
    folder: PathBuf,
    journal: Journal,
    max_journal_bytes: u64,
    runtime: tokio::runtime::Handle,
    accepted_at_start: u64,
    head: Mutex<Head>,
    saved: Mutex<SavedState>,
    stored: watch::Sender<u64>,
    indexed: watch::Sender<u64>,
    /// The highest count of stored leaves that anyone has waited for.
    wanted: watch::Sender<u64>,
    folded: watch::Sender<u64>,
    fold_wanted: watch::Sender<u64>,
    insert_failure: Mutex<Option<String>>,
}

struct Head {
    tree: Tree,
    last_receipt: Timestamp,
    window: Window,
    pending: Pending,
    /// Room for the records on their way to the journal.
    encoded: Vec<u8>,
}

/// What became of some drafts.
pub(crate) struct Appended {
    /// Of those that were no resends.
    pub(crate) leaves: std::ops::Range<u64>,
    /// The thread and position of the last draft, if it was stored with messages.
    pub(crate) place_of_last: Option<(u64, u32)>,
}

impl Appended {
    pub(crate) fn count(&self) -> u64 {
        self.leaves.end - self.leaves.start
    }
}

impl Log {
    /// Opens the log of a data folder, or begins one. Blocks.
    pub(crate) fn open(data_dir: &Path, max_journal_bytes: u64) -> Result<Self, LogError> {
        let folder = data_dir.join("log");
        let saved = SavedState::load(&folder)?;
        let options = Options { max_bytes: max_journal_bytes, ..Options::default() };
        let journal = Journal::open(folder.join("journal"), options)?;
        let saved = match saved {
            Some(saved) if (journal.start()..=journal.end()).contains(&saved.tree.size()) => {
                saved.upgrade(&folder)?
            }
            None if journal.end() == 0 => SavedState::begin(&folder, Vec::new())?,
            _ => return Err(LogError::Mismatch(folder)),
        };
        let head = Head {
            tree: saved.tree.clone(),
            last_receipt: saved.last_receipt,
            window: Window::default(),
            pending: Pending::new(journal.end()),
            encoded: Vec::new(),
        };
        let log = Self {
            id: saved.id.clone(),
            inherited: saved.inherited.clone(),
            accepted_at_start: journal.end(),
            head: Mutex::new(head),
            stored: watch::Sender::new(saved.stored.max(journal.start())),
            indexed: watch::Sender::new(journal.start()),
            wanted: watch::Sender::new(0),
            folded: watch::Sender::new(0),
            fold_wanted: watch::Sender::new(0),
            saved: Mutex::new(saved),
            insert_failure: Mutex::new(None),
            runtime: tokio::runtime::Handle::current(),
            folder,
            journal,
            max_journal_bytes,
        };
        log.replay()?;
        Ok(log)
    }

    /// Brings the tree up to the journal's end, and notes the latest events in case they are sent again.
    fn replay(&self) -> Result<(), LogError> {
        let mut head = self.head.lock();
        let window_start = self.journal.end().saturating_sub(RESEND_WINDOW as u64).max(self.journal.start());
        let mut reader = self.follow(window_start.min(head.tree.size()));
        while reader.leaf() < self.journal.end() {
            for record in reader.read(4 << 20)? {
                if record.log != self.id {
                    return Err(LogError::Mismatch(self.folder.clone()));
                }
                if record.leaf == head.tree.size() {
                    head.tree.push(record.hash);
                    head.last_receipt = record.received_at;
                }
                head.window.recall(resends::key_of(&record));
            }
        }
        Ok(())
    }

    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    /// The logs that came with a restored backup. They take no more leaves, and ClickHouse has them whole.
    pub(crate) fn inherited(&self) -> &[Inherited] {
        &self.inherited
    }

    /// Refuses when the journal is full or cannot be written. Ask once for each request, before any work.
    pub(crate) fn check_room(&self) -> Result<(), LogError> {
        self.check_room_with(0)
    }

    /// The same for a sender that may go so far beyond the journal's limit.
    pub(crate) fn check_room_with(&self, spare_bytes: u64) -> Result<(), LogError> {
        Ok(self.journal.check_room_with(spare_bytes)?)
    }

    /// Gives each draft that is no resend its leaf, as received `now` or as soon after as keeps the order. Then
    /// [`Self::sync`], also if all were resends: their originals may not be on disk yet.
    pub(crate) fn append(&self, drafts: impl IntoIterator<Item = KeyedDraft>, now: Timestamp) -> Appended {
        let mut head = self.head.lock();
        let Head { tree, last_receipt, window, pending, encoded } = &mut *head;
        *last_receipt = now.max(*last_receipt);
        let (mut ends, mut place_of_last) = (vec![0], None);
        for keyed in drafts {
            place_of_last = None;
            let Some(draft) = window.admit(keyed) else { continue };
            let record = draft.place(&self.id, tree.size(), *last_receipt);
            tree.push(record.hash);
            pending.note(&record);
            record.encode(encoded);
            ends.push(encoded.len());
            place_of_last = record.messages.map(|messages| (messages.thread, messages.position));
        }
        let leaves = self
            .journal
            .append_admitted(ends.array_windows().filter_map(|&[start, end]| encoded.get(start..end)));
        encoded.clear();
        encoded.shrink_to(KEPT_BUFFER_BYTES);
        Appended { leaves, place_of_last }
    }

    /// Writes the collector's own records, and returns how many leaves the log has once they are on disk.
    ///
    /// They are not redacted, since an operator's pattern could spoil a list of leaves.
    pub(crate) async fn record(&self, events: Vec<Event>) -> Result<u64, LogError> {
        self.check_room()?;
        let drafts =
            Vec::from_iter(events.into_iter().map(|event| Draft::new(event, Sender::COLLECTOR).into()));
        self.append(drafts, Timestamp::now());
        self.sync().await?;
        Ok(self.accepted())
    }

    /// Returns when all that was appended is on disk.
    pub(crate) async fn sync(&self) -> Result<(), LogError> {
        Ok(self.journal.sync().await?)
    }

    /// The tree of every leaf so far, once they are all on disk, so it may be signed.
    pub(crate) async fn tree(&self) -> Result<Tree, LogError> {
        let tree = self.head.lock().tree.clone();
        self.sync().await.map(|()| tree)
    }

    /// Now, and how many leaves there are. Every later leaf is received after this time.
    pub(crate) fn snapshot(&self) -> (Timestamp, u64) {
        let mut head = self.head.lock();
        let now = head.last_receipt.max(Timestamp::now());
        head.last_receipt = now.checked_add(std::time::Duration::from_nanos(1)).unwrap_or(now);
        (now, head.tree.size())
    }

    /// Adds stored events to those whose resends are dropped.
    pub(crate) fn recall(&self, keys: Vec<ResendKey>) {
        let mut head = self.head.lock();
        keys.into_iter().for_each(|key| head.window.recall(Some(key)));
    }

    /// How many leaves are on disk.
    pub(crate) fn accepted(&self) -> u64 {
        self.journal.durable_end()
    }

    /// A count of leaves that covers the events of this trace that `actions` does not reflect yet.
    pub(crate) fn end_of_trace(&self, trace_id: &str) -> u64 {
        self.head.lock().pending.end_of(trace_id)
    }

    /// A count of leaves that covers every event of every trace, and so leaves out the latest admin events.
    pub(crate) fn end_of_traces(&self) -> u64 {
        self.head.lock().pending.end
    }

    /// The traces with such events, and a count of leaves among which any other trace may have some.
    pub(crate) fn pending_traces(&self) -> (Vec<(String, PendingTrace)>, u64) {
        let pending = &self.head.lock().pending;
        (pending.traces.iter().map(|(id, trace)| (id.clone(), trace.clone())).collect(), pending.unknown)
    }

    pub(crate) fn accepted_at_start(&self) -> u64 {
        self.accepted_at_start
    }

    pub(crate) fn journal_bytes(&self) -> u64 {
        self.journal.bytes()
    }
}
