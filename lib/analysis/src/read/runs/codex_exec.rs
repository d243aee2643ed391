//! What `codex exec --json` prints. It has no times, no prompt, and tokens only for a whole turn of the user's.

use std::collections::BTreeMap;

use reach_schemas::json::{Fields, View};
use reach_schemas::message::{RequestedCall, Speaker};
use reach_schemas::{Event, Json};

use super::{Run, Stamp, content_id, error_in, session_template};
use crate::read::message::{Part, SentMessage, ToolResult, name_in, tokens_in};
use crate::read::output::{Output, Stream};

/// The fields of an item that tell how its call ended. All others but `IDENTITY` are its arguments.
const OUTCOME: &[&str] = &["aggregated_output", "exit_code", "agents_states"];
const IDENTITY: &[&str] = &["id", "type", "item_type", "status", "result", "error"];

pub(in crate::read) fn is_line(fields: &Fields<'_>) -> bool {
    match fields.str("type").as_deref() {
        Some("thread.started") => true,
        Some("item.started" | "item.completed") => fields.has("item"),
        _ => false,
    }
}

#[derive(Default)]
pub(in crate::read) struct CodexExec {
    thread: Option<String>,
    run: Option<Run>,
}

impl Stream for CodexExec {
    fn add(&mut self, text: &str, line: &Fields<'_>, output: &mut Output<'_>) -> bool {
        match &*line.str("type").unwrap_or_default() {
            "thread.started" | "session.created" => {
                self.finish(output);
                self.thread = name_in(line, &["thread_id", "session_id"]);
            }
            "turn.started" | "item.updated" | "item.plan.delta" => {}
            "item.started" => add_item(self.run(text), line.get("item"), false),
            "item.completed" => add_item(self.run(text), line.get("item"), true),
            "turn.completed" => tokens_in(line.get("usage"))
                .into_iter()
                .for_each(|tokens| self.run(text).count_tokens(tokens, None)),
            "turn.failed" => {
                self.run(text).note("error", None, Some(error_in(line).unwrap_or_default()), None)
            }
            // It also reports each try to connect again. One that ends the turn is followed by `turn.failed`.
            "error" => self.run(text).note("warning", line.get("message").map(View::to_json), None, None),
            _ => return false,
        }
        true
    }

    fn finish(&mut self, output: &mut Output<'_>) {
        self.run.take().into_iter().for_each(|run| output.events(run.finish()));
    }
}

impl CodexExec {
    /// A resumed thread numbers its items from 0 again, so each run of the command is a trace of its own.
    fn run(&mut self, first_line: &str) -> &mut Run {
        self.run.get_or_insert_with(|| {
            let trace_id =
                content_id([self.thread.as_ref().map(Json::of).unwrap_or_default().get(), first_line]);
            let template = session_template("codex", self.thread.as_ref().unwrap_or(&trace_id));
            Run::new(Event { trace_id, ..template })
        })
    }
}

fn add_item(run: &mut Run, sent: Option<View<'_>>, has_ended: bool) {
    let item = sent.map(View::fields).unwrap_or_default();
    let kind = name_in(&item, &["type", "item_type"]).unwrap_or_default();
    let text = || item.str("text").unwrap_or_default().into_owned();
    let part = match &*kind {
        "command_execution" | "file_change" | "mcp_tool_call" | "collab_tool_call" | "web_search" => {
            return add_call(run, &kind, &item, has_ended);
        }
        _ if !has_ended => return,
        "agent_message" | "assistant_message" | "plan" => Part::Text(text()),
        "reasoning" => Part::Reasoning(text()),
        _ => return run.note(&kind, sent.map(View::to_json), None, None),
    };
    reply(run, part);
}

fn reply(run: &mut Run, part: Part) {
    let message = SentMessage { speaker: Speaker::Assistant, parts: vec![part], ..SentMessage::default() };
    run.add(message, Stamp { is_item: true, ..Stamp::default() });
}

fn add_call(run: &mut Run, kind: &str, item: &Fields<'_>, has_ended: bool) {
    let id = name_in(item, &["id"]).unwrap_or_default();
    let (outcome, args): (BTreeMap<_, _>, BTreeMap<_, _>) = item
        .iter()
        .filter(|(name, _)| !IDENTITY.contains(name))
        .partition(|(name, _)| OUTCOME.contains(name));
    // A search's words are known only when it has ended.
    if !run.awaits(&id) && (has_ended || kind != "web_search") {
        let args = item.get("arguments").map_or_else(|| Json::of(&args), View::to_json);
        let tool = name_in(item, &["tool"]).unwrap_or(kind.into());
        reply(
            run,
            Part::Call(RequestedCall {
                id: Some(id.clone()).filter(|id| !id.is_empty()),
                tool,
                args: Some(args),
            }),
        );
    }
    if has_ended {
        let content = item
            .get("result")
            .map(View::to_json)
            .or_else(|| (!outcome.is_empty()).then(|| Json::of(&outcome)));
        let failed = matches!(item.str("status").as_deref(), Some("failed" | "declined"));
        run.answer(ToolResult { id: Some(id), tool: None, content, failed, error: error_in(item) }, None);
    }
}
