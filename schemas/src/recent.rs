//! A bounded map that forgets what was used least recently, at a constant cost for each use.

use std::hash::{BuildHasher, Hash};
use std::sync::LazyLock;

use foldhash::HashMap;
use foldhash::quality::RandomState;

/// Holds between `capacity` and twice that many of the entries used last.
pub struct Recent<V> {
    young: HashMap<u64, V>,
    old: HashMap<u64, V>,
    capacity: usize,
}

/// The key of a [`Recent`]. It is seeded for each process, so callers cannot choose ids that collide.
pub fn key_of(parts: impl Hash) -> u64 {
    static SEED: LazyLock<RandomState> = LazyLock::new(RandomState::default);
    SEED.hash_one(parts)
}

impl<V> Recent<V> {
    /// An empty map.
    pub fn new(capacity: usize) -> Self {
        Self { young: HashMap::default(), old: HashMap::default(), capacity }
    }

    /// Looking does not count as a use.
    pub fn get(&self, key: u64) -> Option<&V> {
        self.young.get(&key).or_else(|| self.old.get(&key))
    }

    /// The value of a key, made if it is missing.
    pub fn entry(&mut self, key: u64, new: impl FnOnce() -> V) -> &mut V {
        if self.young.len() >= self.capacity && !self.young.contains_key(&key) {
            let kept = self.old.remove(&key);
            std::mem::swap(&mut self.young, &mut self.old);
            self.young.clear();
            self.young.extend(kept.map(|value| (key, value)));
        }
        self.young.entry(key).or_insert_with(|| self.old.remove(&key).unwrap_or_else(new))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_in_use_outlives_any_number_of_others() {
        let mut recent = Recent::new(10);
        for key in 1..=1000 {
            recent.entry(key, || 0);
            if key % 5 == 0 {
                *recent.entry(0, || 0) += 1;
            }
            assert!(recent.young.len() + recent.old.len() <= 20);
        }
        assert_eq!((recent.get(0), recent.get(1)), (Some(&200), None));
    }
}
