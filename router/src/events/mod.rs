//! The way out for events: a spool on disk, or for a test, a list in memory.

mod delivery;
mod sink;
mod spool;

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use reach_journal::{Error, Journal};
use reach_schemas::Event;

pub(crate) use sink::FileSink;
pub use sink::{Sink, SinkError};
pub(crate) use spool::Spool;

/// Beyond this, the oldest events in memory are dropped.
const MAX_IN_MEMORY: usize = 100_000;

pub(crate) enum EventLog {
    Spool(Spool),
    Memory(Mutex<VecDeque<Event>>),
}

/// An event that was appended, by its journal and the offset after it.
#[derive(Clone)]
pub(crate) struct Appended(Option<(Arc<Journal>, u64)>);

impl Appended {
    /// Returns when the event is on disk.
    pub(crate) async fn sync(&self) -> Result<(), Error> {
        match &self.0 {
            Some((journal, end)) if journal.durable_end() < *end => journal.sync().await,
            _ => Ok(()),
        }
    }
}

impl EventLog {
    pub(crate) fn spool(&self) -> Option<&Spool> {
        match self {
            Self::Spool(spool) => Some(spool),
            Self::Memory(_) => None,
        }
    }

    /// Fails when a new call could not be recorded.
    pub(crate) fn check_room(&self) -> Result<(), Error> {
        self.spool().map_or(Ok(()), Spool::check_room)
    }

    /// Takes an event that is already redacted.
    pub(crate) fn append(&self, event: &Event) -> Appended {
        match self {
            Self::Spool(spool) => Appended(Some(spool.append(event))),
            Self::Memory(events) => {
                let mut events = events.lock();
                if events.len() == MAX_IN_MEMORY {
                    events.pop_front();
                }
                events.push_back(event.clone());
                Appended(None)
            }
        }
    }

    pub(crate) fn in_memory(&self) -> Vec<Event> {
        match self {
            Self::Spool(_) => Vec::new(),
            Self::Memory(events) => events.lock().iter().cloned().collect(),
        }
    }
}
