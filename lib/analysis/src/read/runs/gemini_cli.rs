//! Gemini CLI's histories: one object with `messages`, or a header and then a line for each change.
//!
//! A message is written again whenever it changes, and the last version counts. But a call keeps its first ending,
//! since later versions only blank old results to save the model's context. A rewind removes nothing that ran.

use foldhash::{HashMap, HashSet};
use reach_schemas::json::{Fields, View};
use reach_schemas::message::{RequestedCall, Speaker};
use reach_schemas::{Json, Timestamp};

use super::{Run, Stamp, content_id, instant, session_template};
use crate::read::message::{Part, SentMessage, ToolResult, name_in, read_call, tokens_in};
use crate::read::output::{Output, Stream, UUID_BYTES};

/// A file may have lost its header.
pub(in crate::read) fn is_line(fields: &Fields<'_>) -> bool {
    let has_bare_parts = || fields.objects("content").first().is_some_and(|part| !part.has("type"));
    let is_message = |kind: &str| kind == "gemini" || (kind == "user" && has_bare_parts());
    is_header(fields)
        || fields.object("$set").has("lastUpdated")
        || (fields.has("id")
            && fields.has("timestamp")
            && fields.str("type").is_some_and(|kind| is_message(&kind)))
}

fn is_header(fields: &Fields<'_>) -> bool {
    fields.has("sessionId")
        && (fields.has("projectHash") || (fields.has("startTime") && fields.has("lastUpdated")))
}

#[derive(Default)]
pub(in crate::read) struct GeminiCli {
    session: String,
    is_sub_agent: bool,
    entries: Vec<Entry>,
    /// The place of each message in `entries`, by its id.
    places: HashMap<String, usize>,
}

#[derive(Default)]
struct Entry {
    id: Option<String>,
    kind: String,
    time: Option<Timestamp>,
    message: SentMessage,
    calls: Vec<Call>,
    /// Whether it came with a rewritten list of messages, where it may be an old one under a new id.
    is_rewritten: bool,
}

struct Call {
    request: RequestedCall,
    result: Option<ToolResult>,
    ended: Option<Timestamp>,
    started_agent: Option<String>,
}

impl Stream for GeminiCli {
    fn add(&mut self, text: &str, line: &Fields<'_>, output: &mut Output<'_>) -> bool {
        if is_header(line) {
            let session = name_in(line, &["sessionId"]).unwrap_or_default();
            if session != self.session {
                self.finish(output);
            }
            (self.session, self.is_sub_agent) = (session, line.str("kind").as_deref() == Some("subagent"));
            line.objects("messages").iter().for_each(|message| self.keep(message, false));
        } else if line.has("$set") {
            line.object("$set").objects("messages").iter().for_each(|message| self.keep(message, true));
        } else if let Some(target) = line.get("$rewindTo") {
            let message = SentMessage::saying(Speaker::System, Some(target));
            self.entries.push(Entry { kind: "rewind".into(), message, ..Entry::default() });
        } else if line.has("id") && line.has("type") {
            self.keep(line, false);
        } else {
            return false;
        }
        if self.session.is_empty() {
            self.session = content_id([text]);
        }
        true
    }

    fn try_add(&mut self, text: &str, output: &mut Output<'_>) -> bool {
        Fields::parse(text).is_ok_and(|line| self.add(text, &line, output))
    }

    fn finish(&mut self, output: &mut Output<'_>) {
        let Self { session, is_sub_agent, entries, .. } = std::mem::take(self);
        let agents = &mut output.reader.sub_agents;
        // A sub-agent's file names no parent, but lies in a folder that is named after it.
        let folder = output.reader.folder_name.clone().filter(|name| name.len() == UUID_BYTES);
        let mut run = match agents.session_of(&session).or(folder).filter(|_| is_sub_agent) {
            Some(parent) => Run::sub_agent(&session_template("gemini-cli", &parent), &session, None),
            None => Run::new(session_template("gemini-cli", &session)),
        };
        run.set_parent(agents.read(&session));
        let mut known_calls = HashSet::default();
        for entry in entries {
            for (agent, call) in entry.add_to(&mut run, &mut known_calls) {
                agents.link(&agent, &run.template.trace_id, run.action_id(&call));
            }
        }
        output.events(run.finish());
    }
}

