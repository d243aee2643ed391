//! The journal's handle: it opens the folder, appends, syncs and releases.

use std::fs::{self, File, TryLockError};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::{Condvar, Mutex};
use reach_schemas::private_files::create_private_folder;
use tokio::sync::watch;

use crate::segment::{self, PREAMBLE_BYTES, Segment};
use crate::shared::{Options, Progress, Shared, State};
use crate::writer::Writer;
use crate::{Error, Reader, frame};

/// Holds the offset last given to [`Journal::release`].
const RELEASED_FILE: &str = "released";
/// Once this much is waiting, it is written without waiting for more.
const FULL_GROUP_BYTES: usize = 1 << 20;

/// An open journal. Dropping it writes what is still in memory.
pub struct Journal {
    shared: Arc<Shared>,
    writer: Option<JoinHandle<()>>,
    releasing: Mutex<()>,
    _lock: File,
}

impl Journal {
    /// Opens the journal in a folder, or begins one, and keeps other processes out of it.
    pub fn open(folder: impl AsRef<Path>, options: Options) -> Result<Self, Error> {
        let folder = folder.as_ref();
        let lock = lock_folder(folder)?;
        let mut segments = segment::list(folder).map_err(Error::at(folder))?;
        let (file, end) = match segments.last_mut() {
            Some(last) => segment::recover(folder, last)?,
            None => {
                segments.push(Segment { first: 0, bytes: PREAMBLE_BYTES });
                (segment::create(folder, 0).map_err(Error::at(folder))?, 0)
            }
        };
        let oldest = segments.first().map_or(0, |segment| segment.first);
        let active = segments.last().copied().unwrap_or(Segment { first: 0, bytes: PREAMBLE_BYTES });
        // The mark is never fsynced: without it, records are only delivered again.
        let released = fs::read_to_string(folder.join(RELEASED_FILE)).ok().and_then(|text| text.parse().ok());
        let state = State {
            start: released.filter(|mark| (oldest..=end).contains(mark)).unwrap_or(oldest),
            end,
            disk_bytes: segments.iter().map(|segment| segment.bytes).sum(),
            segments: segments.into(),
            ..State::default()
        };
        let shared = Arc::new(Shared {
            folder: folder.into(),
            options,
            state: Mutex::new(state),
            wake_writer: Condvar::new(),
            progress: watch::Sender::new(Progress {
                durable_end: end,
                active_first: active.first,
                failure: None,
            }),
        });
        let writer = Writer { shared: shared.clone(), file, active, end };
        let thread = std::thread::Builder::new().name("journal".into()).spawn(|| writer.run());
        let writer = Some(thread.map_err(Error::at(folder))?);
        Ok(Self { shared, writer, releasing: Mutex::new(()), _lock: lock })
    }

    /// Adds a record and returns its offset, without waiting: it reaches the disk within milliseconds.
    pub fn append(&self, record: &[u8]) -> Result<u64, Error> {
        self.append_all([record]).map(|offsets| offsets.start)
    }

    /// Adds records side by side, all or none, and returns their offsets, without waiting.
    pub fn append_all(&self, records: impl IntoIterator<Item: AsRef<[u8]>>) -> Result<Range<u64>, Error> {
        let mut state = self.shared.state.lock();
        self.check_room_in(&state, 0)?;
        Ok(self.push(&mut state, records))
    }

    /// Adds records whatever the limits say, for work that passed [`check_room`](Self::check_room) as a
    /// whole and must not be refused halfway. The caller bounds how much such work there is.
    pub fn append_admitted(&self, records: impl IntoIterator<Item: AsRef<[u8]>>) -> Range<u64> {
        self.push(&mut self.shared.state.lock(), records)
    }

    fn push(&self, state: &mut State, records: impl IntoIterator<Item: AsRef<[u8]>>) -> Range<u64> {
        let (first, was_idle) = (state.end, state.pending.is_empty());
        for record in records {
            frame::push_record(&mut state.pending, record.as_ref());
            state.end += 1;
        }
        let is_full_group = !state.urgent && state.pending.len() >= FULL_GROUP_BYTES;
        state.urgent |= is_full_group;
        if was_idle || is_full_group {
            self.shared.wake_writer.notify_one();
        }
        first..state.end
    }

    /// Fails as an append would now, so that a caller can refuse work before doing it.
    pub fn check_room(&self) -> Result<(), Error> {
        self.check_room_with(0)
    }

    /// The same for a caller that may go so far beyond the limit on size.
    pub fn check_room_with(&self, spare_bytes: u64) -> Result<(), Error> {
        self.check_room_in(&self.shared.state.lock(), spare_bytes)
    }

