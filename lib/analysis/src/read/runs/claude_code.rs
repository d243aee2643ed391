//! Claude Code's histories, and what it prints with `--output-format stream-json`.
//!
//! Lines are read in the order written, whichever branch of a rewound conversation they lie on, since all of them ran.

use foldhash::HashMap;
use memchr::memmem;
use reach_schemas::json::{Fields, View};
use reach_schemas::message::Speaker;
use serde::Deserialize;

use super::{Run, Stamp, content_id, instant, is_true, session_template};
use crate::fingerprint::{hash, mix};
use crate::read::message::{Part, SentMessage, name_in, tokens_in};
use crate::read::output::{Output, Stream, UUID_BYTES};

/// The types of line that hold only titles, settings, the state of files, or copies of messages.
const BOOKKEEPING: &str = "agent-color agent-name agent-setting ai-title atis-latch attribution-snapshot bridge-session \
    content-replacement custom-title file-history-delta file-history-snapshot frame-link last-prompt mode permission-mode \
    pr-link queue-operation rate_limit_event relocated result started stream_event summary tag tool_progress \
    tool_use_summary worktree-state";
/// The subtypes of `system` lines that tell of the run, and not of the screen.
const NOTED: &[&str] = &["api_error", "api_refusal", "compact_boundary", "error", "model_refusal_fallback"];

pub(in crate::read) fn is_line(fields: &Fields<'_>) -> bool {
    let Some(kind) = fields.str("type") else { return false };
    ["parentUuid", "leafUuid", "isSnapshotUpdate"].iter().any(|name| fields.has(name))
        || (matches!(&*kind, "user" | "assistant") && fields.object("message").has("content"))
        || (matches!(&*kind, "system" | "result") && fields.has("subtype") && fields.has("session_id"))
        || (is_bookkeeping(&kind) && fields.has("sessionId"))
}

fn is_bookkeeping(kind: &str) -> bool {
    BOOKKEEPING.split(' ').any(|known| known == kind)
}

/// A struct, so that one pass over a line also splits its message.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    message: Option<Fields<'a>>,
    subtype: Option<View<'a>>,
    uuid: Option<View<'a>>,
    parent_uuid: Option<View<'a>>,
    timestamp: Option<View<'a>>,
    session_id: Option<View<'a>>,
    #[serde(rename = "session_id")]
    streamed_session_id: Option<View<'a>>,
    forked_from: Option<View<'a>>,
    agent_id: Option<View<'a>>,
    #[serde(rename = "parentToolUseID", alias = "parent_tool_use_id")]
    parent_call: Option<View<'a>>,
    is_sidechain: Option<View<'a>>,
    is_meta: Option<View<'a>>,
    is_compact_summary: Option<View<'a>>,
    is_api_error_message: Option<View<'a>>,
    tool_use_result: Option<View<'a>>,
    attachment: Option<View<'a>>,
    data: Option<View<'a>>,
    error: Option<View<'a>>,
}

/// Whose line it is: the session, and the sub-agent if it is one's.
type Owner = (String, Option<String>);

#[derive(Default)]
pub(in crate::read) struct ClaudeCode {
    runs: Vec<(Owner, Run)>,
    places: HashMap<Owner, usize>,
    session: Option<String>,
    /// For the lines of sub-agents that have no `agentId`: the first line of their chain, by `uuid`.
    chain_starts: HashMap<String, String>,
    seen: foldhash::HashSet<u64>,
    /// By session: the cost, and the output tokens of all models, that its latest `result` line gave.
    reported: HashMap<String, (f64, f64)>,
}

fn name(value: Option<View<'_>>) -> Option<String> {
    Some(value?.to_name().into_owned()).filter(|name| !name.is_empty())
}

