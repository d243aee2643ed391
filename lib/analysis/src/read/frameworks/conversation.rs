//! Gathers the messages of a model's turn, and writes them to its event in the one shape.

use reach_schemas::message::{Message, Speaker};
use reach_schemas::{Event, Json};

use crate::read::message::{Part, SentMessage, add_line};

/// The parts of messages that were not understood, as they came.
pub(in crate::read) const UNREAD_PARTS: &str = "span.unread_parts";
/// The results of tools that the model's vendor ran during the turn.
const HOSTED_RESULTS: &str = "span.hosted_results";

#[derive(Default)]
pub(super) struct Conversation {
    pub(super) messages: Vec<Message>,
    unread: Vec<Json>,
}

impl Conversation {
    pub(super) fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub(super) fn call_count(&self) -> usize {
        self.messages.iter().map(|message| message.calls.len()).sum()
    }

    pub(super) fn add(&mut self, message: SentMessage) {
        self.unread.extend(message.parts.iter().filter_map(|part| match part {
            Part::Unknown { json, .. } => Some(json.clone()),
            _ => None,
        }));
        message.add_to(&mut self.messages);
    }

    pub(super) fn write_input(mut self, event: &mut Event) {
        if !self.is_empty() {
            event.input_snapshot = Some(Json::of(&self.messages));
            self.write_unread(event);
        }
    }

    /// Writes all that the model said as one message.
    pub(super) fn write_reply(mut self, event: &mut Event) {
        if self.is_empty() {
            return;
        }
        self.write_unread(event);
        let results: Vec<_> = self.messages.extract_if(.., |message| message.role == Speaker::Tool).collect();
        let mut reply = Message { role: Speaker::Assistant, ..Message::default() };
        for mut message in self.messages {
            add_line(&mut reply.content, &message.content);
            add_line(&mut reply.reasoning, &message.reasoning);
            reply.calls.append(&mut message.calls);
        }
        event.extra.extend((!results.is_empty()).then(|| (HOSTED_RESULTS.into(), Json::of(&results))));
        event.output_snapshot = Some(Json::of(&reply));
        if event.model_output.is_none() && !reply.content.is_empty() {
            event.model_output = Some(reply.content);
        }
    }

    fn write_unread(&mut self, event: &mut Event) {
        if !self.unread.is_empty() {
            let earlier = event.extra.get(UNREAD_PARTS).and_then(|parts| parts.decode::<Vec<Json>>().ok());
            if earlier.is_none() {
                event
                    .warnings
                    .push(format!("Some parts of its messages were not understood; see `{UNREAD_PARTS}`."));
            }
            self.unread.extend(earlier.into_iter().flatten());
            event.extra.insert(UNREAD_PARTS.into(), Json::of(&self.unread));
        }
    }
}
