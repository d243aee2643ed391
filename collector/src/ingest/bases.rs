//! Remembers the latest turn of each running conversation, so that the next one can be stored as what it adds.
//!
//! Only digests are kept, about 1 KiB a conversation. Forgetting one costs space and nothing else.

use std::mem::take;

use foldhash::{HashMap, HashSet};
use parking_lot::{Condvar, Mutex};
use xxhash_rust::xxh3::{Xxh3, xxh3_64_with_seed};

/// Conversations are forgotten once so many others have had a turn.
const MAX_BASES: usize = 10_000;
/// An agent and its sub-agents each have a conversation.
const MAX_BASES_PER_TRACE: usize = 8;

/// The length and the digest of a text, by which a longer text can be seen to begin with it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Prefix {
    pub(super) bytes: usize,
    pub(super) digest: u128,
}

/// Digests a text that arrives in pieces.
#[derive(Clone)]
pub(super) struct Digester {
    bytes: usize,
    state: Xxh3,
}

impl Digester {
    pub(super) fn push(&mut self, text: &[u8]) {
        self.bytes += text.len();
        self.state.update(text);
    }

    pub(super) fn prefix(&self) -> Prefix {
        Prefix { bytes: self.bytes, digest: self.state.digest128() }
    }

    /// Takes a whole text, and returns the number of the longest candidate that it begins with.
    pub(super) fn push_matching(
        &mut self,
        text: &str,
        mut candidates: Vec<(usize, Prefix)>,
    ) -> Option<usize> {
        candidates.sort_unstable_by_key(|(_, prefix)| prefix.bytes);
        let mut longest = None;
        for (number, prefix) in candidates {
            let Some(more) = text.as_bytes().get(self.bytes..prefix.bytes) else { break };
            self.push(more);
            longest = (self.prefix() == prefix).then_some(number).or(longest);
        }
        self.push(text.as_bytes().get(self.bytes..).unwrap_or_default());
        longest
    }
}

/// A stored turn that a later one may continue.
pub(super) struct Base {
    /// Its thread and its position there.
    pub(super) place: (u64, u32),
    /// A digest of all that a later turn must share with it, besides the text.
    pub(super) owner: u128,
    /// How many removals had begun when it was stored. After one more, it may no longer be intact.
    pub(super) removals: u64,
    /// Has had its whole text.
    pub(super) text: Digester,
    /// The same without the secret seed, for the digest that is stored.
    pub(super) stored_digest: Xxh3,
    /// Its list of messages as the span had it, if a later span's list may be read from where this one ends.
    pub(super) sent_list: Option<Prefix>,
}

/// Stands for a sender and a trace.
pub(super) type TraceKey = u64;
type ByTrace = HashMap<TraceKey, Vec<Box<Base>>>;

pub(crate) struct Bases {
    /// Secret, so that nobody can make two texts with one digest.
    seed: u64,
    state: Mutex<State>,
    released: Condvar,
}

#[derive(Default)]
struct State {
    /// Two generations, of which the older is dropped when the newer is full.
    newer: ByTrace,
    older: ByTrace,
    newer_bases: usize,
    /// The traces of each claim that is held or waited for, in order of asking.
    claims: Vec<(u64, HashSet<TraceKey>)>,
    next_claim: u64,
}

impl Default for Bases {
    fn default() -> Self {
        Self { seed: rand::random(), state: Mutex::default(), released: Condvar::new() }
    }
}

impl Bases {
    pub(super) fn key(&self, sender: &str, trace_id: &str) -> TraceKey {
        xxh3_64_with_seed(trace_id.as_bytes(), xxh3_64_with_seed(sender.as_bytes(), self.seed))
    }

    /// Digests differ with their `context` as they do with their text.
    pub(super) fn digester(&self, context: &[&str]) -> Digester {
        let seed = context.iter().fold(self.seed, |seed, text| xxh3_64_with_seed(text.as_bytes(), seed));
        Digester { bytes: 0, state: Xxh3::with_seed(seed) }
    }

    /// Waits for the earlier batches that have turns of these traces, since a turn that overtook its base would be
    /// stored whole. Blocks.
    pub(super) fn claim(&self, traces: HashSet<TraceKey>) -> Claim<'_> {
        if traces.is_empty() {
            return Claim { bases: self, number: None, by_trace: ByTrace::default() };
        }
        let mut state = self.state.lock();
        let number = state.next_claim;
        state.next_claim += 1;
        state.claims.push((number, traces.clone()));
        self.released.wait_while(&mut state, |state| {
            let mut earlier = state.claims.iter().take_while(|(other, _)| *other != number);
            earlier.any(|(_, others)| !others.is_disjoint(&traces))
        });
        let mut by_trace = ByTrace::default();
        for trace in traces {
            let newer = state.newer.remove(&trace).inspect(|bases| state.newer_bases -= bases.len());
            by_trace.insert(trace, newer.or_else(|| state.older.remove(&trace)).unwrap_or_default());
        }
        Claim { bases: self, number: Some(number), by_trace }
    }
}

/// The bases of some traces, which no other batch uses meanwhile.
pub(super) struct Claim<'a> {
    bases: &'a Bases,
    number: Option<u64>,
    by_trace: ByTrace,
}

impl Claim<'_> {
    /// Those of a trace that no removal can have touched.
    pub(super) fn intact(&mut self, trace: TraceKey, removals: u64) -> &[Box<Base>] {
        let Some(bases) = self.by_trace.get_mut(&trace) else { return &[] };
        bases.retain(|base| base.removals == removals);
        bases
    }

    /// Adds a turn that is in the log, in place of its own base.
    pub(super) fn add(&mut self, trace: TraceKey, new: Box<Base>) {
        let Some(bases) = self.by_trace.get_mut(&trace) else { return };
        bases.retain(|base| base.place.0 != new.place.0);
        if bases.len() == MAX_BASES_PER_TRACE {
            bases.remove(0);
        }
        bases.push(new);
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let Some(number) = self.number else { return };
        let mut state = self.bases.state.lock();
        for (trace, bases) in self.by_trace.drain().filter(|(_, bases)| !bases.is_empty()) {
            if state.newer_bases >= MAX_BASES {
                (state.older, state.newer_bases) = (take(&mut state.newer), 0);
            }
            state.newer_bases += bases.len();
            state.newer.insert(trace, bases);
        }
        state.claims.retain(|(other, _)| *other != number);
        self.bases.released.notify_all();
    }
}
