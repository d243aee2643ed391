//! What Claude Code, Codex and Gemini CLI log. They spell the same few things differently.

use std::collections::BTreeMap;

use reach_schemas::event::Tokens;
use reach_schemas::json::View;
use reach_schemas::message::{Message, Speaker};
use reach_schemas::{Encoded, Event, Json, Status};
use serde::Serialize;

use super::attributes::{Attributes, fields_of};
use super::logs::LogRole;
use super::{gemini_cli, model_turn, tool_call, usage};

/// Marks an event that tells only a part of a call, so that others with its `action_id` complete it.
pub(crate) const PARTIAL: &str = "call.partial";
/// What the agent says that it, or its user, decided about a call. No policy of ours saw it.
const CLAIMED_DECISION: &str = "claimed_decision";

pub(super) struct CodingAgent {
    /// How the names of its records begin.
    pub(super) prefix: &'static str,
    /// Whether all its records have a trace id when it is tracing. If only some do, the session is the trace.
    pub(super) has_whole_traces: bool,
}

pub(super) const AGENTS: [CodingAgent; 3] = [
    CodingAgent { prefix: "claude_code.", has_whole_traces: true },
    CodingAgent { prefix: "codex.", has_whole_traces: false },
    CodingAgent { prefix: "gemini_cli.", has_whole_traces: false },
];

/// Reads a record by its name without the agent's prefix. `None` if it tells nothing of the run.
pub(super) fn read_record(event: &mut Event, name: &str) -> Option<LogRole> {
    let is_failure = event.peek("error.message").is_some();
    let has_tokens = event.has_under("attribute.input_token");
    let role = match name {
        "user_prompt" => {
            event.input_snapshot = take_prompt(event, "attribute.prompt");
            event.take(&["attribute.prompt_text"]);
            LogRole::Prompt
        }
        "assistant_response" => {
            event.output_snapshot = Some(event.take(&["attribute.response"]).filter(is_recorded)?);
            model_turn::unwrap(event);
            LogRole::Reply
        }
        "tool_decision" => {
            read_decision(event);
            if event.action_id.is_some() { LogRole::Call } else { LogRole::Decision }
        }
        "tool_result" | "tool_call" => {
            read_call(event);
            tool_call::unwrap(event);
            LogRole::Call
        }
        "api_request" | "api_response" | "sse_event" if has_tokens || is_failure => LogRole::Turn,
        "api_error" => LogRole::Turn,
        "api_request" => {
            event.input_snapshot = Some(event.take_payload(&["attribute.request_text"])?);
            model_turn::unwrap(event);
            gemini_cli::tidy_results(event);
            LogRole::Request
        }
        _ => return None,
    };
    if role == LogRole::Turn {
        read_turn(event);
        model_turn::unwrap(event);
        usage::read(event);
    }
    // A record is written when its step ends.
    if let Some(milliseconds) = event.take_number(&["attribute.duration_ms"]) {
        let duration = jiff::SignedDuration::try_from_secs_f64(milliseconds / 1000.0).ok();
        event.time = event.time.zip(duration).and_then(|(end, duration)| end.checked_sub(duration).ok());
        event.duration_ms = Some(milliseconds);
    }
    Some(role)
}

/// The user's words as a list of messages, unless the agent was told to leave them out.
pub(super) fn take_prompt(event: &mut Event, name: &str) -> Option<Json> {
    let content = event.take(&[name]).filter(is_recorded)?.to_text().into_owned();
    Some(Json::of(&[Message { role: Speaker::User, content, ..Message::default() }]))
}

fn is_recorded(text: &Json) -> bool {
    !["\"<REDACTED>\"", "\"[REDACTED]\""].contains(&text.get())
}

