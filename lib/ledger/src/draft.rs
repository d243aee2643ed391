//! An event on its way into the log.

use std::mem::take;

use reach_schemas::{Code, Event, Timestamp};

use crate::messages::{Messages, NewMessages, WholeText};
use crate::record::Commitments;
use crate::{FORMAT, Hash, Record, Seal, Sender, approval};

/// The start of 2262, shortly before nanoseconds overflow 64 bits.
const LATEST_TIME: Timestamp = Timestamp::constant(9_214_646_400, 0);

/// How an event with its envelope taken out begins.
const EMPTY_ENVELOPE: &str = r#"{"trace_id":"","tool":"","kind":"call""#;

/// A split, salted event that has no place in a log yet.
///
/// Making one does nearly all the hashing, so do that before taking the log's lock.
#[derive(Debug, Clone)]
pub struct Draft {
    record: Record,
    commitments: Commitments,
}

impl Draft {
    /// Splits an event that is already redacted and cut to its limits. Any receipt in it is dropped.
    pub fn new(event: Event, sender: Sender<'_>) -> Self {
        Self::with_messages(event, sender, None)
    }

    /// The same, for a model's turn whose messages were taken out of it.
    pub fn with_messages(mut event: Event, sender: Sender<'_>, messages: Option<NewMessages>) -> Self {
        let text = |field: &mut Option<String>| field.take().unwrap_or_default();
        let (policy, effect, status) = (event.policy(), event.effect(), event.effective_status());
        let time = event.time.take().map(|time| time.clamp(Timestamp::UNIX_EPOCH, LATEST_TIME));
        let [identity_salt, payload_salt] = rand::random();
        event.receipt = None;
        // From any other key an approval is only a claim, and stays in the payload with the rest.
        let approval = event.approval.as_mut().filter(|_| sender.can_route).map(approval::take_apart);
        let approval = approval.unwrap_or_default();
        let record = Record {
            format: FORMAT,
            log: String::new(),
            leaf: 0,
            received_at: Timestamp::UNIX_EPOCH,
            time: time.unwrap_or_default(),
            timed: time.is_some(),
            duration_ms: event.duration_ms.take().filter(|ms| ms.is_finite()),
            sender: sender.name.into(),
            trace_id: take(&mut event.trace_id),
            event_id: text(&mut event.event_id),
            action_id: text(&mut event.action_id),
            parent_id: text(&mut event.parent_id),
            replay_of: text(&mut event.replay_of),
            source_id: text(&mut event.source_id),
            seq: event.seq.take(),
            kind: take(&mut event.kind),
            agent_id: text(&mut event.agent_id),
            role: text(&mut event.role),
            scene: text(&mut event.scene),
            tool: take(&mut event.tool),
            policy: policy.unwrap_or_default(),
            effect,
            status,
            code: event.code.take_if(|code| Code::NAMES.contains(&code.as_str())).unwrap_or_default(),
            routed: sender.can_route,
            approval: approval.state,
            extended_from: approval.extended_from,
            user_id: text(&mut event.user_id),
            session_id: text(&mut event.session_id),
            identity_seal: Seal::Salt(identity_salt),
            payload: payload_of(&event, messages.as_ref().map(|messages| messages.whole)),
            payload_seal: Seal::Salt(payload_salt),
            approver_seal: (!approval.approver.is_empty()).then(|| Seal::Salt(rand::random())),
            approver: approval.approver,
            messages: messages.map(|NewMessages { base, text, .. }| {
                let (thread, before) = base.unwrap_or_default();
                Messages {
                    thread,
                    position: before.saturating_add(1),
                    text,
                    seal: Seal::Salt(rand::random()),
                }
            }),
            hash: Hash::default(),
        };
        Self { commitments: record.commitments(), record }
    }

    /// The record so far: `log`, `leaf`, `received_at` and `hash` are not set.
    pub fn record(&self) -> &Record {
        &self.record
    }

    /// Drops the identity, the payload and the messages of an event that arrives after its user was erased.
    ///
    /// The leaf then commits to their absence, so it needs no record of erasure to verify.
    pub fn withhold(&mut self) {
        let Record { user_id, session_id, payload, .. } = &mut self.record;
        for part in [user_id, session_id, payload] {
            part.clear();
        }
        self.record.messages = None;
        self.commitments = self.record.commitments();
    }

    /// Drops the name of an approver who was erased before the event arrived.
    pub fn withhold_approver(&mut self) {
        self.record.approver.clear();
        self.record.approver_seal = None;
        self.commitments = self.record.commitments();
    }

    /// Gives it its number among the events of one router process, and an id from that if it has none.
    pub fn numbered(mut self, source_id: &str, seq: u64) -> Self {
        if self.record.event_id.is_empty() {
            self.record.event_id = format!("{source_id}-{seq}");
        }
        (self.record.source_id, self.record.seq) = (source_id.into(), Some(seq));
        self
    }

    /// Gives it its place in a log, and so its leaf hash.
    pub fn place(self, log: &str, leaf: u64, received_at: Timestamp) -> Record {
        let received_at = received_at.clamp(Timestamp::UNIX_EPOCH, LATEST_TIME);
        let time = if self.record.timed { self.record.time } else { received_at };
        let mut record = Record { log: log.into(), leaf, received_at, time, ..self.record };
        if let Some(first) = record.messages.as_mut().filter(|messages| messages.position == 1) {
            first.thread = leaf;
        }
        record.hash = record.leaf_hash_with(self.commitments);
        record
    }
}

/// Whatever is left of the event, so that a field added to events later is kept with no change here.
///
/// This cuts JSON as text because it runs for every ingested event. For a payload of 1 KB the cut takes 0.05 µs,
/// and parsing and writing the object again takes 2.8 µs.
fn payload_of(rest: &Event, whole: Option<WholeText>) -> String {
    let snapshots = [&rest.input_snapshot, &rest.output_snapshot].into_iter().flatten();
    let mut json = Vec::with_capacity(512 + snapshots.map(|snapshot| snapshot.get().len()).sum::<usize>());
    // An event holds only strings, numbers and valid JSON, so this cannot fail.
    let _ = serde_json::to_writer(&mut json, rest);
    let mut json = String::from_utf8(json).unwrap_or_default();
    if let Some(fields) = json.strip_prefix(EMPTY_ENVELOPE) {
        match whole {
            Some(whole) => json.replace_range(..EMPTY_ENVELOPE.len(), &whole.mark()),
            None => json.replace_range(..EMPTY_ENVELOPE.len() + usize::from(fields.starts_with(',')), "{"),
        }
    }
    json
}
