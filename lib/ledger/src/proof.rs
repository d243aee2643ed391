//! RFC 6962 proofs, made in one pass over a log's leaf hashes.

use std::cell::RefCell;
use std::collections::BTreeMap;

use tlog_tiles::HashReader;

use crate::{Hash, Tree};

/// Whether `proof` shows that `hash` is leaf number `leaf` of the tree with this size and root.
pub fn is_included(hash: Hash, leaf: u64, size: u64, root: Hash, proof: &[Hash]) -> bool {
    tlog_tiles::check_record(&proof.iter().map(theirs).collect(), size, theirs(&root), leaf, theirs(&hash))
        .is_ok()
}

/// Whether `proof` shows that the old tree is the start of the new one.
pub fn is_consistent(old_size: u64, old_root: Hash, size: u64, root: Hash, proof: &[Hash]) -> bool {
    let proof = proof.iter().map(theirs).collect();
    tlog_tiles::check_tree(&proof, size, theirs(&root), old_size, theirs(&old_root)).is_ok()
}

fn theirs(hash: &Hash) -> tlog_tiles::Hash {
    tlog_tiles::Hash(hash.0)
}

/// The nodes that proofs need, by their place in the order in which a growing tree completes them.
/// Reading a node that is not there yet notes that it is wanted.
#[derive(Default)]
struct Nodes(RefCell<BTreeMap<u64, Hash>>);

impl HashReader for Nodes {
    fn read_hashes(&self, indexes: &[u64]) -> Result<Vec<tlog_tiles::Hash>, tlog_tiles::Error> {
        let mut nodes = self.0.borrow_mut();
        Ok(indexes.iter().map(|&index| theirs(nodes.entry(index).or_default())).collect())
    }
}

/// Takes a log's leaf hashes in order, and keeps only what the proofs asked for need.
pub struct Prover {
    size: u64,
    leaves: Vec<u64>,
    old_sizes: Vec<u64>,
    nodes: Nodes,
    nodes_seen: u64,
    tree: Tree,
}

/// What a [`Prover`] made.
#[derive(Debug)]
pub struct Proofs {
    /// The root that the proofs lead to.
    pub root: Hash,
    /// An inclusion proof for each leaf, in the order asked.
    pub inclusion: Vec<Vec<Hash>>,
    /// A consistency proof from each old size, in the order asked.
    pub consistency: Vec<Vec<Hash>>,
}

impl Prover {
    /// Prepares to prove that a tree of `size` holds `leaves` and extends each of `old_sizes`.
    ///
    /// `None` if one of them lies outside the tree.
    pub fn new(size: u64, leaves: Vec<u64>, old_sizes: Vec<u64>) -> Option<Self> {
        let prover =
            Self { size, leaves, old_sizes, nodes: Nodes::default(), nodes_seen: 0, tree: Tree::default() };
        // A dry run notes which nodes are wanted.
        (size < u64::MAX / 4 && prover.prove().is_some()).then_some(prover)
    }

    /// Takes the next leaf.
    pub fn push(&mut self, leaf: Hash) {
        let wanted = self.nodes.0.get_mut();
        self.tree.push_and_visit(leaf, |node| {
            if let Some(slot) = wanted.get_mut(&self.nodes_seen) {
                *slot = node;
            }
            self.nodes_seen += 1;
        });
    }

    /// The proofs. `None` unless exactly `size` leaves were pushed.
    pub fn finish(self) -> Option<Proofs> {
        self.prove().filter(|_| self.tree.size() == self.size)
    }

    fn prove(&self) -> Option<Proofs> {
        let ours = |proof: Vec<tlog_tiles::Hash>| proof.into_iter().map(|hash| Hash(hash.0)).collect();
        let include = |&leaf: &u64| tlog_tiles::prove_record(self.size, leaf, &self.nodes).ok().map(ours);
        let extend = |&old: &u64| tlog_tiles::prove_tree(self.size, old, &self.nodes).ok().map(ours);
        Some(Proofs {
            root: self.tree.root(),
            inclusion: self.leaves.iter().map(include).collect::<Option<_>>()?,
            consistency: self.old_sizes.iter().map(extend).collect::<Option<_>>()?,
        })
    }
}
