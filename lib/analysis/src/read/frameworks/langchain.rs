//! LangChain and LangGraph, under OpenInference and under OpenLLMetry.

use reach_schemas::json::{Fields, View};
use reach_schemas::{Event, EventKind, Json};

use super::attributes::{Attributes, Field, fields_of, mentions, only_field, payload};
use super::tool_call::{CALL_ID, INPUT_WRAPPER, OUTPUT_WRAPPER, result_in};
use super::{Framework, python};
use crate::fingerprint::json_or_text;
use crate::read::message::{SentMessage, name_in};

pub(super) const FRAMEWORK: Framework = Framework {
    marks: &["openinference.", "traceloop."],
    fields: &[("traceloop.association.properties.thread_id", Field::Session)],
    unwrap,
};

/// OpenLLMetry writes each payload under two names.
const SECOND_INPUT: &[&str] = &["traceloop.entity.input", "gen_ai.task.input"];
const SECOND_OUTPUT: &[&str] = &["traceloop.entity.output", "gen_ai.task.output"];

fn unwrap(event: &mut Event) {
    if event.has_under("traceloop.") {
        unwrap_openllmetry(event);
    }
    let metadata = event.extra.get("attribute.metadata").map(|metadata| payload(metadata.into()));
    let metadata = fields_of(&metadata);
    if let Some(agent) = name_in(&metadata, &["lc_agent_name"]) {
        event.name_agent(agent);
    }
    event.user_id = event.user_id.take().or_else(|| name_in(&metadata, &["user_id"]));
    event.session_id = event.session_id.take().or_else(|| name_in(&metadata, &["session_id", "thread_id"]));
    // OpenInference repeats the messages of a graph's state beside that state.
    if event.kind == EventKind::Span && mentions(&event.input_snapshot, "\"messages\"") {
        event.take_under("llm.input_messages.");
    }
}

/// It records all the arguments of LangChain's callback, of which one is the payload.
fn unwrap_openllmetry(event: &mut Event) {
    let second = event.take(SECOND_INPUT);
    let input = event.input_snapshot.take().or_else(|| Some(payload(second.as_ref()?.into())));
    let wrapper = fields_of(&input);
    let is_wrapped = wrapper.has("input_str") || (wrapper.has("inputs") && wrapper.has("kwargs"));
    event.input_snapshot = if is_wrapped {
        event.keep_rest(INPUT_WRAPPER, &wrapper, &["inputs", "input_str", "metadata"]);
        // Its metadata is also among the attributes, unless the application has turned that off.
        if !event.has_under("traceloop.association.") {
            event
                .extra
                .extend(wrapper.get("metadata").map(|all| ("attribute.metadata".into(), all.to_json())));
        }
        wrapper.any(&["inputs", "input_str"]).map(payload)
    } else {
        input
    };

    let second = event.take(SECOND_OUTPUT);
    let output = event.output_snapshot.take().or_else(|| Some(payload(second.as_ref()?.into())));
    let wrapper = fields_of(&output);
    let is_wrapper = |(name, _): (&str, View<'_>)| ["output", "outputs", "kwargs"].contains(&name);
    let is_wrapped =
        (is_wrapped || wrapper.has("kwargs")) && !wrapper.is_empty() && wrapper.iter().all(is_wrapper);
    event.output_snapshot =
        if is_wrapped { wrapper.any(&["output", "outputs"]).map(payload) } else { output };
}

/// A tool's result is a `ToolMessage`, with ids that are new each time.
pub(super) fn unwrap_tool_message(event: &mut Event) {
    if mentions(&event.output_snapshot, "\"tool_call_id\"") {
        let output = event.output_snapshot.take();
        if unwrap_serialised(event, &fields_of(&output)).is_none() {
            event.output_snapshot = output;
        }
    } else if event.output_snapshot.as_ref().is_some_and(|output| output.get().starts_with("\"content=")) {
        unwrap_repr(event);
    }
}

fn unwrap_serialised(event: &mut Event, output: &Fields<'_>) -> Option<()> {
    let inner = only_field(output, "output").map(View::fields);
    let output = inner.as_ref().unwrap_or(output);
    // A tool that changes the graph's state returns a `Command`, which holds its message.
    let update = output.object("update");
    let in_command = update.list("messages").pop().map(View::fields);
    let message = in_command.as_ref().unwrap_or(output);
    let result = result_in(SentMessage::from_fields(message)?).filter(|result| result.id.is_some())?;

    let own = message.any(&["kwargs", "data"]).map(View::fields);
    let artifact = own.as_ref().unwrap_or(message).get("artifact");
    event.extra.extend(artifact.map(|artifact| ("tool.artifact".into(), artifact.to_json())));
    if in_command.is_some() {
        event.keep_rest(OUTPUT_WRAPPER, output, &["update"]);
        event.keep_rest("tool.state_update", &update, &["messages"]);
    }
    event.extra.extend(result.id.map(|id| (CALL_ID.into(), Json::of(&id))));
    event.output_snapshot = result.content;
    if result.failed {
        event.fail(result.error);
    }
    // The JavaScript library records the arguments as text, under `input`.
    let arguments = only_field(&fields_of(&event.input_snapshot), "input").and_then(|text| {
        let text = text.as_str().filter(|text| text.starts_with('{'))?;
        Json::parse(&text).ok().or_else(|| python::to_json(&text))
    });
    event.input_snapshot = arguments.or(event.input_snapshot.take());
    Some(())
}

/// Older instrumentation records `content='...' name='...' tool_call_id='...' status='error'`.
fn unwrap_repr(event: &mut Event) -> Option<()> {
    let text = event.output_snapshot.as_ref()?.as_str()?;
    let (content, rest) = python::leading_string(text.strip_prefix("content=")?)?;
    let (id, rest) = python::leading_string(rest.split_once(" tool_call_id=")?.1)?;
    event.extra.insert(CALL_ID.into(), Json::of(&id));
    event.output_snapshot = Some(json_or_text(&content));
    if rest.ends_with(" status='error'") {
        event.fail(None);
    }
    Some(())
}
