//! The state that a journal's handle shares with its writer thread and its readers.

use std::collections::VecDeque;
use std::path::PathBuf;

use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;

use crate::segment::Segment;

/// A journal's sizes. Each can be passed by one append, so that no batch is too large to get in.
#[derive(Debug, Clone, Copy)]
pub struct Options {
    /// The size at which a new segment is begun.
    pub segment_bytes: u64,
    /// The size at which appends fail with [`Full`](crate::Error::Full).
    pub max_bytes: u64,
    /// How much may wait in memory before appends fail with [`Busy`](crate::Error::Busy).
    pub max_pending_bytes: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { segment_bytes: 32 << 20, max_bytes: 8 << 30, max_pending_bytes: 128 << 20 }
    }
}

pub(crate) struct Shared {
    pub(crate) folder: PathBuf,
    pub(crate) options: Options,
    pub(crate) state: Mutex<State>,
    pub(crate) wake_writer: Condvar,
    pub(crate) progress: watch::Sender<Progress>,
}

#[derive(Default)]
pub(crate) struct State {
    /// The body of the next frame.
    pub(crate) pending: Vec<u8>,
    pub(crate) start: u64,
    pub(crate) end: u64,
    /// Oldest first; the last is being written.
    pub(crate) segments: VecDeque<Segment>,
    pub(crate) disk_bytes: u64,
    /// Someone is waiting, so the writer must not linger.
    pub(crate) urgent: bool,
    pub(crate) roll_wanted: bool,
    pub(crate) closing: bool,
    pub(crate) failure: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Progress {
    pub(crate) durable_end: u64,
    /// The first offset of the segment being written.
    pub(crate) active_first: u64,
    pub(crate) failure: Option<String>,
}
