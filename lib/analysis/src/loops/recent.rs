//! A map that forgets: it holds at least the last [`CAPACITY`] keys written, and at most twice as many.

use foldhash::HashMap;

/// The longest cycle of calls that is seen. This many entries just fit a hash table of 128 buckets.
const CAPACITY: usize = 110;

#[derive(Debug)]
pub(super) struct Recent<V> {
    young: HashMap<u64, V>,
    old: HashMap<u64, V>,
}

impl<V> Default for Recent<V> {
    fn default() -> Self {
        Self { young: HashMap::default(), old: HashMap::default() }
    }
}

impl<V: Copy> Recent<V> {
    pub(super) fn get(&self, key: u64) -> Option<V> {
        self.young.get(&key).or_else(|| self.old.get(&key)).copied()
    }

    pub(super) fn insert(&mut self, key: u64, value: V) {
        self.young.insert(key, value);
        if self.young.len() >= CAPACITY {
            std::mem::swap(&mut self.young, &mut self.old);
            self.young.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_latest_keys_and_stays_bounded() {
        let mut recent = Recent::default();
        for key in 0..10_000_u64 {
            recent.insert(key, ());
            assert!(recent.get(key.saturating_sub(CAPACITY as u64 - 1)).is_some());
            assert!(recent.young.len() + recent.old.len() <= 2 * CAPACITY);
        }
    }
}
