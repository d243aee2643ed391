//! The tamper-evident log: leaves, the Merkle tree, checkpoints, proofs and the verifier. This crate does no I/O.
//!
//! ```
//! use reach_ledger::{Draft, Sender, Signer, Tree};
//! use reach_schemas::{Event, Timestamp};
//!
//! let mut tree = Tree::default();
//! let draft = Draft::new(Event::new("tr_1", "order.get"), Sender::ingesting("support-app"));
//! let record = draft.place("log-1", tree.size(), Timestamp::now());
//! tree.push(record.hash);
//!
//! let signer = Signer::generate();
//! let note = signer.sign("log-1", &tree)?;
//! assert_eq!(note.open(&[signer.public_key()])?.root, record.leaf_hash());
//! # Ok::<(), reach_ledger::NoteError>(())
//! ```

mod approval;
mod bundle;
mod checkpoint;
mod draft;
mod hash;
pub mod messages;
mod proof;
mod ranges;
mod record;
mod removal;
mod seal;
mod sender;
mod tree;
mod verify;

pub use bundle::{Bundle, ProvenLog, ProvenRecord};
pub use checkpoint::{Checkpoint, NoteError, PublicKey, SignedCheckpoint, Signer};
pub use draft::Draft;
pub use hash::Hash;
pub use proof::{Proofs, Prover, is_consistent, is_included};
pub use ranges::Ranges;
pub use record::{DecodeError, FORMAT, PartialList, Record};
pub use removal::{Extent, Removal};
pub use seal::Seal;
pub use sender::{Format1Routers, GATEWAY_SENDER, OWN_SENDER, Sender};
pub use tree::Tree;
pub use verify::{Evidence, Inconclusive, TableCheck, Verifier};
