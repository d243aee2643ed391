//! An RFC 6962 Merkle tree that keeps only its right edge.

use serde::{Deserialize, Serialize};

use crate::Hash;

/// The state of a log: at most 64 hashes, however many leaves it has.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Tree {
    size: u64,
    /// The root of each complete subtree, largest first: one for each set bit of `size`.
    peaks: Vec<Hash>,
}

#[derive(Deserialize)]
struct Unchecked {
    size: u64,
    peaks: Vec<Hash>,
}

impl TryFrom<Unchecked> for Tree {
    type Error = &'static str;

    fn try_from(Unchecked { size, peaks }: Unchecked) -> Result<Self, Self::Error> {
        let fits = peaks.len() == size.count_ones() as usize && size < u64::MAX / 2;
        fits.then_some(Self { size, peaks }).ok_or("the tree's hashes do not fit its size")
    }
}

impl Tree {
    /// How many leaves it has, which is also the number of the next.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Appends a leaf, by its hash.
    pub fn push(&mut self, leaf: Hash) {
        self.push_and_visit(leaf, drop);
    }

    /// Shows the leaf, and then each node that it completes, from the bottom up.
    pub(crate) fn push_and_visit(&mut self, leaf: Hash, mut visit: impl FnMut(Hash)) {
        let kept = self.peaks.len() - self.size.trailing_ones() as usize;
        visit(leaf);
        let peak = self.peaks.drain(kept..).rfold(leaf, |right, left| {
            let node = Hash::of_node(left, right);
            visit(node);
            node
        });
        self.peaks.push(peak);
        self.size += 1;
    }

    /// The hash that commits to every leaf and to their order.
    pub fn root(&self) -> Hash {
        let root = self.peaks.iter().copied().rev().reduce(|right, left| Hash::of_node(left, right));
        root.unwrap_or_else(|| Hash::of(&[]))
    }
}
