//! The calls that await a result.
//!
//! Models use an id again, so a result belongs to the latest turn that has an open call with its id, and within that
//! turn to the first such call. A result with no id goes by its tool, or else by order.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::fingerprint::{hash, mix};
use crate::read::message::ToolResult;

const ANY_CALL: u64 = 0;

#[derive(Default)]
pub(super) struct OpenCalls {
    /// A key by which a result may find the call, the call's turn, and its place among the events.
    by_key: BTreeSet<(u64, Reverse<usize>, usize)>,
    keys_of: foldhash::HashMap<usize, [u64; 3]>,
}

fn id_key(id: Option<&str>) -> u64 {
    mix(1, hash(id.unwrap_or_default()))
}

fn tool_key(tool: &str) -> u64 {
    mix(2, hash(tool))
}

impl OpenCalls {
    pub(super) fn add(&mut self, id: Option<&str>, tool: &str, turn: usize, place: usize) {
        let keys = [id_key(id), tool_key(tool), ANY_CALL];
        self.by_key.extend(keys.map(|key| (key, Reverse(turn), place)));
        self.keys_of.insert(place, keys);
    }

    pub(super) fn has(&self, id: &str) -> bool {
        self.find(id_key(Some(id))).is_some()
    }

    /// Closes the call that `result` answers, and returns its place.
    pub(super) fn take(&mut self, result: &ToolResult) -> Option<usize> {
        let keys = match result.id.as_deref() {
            Some(id) => [id_key(Some(id)), id_key(None)],
            None => [result.tool.as_deref().map_or(id_key(None), tool_key), ANY_CALL],
        };
        let (turn, place) = keys.into_iter().find_map(|key| self.find(key))?;
        for key in self.keys_of.remove(&place)? {
            self.by_key.remove(&(key, turn, place));
        }
        Some(place)
    }

    fn find(&self, key: u64) -> Option<(Reverse<usize>, usize)> {
        let mut found = self.by_key.range((key, Reverse(usize::MAX), 0)..=(key, Reverse(0), usize::MAX));
        found.next().map(|&(_, turn, place)| (turn, place))
    }
}