    fn check_room_in(&self, state: &State, spare_bytes: u64) -> Result<(), Error> {
        let bytes = state.disk_bytes + state.pending.len() as u64;
        match &state.failure {
            Some(cause) => Err(Error::Failing(cause.clone())),
            None if bytes >= self.shared.options.max_bytes.saturating_add(spare_bytes) => {
                Err(Error::Full(bytes))
            }
            None if state.pending.len() >= self.shared.options.max_pending_bytes => Err(Error::Busy),
            None => Ok(()),
        }
    }

    /// Returns when all that was appended before the call is on disk. Callers share one fsync.
    ///
    /// After an error the records may still reach the disk, once it takes writes again.
    pub async fn sync(&self) -> Result<(), Error> {
        let end = self.hurry(false);
        self.until(|progress| progress.durable_end >= end).await
    }

    /// Ends the segment being written, so that [`release`](Self::release) can delete every record so far.
    pub async fn roll(&self) -> Result<(), Error> {
        let end = self.hurry(true);
        self.until(|progress| progress.active_first >= end).await
    }

    fn hurry(&self, roll: bool) -> u64 {
        let mut state = self.shared.state.lock();
        if roll || !state.pending.is_empty() {
            state.urgent = true;
            state.roll_wanted |= roll;
            self.shared.wake_writer.notify_one();
        }
        state.end
    }

    async fn until(&self, is_done: impl Fn(&Progress) -> bool) -> Result<(), Error> {
        let mut updates = self.shared.progress.subscribe();
        match updates.wait_for(|progress| is_done(progress) || progress.failure.is_some()).await {
            Ok(progress) if is_done(&progress) => Ok(()),
            Ok(progress) => Err(Error::Failing(progress.failure.clone().unwrap_or_default())),
            Err(closed) => Err(Error::Failing(closed.to_string())),
        }
    }

    /// Returns when the record at `offset` is on disk, which is when readers see it.
    pub async fn wait_for(&self, offset: u64) {
        self.reader(offset).wait().await;
    }

    /// A reader whose first record is the one at `from`.
    pub fn reader(&self, from: u64) -> Reader {
        Reader::new(self.shared.clone(), from)
    }

    /// Gives up the records below `offset`, and deletes each ended segment that holds no others. Blocks.
    pub fn release(&self, offset: u64) -> Result<(), Error> {
        let _one_at_a_time = self.releasing.lock();
        let folder = &self.shared.folder;
        let (before, offset) = (self.start(), offset.min(self.durable_end()));
        let start = before.max(offset);
        self.shared.state.lock().start = start;
        while let Some(oldest) = self.oldest_below(start) {
            let path = segment::path(folder, oldest.first);
            fs::remove_file(&path).map_err(Error::at(&path))?;
            let mut state = self.shared.state.lock();
            state.segments.pop_front();
            state.disk_bytes -= oldest.bytes;
            drop(state);
            // Or a power cut could bring back erased records, or an old segment without the next.
            segment::sync_folder(folder).map_err(Error::at(folder))?;
        }
        if start > before {
            fs::write(folder.join(RELEASED_FILE), start.to_string()).map_err(Error::at(folder))?;
        }
        Ok(())
    }

    fn oldest_below(&self, offset: u64) -> Option<Segment> {
        let segments = &self.shared.state.lock().segments;
        segments.front().copied().filter(|_| segments.get(1).is_some_and(|next| next.first <= offset))
    }

    /// The first offset that has not been released.
    pub fn start(&self) -> u64 {
        self.shared.state.lock().start
    }

    /// The first offset whose bytes are still on disk, released or not.
    pub fn oldest_on_disk(&self) -> u64 {
        self.shared.state.lock().segments.front().map_or(0, |segment| segment.first)
    }

    /// The offset that the next record will get.
    pub fn end(&self) -> u64 {
        self.shared.state.lock().end
    }

    /// The offset after the last record that is on disk.
    pub fn durable_end(&self) -> u64 {
        self.shared.progress.borrow().durable_end
    }

    /// The size of all segments.
    pub fn bytes(&self) -> u64 {
        self.shared.state.lock().disk_bytes
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.shared.state.lock().closing = true;
        self.shared.wake_writer.notify_one();
        if self.writer.take().is_some_and(|writer| writer.join().is_err()) {
            tracing::error!("the journal's writer panicked");
        }
    }
}

fn lock_folder(folder: &Path) -> Result<File, Error> {
    create_private_folder(folder).map_err(Error::at(folder))?;
    segment::sync_folder(&folder.join("..")).map_err(Error::at(folder))?;
    let lock = File::create(folder.join("lock")).map_err(Error::at(folder))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => Err(Error::Locked(folder.into())),
        Err(TryLockError::Error(cause)) => Err(Error::at(folder)(cause)),
    }
}
