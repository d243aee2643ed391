//! The tamper-evident log: leaves, the Merkle tree, checkpoints, proofs and the verifier. This crate does no I/O.
//!
//! ```
//! use reach_ledger::{Draft, Signer, Tree};
//! use reach_schemas::{Event, Timestamp};
//!
//! let mut tree = Tree::default();
//! let draft = Draft::new(Event::new("tr_1", "order.get"), "support-app");
//! let record = draft.place("log-1", tree.size(), Timestamp::now());
//! tree.push(record.hash);
//!
//! let signer = Signer::generate();
//! let note = signer.sign("log-1", &tree)?;
//! assert_eq!(note.open(&[signer.public_key()])?.root, record.leaf_hash());
//! # Ok::<(), reach_ledger::NoteError>(())
//! ```

mod bundle;
mod checkpoint;
mod codec;
mod draft;
mod hash;
mod proof;
mod ranges;
mod record;
mod removal;
mod tree;
mod verify;

pub use bundle::{Bundle, ProvenLog, ProvenRecord};
pub use checkpoint::{Checkpoint, NoteError, PublicKey, SignedCheckpoint, Signer};
pub use codec::DecodeError;
pub use draft::Draft;
pub use hash::Hash;
pub use proof::{Proofs, Prover, is_consistent, is_included};
pub use ranges::Ranges;
pub use record::{OWN_SENDER, Record, Seal};
pub use removal::{Extent, Removal};
pub use tree::Tree;
pub use verify::{Evidence, Inconclusive, Verifier};
