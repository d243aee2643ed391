//! Unwraps what frameworks wrap, so that a step has the same shape whichever of them sent it.
//!
//! This works on an event alone, so the same code runs when a span arrives and when a chain is built from a span
//! that an earlier release stored. An attribute that is read leaves `extra`; all others stay.

mod adk;
mod ai_sdk;
mod attributes;
mod claude_code;
mod coding_agents;
mod conversation;
mod crewai;
mod flattened;
mod gemini_cli;
mod interrupts;
mod langchain;
mod langfuse;
mod logs;
mod model_turn;
mod python;
mod span_events;
mod strands;
mod tool_call;
mod usage;
mod verdict;

use reach_schemas::{Event, EventKind, Json, Status};

use super::spans::SPAN_NAME;
use attributes::{Attributes, Field};
pub(crate) use coding_agents::PARTIAL;
pub(super) use conversation::UNREAD_PARTS;
pub(crate) use interrupts::INTERRUPT;
pub(super) use logs::{LOG_BODY, unwrap_log};
pub(crate) use logs::{LOG_NAME, LOG_ROLE, LogRole};
pub(super) use model_turn::SYSTEM_INSTRUCTIONS;
pub(crate) use tool_call::CALL_ID;

/// Marks an event that has been through [`unwrap_span`].
pub(crate) const UNWRAPPED: &str = "span.unwrapped";

struct Framework {
    /// It claims a span that has an attribute whose name begins with one of these.
    marks: &'static [&'static str],
    /// Attributes that only need moving to their field.
    fields: &'static [(&'static str, Field)],
    /// Whatever else it needs.
    unwrap: fn(&mut Event),
}

/// Every framework that claims a span has its turn, in this order, since one may be instrumented by another.
const FRAMEWORKS: &[Framework] = &[
    langfuse::FRAMEWORK,
    gemini_cli::FRAMEWORK,
    claude_code::FRAMEWORK,
    adk::FRAMEWORK,
    ai_sdk::FRAMEWORK,
    strands::FRAMEWORK,
    crewai::FRAMEWORK,
    langchain::FRAMEWORK,
    // Pydantic AI, in its older releases and on an agent's span.
    Framework {
        marks: &["attribute.tool_", "attribute.final_result"],
        fields: &[
            ("attribute.tool_arguments", Field::Input),
            ("attribute.tool_response", Field::Output),
            ("attribute.final_result", Field::Output),
        ],
        unwrap: |_| {},
    },
    // kagent.
    Framework { marks: &["kagent."], fields: &[("kagent.user_id", Field::User)], unwrap: |_| {} },
];

/// Whether a model's span that has this attribute may get its messages from elsewhere than its list of them.
pub(super) fn may_replace_messages(attribute: &str) -> bool {
    // These two leave a turn's messages alone. Any framework that is added is taken not to.
    let is_harmless =
        |mark: &&&str| [ai_sdk::FRAMEWORK, gemini_cli::FRAMEWORK].iter().any(|it| it.marks.contains(mark));
    let marks = FRAMEWORKS.iter().flat_map(|framework| framework.marks).chain(&model_turn::FLATTENED_INPUT);
    attribute == "reach.action_id"
        || marks.filter(|mark| attribute.starts_with(*mark)).any(|mark| !is_harmless(&mark))
}

/// Unwraps the event of a span, and settles its status.
pub(super) fn unwrap_span(event: &mut Event) {
    // A span that names its action comes from a router, which wraps nothing.
    if event.action_id.is_none() {
        for framework in FRAMEWORKS {
            if framework.marks.iter().any(|mark| event.has_under(mark)) {
                event.move_to_fields(framework.fields);
                (framework.unwrap)(event);
            }
        }
        let exchange = span_events::read(event);
        interrupts::read(event);
        match event.kind {
            EventKind::Call => tool_call::unwrap(event),
            EventKind::Model => model_turn::unwrap(event),
            _ => {}
        }
        exchange.write_to(event);
    }
    usage::read(event);
    event.status = Some(event.effective_status());
    event.extra.insert(UNWRAPPED.into(), Json::of(&true));
}

/// Unwraps an event if it is a span that an earlier release stored. Any other is left as it is.
pub(crate) fn unwrap_stored(event: &mut Event) {
    if !event.extra.contains_key(SPAN_NAME) || event.extra.contains_key(UNWRAPPED) {
        return;
    }
    // That release called every tool's span a success unless something was thrown.
    if event.kind == EventKind::Call && event.action_id.is_none() {
        event.status.take_if(|status| *status == Status::Success);
    }
    unwrap_span(event);
}
