//! Codex's rollouts. The run is in the `response_item` lines, which most `event_msg` lines only repeat.

use reach_schemas::Timestamp;
use reach_schemas::json::{Fields, View};
use reach_schemas::message::Speaker;
use serde::Deserialize;

use super::{Run, Stamp, content_id, error_in, instant, is_true, session_template};
use crate::fingerprint::{hash, mix};
use crate::read::message::{Part, SentMessage, ToolResult, name_in, tokens_in};
use crate::read::output::{Output, Stream};

const LINES: &[&str] = &["session_meta", "turn_context", "response_item", "event_msg", "compacted"];
/// The types of line and of item that hold only settings, or the state of files.
const BOOKKEEPING: &[&str] = &["world_state", "inter_agent_communication_metadata", "ghost_snapshot"];
/// How the names of the events end that repeat an item, or only tell the screen what to show.
const REPEATING_EVENTS: &str = "_applied _assessment _begin _call _compacted _completed _content _delta _end _message \
    _mode _reasoning _request _response _started _updated";
const NOTED_EVENTS: &[&str] = &["turn_aborted", "thread_rolled_back", "stream_error", "warning"];

pub(in crate::read) fn is_line(fields: &Fields<'_>) -> bool {
    let is_wrapped = fields.has("payload") && fields.str("type").is_some_and(|kind| LINES.contains(&&*kind));
    is_wrapped || is_bare_header(fields)
}

/// Before version 0.32, the header and the items were not wrapped.
fn is_bare_header(fields: &Fields<'_>) -> bool {
    ["id", "timestamp", "instructions"].iter().all(|name| fields.has(name)) && !fields.has("output")
}

/// A struct, so that one pass over a line also splits its payload.
#[derive(Deserialize)]
struct Line<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    payload: Fields<'a>,
    timestamp: Option<View<'a>>,
}

#[derive(Default)]
pub(in crate::read) struct Codex {
    thread: Option<Thread>,
}

struct Thread {
    id: String,
    /// A hash of its first line.
    header: u64,
    run: Run,
    is_bare: bool,
    is_sub_agent: bool,
    /// The thread whose items it begins with a copy of.
    forked_from: Option<String>,
    total_tokens: Option<String>,
    /// Calls that an event says have failed. Their output, which follows, may not say so.
    failed_calls: foldhash::HashSet<String>,
    /// The calls that start a sub-agent, until their output names it.
    spawning_calls: foldhash::HashSet<String>,
}

impl Stream for Codex {
    fn try_add(&mut self, text: &str, output: &mut Output<'_>) -> bool {
        let Ok(Line { kind, payload, timestamp }) = serde_json::from_str(text) else {
            let thread = self.thread.as_mut().filter(|thread| thread.is_bare);
            return thread.zip(Fields::parse(text).ok()).is_some_and(|(thread, item)| {
                item.has("record_type") || (item.has("type") && thread.add_item(&item, None, output))
            });
        };
        if kind == "session_meta" {
            let id = name_in(&payload, &["id"]);
            let has_turn = self.thread.as_mut().is_some_and(|thread| thread.run.latest_turn().is_some());
            match &mut self.thread {
                // The file starts again. What it repeats gives the same events, which count once.
                Some(thread) if thread.header == hash(text) => self.begin(&payload, text, output),
                Some(thread) if id.as_ref() == Some(&thread.id) || thread.forked_from.is_some() => {}
                // A fork copies the headers of the threads before it. Older ones do not otherwise name their source.
                Some(thread) if !has_turn => thread.forked_from = id,
                _ => self.begin(&payload, text, output),
            }
            return true;
        }
        let thread = self.thread.get_or_insert_with(|| Thread::new(&Fields::default(), text, output));
        thread.run.count_line();
        let time = instant(timestamp);
        match kind {
            _ if kind != "turn_context"
                && thread.is_copy(&payload, output)
                && thread.run.latest_turn().is_none() => {}
            "response_item" => return thread.add_item(&payload, time, output),
            "event_msg" => return thread.add_event(&payload, time, output),
            "turn_context" => {
                name_in(&payload, &["model"]).into_iter().for_each(|model| thread.run.template.tool = model)
            }
            "compacted" => thread.run.note(kind, payload.get("message").map(View::to_json), None, time),
            _ => return BOOKKEEPING.contains(&kind),
        }
        true
    }

    fn add(&mut self, text: &str, fields: &Fields<'_>, output: &mut Output<'_>) -> bool {
        if !is_bare_header(fields) {
            return self.try_add(text, output);
        }
        self.finish(output);
        self.thread = Some(Thread { is_bare: true, ..Thread::new(fields, text, output) });
        true
    }

    fn finish(&mut self, output: &mut Output<'_>) {
        if let Some(Thread { id, mut run, is_sub_agent, .. }) = self.thread.take() {
            run.set_parent(is_sub_agent.then(|| output.reader.sub_agents.read(&id)).flatten());
            output.events(run.finish());
        }
    }
}

impl Codex {
    fn begin(&mut self, header: &Fields<'_>, text: &str, output: &mut Output<'_>) {
        self.finish(output);
        self.thread = Some(Thread::new(header, text, output));
    }
}

