//! Chat transcripts in OpenAI's and Anthropic's forms. Each assistant message is a model's turn, and each
//! tool call in it is a call, joined to its result by id.

use std::collections::VecDeque;

use foldhash::HashMap;
use reach_schemas::event::Tokens;
use reach_schemas::limits::MAX_TRACE_ID_BYTES;
use reach_schemas::text::without_position;
use reach_schemas::{Encoded, Event, EventKind, Json, Status};
use serde::{Deserialize, Serialize};

use crate::fingerprint::{Part, fingerprint, json_or_text, mix, unwrapped};

/// The field that marks calls which a model asked for together.
pub(crate) const PARALLEL: &str = "parallel";

#[derive(Default, Deserialize)]
struct Transcript {
    messages: Vec<Json>,
    system: Option<Json>,
    model: Option<Json>,
    trace_id: Option<Json>,
    session_id: Option<Json>,
    agent_id: Option<Json>,
    user_id: Option<Json>,
}

/// A message, or an item of OpenAI's Responses API.
#[derive(Deserialize)]
struct Message {
    role: Option<String>,
    content: Option<Json>,
    name: Option<String>,
    model: Option<Json>,
    usage: Option<Encoded<Tokens>>,
    tool_calls: Option<Vec<ToolCall>>,
    function_call: Option<Function>,
    #[serde(alias = "call_id")]
    tool_call_id: Option<Json>,
    arguments: Option<Json>,
    output: Option<Json>,
}

#[derive(Deserialize)]
struct ToolCall {
    id: Option<Json>,
    #[serde(alias = "custom")]
    function: Function,
}

#[derive(Deserialize)]
struct Function {
    name: Option<String>,
    #[serde(alias = "input")]
    arguments: Option<Json>,
}

/// A part of a message's content.
#[derive(Default, Deserialize)]
struct Block {
    #[serde(default, rename = "type")]
    kind: String,
    text: Option<String>,
    #[serde(alias = "tool_use_id")]
    id: Option<Json>,
    name: Option<String>,
    input: Option<Json>,
    content: Option<Json>,
    is_error: Option<bool>,
}

/// Something said to the model.
#[derive(Serialize)]
struct Said {
    role: String,
    content: String,
}

/// Why a transcript gives no events.
#[derive(Debug, thiserror::Error)]
pub(super) enum TranscriptError {
    #[error("not a transcript: {}", without_position(.0))]
    Malformed(serde_json::Error),
    #[error("`trace_id` has {bytes} bytes; the limit is {MAX_TRACE_ID_BYTES}")]
    LongTraceId { bytes: usize },
    #[error("message {number}: {}", without_position(.error))]
    BadMessage { number: usize, error: serde_json::Error },
    #[error("the transcript has no message from the assistant")]
    NoAssistant,
}

pub(super) fn from_document(text: &str) -> Result<Vec<Event>, TranscriptError> {
    convert(serde_json::from_str(text).map_err(TranscriptError::Malformed)?)
}

pub(super) fn from_messages(messages: Vec<Json>) -> Result<Vec<Event>, TranscriptError> {
    convert(Transcript { messages, ..Transcript::default() })
}

fn convert(transcript: Transcript) -> Result<Vec<Event>, TranscriptError> {
    let trace_id = word(transcript.trace_id.clone()).unwrap_or_else(|| content_id(&transcript));
    if trace_id.len() > MAX_TRACE_ID_BYTES {
        return Err(TranscriptError::LongTraceId { bytes: trace_id.len() });
    }
    let template = Event {
        session_id: word(transcript.session_id),
        agent_id: word(transcript.agent_id),
        user_id: word(transcript.user_id),
        ..Event::new(trace_id, word(transcript.model).unwrap_or("assistant".into()))
    };
    let mut run = Run { template, ..Run::default() };
    run.hear("system", &blocks(transcript.system));
    for (index, message) in transcript.messages.iter().enumerate() {
        let unreadable = |error| TranscriptError::BadMessage { number: index + 1, error };
        run.add(message.decode().map_err(unreadable)?);
    }
    let Run { mut events, unheard, .. } = run;
    let last = events.last_mut().ok_or(TranscriptError::NoAssistant)?;
    if !unheard.is_empty() {
        last.extra.insert("followed_by".into(), Json::of(&unheard));
    }
    Ok(events)
}

/// The same transcript gets the same id, so importing it twice stores it once. Another user's same words do not.
fn content_id(transcript: &Transcript) -> String {
    let Transcript { messages, system, model, session_id, agent_id, user_id, trace_id: _ } = transcript;
    let named = [model, session_id, agent_id, user_id].map(|name| word(name.clone()));
    let names = named.iter().any(Option::is_some).then(|| Json::of(&named));
    let parts = names.iter().chain(system).chain(messages);
    let hashes = parts.map(|part| fingerprint(part.get(), Part::Arguments));
    let (high, low) = hashes.fold((1, 2), |(high, low), hash| (mix(high, hash), mix(low, hash)));
    format!("{high:016x}{low:016x}")
}

