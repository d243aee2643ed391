//! One stored event. Users' data must verify in every later release, so neither the fields nor the bytes of a
//! released format may change. docs/leaf-format.md is the specification.
//!
//! ```text
//! leaf = format ‖ envelope ‖ SHA-256(salt₁ ‖ identity) ‖ SHA-256(salt₂ ‖ payload) ‖ SHA-256(salt₃ ‖ approver)?
//! ```
//!
//! The envelope names no person. Identity, payload and approver can each be destroyed with their salt, which
//! leaves the hash, and so the leaf, as it was.

mod codec;

use base64::prelude::{BASE64_STANDARD, Engine};
use reach_schemas::approval::ApprovalState;
use reach_schemas::event::Receipt;
use reach_schemas::time::is_dated_ahead;
use reach_schemas::{Decision, Effect, Encoded, Event, EventKind, Status, Timestamp};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub use self::codec::DecodeError;
use self::codec::nanos;
use crate::{Format1Routers, Hash, approval};

/// The format of new leaves.
pub const FORMAT: u8 = 2;

/// What binds an erasable part to its leaf.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Seal {
    /// The part is there, and this is its random salt.
    Salt([u8; 16]),
    /// The part and its salt are gone, and this is their hash.
    Gone(Hash),
}

impl Seal {
    /// The stored form: 16 bytes of salt, or 32 of hash.
    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Salt(salt) => salt,
            Self::Gone(hash) => &hash.0,
        }
    }

    /// Reads the stored form. `None` for any other length.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().map(Self::Salt).or_else(|_| bytes.try_into().map(Hash).map(Self::Gone)).ok()
    }

    /// Whether the part was destroyed.
    pub fn is_gone(&self) -> bool {
        matches!(self, Self::Gone(_))
    }

    fn commit(&self, part: &[u8]) -> Hash {
        match self {
            Self::Gone(hash) if part.is_empty() => *hash,
            Self::Salt(salt) => Hash::of(&[salt, part]),
            // Data beside a hash is forged, and must give a leaf that no salt can give.
            Self::Gone(_) => Hash::default(),
        }
    }
}

impl From<Seal> for String {
    fn from(seal: Seal) -> Self {
        BASE64_STANDARD.encode(seal.as_bytes())
    }
}

impl TryFrom<String> for Seal {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let seal = BASE64_STANDARD.decode(text).ok().and_then(|bytes| Self::from_bytes(&bytes));
        seal.ok_or("a seal is 16 or 32 bytes in base64")
    }
}

/// A stored event: one field for each column. An empty string means that the event has no such field.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Record {
    /// The format of its leaf. Format 1 has no `routed`, `approval`, `extended_from` or approver.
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
}

impl Record {
    /// The leaf hash, computed afresh. It equals `hash` unless a field was changed.
    pub fn leaf_hash(&self) -> Hash {
        self.leaf_hash_with(self.commitments())
    }

    /// Whether its format covers all that it holds. Anything beyond that was put there after it was sealed.
    pub fn fits_its_format(&self) -> bool {
        let has_no_approver = self.approver.is_empty() && self.approver_seal.is_none();
        match self.format {
            1 => has_no_approver && !self.routed && self.approval.is_none() && self.extended_from.is_empty(),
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
        }
    }

    pub(crate) fn leaf_hash_with(&self, Commitments { identity, payload, approver }: Commitments) -> Hash {
        let mut leaf = Vec::with_capacity(512);
        self.write_envelope(&mut leaf);
        leaf.extend(identity.0);
        leaf.extend(payload.0);
        leaf.extend(approver.iter().flat_map(|approver| approver.0));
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

    /// The event, with its receipt. Without a payload it has what the other parts say.
    ///
    /// Where it matters whether a router sent a format-1 record, use [`Self::into_event_among`].
    pub fn into_event(self) -> Event {
        self.into_event_among(&Format1Routers::default())
    }

    /// The same, given which senders of format-1 records were routers.
    pub fn into_event_among(self, routers: &Format1Routers) -> Event {
        let some = |text: String| Some(text).filter(|text| !text.is_empty());
        let (event_id, dated_ahead) = (Some(self.shown_id()), self.is_dated_ahead());
        let rest = self.read_payload().unwrap_or_else(|| self.in_place_of_payload());
        let kept = approval::Kept {
            state: self.approval,
            extended_from: self.extended_from,
            approver: self.approver,
        };
        Event {
            approval: approval::put_together(kept, rest.approval),
            trace_id: self.trace_id,
            tool: self.tool,
            event_id,
            time: self.timed.then_some(self.time),
            kind: self.kind,
            code: some(self.code).or(rest.code),
            agent_id: some(self.agent_id),
            role: some(self.role),
            scene: some(self.scene),
            user_id: some(self.user_id),
            session_id: some(self.session_id),
            action_id: some(self.action_id),
            parent_id: some(self.parent_id),
            replay_of: some(self.replay_of),
            source_id: some(self.source_id),
            seq: self.seq,
            duration_ms: self.duration_ms,
            receipt: Some(Receipt {
                recorded_by: routers.recorded_by(self.format, &self.sender, self.routed),
                dated_ahead,
                sender: self.sender,
                received_at: self.received_at,
                log: self.log,
                leaf: self.leaf,
                erased: self.payload.is_empty(),
            }),
            ..rest
        }
    }

    /// Puts back the two fields that an event needs, as text: this runs for every event that is indexed or read,
    /// and going through a map would add about 3 µs for each KB.
    fn read_payload(&self) -> Option<Event> {
        let fields = self.payload.strip_prefix('{')?;
        let comma = if fields == "}" { "" } else { "," };
        Event::parse(&[r#"{"trace_id":"-","tool":"-""#, comma, fields].concat()).ok()
    }

    fn in_place_of_payload(&self) -> Event {
        let policy = Some(self.policy.clone()).filter(|policy| !policy.is_empty());
        let decision = || Decision { effect: self.effect, policy: policy.clone(), ..Decision::default() };
        Event {
            status: Some(self.status),
            allowed: matches!(self.effect, Effect::Allow | Effect::Deny)
                .then_some(self.effect == Effect::Allow),
            decision: (self.effect == Effect::Approve).then(|| Encoded::new(&decision())),
            reach_policy: policy,
            warnings: Vec::from_iter(
                (!self.payload.is_empty())
                    .then(|| "The stored payload cannot be read. Run `reach audit verify`.".into()),
            ),
            ..Event::default()
        }
    }
}