impl Stream for ClaudeCode {
    fn try_add(&mut self, text: &str, output: &mut Output<'_>) -> bool {
        let Ok(line) = serde_json::from_str::<Line<'_>>(text) else { return false };
        if line.kind == "result" && line.subtype.is_some() {
            let owner = self.owner(&line, text);
            if !self.is_repeated(&line, false, output) {
                self.add_result(&Fields::parse(text).unwrap_or_default(), owner);
            }
            return true;
        }
        if !matches!(line.kind, "user" | "assistant" | "system" | "attachment" | "progress") {
            return is_bookkeeping(line.kind);
        }
        let owner = self.owner(&line, text);
        let parent_call = name(line.parent_call);
        if line.kind != "progress" {
            if !self.is_repeated(&line, line.agent_id.is_some(), output) {
                self.add_line(&line, owner, parent_call, output);
            }
            return true;
        }
        let data = line.data.map(View::fields).unwrap_or_default();
        let inner = data.get("message").and_then(|inner| serde_json::from_str::<Line<'_>>(inner.get()).ok());
        if let Some(inner) = inner.filter(|inner| inner.message.is_some())
            && !self.is_repeated(&line, false, output)
            && !self.is_repeated(&inner, true, output)
        {
            let agent = name_in(&data, &["agentId"]).or(parent_call.clone());
            self.add_line(&inner, (owner.0, agent), parent_call, output);
        }
        true
    }

    fn finish(&mut self, output: &mut Output<'_>) {
        for ((_, agent), mut run) in std::mem::take(self).runs {
            run.set_parent(agent.and_then(|agent| output.reader.sub_agents.read(&agent)));
            output.events(run.finish());
        }
    }
}

impl ClaudeCode {
    fn owner(&mut self, line: &Line<'_>, text: &str) -> Owner {
        self.session = name(line.session_id.or(line.streamed_session_id)).or(self.session.take());
        let own = self.session.get_or_insert_with(|| content_id([text]));
        let original = line.forked_from.and_then(|source| name_in(&source.fields(), &["sessionId"]));
        let session = original.unwrap_or_else(|| own.clone());
        if !is_true(line.is_sidechain) {
            return (session, name(line.parent_call).filter(|_| line.message.is_some()));
        }
        let agent = name(line.agent_id).unwrap_or_else(|| {
            let uuid = name(line.uuid).unwrap_or_default();
            let start = name(line.parent_uuid).and_then(|parent| self.chain_starts.get(&parent).cloned());
            self.chain_starts.entry(uuid.clone()).or_insert(start.unwrap_or(uuid)).clone()
        });
        (session, Some(agent))
    }

    /// A resumed conversation repeats lines, in its own file or in a new one.
    fn is_repeated(&mut self, line: &Line<'_>, may_have_own_file: bool, output: &mut Output<'_>) -> bool {
        let Some(uuid) = line.uuid.and_then(View::as_str) else { return false };
        if uuid.len() == UUID_BYTES && !may_have_own_file {
            return !output.reader.seen.insert(hash(&uuid));
        }
        // `progress` lines hold only a part of a sub-agent's own file, so that is read in full, and the two unite.
        let content = line.message.as_ref().and_then(|message| message.get("content")).or(line.data);
        let key = mix(hash(&uuid), hash(content.map_or(line.kind, View::get)));
        match line.timestamp.filter(|_| !may_have_own_file) {
            // An id that is no UUID may be another file's too, but not with the same content and time.
            Some(time) => !output.reader.seen.insert(mix(key, hash(time.get()))),
            None => !self.seen.insert(key),
        }
    }

    /// The line with which `claude -p` ends its answer to a prompt.
    fn add_result(&mut self, line: &Fields<'_>, owner: Owner) {
        let tokens = tokens_in(line.get("usage"));
        let models = line.object("modelUsage");
        let written: f64 =
            models.iter().filter_map(|(_, usage)| usage.fields().get("outputTokens")?.as_f64()).sum();
        let cost = line.get("total_cost_usd").and_then(View::as_f64).map(|cost| {
            let (earlier_cost, earlier_written) =
                self.reported.insert(owner.0.clone(), (cost, written)).unwrap_or_default();
            // A process that answers several prompts gives `usage` for each, and running totals of the rest.
            let own_written = tokens.map_or(0, |tokens| tokens.output) as f64;
            let is_running_total =
                written > 0.0 && written >= earlier_written + own_written && cost >= earlier_cost;
            if is_running_total { cost - earlier_cost } else { cost }
        });
        let subtype = name_in(line, &["subtype"]).unwrap_or_default();
        let error = (is_true(line.get("is_error")) || subtype.starts_with("error")).then(|| {
            let words = line.list("errors").first().copied().or(line.get("result"));
            name(words).unwrap_or(subtype)
        });
        self.run(owner).report_totals(line.get("result").map(View::to_json), error, tokens, cost);
    }

