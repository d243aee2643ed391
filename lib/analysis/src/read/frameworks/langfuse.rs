//! Langfuse's SDK.

use reach_schemas::event::{COST_FIELD, Tokens};
use reach_schemas::json::View;
use reach_schemas::{Encoded, Event, EventKind, Json};

use super::Framework;
use super::attributes::{Attributes, Field, fields_of};

pub(super) const FRAMEWORK: Framework = Framework {
    marks: &["langfuse."],
    fields: &[
        ("langfuse.observation.input", Field::Input),
        ("langfuse.observation.output", Field::Output),
        ("langfuse.trace.input", Field::Input),
        ("langfuse.trace.output", Field::Output),
        ("langfuse.user.id", Field::User),
        ("langfuse.session.id", Field::Session),
        ("langfuse.trace.metadata.langfuse_user_id", Field::User),
        ("langfuse.trace.metadata.langfuse_session_id", Field::Session),
        ("langfuse.observation.metadata.langfuse_user_id", Field::User),
        ("langfuse.observation.metadata.langfuse_session_id", Field::Session),
    ],
    unwrap,
};

fn unwrap(event: &mut Event) {
    let model = event.take_text(&["langfuse.observation.model.name"]);
    let kind = event.peek("langfuse.observation.type").unwrap_or_default().to_ascii_lowercase();
    match kind.as_str() {
        "tool" => event.become_call(None),
        "agent" if event.kind == EventKind::Span => {
            event.become_agent();
            event.name_agent(event.tool.clone());
        }
        "generation" | "embedding" => event.become_model_turn(model),
        _ if model.is_some() && event.kind == EventKind::Span => event.become_model_turn(model),
        _ => {}
    }
    if let Some(agent) = event.peek("langfuse.observation.metadata.lc_agent_name") {
        event.name_agent(agent.trim_matches('"').into());
    }
    if event.peek("langfuse.observation.level").is_some_and(|level| level.eq_ignore_ascii_case("error")) {
        let message = event.take_text(&["langfuse.observation.status_message"]);
        event.fail(message);
    }
    let usage = event.take_payload(&["langfuse.observation.usage_details"]);
    if let Some(tokens) = usage.and_then(|usage| usage.decode::<Tokens>().ok()).filter(|all| all.total > 0) {
        event.tokens = Some(Encoded::new(&tokens));
    }
    let costs = event.take_payload(&["langfuse.observation.cost_details"]);
    let costs = fields_of(&costs);
    let sum = || costs.iter().filter_map(|(_, cost)| cost.as_f64()).reduce(|sum, cost| sum + cost);
    let cost = costs.get("total").and_then(View::as_f64).or_else(sum);
    event.extra.extend(cost.map(|cost| (COST_FIELD.into(), Json::of(&cost))));
    if event.kind == EventKind::Model {
        set_tool_definitions_apart(event);
    }
}

/// Its LangChain handler lists the tools on offer as if each were a tool's message.
fn set_tool_definitions_apart(event: &mut Event) {
    let Some(input) = &event.input_snapshot else { return };
    let mut messages = View::from(input).items();
    let mut definitions = Vec::new();
    while let Some(last) = messages.last().map(|last| last.fields())
        && last.str("role").is_some_and(|role| role == "tool")
        && let Some(definition) = last.get("content").filter(|_| !last.has("tool_call_id"))
        && definition.fields().any(&["function", "input_schema", "parameters"]).is_some()
    {
        definitions.push(definition);
        messages.pop();
    }
    if !definitions.is_empty() {
        definitions.reverse();
        event.extra.insert("gen_ai.tool.definitions".into(), Json::of(&definitions));
        event.input_snapshot = Some(Json::of(&messages));
    }
}