impl Thread {
    fn new(header: &Fields<'_>, text: &str, output: &Output<'_>) -> Self {
        let id = name_in(header, &["id"]).unwrap_or_else(|| content_id([text]));
        let spawn = header.object("source").object("subagent").object("thread_spawn");
        let parent = [header, &spawn].into_iter().find_map(|fields| name_in(fields, &["parent_thread_id"]));
        let run = match &parent {
            Some(parent) => {
                let root = name_in(header, &["session_id"]).filter(|root| *root != id);
                let root = root.or(output.reader.sub_agents.session_of(parent)).unwrap_or(parent.clone());
                let role = name_in(header, &["agent_role", "agent_nickname"]);
                Run::sub_agent(&session_template("codex", &root), &id, role.as_deref())
            }
            None => Run::new(session_template("codex", &id)),
        };
        Self {
            id,
            header: hash(text),
            run,
            is_bare: false,
            is_sub_agent: parent.is_some(),
            forked_from: name_in(header, &["forked_from_id"]),
            total_tokens: None,
            failed_calls: Default::default(),
            spawning_calls: Default::default(),
        }
    }

    /// Whether the thread that this was forked from has been read, and had the same payload.
    fn is_copy(&self, payload: &Fields<'_>, output: &mut Output<'_>) -> bool {
        let content = payload.iter().fold(0, |content, (_, value)| mix(content, hash(value.get())));
        output.reader.seen.insert(mix(hash(&self.id), content));
        self.forked_from
            .as_ref()
            .is_some_and(|source| output.reader.seen.contains(&mix(hash(source), content)))
    }

    fn add_item(&mut self, item: &Fields<'_>, time: Option<Timestamp>, output: &mut Output<'_>) -> bool {
        let kind = item.str("type").unwrap_or_default();
        if BOOKKEEPING.contains(&&*kind) {
            return true;
        }
        let message = match &*kind {
            // From another agent.
            "agent_message" => Some(SentMessage::saying(Speaker::User, item.get("content"))),
            "compaction" | "compaction_summary" => return true,
            _ => SentMessage::from_fields(item),
        };
        let Some(mut message) = message else { return false };
        for part in &mut message.parts {
            match part {
                Part::Call(call) if call.tool == "spawn_agent" => self.spawning_calls.extend(call.id.clone()),
                Part::Result(result) => self.complete(result, output),
                _ => {}
            }
        }
        self.run
            .add(message, Stamp { is_item: true, is_relayed: kind == "agent_message", ..Stamp::at(time) });
        true
    }

    fn complete(&mut self, result: &mut ToolResult, output: &mut Output<'_>) {
        let Some(call) = &result.id else { return };
        result.failed |= self.failed_calls.remove(call);
        if self.spawning_calls.remove(call) {
            let content = result.content.as_ref().map(|content| View::from(content).fields());
            self.link(
                content.and_then(|content| name_in(&content, &["agent_id"])),
                Some(call.clone()),
                output,
            );
        }
    }

    fn link(&self, agent: Option<String>, call: Option<String>, output: &mut Output<'_>) {
        if let Some((agent, call)) = agent.zip(call) {
            output.reader.sub_agents.link(&agent, &self.run.template.trace_id, self.run.action_id(&call));
        }
    }

    fn add_event(&mut self, event: &Fields<'_>, time: Option<Timestamp>, output: &mut Output<'_>) -> bool {
        let (kind, call) = (event.str("type").unwrap_or_default(), name_in(event, &["call_id", "event_id"]));
        match &*kind {
            "token_count" => self.count_tokens(&event.object("info"), time, output),
            "collab_agent_spawn_end" => self.link(name_in(event, &["new_thread_id"]), call, output),
            "sub_agent_activity" => {
                let call = call.filter(|call| self.spawning_calls.contains(call));
                self.link(name_in(event, &["agent_thread_id"]), call, output);
            }
            "mcp_tool_call_end" | "patch_apply_end" => {
                let result = event.object("result");
                let has_failed = result.has("Err")
                    || is_true(result.object("Ok").get("isError"))
                    || event.get("success").and_then(View::as_bool) == Some(false);
                self.failed_calls.extend(call.filter(|call| has_failed && self.run.awaits(call)));
            }
            "error" => {
                self.run.note("error", None, Some(event.str("message").unwrap_or_default().into()), time)
            }
            "task_complete" | "turn_complete" => {
                error_in(event).into_iter().for_each(|error| self.run.note("error", None, Some(error), time));
            }
            kind if NOTED_EVENTS.contains(&kind) => {
                self.run.note(
                    kind,
                    event.any(&["reason", "message", "num_turns"]).map(View::to_json),
                    None,
                    time,
                );
            }
            kind => return REPEATING_EVENTS.split(' ').any(|ending| kind.ends_with(ending)),
        }
        true
    }

    /// The same count is sent again and again, and the total starts afresh when a thread is resumed.
    fn count_tokens(&mut self, info: &Fields<'_>, time: Option<Timestamp>, output: &mut Output<'_>) {
        let Some(total) = info.get("total_token_usage") else { return };
        let is_new = self.total_tokens.replace(total.get().into()).as_deref() != Some(total.get());
        let tokens =
            tokens_in(info.get("last_token_usage")).filter(|tokens| tokens.input > 0 || tokens.output > 0);
        if let Some(tokens) = tokens.filter(|_| is_new && !self.is_copy(info, output)) {
            self.run.count_tokens(tokens, time);
        }
    }
}
