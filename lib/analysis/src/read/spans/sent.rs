//! A span that has been decoded, and is made an event only when that is needed.
//!
//! Reading its messages is most of that work, and a collector has usually read all but the last few before.

use std::sync::Arc;

use reach_schemas::message::is_tool_definition;
use reach_schemas::{Event, EventKind, Json};

use super::conventions::{INPUT, MESSAGE_LISTS, OWN_TRACE, to_event};
use super::{Attribute, Resource, Span};
use crate::read::frameworks::{SYSTEM_INSTRUCTIONS, UNREAD_PARTS, may_replace_messages};

/// Stands for the messages that are skipped. It reads as itself, and as a system message it keeps the span's
/// instructions from being put in again.
const PLACEHOLDER: &str = r#"[{"role":"system","content":"(earlier messages)"}"#;
const REPLY_START: &str = r#"{"role":"assistant""#;
const MESSAGE_START: &str = r#"{"role":""#;

/// A span, a log record or an event, on its way to be an event.
#[derive(Debug)]
pub struct Sent(Form);

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly all are spans, which a box would only slow down")]
enum Form {
    Span(Span, Arc<Resource>),
    Event(Box<Event>),
}

/// A span's messages as they were sent, where they alone decide those of its event.
#[derive(Debug)]
pub struct MessageList<'a> {
    name: &'a str,
    /// The JSON text of the list, without its closing bracket.
    pub text: &'a str,
    /// The names and values of the span's instructions and tool definitions.
    pub context: Vec<&'a str>,
}

impl MessageList<'_> {
    /// Whether later messages would be read the same alone as after those of this event, which had such a list.
    pub fn can_follow(event: &Event) -> bool {
        let Some(list) = event.input_snapshot.as_ref().map(Json::get) else { return false };
        // Two replies in a row are read as one. A reply ends with its calls, whose arguments may look like a message.
        let last =
            memchr::memmem::rfind(list.as_bytes(), MESSAGE_START.as_bytes()).and_then(|at| list.get(at..));
        last.is_some_and(|last| !last.starts_with(REPLY_START) && !last.ends_with("]}]"))
            && !event.extra.contains_key(UNREAD_PARTS)
    }
}

impl From<Event> for Sent {
    fn from(event: Event) -> Self {
        Self(Form::Event(Box::new(event)))
    }
}

impl Sent {
    pub(super) fn span(span: Span, resource: Arc<Resource>) -> Self {
        Self(Form::Span(span, resource))
    }

    /// The event.
    pub fn into_event(self) -> Event {
        match self.0 {
            Form::Span(span, resource) => to_event(span, &resource),
            Form::Event(event) => *event,
        }
    }

    /// The run that it is part of, unless it is surely no turn of a model.
    pub fn trace_if_turn(&self) -> Option<&str> {
        match &self.0 {
            Form::Span(span, _) if span.attributes.contains_key("gen_ai.tool.name") => None,
            Form::Span(span, _) => {
                Some(span.attributes.get(OWN_TRACE).map_or(&span.trace_id, Attribute::as_text))
            }
            Form::Event(event) => (event.kind == EventKind::Model).then_some(&event.trace_id),
        }
    }

    /// `None` unless it is a span with a plain list of messages.
    pub fn message_list(&self) -> Option<MessageList<'_>> {
        let Form::Span(Span { attributes, events, .. }, _) = &self.0 else { return None };
        let (name, Attribute::Text(list)) = INPUT.iter().find_map(|name| attributes.get_key_value(*name))?
        else {
            return None;
        };
        let is_plain = MESSAGE_LISTS.contains(&name.as_str())
            && list.starts_with("[{")
            && events.is_empty()
            && !attributes.keys().any(|name| may_replace_messages(name))
            // A line break anywhere in a value has its spaces dropped everywhere.
            && memchr::memchr2(b'\n', b'\r', list.as_bytes()).is_none();
        let text = list.strip_suffix(']').filter(|_| is_plain)?;
        let context = attributes.iter().filter(|(name, _)| is_context(name));
        Some(MessageList {
            name,
            text,
            context: context.flat_map(|(name, it)| [name, it.as_text()]).collect(),
        })
    }

    /// The event with only the messages that follow the first bytes of its [`MessageList`], and with empty tool
    /// definitions. `None` if those messages cannot be read alone.
    pub fn event_after(&self, list: &MessageList<'_>, skipped_bytes: usize) -> Option<Event> {
        let Form::Span(span, resource) = &self.0 else { return None };
        let shortened = [PLACEHOLDER, list.text.get(skipped_bytes..)?, "]"].concat();
        let others = span.attributes.iter().filter(|(name, _)| *name != list.name);
        let others = others.map(|(name, value)| match is_tool_definition(name) {
            true => (name.clone(), Attribute::Text(String::new())),
            false => (name.clone(), value.clone()),
        });
        let copy = Span {
            trace_id: span.trace_id.clone(),
            id: span.id.clone(),
            parent_id: span.parent_id.clone(),
            name: span.name.clone(),
            status_message: span.status_message.clone(),
            attributes: others.chain([(list.name.into(), Attribute::Text(shortened))]).collect(),
            events: Vec::new(),
            links: span.links.clone(),
            ..*span
        };
        let mut event = to_event(copy, resource);
        let read = event.input_snapshot.take().filter(|_| event.kind == EventKind::Model)?;
        let new = read.get().strip_prefix(PLACEHOLDER)?;
        event.input_snapshot = Some(Json::parse(&["[", new.trim_start_matches(',')].concat()).ok()?);
        Some(event)
    }
}

fn is_context(attribute: &str) -> bool {
    attribute == SYSTEM_INSTRUCTIONS || is_tool_definition(attribute)
}
