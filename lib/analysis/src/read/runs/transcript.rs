//! Chat transcripts: a list of any vendor's messages, a request that holds one, and whole replies.

use reach_schemas::json::{Fields, View};
use reach_schemas::limits::MAX_TRACE_ID_BYTES;
use reach_schemas::message::Speaker;
use reach_schemas::{Event, Json};

use super::{Run, Stamp, content_id};
use crate::read::labels;
use crate::read::message::{SentMessage, name_in, tokens_in};
use crate::read::output::{MAX_RECORD_BYTES, Output, Stream};

const MESSAGES: &[&str] = &["messages", "contents", "input", "items"];
const SYSTEM_PROMPT: &[&str] = &["system", "instructions", "systemInstruction", "system_instruction"];

/// Why a transcript gives no events.
#[derive(Debug, thiserror::Error)]
enum TranscriptError {
    #[error("not a transcript: `messages` is not a list")]
    NotAList,
    #[error("`trace_id` has {bytes} bytes; the limit is {MAX_TRACE_ID_BYTES}")]
    LongTraceId { bytes: usize },
    #[error("message {number}: {cause}")]
    BadMessage { number: usize, cause: &'static str },
    #[error("the transcript has no message from the assistant")]
    NoAssistant,
}

pub(in crate::read) fn is_document(fields: &Fields<'_>) -> bool {
    let first = || fields.any(MESSAGES)?.items().first().copied();
    fields.has("messages")
        || (!fields.has("role") && first().is_some_and(|first| SentMessage::read(first).is_some()))
        || (fields.has("input") && fields.has("output") && SentMessage::from_reply(fields).is_some())
}

pub(in crate::read) fn is_message(fields: &Fields<'_>) -> bool {
    // A record with a `trace_id` was meant to be an event.
    !fields.has("trace_id")
        && SentMessage::from_reply(fields).or_else(|| SentMessage::from_fields(fields)).is_some()
}

pub(in crate::read) fn read_document(fields: &Fields<'_>, output: &mut Output<'_>) {
    let events = match fields.any(MESSAGES) {
        Some(list) if list.is_array() => convert(fields, &list.items()),
        Some(prompt) if !fields.has("messages") => convert(fields, &[prompt]),
        _ => Err(TranscriptError::NotAList),
    };
    match events {
        Ok(events) => output.events(events),
        Err(error) => output.reject(error),
    }
}

/// Messages that come one a record, which together are one transcript.
#[derive(Default)]
pub(in crate::read) struct Messages {
    texts: Vec<Json>,
    bytes: usize,
    first_line: u64,
}

impl Stream for Messages {
    fn add(&mut self, text: &str, fields: &Fields<'_>, output: &mut Output<'_>) -> bool {
        // An item of the Responses API that is new to us still belongs to its transcript.
        let is_own = is_message(fields) || (fields.has("type") && !fields.has("trace_id"));
        if self.texts.is_empty() {
            self.first_line = output.line;
        }
        if is_own {
            self.bytes += text.len();
            self.texts.extend(Json::parse(text));
        }
        if self.bytes > MAX_RECORD_BYTES {
            self.finish(output);
        }
        is_own
    }

    fn finish(&mut self, output: &mut Output<'_>) {
        let Self { texts, first_line, .. } = std::mem::take(self);
        match convert(&Fields::default(), &texts.iter().map(View::from).collect::<Vec<_>>()) {
            Ok(events) => output.events(events),
            Err(_) if texts.is_empty() => {}
            Err(error) => output.reject_at(first_line, error),
        }
    }

    fn has_other_records(&self) -> bool {
        false
    }
}

fn convert(document: &Fields<'_>, messages: &[View<'_>]) -> Result<Vec<Event>, TranscriptError> {
    let named = ["model", "session_id", "agent_id", "user_id"].map(|name| name_in(document, &[name]));
    let system = document.any(SYSTEM_PROMPT);
    let reply =
        SentMessage::from_reply(document).or_else(|| SentMessage::from_reply(&document.object("response")));
    // The same transcript gets the same id, so importing it twice stores it once. Another user's same words do not.
    let trace_id = name_in(document, &["trace_id"]).unwrap_or_else(|| {
        let names = named.iter().any(Option::is_some).then(|| Json::of(&named));
        let answer =
            document.any(&["output", "choices", "candidates", "response"]).filter(|_| reply.is_some());
        let parts = system.iter().chain(messages).chain(&answer).map(|part| part.get());
        content_id(names.iter().map(Json::get).chain(parts))
    });
    if trace_id.len() > MAX_TRACE_ID_BYTES {
        return Err(TranscriptError::LongTraceId { bytes: trace_id.len() });
    }
    let [model, session_id, agent_id, user_id] = named;
    let template = Event::new(trace_id, model.unwrap_or("assistant".into()));
    let mut run = Run::transcript(Event { session_id, agent_id, user_id, ..template });
    if let Some(system) = system {
        let content = system.fields().get("parts").unwrap_or(system);
        run.add(SentMessage::saying(Speaker::System, Some(content)), Stamp::default());
    }
    for (index, message) in messages.iter().enumerate() {
        add(&mut run, *message).map_err(|cause| TranscriptError::BadMessage { number: index + 1, cause })?;
    }
    reply.into_iter().for_each(|reply| run.add(reply, Stamp::default()));
    if run.latest_turn().is_none() {
        return Err(TranscriptError::NoAssistant);
    }
    tokens_in(document.get("usage")).into_iter().for_each(|tokens| run.count_all_tokens(tokens));
    Ok(run.finish_with(labels::of_transcript(document)))
}

fn add(run: &mut Run, value: View<'_>) -> Result<(), &'static str> {
    let fields = value.fields();
    if fields.get("tool_calls").is_some_and(|calls| !calls.is_array()) {
        return Err("`tool_calls` is not a list");
    }
    let (message, is_item) = match SentMessage::from_reply(&fields) {
        Some(reply) => (Some(reply), false),
        None if value.is_object() => {
            let is_item = !fields.has("role") && fields.any(&["kwargs", "data"]).is_none();
            (SentMessage::from_fields(&fields), is_item && fields.str("type").as_deref() != Some("ai"))
        }
        None if value.as_str().is_some() => (Some(SentMessage::saying(Speaker::User, Some(value))), false),
        None => (Some(SentMessage::read(value).ok_or("it is not an object")?), false),
    };
    // The items of one reply have ids of their own.
    let id = name_in(&fields, &["id"]).filter(|_| !is_item && !fields.has("lc"));
    match message {
        Some(message) => run.add(message, Stamp { id, is_item, ..Stamp::default() }),
        None => run.note(&fields.str("type").unwrap_or_default(), Some(value.to_json()), None, None),
    }
    Ok(())
}
