//! A row of `events`: a ledger record in ClickHouse's types.

use reach_ledger::messages::{Messages, WholeText};
use reach_ledger::{Hash, Record, Seal};
use reach_schemas::approval::ApprovalState;
use reach_schemas::time::is_dated_ahead;
use reach_schemas::{Effect, Event, EventKind, Status, Timestamp};
use serde::{Deserialize, Serialize};

/// Rows are sorted by trace within each run of this many leaves. So a range of leaves reads only its own
/// blocks, and a trace reads a granule or two of each.
pub(crate) const LEAVES_PER_BLOCK: u64 = 1 << 18;

/// A row that no collector wrote.
#[derive(Debug, thiserror::Error)]
#[error("leaf {leaf} of log {log} has an impossible `{column}`; run `reach audit verify`")]
pub(crate) struct BadRow {
    pub(crate) log: String,
    pub(crate) leaf: u64,
    pub(crate) trace_id: String,
    pub(crate) column: &'static str,
}

/// [`Record`] documents the columns. Times are nanoseconds since 1970.
#[derive(Debug, Clone, PartialEq, clickhouse::Row, Serialize, Deserialize)]
pub(crate) struct Row {
    pub(crate) log: String,
    pub(crate) leaf: u64,
    pub(crate) received_at: i64,
    pub(crate) time: i64,
    pub(crate) timed: bool,
    pub(crate) duration_ms: Option<f64>,
    pub(crate) sender: String,
    pub(crate) trace_id: String,
    pub(crate) event_id: String,
    pub(crate) action_id: String,
    pub(crate) parent_id: String,
    pub(crate) replay_of: String,
    pub(crate) source_id: String,
    pub(crate) seq: Option<u64>,
    pub(crate) kind: String,
    pub(crate) agent_id: String,
    pub(crate) role: String,
    pub(crate) scene: String,
    pub(crate) tool: String,
    pub(crate) policy: String,
    pub(crate) effect: String,
    pub(crate) status: String,
    pub(crate) code: String,
    pub(crate) user_id: String,
    pub(crate) session_id: String,
    #[serde(with = "serde_bytes")]
    pub(crate) identity_seal: Vec<u8>,
    pub(crate) payload: String,
    #[serde(with = "serde_bytes")]
    pub(crate) payload_seal: Vec<u8>,
    pub(crate) fingerprint: u64,
    pub(crate) format: u8,
    pub(crate) routed: bool,
    pub(crate) approval: String,
    pub(crate) extended_from: String,
    pub(crate) approver: String,
    #[serde(with = "serde_bytes")]
    pub(crate) approver_seal: Vec<u8>,
    /// These four are 0 or empty if it has no [`Messages`].
    pub(crate) thread: u64,
    pub(crate) thread_position: u32,
    pub(crate) messages: String,
    #[serde(with = "serde_bytes")]
    pub(crate) messages_seal: Vec<u8>,
    /// Last, because the client takes a reply that ends in recorded ClickHouse error text for a real error.
    pub(crate) hash: [u8; 32],
}

impl Row {
    /// By trace, and then in order of arrival.
    pub(crate) fn sort_by_trace(rows: &mut [Self]) {
        fn key(row: &Row) -> (&str, i64, &str, u64) {
            (&row.trace_id, row.received_at, &row.log, row.leaf)
        }
        rows.sort_by(|a, b| key(a).cmp(&key(b)));
    }

    /// As [`Record::listed_at`].
    pub(crate) fn listed_at(&self) -> i64 {
        if is_dated_ahead(self.time, self.received_at) { self.received_at } else { self.time }
    }

    /// Admin events belong to the audit log, and are part of no trace.
    pub(crate) fn is_admin(&self) -> bool {
        self.kind == EventKind::Admin.as_str()
    }

    /// A verdict is part of its trace, and no step of it.
    pub(crate) fn is_verdict(&self) -> bool {
        self.kind == EventKind::Verdict.as_str()
    }

    /// Whether its user and session, if it had any, are still there.
    pub(crate) fn has_identity(&self) -> bool {
        Seal::from_bytes(&self.identity_seal).is_some_and(|seal| !seal.is_gone())
    }

    /// Whether it arrived after an erasure that covers it, and so never had a payload.
    pub(crate) fn was_withheld(&self) -> bool {
        self.fingerprint == 0 && Seal::from_bytes(&self.payload_seal).is_some_and(|seal| !seal.is_gone())
    }

    /// The size of its payload and its own messages.
    pub(crate) fn stored_bytes(&self) -> usize {
        self.payload.len() + self.messages.len()
    }

    /// The same with the messages of its bases.
    pub(crate) fn sent_bytes(&self) -> usize {
        self.payload.len() + self.whole_text_bytes()
    }

    /// About how much memory it takes to be read, made an event and shown, with `bytes` of payload.
    pub(crate) fn memory_for(bytes: usize) -> usize {
        2500 + bytes.saturating_mul(5) / 2
    }

    /// 0 unless it has a payload and messages.
    pub(crate) fn whole_text_bytes(&self) -> usize {
        if self.thread_position == 0 { 0 } else { WholeText::bytes_by(&self.payload) }
    }

