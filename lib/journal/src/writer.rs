//! The thread that turns what was appended into frames on disk, one fsync a frame.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::frame::{HEADER_BYTES, Header};
use crate::segment::{self, PREAMBLE_BYTES, Segment};
use crate::shared::Shared;

/// How long records that nobody waits for are left to gather.
const LINGER: Duration = Duration::from_millis(10);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// A buffer that one burst made larger than this is given back.
const KEPT_BUFFER_BYTES: usize = 8 << 20;

pub(crate) struct Writer {
    pub(crate) shared: Arc<Shared>,
    pub(crate) file: File,
    pub(crate) active: Segment,
    /// The offset after the last record on disk.
    pub(crate) end: u64,
}

struct Work {
    end: u64,
    roll: bool,
    is_last: bool,
}

impl Writer {
    pub(crate) fn run(mut self) {
        let mut body = Vec::new();
        loop {
            let work = self.take_work(&mut body);
            while let Err(cause) = self.perform(&work, &body) {
                if self.report_failure(&cause) {
                    return;
                }
                std::thread::sleep(RETRY_PAUSE);
            }
            if work.is_last {
                return;
            }
            body.clear();
            body.shrink_to(KEPT_BUFFER_BYTES);
        }
    }

    fn take_work(&self, body: &mut Vec<u8>) -> Work {
        let Shared { state, wake_writer, .. } = &*self.shared;
        let mut state = state.lock();
        wake_writer
            .wait_while(&mut state, |state| state.pending.is_empty() && !state.urgent && !state.closing);
        let deadline = Instant::now() + LINGER;
        wake_writer.wait_while_until(&mut state, |state| !state.urgent && !state.closing, deadline);
        std::mem::swap(body, &mut state.pending);
        state.urgent = false;
        Work { end: state.end, roll: std::mem::take(&mut state.roll_wanted), is_last: state.closing }
    }

    /// Safe to repeat after a failure: it writes the whole frame again, over the failed one.
    fn perform(&mut self, work: &Work, body: &[u8]) -> io::Result<()> {
        if work.end > self.end {
            self.write_frame(work.end, body)?;
            self.publish();
        }
        // A journal whose limit is one segment could otherwise never release anything.
        let options = self.shared.options;
        let is_large = self.active.bytes >= options.segment_bytes.min(options.max_bytes / 4);
        if (work.roll || is_large) && self.end > self.active.first {
            self.file = segment::create(&self.shared.folder, self.end)?;
            self.active = Segment { first: self.end, bytes: PREAMBLE_BYTES };
            self.publish();
        }
        Ok(())
    }

    fn write_frame(&mut self, end: u64, body: &[u8]) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(self.active.bytes))?;
        self.file.write_all(&Header::new(self.end, end - self.end, body).encode())?;
        self.file.write_all(body)?;
        self.file.sync_data()?;
        self.active.bytes += (HEADER_BYTES + body.len()) as u64;
        self.end = end;
        // If the empty frame does not fit, the next frame takes its place and says the same.
        if self.file.write_all(&Header::new(end, 0, &[]).encode()).is_ok() {
            self.active.bytes += HEADER_BYTES as u64;
        }
        Ok(())
    }

    fn publish(&self) {
        let mut state = self.shared.state.lock();
        let counted = state.segments.pop_back_if(|last| last.first == self.active.first);
        state.disk_bytes += self.active.bytes - counted.map_or(0, |segment| segment.bytes);
        state.segments.push_back(self.active);
        let has_recovered = state.failure.take().is_some();
        drop(state);
        if has_recovered {
            tracing::info!(folder = %self.shared.folder.display(), "the journal can be written again");
        }
        self.shared.progress.send_modify(|progress| {
            progress.durable_end = self.end;
            progress.active_first = self.active.first;
            progress.failure = None;
        });
    }

    /// Returns whether to give up, because the journal is being closed.
    fn report_failure(&self, cause: &io::Error) -> bool {
        let mut state = self.shared.state.lock();
        let is_new = state.failure.replace(cause.to_string()).is_none();
        let is_closing = state.closing;
        drop(state);
        if is_new {
            tracing::error!(folder = %self.shared.folder.display(), %cause, "the journal cannot be written");
        }
        self.shared.progress.send_modify(|progress| progress.failure = Some(cause.to_string()));
        is_closing
    }
}