#[derive(Default)]
struct Run {
    template: Event,
    events: Vec<Event>,
    /// What was said since the model's last turn.
    unheard: Vec<Said>,
    /// The calls that await a result, oldest first, by id. Models do reuse ids.
    open: HashMap<String, VecDeque<usize>>,
    /// The last event, if it is a call and no result has come since.
    last_call: Option<usize>,
}

impl Run {
    fn add(&mut self, message: Message) {
        let id = word(message.tool_call_id);
        match message.role.map(|role| role.to_lowercase()).as_deref() {
            Some("assistant") => {
                let blocks = blocks(message.content);
                let words = Some(text_of(&blocks)).filter(|words| !words.is_empty());
                self.turn(words.clone(), word(message.model), message.usage);
                let listed = message.tool_calls.into_iter().flatten().map(|call| (call.id, call.function));
                for (id, function) in listed.chain(message.function_call.map(|function| (None, function))) {
                    self.call(word(id), function, words.as_deref());
                }
                self.tool_blocks(blocks, words.as_deref());
            }
            Some("tool" | "function") => self.answer(id, message.content, false),
            Some(role) => {
                let blocks = blocks(message.content);
                self.hear(role, &blocks);
                self.tool_blocks(blocks, None);
            }
            None if message.name.is_some() => {
                if !self.unheard.is_empty() {
                    self.turn(None, None, None);
                }
                self.call(id, Function { name: message.name, arguments: message.arguments }, None);
            }
            None if id.is_some() => self.answer(id, message.output, false),
            None => {}
        }
    }

    fn tool_blocks(&mut self, blocks: Vec<Block>, words: Option<&str>) {
        for block in blocks {
            if block.kind.ends_with("tool_use") {
                self.call(word(block.id), Function { name: block.name, arguments: block.input }, words);
            } else if block.kind.ends_with("tool_result") {
                self.answer(word(block.id), block.content, block.is_error == Some(true));
            }
        }
    }

    fn hear(&mut self, role: &str, blocks: &[Block]) {
        let content = text_of(blocks);
        if !content.is_empty() {
            self.unheard.push(Said { role: role.into(), content });
        }
    }

    fn push(&mut self, event: Event) {
        self.events.push(Event { event_id: Some(format!("step-{}", self.events.len())), ..event });
    }

    fn turn(&mut self, words: Option<String>, model: Option<String>, tokens: Option<Encoded<Tokens>>) {
        let heard = std::mem::take(&mut self.unheard);
        self.last_call = None;
        self.push(Event {
            kind: EventKind::Model,
            tool: model.unwrap_or_else(|| self.template.tool.clone()),
            input_snapshot: (!heard.is_empty()).then(|| Json::of(&heard)),
            model_output: words,
            tokens,
            ..self.template.clone()
        });
    }

    fn call(&mut self, id: Option<String>, function: Function, words: Option<&str>) {
        let index = self.events.len();
        self.open.entry(id.unwrap_or_default()).or_default().push_back(index);
        self.push(Event {
            tool: function.name.filter(|name| !name.is_empty()).unwrap_or("(unnamed)".into()),
            status: Some(Status::Pending),
            input_snapshot: function.arguments.map(unwrapped),
            // The calls that follow in this turn lead back to the same words.
            model_output: words.filter(|_| self.last_call.is_none()).map(String::from),
            ..self.template.clone()
        });
        if let Some(previous) = self.last_call.replace(index) {
            for together in [previous, index] {
                self.events[together].extra.insert(PARALLEL.into(), Json::of(&true));
            }
        }
    }

    fn answer(&mut self, id: Option<String>, content: Option<Json>, failed: bool) {
        self.last_call = None;
        let as_text = |content: &Json| {
            let blocks = content.decode::<Vec<Block>>().ok()?;
            (!blocks.is_empty()
                && blocks.iter().all(|block| block.text.is_some() && block.kind.ends_with("text")))
            .then(|| json_or_text(&text_of(&blocks)))
        };
        let result = content.map(|content| as_text(&content).unwrap_or_else(|| unwrapped(content)));
        let Some(index) = self.open.get_mut(&id.unwrap_or_default()).and_then(VecDeque::pop_front) else {
            let content = result.map(|result| result.to_text().into_owned()).unwrap_or_default();
            return self.unheard.push(Said { role: "tool".into(), content });
        };
        let call = &mut self.events[index];
        (call.output_snapshot, call.status) = (result, failed.then_some(Status::Error));
        call.status = Some(call.effective_status());
    }
}

fn blocks(content: Option<Json>) -> Vec<Block> {
    let Some(content) = content else { return Vec::new() };
    let whole = |_| vec![Block { text: Some(content.to_text().into_owned()), ..Block::default() }];
    content.decode().unwrap_or_else(whole)
}

fn text_of(blocks: &[Block]) -> String {
    blocks.iter().filter_map(|block| block.text.as_deref()).collect::<Vec<_>>().join("\n")
}

fn word(value: Option<Json>) -> Option<String> {
    value.map(|value| value.to_name().into_owned()).filter(|text| !text.is_empty())
}