    /// Whether it reads whole only with the messages of earlier turns.
    pub(crate) fn has_base(&self) -> bool {
        self.thread_position > 1 && !self.payload.is_empty()
    }

    /// The length of its seals, which any erasure or expiry changes.
    pub(crate) fn seal_bytes(&self) -> usize {
        self.identity_seal.len()
            + self.payload_seal.len()
            + self.approver_seal.len()
            + self.messages_seal.len()
    }

    pub(crate) fn into_event(self) -> Result<Event, BadRow> {
        Record::try_from(self).map(Record::into_event)
    }
}

impl From<Record> for Row {
    fn from(record: Record) -> Self {
        // The ledger clamps times to what fits.
        let nanos = |time: Timestamp| time.as_nanosecond().try_into().unwrap_or_default();
        let fingerprint = record.fingerprint();
        let messages = record.messages.map(|it| (it.thread, it.position, it.text, it.seal.as_bytes().into()));
        let (thread, thread_position, messages, messages_seal) = messages.unwrap_or_default();
        Self {
            fingerprint,
            thread,
            thread_position,
            messages,
            messages_seal,
            log: record.log,
            leaf: record.leaf,
            received_at: nanos(record.received_at),
            time: nanos(record.time),
            timed: record.timed,
            duration_ms: record.duration_ms,
            sender: record.sender,
            trace_id: record.trace_id,
            event_id: record.event_id,
            action_id: record.action_id,
            parent_id: record.parent_id,
            replay_of: record.replay_of,
            source_id: record.source_id,
            seq: record.seq,
            kind: record.kind.as_str().into(),
            agent_id: record.agent_id,
            role: record.role,
            scene: record.scene,
            tool: record.tool,
            policy: record.policy,
            effect: record.effect.as_str().into(),
            status: record.status.as_str().into(),
            code: record.code,
            user_id: record.user_id,
            session_id: record.session_id,
            identity_seal: record.identity_seal.as_bytes().into(),
            payload: record.payload,
            payload_seal: record.payload_seal.as_bytes().into(),
            format: record.format,
            routed: record.routed,
            approval: record.approval.map_or("", |state| state.as_str()).into(),
            extended_from: record.extended_from,
            approver: record.approver,
            approver_seal: record.approver_seal.map(|seal| seal.as_bytes().into()).unwrap_or_default(),
            hash: record.hash.0,
        }
    }
}

impl TryFrom<Row> for Record {
    type Error = BadRow;

    fn try_from(row: Row) -> Result<Self, BadRow> {
        let bad =
            |column| BadRow { log: row.log.clone(), leaf: row.leaf, trace_id: row.trace_id.clone(), column };
        let time = |nanos: i64, column| Timestamp::from_nanosecond(nanos.into()).map_err(|_| bad(column));
        // Names must match in case too: SQL filters would miss a row whose `deny` was changed to `Deny`.
        let record = Self {
            approval: match row.approval.as_str() {
                "" => None,
                state => Some(ApprovalState::named(state).ok_or_else(|| bad("approval"))?),
            },
            approver_seal: match row.approver_seal.as_slice() {
                [] => None,
                seal => Some(Seal::from_bytes(seal).ok_or_else(|| bad("approver_seal"))?),
            },
            messages: match Seal::from_bytes(&row.messages_seal) {
                Some(seal) if row.thread_position > 0 => Some(Messages {
                    thread: row.thread,
                    position: row.thread_position,
                    text: row.messages,
                    seal,
                }),
                None if (row.thread, row.thread_position, row.messages.len(), row.messages_seal.len())
                    == (0, 0, 0, 0) =>
                {
                    None
                }
                _ => return Err(bad("messages_seal")),
            },
            received_at: time(row.received_at, "received_at")?,
            time: time(row.time, "time")?,
            kind: EventKind::named(&row.kind).ok_or_else(|| bad("kind"))?,
            effect: Effect::named(&row.effect).ok_or_else(|| bad("effect"))?,
            status: Status::named(&row.status).ok_or_else(|| bad("status"))?,
            identity_seal: Seal::from_bytes(&row.identity_seal).ok_or_else(|| bad("identity_seal"))?,
            payload_seal: Seal::from_bytes(&row.payload_seal).ok_or_else(|| bad("payload_seal"))?,
            log: row.log,
            leaf: row.leaf,
            timed: row.timed,
            duration_ms: row.duration_ms,
            sender: row.sender,
            trace_id: row.trace_id,
            event_id: row.event_id,
            action_id: row.action_id,
            parent_id: row.parent_id,
            replay_of: row.replay_of,
            source_id: row.source_id,
            seq: row.seq,
            agent_id: row.agent_id,
            role: row.role,
            scene: row.scene,
            tool: row.tool,
            policy: row.policy,
            code: row.code,
            user_id: row.user_id,
            session_id: row.session_id,
            payload: row.payload,
            format: row.format,
            routed: row.routed,
            extended_from: row.extended_from,
            approver: row.approver,
            hash: Hash(row.hash),
        };
        if record.fits_its_format() {
            Ok(record)
        } else {
            Err(BadRow { log: record.log, leaf: record.leaf, trace_id: record.trace_id, column: "format" })
        }
    }
}
