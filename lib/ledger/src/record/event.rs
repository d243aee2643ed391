//! Makes a record into the event that was sent.

use reach_schemas::event::Receipt;
use reach_schemas::message::EarlierMessages;
use reach_schemas::{Decision, Effect, Encoded, Event, Json};

use super::Record;
use crate::messages::{EARLIER_MESSAGES_GONE, LIST_START, WholeText};
use crate::{Format1Routers, approval};

/// What an event says of the earlier messages, if its record holds only those that it brought.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PartialList {
    /// It warns that they are gone.
    Warn,
    /// Nothing. It also has the messages that its record keeps for later turns, once the payload is gone.
    Silent,
    /// Its list begins with an [`EarlierMessages`].
    Mark,
}

impl Record {
    /// The event, with its receipt. Without a payload it has what the other parts say.
    ///
    /// Where it matters whether a router sent a format-1 record, use [`Self::into_event_among`].
    pub fn into_event(self) -> Event {
        self.into_event_among(&Format1Routers::default())
    }

    /// The same, given which senders of format-1 records were routers.
    pub fn into_event_among(self, routers: &Format1Routers) -> Event {
        let mut event = self.into_event_with(routers, PartialList::Warn);
        event.put_decision_in_words();
        event
    }

    /// The same with the decision as it was recorded, for a reader that may not have put the text of the record's
    /// bases before that of its `messages`.
    pub fn into_event_with(self, routers: &Format1Routers, partial: PartialList) -> Event {
        let some = |text: String| Some(text).filter(|text| !text.is_empty());
        let (event_id, dated_ahead) = (Some(self.shown_id()), self.is_dated_ahead());
        let rest = self.read_payload(partial).unwrap_or_else(|| self.in_place_of_payload());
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
    fn read_payload(&self, partial: PartialList) -> Option<Event> {
        const NEEDED: &str = r#"{"trace_id":"-","tool":"-""#;
        let Some(messages) = &self.messages else {
            let fields = self.payload.strip_prefix('{')?;
            return Event::parse(&[NEEDED, if fields == "}" { "" } else { "," }, fields].concat()).ok();
        };
        let shows_kept = partial == PartialList::Silent && !messages.text.is_empty();
        let after_list = self.payload.get(WholeText::MARK_BYTES..).or(shows_kept.then_some("}"))?;
        if let Some(whole) = messages.text.strip_prefix('{') {
            return Event::parse(&[NEEDED, ",", whole, "]", after_list].concat()).ok();
        }
        let earlier = || Json::of(&EarlierMessages { before_record: (self.log.clone(), self.leaf) });
        let earlier = (partial == PartialList::Mark).then(earlier);
        let (first, rest) = match &earlier {
            Some(earlier) => (earlier.get(), messages.text.as_str()),
            None => ("", messages.text.trim_start().trim_start_matches(',')),
        };
        let mut event =
            Event::parse(&[NEEDED, ",", LIST_START, first, rest, "]", after_list].concat()).ok()?;
        event.warnings.extend((partial == PartialList::Warn).then(|| EARLIER_MESSAGES_GONE.into()));
        Some(event)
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
