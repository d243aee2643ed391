//! Exceptions that frameworks throw to steer a run, and that instrumentation records as failures.

use reach_schemas::{Event, Json, Status};

use super::attributes::Attributes;

/// What a run that waits for a person has asked.
pub(crate) const INTERRUPT: &str = "span.interrupt";

/// LangGraph's, Strands' and Pydantic AI's ways to wait for a person.
const WAITS: [&str; 5] =
    ["GraphInterrupt", "NodeInterrupt", "InterruptException", "ApprovalRequired", "CallDeferred"];
/// LangGraph's way to hand over to a parent graph.
const HANDS_OVER: &str = "ParentCommand";

/// Reads what the span's status says was thrown.
pub(super) fn read(event: &mut Event) {
    let thrown = ["error.type", "pydantic_ai.tool.deferral.name", "langfuse.observation.status_message"];
    let stated = thrown.iter().find_map(|name| event.peek(name)).map(String::from);
    for text in stated.into_iter().chain(event.error.clone()) {
        // LangGraph's interrupt prints as a tuple of what it asks.
        let kind = if text.starts_with("(Interrupt(") { WAITS[0] } else { text.as_str() };
        let message = event.error.clone().unwrap_or_else(|| text.clone());
        read_exception(event, kind.split(['(', ':']).next().unwrap_or_default(), &message);
    }
}

pub(super) fn read_exception(event: &mut Event, kind: &str, message: &str) {
    let class = kind.rsplit('.').next().unwrap_or(kind);
    if WAITS.contains(&class) {
        (event.status, event.error) = (Some(Status::Pending), None);
        event.extra.entry(INTERRUPT.into()).or_insert_with(|| Json::of(message));
    } else if class == HANDS_OVER {
        (event.status, event.error) = (Some(Status::Success), None);
    }
}
