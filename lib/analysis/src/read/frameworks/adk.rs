//! Google's Agent Development Kit.

use reach_schemas::{Event, EventKind, Json, Status};

use super::Framework;
use super::attributes::{Attributes, Field, fields_of, only_field, payload};

pub(super) const FRAMEWORK: Framework = Framework {
    marks: &["gcp.vertex.agent."],
    fields: &[("gcp.vertex.agent.session_id", Field::Session)],
    unwrap,
};

/// What stands for content that was not recorded.
const NOT_RECORDED: [&str; 5] =
    ["{}", "\"N/A\"", "\"<not specified>\"", "\"<not serializable>\"", "\"<elided>\""];
const ASKS_FOR_CONFIRMATION: &str = "This tool call requires confirmation";

fn unwrap(event: &mut Event) {
    let request = event.take_payload(&["gcp.vertex.agent.llm_request"]).filter(is_recorded);
    let response = event.take_payload(&["gcp.vertex.agent.llm_response"]).filter(is_recorded);
    if event.kind != EventKind::Call {
        event.input_snapshot = event.input_snapshot.take().or(request);
        event.output_snapshot = event.output_snapshot.take().or(response);
    } else if ["(merged tools)", "(merged)"].iter().any(|name| event.tool.ends_with(name)) {
        // It repeats the results of calls that ran side by side, each of which has its own span.
        (event.kind, event.input_snapshot, event.output_snapshot) = (EventKind::Span, None, None);
        event.take_under("gcp.vertex.agent.tool_");
    } else {
        unwrap_call(event);
    }
}

fn unwrap_call(event: &mut Event) {
    // Under OpenInference the span has both, and ADK's own are the barer.
    let arguments = event.take_payload(&["gcp.vertex.agent.tool_call_args"]);
    let response = event.take_payload(&["gcp.vertex.agent.tool_response"]).filter(is_recorded);
    let response = response.or(event.output_snapshot.take()).filter(is_recorded);
    // With a result beside them, empty arguments are real.
    let is_real = |arguments: &Json| response.is_some() || is_recorded(arguments);
    event.input_snapshot = arguments.filter(is_real).or(event.input_snapshot.take().filter(is_real));

    let fields = fields_of(&response);
    if fields.str("error").is_some_and(|error| error.starts_with(ASKS_FOR_CONFIRMATION)) {
        (event.status, event.error) = (Some(Status::Pending), None);
    }
    // A result that is no dictionary is put in one.
    let plain = only_field(&fields, "result").map(payload);
    event.output_snapshot = plain.or(response).filter(is_recorded);
}

fn is_recorded(content: &Json) -> bool {
    !NOT_RECORDED.contains(&content.get())
}