impl GeminiCli {
    fn keep(&mut self, fields: &Fields<'_>, is_rewritten: bool) {
        let entry = Entry::read(fields, is_rewritten);
        let next = self.entries.len();
        let place = entry.id.clone().map_or(next, |id| *self.places.entry(id).or_insert(next));
        let Some(earlier) = self.entries.get_mut(place) else { return self.entries.push(entry) };
        update_calls(&mut earlier.calls, entry.calls);
        if !is_rewritten {
            earlier.message = entry.message;
        }
    }
}

fn update_calls(calls: &mut Vec<Call>, later: impl IntoIterator<Item = Call>) {
    let mut places: HashMap<_, usize> = calls.iter().map(|call| call.request.id.clone()).zip(0..).collect();
    for call in later {
        match places.remove(&call.request.id).and_then(|place| calls.get_mut(place)) {
            Some(known) if known.result.is_some() => {}
            Some(known) => *known = call,
            None => calls.push(call),
        }
    }
}

impl Entry {
    fn read(fields: &Fields<'_>, is_rewritten: bool) -> Self {
        let kind = name_in(fields, &["type"]).unwrap_or_default();
        let speaker = if kind == "gemini" { Speaker::Assistant } else { Speaker::User };
        let mut message = SentMessage::saying(speaker, fields.get("content"));
        for thought in fields.objects("thoughts") {
            let texts = ["subject", "description"].into_iter().filter_map(|name| thought.str(name));
            message.parts.extend(texts.map(|text| Part::Reasoning(text.into())));
        }
        (message.model, message.tokens) = (name_in(fields, &["model"]), tokens_in(fields.get("tokens")));
        // The content may hold the calls too, without their results.
        let mut calls = Vec::new();
        for part in message.parts.extract_if(.., |part| matches!(part, Part::Call(_))) {
            if let Part::Call(request @ RequestedCall { id: Some(_), .. }) = part {
                calls.push(Call { request, result: None, ended: None, started_agent: None });
            }
        }
        update_calls(&mut calls, fields.objects("toolCalls").iter().map(Call::read));
        Self {
            id: name_in(fields, &["id"]),
            kind,
            time: instant(fields.get("timestamp")),
            message,
            calls,
            is_rewritten,
        }
    }

    /// Returns each sub-agent that it started, with the id of the call.
    fn add_to(self, run: &mut Run, known_calls: &mut HashSet<String>) -> Vec<(String, String)> {
        let Self { id, kind, time, mut message, mut calls, is_rewritten } = self;
        if !matches!(&*kind, "user" | "gemini") {
            let text = message
                .parts
                .into_iter()
                .find_map(|part| if let Part::Text(text) = part { Some(text) } else { None });
            let error = (kind == "error").then(|| text.clone().unwrap_or_default());
            run.note(&kind, text.filter(|_| error.is_none()).as_ref().map(Json::of), error, time);
            return Vec::new();
        }
        calls.retain(|call| call.request.id.clone().is_none_or(|id| known_calls.insert(id)) || !is_rewritten);
        // A message of the user's may repeat the results.
        message.parts.retain(|part| match part {
            Part::Result(result) => result.id.as_ref().is_some_and(|id| run.awaits(id)),
            _ => true,
        });
        if is_rewritten && message.parts.is_empty() && calls.is_empty() {
            return Vec::new();
        }
        run.add(message, Stamp { id, ..Stamp::at(time) });
        let mut agents = Vec::new();
        let last_end = calls.iter().filter_map(|call| call.ended).max();
        for Call { request, result, ended, started_agent } in calls {
            agents.extend(started_agent.zip(request.id.clone()));
            run.advance_to(time);
            run.call_alone(request);
            result.into_iter().for_each(|result| run.answer(result, ended));
        }
        run.advance_to(last_end);
        agents
    }
}

impl Call {
    fn read(fields: &Fields<'_>) -> Self {
        let (request, status) = (read_call(fields), fields.str("status").unwrap_or_default());
        let result = matches!(&*status, "success" | "error" | "cancelled").then(|| {
            let parts = SentMessage::saying(Speaker::Tool, fields.get("result")).parts;
            let result = parts.into_iter().find_map(|part| match part {
                Part::Result(result) => Some(result),
                Part::Text(text) => {
                    Some(ToolResult { content: Some(Json::of(&text)), ..ToolResult::default() })
                }
                _ => None,
            });
            let shown = || ToolResult {
                content: fields.get("resultDisplay").map(View::to_json),
                ..ToolResult::default()
            };
            ToolResult { id: request.id.clone(), failed: status != "success", ..result.unwrap_or_else(shown) }
        });
        Self {
            request,
            result,
            ended: instant(fields.get("timestamp")),
            started_agent: name_in(fields, &["agentId"]),
        }
    }
}
