//! The tamper-evident log of Agent-Reach: leaves, the Merkle tree, checkpoints and proofs.
