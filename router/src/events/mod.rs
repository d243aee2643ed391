//! The way out for events: a spool on disk, the log of a collector in the same process, or for a test, a list in memory.

mod delivery;
mod sink;
mod spool;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use reach_journal::Journal;
use reach_schemas::Event;

pub(crate) use sink::FileSink;
pub use sink::{LocalLog, Sink, SinkError};
pub(crate) use spool::Spool;

/// Beyond this, the oldest events in memory are dropped.
const MAX_IN_MEMORY: usize = 100_000;

pub(crate) enum EventLog {
    Spool(Spool),
    Local {
        log: Arc<dyn LocalLog>,
        /// The offset after the last event.
        end: AtomicU64,
        /// As much as the spool would have held.
        spare_bytes: u64,
        /// It only delivers what other processes, and earlier runs, have left.
        spool: Spool,
    },
    Memory(Mutex<VecDeque<Event>>),
}

/// An event that was appended, by where it went and the offset after it.
#[derive(Clone)]
pub(crate) enum Appended {
    Spool(Arc<Journal>, u64),
    Local(Arc<dyn LocalLog>, u64),
    Memory,
}

impl Appended {
    /// Returns when the event is on disk.
    pub(crate) async fn sync(&self) -> Result<(), SinkError> {
        match self {
            Self::Spool(journal, end) if journal.durable_end() < *end => Ok(journal.sync().await?),
            Self::Local(log, end) => log.sync(*end).await,
            Self::Spool(..) | Self::Memory => Ok(()),
        }
    }
}

impl EventLog {
    pub(crate) fn spool(&self) -> Option<&Spool> {
        match self {
            Self::Spool(spool) | Self::Local { spool, .. } => Some(spool),
            Self::Memory(_) => None,
        }
    }

    /// Fails when a new call could not be recorded.
    pub(crate) fn check_room(&self) -> Result<(), SinkError> {
        match self {
            Self::Spool(spool) => Ok(spool.check_room()?),
            Self::Local { log, spare_bytes, .. } => log.check_room(*spare_bytes),
            Self::Memory(_) => Ok(()),
        }
    }

    /// Takes an event that is already redacted.
    pub(crate) fn append(&self, mut event: Event) -> Appended {
        match self {
            Self::Spool(spool) => {
                let (journal, end) = spool.append(&event);
                Appended::Spool(journal, end)
            }
            Self::Local { log, end, .. } => {
                let own_end = log.append(event);
                end.fetch_max(own_end, Ordering::Relaxed);
                Appended::Local(log.clone(), own_end)
            }
            Self::Memory(events) => {
                event.put_decision_in_words();
                let mut events = events.lock();
                if events.len() == MAX_IN_MEMORY {
                    events.pop_front();
                }
                events.push_back(event);
                Appended::Memory
            }
        }
    }

    /// Returns when every event so far is on disk and has reached its destination, if there is one.
    pub(crate) async fn flush(&self) -> Result<(), SinkError> {
        if let Self::Local { log, end, .. } = self {
            log.sync(end.load(Ordering::Relaxed)).await?;
        }
        match self.spool() {
            Some(spool) => spool.flush().await,
            None => Ok(()),
        }
    }

    pub(crate) fn in_memory(&self) -> Vec<Event> {
        match self {
            Self::Memory(events) => events.lock().iter().cloned().collect(),
            Self::Spool(_) | Self::Local { .. } => Vec::new(),
        }
    }
}
