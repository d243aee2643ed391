//! Where each trace's latest event is, so that a reader of one trace need not wait for the rows of others.

use xxhash_rust::xxh3::xxh3_64;

const SLOTS: usize = 1 << 16;

/// Traces share slots, so an answer can be too high, and never too low.
pub(super) struct Latest(Vec<u64>);

impl Latest {
    /// Any trace may have events among the first `leaves`.
    pub(super) fn new(leaves: u64) -> Self {
        Self(vec![leaves; SLOTS])
    }

    pub(super) fn note(&mut self, trace_id: &str, leaf: u64) {
        self.0[slot(trace_id)] = leaf + 1;
    }

    pub(super) fn end_of(&self, trace_id: &str) -> u64 {
        self.0[slot(trace_id)]
    }
}

fn slot(trace_id: &str) -> usize {
    xxh3_64(trace_id.as_bytes()) as usize % SLOTS
}
