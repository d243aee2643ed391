//! One stored event. Users' data must verify in every later release, so neither the fields nor the bytes of a
//! released format may change. docs/leaf-format.md is the specification.
//!
//! ```text
//! leaf = format ‖ envelope ‖ SHA-256(salt₁ ‖ identity) ‖ SHA-256(salt₂ ‖ payload) ‖ SHA-256(salt₃ ‖ approver)?
//!        ‖ SHA-256(salt₄ ‖ messages)?
//! ```
//!
//! The envelope names no person. The other parts can each be destroyed with their salt, which
//! leaves the hash, and so the leaf, as it was.

mod codec;
mod event;

use reach_schemas::approval::ApprovalState;
use reach_schemas::time::is_dated_ahead;
use reach_schemas::{Effect, EventKind, Status, Timestamp};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub use self::codec::DecodeError;
use self::codec::nanos;
pub use self::event::PartialList;
use crate::messages::Messages;
use crate::{Hash, Seal};

/// The format of new leaves.
pub const FORMAT: u8 = 2;

/// A stored event: one field for each column. An empty string means that the event has no such field.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    /// The format of its leaf. Format 1 has no `routed`, `approval`, `extended_from`, approver or `messages`.
    #[serde(default = "first_format")]
    pub format: u8,
    /// The log of the collector that accepted it.
    pub log: String,
    /// Its place in that log, from 0.
    pub leaf: u64,
    /// When it was accepted.
    pub received_at: Timestamp,
    /// When it began, held within 1970 to 2261; `received_at` if the sender did not say.
    pub time: Timestamp,
    /// Whether the sender gave `time`.
    pub timed: bool,
    /// How long it took.
    pub duration_ms: Option<f64>,
    /// The name of the key that sent it.
    pub sender: String,
    /// The run.
    pub trace_id: String,
    /// The sender's id for it.
    pub event_id: String,
    /// The call that it belongs to.
    pub action_id: String,
    /// The step above it.
    pub parent_id: String,
    /// The action whose outcome it repeated.
    pub replay_of: String,
    /// The router process that numbered it.
    pub source_id: String,
    /// Its number there.
    pub seq: Option<u64>,
    /// What it records.
    pub kind: EventKind,
    /// The agent.
    pub agent_id: String,
    /// The agent's role.
    pub role: String,
    /// The scene.
    pub scene: String,
    /// The tool.
    pub tool: String,
    /// The policy that decided: [`Event::policy`].
    pub policy: String,
    /// What policy said: [`Event::effect`].
    pub effect: Effect,
    /// How it ended: [`Event::effective_status`].
    pub status: Status,
    /// Its code, if that is one of the router's. A sender's own words stay in the payload.
    pub code: String,
    /// Whether the sender's key could `route`.
    #[serde(default)]
    pub routed: bool,
    /// Where a router's approval stood.
    #[serde(default)]
    pub approval: Option<ApprovalState>,
    /// The earlier action whose approval a router extended to this one.
    #[serde(default)]
    pub extended_from: String,
    /// Identity: the user.
    pub user_id: String,
    /// Identity: the conversation.
    pub session_id: String,
    /// Binds the identity.
    pub identity_seal: Seal,
    /// Every other field of the event, as a JSON object. Empty once it is erased or has expired.
    pub payload: String,
    /// Binds the payload.
    pub payload_seal: Seal,
    /// Who answered a router's request for approval. Empty once that person is erased.
    #[serde(default)]
    pub approver: String,
    /// Binds the approver; `None` if the record never had one.
    #[serde(default)]
    pub approver_seal: Option<Seal>,
    /// For a model's turn, the messages that are new in it. The payload then has no `input_snapshot`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub messages: Option<Messages>,
    /// The leaf hash, as it was stored.
    pub hash: Hash,
}

fn first_format() -> u8 {
    1
}

/// The hashes of a leaf's erasable parts.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Commitments {
    identity: Hash,
    pub(crate) payload: Hash,
    approver: Option<Hash>,
    pub(crate) messages: Option<Hash>,
}

impl Record {
    /// The leaf hash, computed afresh. It equals `hash` unless a field was changed.
    pub fn leaf_hash(&self) -> Hash {
        self.leaf_hash_with(self.commitments())
    }

    /// Whether its format covers all that it holds. Anything beyond that was put there after it was sealed.
    pub fn fits_its_format(&self) -> bool {
        let has_no_approver = self.approver.is_empty() && self.approver_seal.is_none();
        let has_no_approval = self.approval.is_none() && self.extended_from.is_empty();
        match self.format {
            1 => has_no_approver && has_no_approval && !self.routed && self.messages.is_none(),
            FORMAT => has_no_approver || self.approver_seal.is_some(),
            _ => false,
        }
    }

    pub(crate) fn commitments(&self) -> Commitments {
        let mut identity = Vec::new();
        self.write_identity(&mut identity);
        Commitments {
            identity: self.identity_seal.commit(&identity),
            payload: self.payload_seal.commit(self.payload.as_bytes()),
            approver: self.approver_seal.map(|seal| seal.commit(self.approver.as_bytes())),
            messages: self.messages.as_ref().map(|messages| messages.seal.commit(messages.text.as_bytes())),
        }
    }

    pub(crate) fn leaf_hash_with(&self, commitments: Commitments) -> Hash {
        let Commitments { identity, payload, approver, messages } = commitments;
        let mut leaf = Vec::with_capacity(512);
        self.write_envelope(&mut leaf);
        for part in [Some(identity), Some(payload), approver, messages].iter().flatten() {
            leaf.extend_from_slice(&part.0);
        }
        // No leaf is empty, so a record that does not fit matches none, whatever hash is stored with it.
        Hash::of_leaf(if self.fits_its_format() { &leaf } else { &[] })
    }

    /// A digest of what the sender said, which a resend repeats and a conflict does not.
    ///
    /// It is unsalted, so it goes with the payload: without one it is 0. For the same reason it leaves out the
    /// approver, who is erased apart from the payload.
    pub fn fingerprint(&self) -> u64 {
        if self.payload.is_empty() {
            return 0;
        }
        let mut claims = Vec::with_capacity(512);
        self.write_claims(&mut claims);
        self.write_identity(&mut claims);
        xxh3_64_with_seed(self.payload.as_bytes(), xxh3_64_with_seed(&claims, 0))
    }

    /// The time by which it is ordered and filtered: its own, unless that is ahead of its receipt.
    pub fn listed_at(&self) -> Timestamp {
        if self.is_dated_ahead() { self.received_at } else { self.time }
    }

    fn is_dated_ahead(&self) -> bool {
        is_dated_ahead(nanos(self.time), nanos(self.received_at))
    }

    /// The id that readers show: the sender's, or else one made from the record's place.
    pub fn shown_id(&self) -> String {
        if self.event_id.is_empty() { format!("{}-{}", self.log, self.leaf) } else { self.event_id.clone() }
    }
}
