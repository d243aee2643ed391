//! Payloads that come as events of a span, or as log records, in OpenTelemetry's GenAI conventions.

use std::collections::BTreeMap;

use reach_schemas::json::{Fields, View};
use reach_schemas::message::Speaker;
use reach_schemas::{Event, EventKind, Json};

use super::attributes::payload;
use super::conversation::Conversation;
use super::tool_call::{result_in, without_blocks};
use super::{interrupts, verdict};
use crate::read::message::{Part, SentMessage};
use crate::read::spans::SPAN_EVENTS;

const CHOICE: &str = "gen_ai.choice";
const DETAILS: &str = "gen_ai.client.inference.operation.details";

/// Moves the payloads among a span's events into its fields, and returns the single messages. The other events stay.
pub(super) fn read(event: &mut Event) -> Exchange {
    let mut exchange = Exchange::default();
    take_events(event, |event, name, attributes| {
        let fields = attributes.fields();
        match (name, speaker_of(name)) {
            (_, Some(speaker)) if event.kind == EventKind::Call => return read_call(event, speaker, &fields),
            (_, Some(speaker)) => exchange.add_message(name, speaker, attributes),
            (DETAILS | "gen_ai.content.prompt" | "gen_ai.content.completion", _) => {
                read_details(event, &fields)
            }
            (verdict::EVENT_NAME, _) => {
                verdict::read(event, &fields);
                return false;
            }
            ("exception", _) => {
                read_exception(event, &fields);
                return false;
            }
            _ => return false,
        }
        true
    });
    match event.kind {
        EventKind::Call => read_call_as_messages(event),
        EventKind::Model => read_listed(event, &mut exchange),
        _ => {}
    }
    exchange
}

/// Pydantic AI's first format lists the same events in one attribute.
fn read_listed(event: &mut Event, exchange: &mut Exchange) {
    let Some(listed) = event.extra.get("attribute.events").map(|listed| payload(listed.into())) else {
        return;
    };
    for item in View::from(&listed).items() {
        let name = item.fields().str("event.name").unwrap_or_default();
        if let Some(speaker) = speaker_of(&name) {
            exchange.add_message(&name, speaker, item);
            event.extra.remove("attribute.events");
        }
    }
}

pub(super) fn drop_messages(event: &mut Event) {
    take_events(event, |_, name, _| name == DETAILS || speaker_of(name).is_some());
}

/// Takes the event of this name if it has one of these attributes, and returns that.
pub(super) fn take_attribute(event: &mut Event, wanted: &str, names: &[&str]) -> Option<Json> {
    let mut found = None;
    take_events(event, |_, name, attributes| {
        let value = attributes.fields().any(names).filter(|_| name == wanted && found.is_none());
        value.map(|value| found = Some(payload(value))).is_some()
    });
    found
}

