//! Reads records in order, from any offset that is still on disk.

use std::fs::File;
use std::io::{BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::sync::Arc;

use crate::Error;
use crate::frame::{self, HEADER_BYTES, Header};
use crate::segment::{self, PREAMBLE_BYTES};
use crate::shared::Shared;

/// Records that follow one another.
#[derive(Debug, Default)]
pub struct Batch<'a> {
    bodies: &'a [u8],
    /// The records at the start of `bodies` that come before the ones asked for.
    skipped: usize,
    start: u64,
    end: u64,
}

impl Batch<'_> {
    /// Each record, with its offset.
    pub fn iter(&self) -> impl Iterator<Item = (u64, &[u8])> {
        (self.start..self.end).zip(frame::records(self.bodies).skip(self.skipped))
    }

    /// The offset after the last record.
    pub fn end(&self) -> u64 {
        self.end
    }

    /// Whether there was nothing new to read.
    pub fn is_empty(&self) -> bool {
        self.start == self.end
    }
}

/// A cursor in a journal. It holds no file open between reads, so a deleted segment really leaves the disk.
pub struct Reader {
    shared: Arc<Shared>,
    next: u64,
    /// The segment last read, and where in it the next frame begins.
    resume: Option<(u64, u64)>,
    /// The bodies of the last batch. It is used again, since the kernel clears each page of a fresh one.
    buffer: Vec<u8>,
}

impl Reader {
    pub(crate) fn new(shared: Arc<Shared>, next: u64) -> Self {
        Self { shared, next, resume: None, buffer: Vec::new() }
    }

    /// The offset of the next record to be read.
    pub fn offset(&self) -> u64 {
        self.next
    }

    /// Returns when there is a record to read.
    pub async fn wait(&self) {
        // `shared` holds the sender, so the channel cannot close.
        drop(self.shared.progress.subscribe().wait_for(|progress| progress.durable_end > self.next).await);
    }

    /// Reads records that are on disk, in whole groups, until it has `max_bytes` or a segment ends. Blocks.
    ///
    /// The records before any damage are returned first; the call after that fails, and so does each later one.
    pub fn read(&mut self, max_bytes: usize) -> Result<Batch<'_>, Error> {
        self.buffer.clear();
        self.buffer.shrink_to(max_bytes.saturating_mul(4));
        let mut batch = Batch { start: self.next, end: self.next, ..Batch::default() };
        let durable_end = self.shared.progress.borrow().durable_end;
        if self.next >= durable_end {
            return Ok(batch);
        }
        let (first, segment_end) = self.find_segment()?;
        match self.read_frames(first, segment_end.min(durable_end), max_bytes, &mut batch) {
            Err(error) if batch.is_empty() => Err(error),
            _ => Ok(Batch { bodies: &self.buffer, ..batch }),
        }
    }

    fn find_segment(&self) -> Result<(u64, u64), Error> {
        let segments = &self.shared.state.lock().segments;
        let after = segments.partition_point(|segment| segment.first <= self.next);
        let holder =
            after.checked_sub(1).and_then(|at| segments.get(at)).ok_or(Error::Released(self.next))?;
        Ok((holder.first, segments.get(after).map_or(u64::MAX, |next| next.first)))
    }

    fn read_frames(
        &mut self,
        first: u64,
        end: u64,
        max_bytes: usize,
        batch: &mut Batch<'_>,
    ) -> Result<(), Error> {
        let path = segment::path(&self.shared.folder, first);
        let mut file = BufReader::new(File::open(&path).map_err(Error::at(&path))?);
        let mut position = match self.resume {
            Some((segment, position)) if segment == first => position,
            _ => {
                let mut preamble = Vec::new();
                file.by_ref().take(PREAMBLE_BYTES).read_to_end(&mut preamble).map_err(Error::at(&path))?;
                segment::check_preamble(&preamble, &path, first)?;
                PREAMBLE_BYTES
            }
        };
        file.seek(SeekFrom::Start(position)).map_err(Error::at(&path))?;
        while self.next < end && (batch.is_empty() || self.buffer.len() < max_bytes) {
            let offset = self.next;
            let damaged = || Error::Damaged { path: path.clone(), position, offset };
            let mut header = [0; HEADER_BYTES];
            file.read_exact(&mut header).map_err(|cause| match cause.kind() {
                ErrorKind::UnexpectedEof => damaged(),
                _ => Error::at(&path)(cause),
            })?;
            let header =
                Header::decode(&header).filter(|header| header.first <= offset).ok_or_else(damaged)?;
            if header.end() <= offset {
                let body_bytes = i64::try_from(header.body_bytes).map_err(|_| damaged())?;
                file.seek_relative(body_bytes).map_err(Error::at(&path))?;
            } else {
                let before = self.buffer.len();
                let mut body = file.by_ref().take(header.body_bytes);
                body.read_to_end(&mut self.buffer).map_err(Error::at(&path))?;
                if !header.matches(self.buffer.get(before..).unwrap_or_default()) {
                    return Err(damaged());
                }
                batch.skipped += (offset - header.first) as usize;
                (batch.end, self.next) = (header.end(), header.end());
            }
            position += HEADER_BYTES as u64 + header.body_bytes;
            self.resume = Some((first, position));
        }
        Ok(())
    }
}
