//! A model's turn: its messages and its reply, from a list of messages or from a vendor's whole request and response.

use reach_schemas::json::{Fields, View};
use reach_schemas::message::{Message, Speaker};
use reach_schemas::{Encoded, Event, Json};

use super::attributes::{Attributes, Field};
use super::conversation::Conversation;
use super::flattened;
use super::tool_call::{INPUT_WRAPPER, OUTPUT_WRAPPER};
use crate::read::message::{SentMessage, tokens_in};

pub(super) const FLATTENED_INPUT: [&str; 2] = ["llm.input_messages.", "gen_ai.prompt."];
pub(in crate::read) const SYSTEM_INSTRUCTIONS: &str = "gen_ai.system_instructions";
/// Where a request has its instructions and its messages, and a response its own.
const INSTRUCTIONS: &[&str] = &["system", "instructions", "system_instruction", "systemInstruction"];
const REQUEST: &[&str] = &["messages", "contents", "input", "prompt", "prompts"];
const RESPONSE: &[&str] = &["choices", "generations", "candidates", "output", "message", "content", "text"];
const USAGE: &[&str] = &["usage", "usage_metadata", "usageMetadata"];
/// How many lists and wrappers a message may lie in.
const MAX_DEPTH: usize = 5;
/// An SDK keeps 128 attributes of a span, so one with nearly as many may have lost some of its messages.
const MANY_ATTRIBUTES: usize = 100;

pub(super) fn unwrap(event: &mut Event) {
    let kinds =
        ["gen_ai.operation.name", "openinference.span.kind", "langfuse.observation.type", "ai.operationId"];
    if kinds
        .iter()
        .filter_map(|name| event.peek(name))
        .any(|kind| kind.to_ascii_lowercase().contains("embed"))
    {
        return;
    }
    event.move_to_fields(&[("gen_ai.prompt", Field::Input), ("gen_ai.completion", Field::Output)]);
    let may_be_cut = event.extra.len() >= MANY_ATTRIBUTES;
    unwrap_request(event, may_be_cut);
    unwrap_response(event);
}

fn unwrap_request(event: &mut Event, may_be_cut: bool) {
    let mut conversation = flattened::take(event, FLATTENED_INPUT, Speaker::User);
    let whole = event.input_snapshot.take().filter(is_recorded);
    let request = whole.as_ref().map(View::from);
    let fields = request.map(View::fields).unwrap_or_default();
    if conversation.is_empty() || may_be_cut {
        let mut from_whole = Conversation::default();
        let instructions = fields.any(INSTRUCTIONS).or_else(|| fields.object("config").any(INSTRUCTIONS));
        instructions.into_iter().for_each(|text| add_instructions(&mut from_whole, text));
        match fields.any(REQUEST).filter(|_| !fields.has("role")) {
            Some(messages) => add_all(&mut from_whole, messages, Speaker::User, MAX_DEPTH),
            None if fields.is_empty() => {
                request.into_iter().for_each(|all| add_all(&mut from_whole, all, Speaker::User, MAX_DEPTH))
            }
            None => SentMessage::from_fields(&fields).into_iter().for_each(|only| from_whole.add(only)),
        }
        if from_whole.messages.len() > conversation.messages.len() {
            conversation = from_whole;
        }
    }
    if conversation.is_empty() {
        return event.input_snapshot = whole;
    }
    let instructions = event.take_payload(&[SYSTEM_INSTRUCTIONS]);
    if let Some(instructions) = &instructions
        && conversation.messages.first().is_some_and(|first| first.role != Speaker::System)
    {
        let mut first = Conversation::default();
        add_instructions(&mut first, instructions.into());
        conversation.messages.splice(..0, first.messages);
    }
    conversation.write_input(event);
    event.take(&["gen_ai.input.messages", "llm.prompts"]);
    if !fields.has("role") {
        event.keep_rest(INPUT_WRAPPER, &fields, &[REQUEST, INSTRUCTIONS, repeated_tools(event)].concat());
    }
}