/// Shows each of a span's events to `take`, with its name and attributes, and removes those that it took.
fn take_events(event: &mut Event, mut take: impl FnMut(&mut Event, &str, View<'_>) -> bool) {
    let Some(all) = event.extra.remove(SPAN_EVENTS) else { return };
    let mut left = View::from(&all).items();
    let count = left.len();
    left.retain(|item| {
        let fields = item.fields();
        let named = fields.str("name").zip(fields.get("attributes"));
        !named.is_some_and(|(name, attributes)| take(event, &name, attributes))
    });
    if left.len() == count {
        event.extra.insert(SPAN_EVENTS.into(), all);
    } else if !left.is_empty() {
        event.extra.insert(SPAN_EVENTS.into(), Json::of(&left));
    }
}

pub(super) fn speaker_of(name: &str) -> Option<Speaker> {
    match name {
        CHOICE => Some(Speaker::Assistant),
        _ => name.strip_prefix("gen_ai.")?.strip_suffix(".message")?.parse().ok(),
    }
}

/// On a tool's span, Strands has the arguments as the tool's message, and the result as the choice.
fn read_call(event: &mut Event, speaker: Speaker, fields: &Fields<'_>) -> bool {
    let Some(content) = fields.any(&["content", "message"]).map(payload) else { return false };
    match speaker {
        Speaker::Tool if event.input_snapshot.is_none() => event.input_snapshot = Some(content),
        Speaker::Assistant if event.output_snapshot.is_none() => {
            event.output_snapshot = without_blocks((&content).into())
        }
        Speaker::Tool | Speaker::Assistant => {}
        Speaker::System | Speaker::User => return false,
    }
    true
}

/// In its newer format, they are a list of one message each, which holds the call or its result.
fn read_call_as_messages(event: &mut Event) {
    let only_message = |payload: &Option<Json>| {
        let list = payload.as_ref().filter(|list| list.get().starts_with("[{\"role\""))?;
        let [message] = View::from(list).items()[..] else { return None };
        let [part] = message.fields().list("parts")[..] else { return None };
        SentMessage::read(part)
    };
    if let Some(Part::Call(call)) = only_message(&event.input_snapshot).and_then(|mut sent| sent.parts.pop())
    {
        event.input_snapshot = call.args;
    }
    if let Some(result) = only_message(&event.output_snapshot).and_then(result_in) {
        event.output_snapshot = result.content;
    }
}

fn read_details(event: &mut Event, fields: &Fields<'_>) {
    for (name, value) in fields.iter() {
        let field = match name {
            "gen_ai.input.messages" | "gen_ai.prompt" => &mut event.input_snapshot,
            "gen_ai.output.messages" | "gen_ai.completion" => &mut event.output_snapshot,
            _ if name.starts_with("gen_ai.") => {
                event.extra.entry(name.into()).or_insert_with(|| value.to_json());
                continue;
            }
            _ => continue,
        };
        field.get_or_insert_with(|| payload(value));
    }
}

fn read_exception(event: &mut Event, fields: &Fields<'_>) {
    let message = fields.str("exception.message").unwrap_or_default();
    interrupts::read_exception(event, &fields.str("exception.type").unwrap_or_default(), &message);
    // OpenInference puts the whole traceback in the status. The exception's event keeps it.
    let has_traceback = |error: &String| error.contains("Traceback (most recent call last)");
    if !message.is_empty()
        && fields.has("exception.stacktrace")
        && event.error.as_ref().is_some_and(has_traceback)
    {
        event.error = Some(message.into());
    }
}

/// What a model read and what it answered, gathered one message at a time.
#[derive(Default)]
pub(super) struct Exchange {
    input: Conversation,
    output: Conversation,
}

impl Exchange {
    pub(super) fn add_message(&mut self, name: &str, speaker: Speaker, body: View<'_>) {
        let side = if name == CHOICE { &mut self.output } else { &mut self.input };
        side.add(message_in(speaker, body, 3));
    }

    /// AWS AgentCore moves a span's messages into one record, under `input` and `output`.
    pub(super) fn add_bundle(&mut self, body: &Fields<'_>) -> bool {
        let mut is_bundle = false;
        for (name, side) in [("input", &mut self.input), ("output", &mut self.output)] {
            for message in body.object(name).list("messages") {
                let role = message.fields().str("role").and_then(|role| role.parse().ok());
                side.add(message_in(role.unwrap_or_default(), message, 3));
                is_bundle = true;
            }
        }
        is_bundle
    }

    /// Fills the event's empty payloads, and returns whether there was any message.
    pub(super) fn write_to(self, event: &mut Event) -> bool {
        let has_any = !self.input.is_empty() || !self.output.is_empty();
        if event.input_snapshot.is_none() {
            self.input.write_input(event);
        }
        if event.output_snapshot.is_none() {
            self.output.write_reply(event);
        }
        has_any
    }
}

/// A message's fields may lie in up to `depth` wrappers, each of which may be JSON in a string.
fn message_in(speaker: Speaker, body: View<'_>, depth: usize) -> SentMessage {
    let fields = body.fields();
    if fields.is_empty() {
        return if body.is_object() {
            SentMessage::default()
        } else {
            SentMessage::saying(speaker, Some(body))
        };
    }
    let content = fields.any(&["gen_ai.event.content", "message", "content", "parts"]);
    let inner = content.map(payload);
    let inner = inner.as_ref().map(View::from);
    let is_tools_own = speaker == Speaker::Tool && fields.any(&["id", "tool_call_id"]).is_some();
    let is_wrapper = |inner: &View<'_>| {
        let names = ["content", "parts", "tool_calls", "message"];
        depth > 0 && !is_tools_own && inner.fields().any(&names).is_some()
    };
    if let Some(inner) = inner.filter(is_wrapper) {
        return message_in(speaker, inner, depth - 1);
    }
    // Text is opened only if it holds blocks. Other JSON in it is what was said.
    let content = inner.filter(|inner| inner.is_array() && !is_tools_own).or(content);
    let content = content.filter(|content| content.get() != "\"<elided>\"");
    let calls = fields.get("tool_calls").map(payload);
    let role = Json::of(&speaker);
    let message = BTreeMap::from([
        // ADK logs a whole history as the user's messages, each with its real role inside.
        ("role", fields.get("role").or(Some(View::from(&role)))),
        ("content", content),
        ("tool_calls", calls.as_ref().map(View::from)),
        ("tool_call_id", fields.any(&["id", "tool_call_id"])),
    ]);
    SentMessage::read((&Json::of(&message)).into()).unwrap_or_default()
}