    fn run(&mut self, owner: Owner) -> &mut Run {
        let place = *self.places.entry(owner).or_insert_with_key(|owner| {
            let template = session_template("claude-code", &owner.0);
            let run = match &owner.1 {
                Some(agent) => Run::sub_agent(&template, agent, None),
                None => Run::new(template),
            };
            self.runs.push((owner.clone(), run));
            self.runs.len() - 1
        });
        &mut self.runs[place].1
    }

    fn add_line(
        &mut self,
        line: &Line<'_>,
        owner: Owner,
        parent_call: Option<String>,
        output: &mut Output<'_>,
    ) {
        let time = instant(line.timestamp);
        if line.kind == "system" {
            if let Some(subtype) = name(line.subtype).filter(|subtype| NOTED.contains(&&**subtype)) {
                // No error of the run's: the request is tried again, and a last failure comes as a message.
                self.run(owner).note(&subtype, line.error.map(View::to_json), None, time);
            }
            return;
        }
        let Some(message) = message_of(line) else {
            if line.kind != "attachment" {
                output.skip("line with no message");
            }
            return;
        };
        let (agents, session) = (&mut output.reader.sub_agents, owner.0.clone());
        if let Some(agent) = owner.1.as_ref().filter(|_| !self.places.contains_key(&owner)) {
            match (parent_call, message.parts.first()) {
                (Some(call), _) => {
                    agents.link(agent, &session, self.run((session.clone(), None)).action_id(&call))
                }
                (None, Some(Part::Text(prompt))) => agents.link_by_prompt(agent, &session, prompt),
                _ => {}
            }
        }
        let run = self.run(owner);
        let (mut prompts, mut error) = (Vec::new(), None);
        for part in &message.parts {
            match part {
                Part::Call(call) if matches!(&*call.tool, "Task" | "Agent") => {
                    let prompt =
                        call.args.as_ref().and_then(|args| name_in(&View::from(args).fields(), &["prompt"]));
                    prompts.extend(call.id.clone().zip(prompt));
                }
                Part::Result(result) => {
                    if let Some((agent, call)) = started_agent(line).zip(result.id.as_ref()) {
                        agents.link(&agent, &session, run.action_id(call));
                    }
                }
                Part::Text(text) if is_true(line.is_api_error_message) => error = Some(text.clone()),
                _ => {}
            }
        }
        let reply_id = line.message.as_ref().and_then(|message| name_in(message, &["id"]));
        run.add(
            message,
            Stamp {
                id: reply_id.or(name(line.uuid)),
                is_relayed: is_written_by_the_program(line),
                ..Stamp::at(time)
            },
        );
        error.into_iter().for_each(|error| run.fail_turn(error));
        for (call, prompt) in prompts {
            agents.offer_prompt(&session, &prompt, run.action_id(&call));
        }
    }
}

fn message_of(line: &Line<'_>) -> Option<SentMessage> {
    if let Some(attachment) = line.attachment.map(View::fields) {
        // What was typed while the agent worked. Other attachments are reminders and listings.
        let prompt = attachment
            .get("prompt")
            .filter(|_| attachment.str("type").as_deref() == Some("queued_command"))?;
        return Some(SentMessage::saying(Speaker::User, Some(prompt)));
    }
    let fields = line.message.as_ref()?;
    let speaker = if line.kind == "assistant" { Speaker::Assistant } else { Speaker::User };
    let message = SentMessage::from_fields(fields)
        .unwrap_or_else(|| SentMessage::saying(speaker, fields.get("content")));
    Some(SentMessage { speaker, ..message })
}

fn is_written_by_the_program(line: &Line<'_>) -> bool {
    let mode = line.attachment.and_then(|attachment| attachment.fields().str("commandMode"));
    is_true(line.is_meta) || is_true(line.is_compact_summary) || mode.is_some_and(|mode| mode != "prompt")
}

fn started_agent(line: &Line<'_>) -> Option<String> {
    let details = line
        .tool_use_result
        .filter(|details| memmem::find(details.get().as_bytes(), b"\"agentId\"").is_some());
    name_in(&details?.fields(), &["agentId"])
}