fn unwrap_response(event: &mut Event) {
    let mut reply =
        flattened::take(event, ["llm.output_messages.", "gen_ai.completion."], Speaker::Assistant);
    let whole = event.output_snapshot.take().filter(is_recorded);
    let response = whole.as_ref().map(View::from);
    let fields = response.map(View::fields).unwrap_or_default();
    // The first message's words have become `model_output` already.
    let words = event.model_output.take().unwrap_or_default();
    if reply.is_empty() || inner_reply(&fields, Speaker::Assistant).is_some() {
        // The whole response may have more, such as reasoning and the calls that the vendor ran.
        let mut from_whole = Conversation::default();
        response.into_iter().for_each(|all| add_all(&mut from_whole, all, Speaker::Assistant, MAX_DEPTH));
        if !from_whole.is_empty() && from_whole.call_count() >= reply.call_count() {
            reply = from_whole;
        }
    }
    if !words.is_empty() && reply.messages.iter().all(|message| message.content.is_empty()) {
        reply.messages.push(Message { role: Speaker::Assistant, content: words, ..Message::default() });
    } else if !words.is_empty() && !reply.messages.iter().any(|message| message.content.contains(&words)) {
        event.model_output = Some(words);
    }
    let usage = tokens_in(fields.any(USAGE));
    let known = || event.tokens.as_ref().and_then(Encoded::decode).map_or(1, |known| known.total);
    if let Some(usage) = usage.filter(|usage| usage.total >= known()) {
        event.tokens = Some(Encoded::new(&usage));
    }
    if reply.is_empty() {
        return event.output_snapshot = whole;
    }
    reply.write_reply(event);
    event.take(&["gen_ai.output.messages"]);
    if fields.any(RESPONSE).is_some() {
        let own = ["role", "tool_calls", "toolCalls", "reasoning"];
        let read = [RESPONSE, USAGE, INSTRUCTIONS, &own, repeated_tools(event)].concat();
        event.keep_rest(OUTPUT_WRAPPER, &fields, &read);
    }
}

/// The field with the tools on offer, if the span's attributes list them too.
fn repeated_tools(event: &Event) -> &'static [&'static str] {
    if event.has_under("llm.tools.") || event.has_under("gen_ai.tool.definitions") { &["tools"] } else { &[] }
}

fn is_recorded(payload: &Json) -> bool {
    payload.get() != "\"__REDACTED__\""
}

fn add_instructions(conversation: &mut Conversation, instructions: View<'_>) {
    conversation
        .add(SentMessage::saying(Speaker::System, instructions.fields().get("parts").or(Some(instructions))));
}

/// Adds a message, a list of them, or what holds them. `speaker` says whatever has no role.
fn add_all(conversation: &mut Conversation, value: View<'_>, speaker: Speaker, depth: usize) {
    let Some(depth) = depth.checked_sub(1) else {
        return conversation.add(SentMessage::saying(speaker, Some(value)));
    };
    if value.is_array() {
        let items = value.items();
        // LangChain takes `["user", "Hello"]` for a message.
        let is_pair = matches!(items[..], [role, _] if role.get().starts_with('"'));
        return match is_pair.then(|| SentMessage::read(value)).flatten() {
            Some(message) => conversation.add(message),
            None => items.into_iter().for_each(|item| add_all(conversation, item, speaker, depth)),
        };
    }
    // JSON that was cut short is not something that anyone said, and stays as it came.
    let is_whole_payload = depth + 1 == MAX_DEPTH;
    if is_whole_payload && [r#""[{"#, r#""{\""#].iter().any(|start| value.get().starts_with(start)) {
        return;
    }
    let fields = value.fields();
    match (SentMessage::from_fields(&fields), inner_reply(&fields, speaker)) {
        (Some(message), _) => conversation.add(message),
        (None, Some(inner)) => add_all(conversation, inner, speaker, depth),
        (None, None) => conversation.add(SentMessage::saying(speaker, Some(value))),
    }
}

/// What a response, a choice or a candidate holds, as opposed to a block of a message or a structured answer.
fn inner_reply<'a>(fields: &Fields<'a>, speaker: Speaker) -> Option<View<'a>> {
    let holds_message = |inner: &View<'_>| inner.is_array() || inner.is_object();
    let message = RESPONSE.iter().filter_map(|name| fields.get(name)).find(holds_message);
    let text = || fields.get("text").filter(|_| fields.has("finish_reason") || fields.has("generation_info"));
    message.or_else(text).filter(|_| speaker == Speaker::Assistant)
}