pub(super) fn read_turn(event: &mut Event) {
    let model = event.take_text(&["attribute.model", "attribute.model_name"]);
    event.become_model_turn(model);
    let mut count = |names: &[&str]| event.take_number(names).map(|count| count as u64);
    let input = count(&["attribute.input_tokens", "attribute.input_token_count"]);
    let output = count(&["attribute.output_tokens", "attribute.output_token_count"]);
    // Claude Code counts its cache beside the input, and Gemini CLI its thoughts beside the output.
    let mut part = |names: &[&str]| count(names).unwrap_or(0);
    let (read, written) =
        (part(&["attribute.cache_read_tokens"]), part(&["attribute.cache_creation_tokens"]));
    let thoughts = part(&["attribute.thoughts_token_count"]);
    let tokens = Tokens {
        input: input.unwrap_or(0).saturating_add(read).saturating_add(written),
        output: output.unwrap_or(0).saturating_add(thoughts),
        total: part(&["attribute.total_token_count"]),
        cached: read.max(part(&["attribute.cached_token_count", "attribute.cached_content_token_count"])),
        cache_written: written.max(part(&["attribute.cache_write_token_count"])),
        reasoning: thoughts.max(part(&["attribute.reasoning_token_count"])),
        ..Tokens::default()
    };
    if input.or(output).is_some() {
        event.tokens = Some(Encoded::new(&tokens.with_total()));
    }
    event.move_to_fields(&[("attribute.response_text", super::Field::Output)]);
    read_failure(event);
}

pub(super) fn read_call(event: &mut Event) {
    let parameters = event.take_payload(&["attribute.tool_parameters"]);
    let details = fields_of(&parameters);
    let mcp_name = details.str("mcp_server_name").zip(details.str("mcp_tool_name"));
    let tool = event.take_text(&["attribute.tool_name", "attribute.function_name"]);
    event.become_call(mcp_name.map(|(server, tool)| format!("mcp__{server}__{tool}")).or(tool));
    event.action_id = event.take_text(&["attribute.tool_use_id", "attribute.call_id"]);
    event.extra.insert(PARTIAL.into(), Json::of(&true));

    // Claude Code's parameters only name an MCP tool, a skill or a sub-agent, and are no arguments then.
    let only_names = details.any(&["mcp_tool_name", "skill_name", "subagent_type"]).is_some();
    let arguments =
        event.take_payload(&["attribute.tool_input", "attribute.arguments", "attribute.function_args"]);
    if only_names {
        event.keep_rest(tool_call::INPUT_WRAPPER, &details, &[]);
    }
    // A span has a file's path too, but without the rest two edits of one file would look the same.
    let command = event.take(&["attribute.full_command"]).or(details.get("full_command").map(View::to_json));
    let command = command.map(|command| Json::of(&BTreeMap::from([("command", command)])));
    event.input_snapshot =
        event.input_snapshot.take().or(arguments).or(command).or(parameters.filter(|_| !only_names));
    let output = event.take_payload(&["attribute.output"]).map(without_changing_fields);
    event.output_snapshot = event.output_snapshot.take().or(output);
    claim_decision(event);
    read_failure(event);
}

/// A decision by itself: the call waits for its result, or was refused and has none.
pub(super) fn read_decision(event: &mut Event) {
    read_call(event);
    if event.status != Some(Status::Error) {
        event.status = Some(Status::Pending);
    }
}

fn claim_decision(event: &mut Event) {
    #[derive(Serialize)]
    struct Claim {
        decision: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        source: Option<String>,
    }
    let Some(decision) = event.take_text(&["attribute.decision", "attribute.decision_type"]) else { return };
    let source = event.take_text(&["attribute.source", "attribute.decision_source"]);
    if ["reject", "denied", "deny", "abort"]
        .iter()
        .any(|word| decision.to_ascii_lowercase().starts_with(word))
    {
        let by = source.as_ref().map(|source| format!(" ({source})")).unwrap_or_default();
        event.fail(Some(format!("the agent says that it was refused{by}")));
    }
    event.extra.insert(CLAIMED_DECISION.into(), Json::of(&Claim { decision, source }));
}

fn read_failure(event: &mut Event) {
    let error = event.take_text(&["attribute.error", "error.message"]);
    if event.take_text(&["attribute.success"]).map_or(error.is_some(), |success| success == "false") {
        event.fail(error);
    }
}

/// Codex gives each result a random id or its duration, which would make each repeat look new.
fn without_changing_fields(output: Json) -> Json {
    #[derive(Serialize)]
    struct Bare<'a> {
        output: View<'a>,
        exit_code: View<'a>,
    }
    let fields = View::from(&output).fields();
    if let Some((text, exit_code)) = fields.get("output").zip(fields.object("metadata").get("exit_code")) {
        return Json::of(&Bare { output: text, exit_code });
    }
    let after_id =
        output.as_str().and_then(|text| Some(Json::of(text.strip_prefix("Chunk ID: ")?.split_once('\n')?.1)));
    after_id.unwrap_or(output)
}
