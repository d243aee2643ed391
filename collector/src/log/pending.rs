//! The traces of the latest events, until the `actions` table reflects them. With this, a reader of one trace or
//! one user need not wait for the rows of others.

use std::ops::RangeInclusive;

use foldhash::HashMap;
use reach_ledger::Record;
use reach_schemas::{EventKind, Timestamp};
use xxhash_rust::xxh3::xxh3_64;

/// Past this many, they are all forgotten, and readers wait for every one of them.
const MAX_TRACES: usize = 100_000;
/// A trace that names more users and sessions than this is taken to name everyone.
const MAX_NAMES: usize = 8;

/// What is known of a trace's pending events.
#[derive(Clone)]
pub(crate) struct PendingTrace {
    /// The leaf after the last of them.
    pub(crate) end: u64,
    /// They are listed within this.
    pub(crate) times: RangeInclusive<Timestamp>,
    /// Hashes of the users and sessions that they name.
    names: Vec<u64>,
}

impl PendingTrace {
    /// Whether one of the events may name this user or session.
    pub(crate) fn may_name(&self, name: &str) -> bool {
        self.names.len() > MAX_NAMES || self.names.contains(&xxh3_64(name.as_bytes()))
    }
}

pub(super) struct Pending {
    /// Any trace may have events among this many leaves.
    pub(super) unknown: u64,
    /// The leaf after the last event of any trace.
    pub(super) end: u64,
    pub(super) traces: HashMap<String, PendingTrace>,
}

impl Pending {
    pub(super) fn new(leaves: u64) -> Self {
        Self { unknown: leaves, end: leaves, traces: HashMap::default() }
    }

    /// Admin events are part of no trace, and whoever asks for them waits for the whole log.
    pub(super) fn note(&mut self, record: &Record) {
        if record.kind == EventKind::Admin {
            return;
        }
        let (end, time) = (record.leaf + 1, record.listed_at());
        if !self.traces.contains_key(&record.trace_id) {
            if self.traces.len() == MAX_TRACES {
                *self = Self::new(record.leaf);
            }
            self.traces
                .insert(record.trace_id.clone(), PendingTrace { end, times: time..=time, names: Vec::new() });
        }
        self.end = end;
        let Some(trace) = self.traces.get_mut(&record.trace_id) else { return };
        (trace.end, trace.times) = (end, time.min(*trace.times.start())..=time.max(*trace.times.end()));
        for name in [&record.user_id, &record.session_id] {
            if !name.is_empty() && !trace.may_name(name) {
                trace.names.push(xxh3_64(name.as_bytes()));
            }
        }
    }

    /// A count of leaves that covers every pending event of this trace.
    pub(super) fn end_of(&self, trace_id: &str) -> u64 {
        self.traces.get(trace_id).map_or(self.unknown, |trace| trace.end)
    }
}
