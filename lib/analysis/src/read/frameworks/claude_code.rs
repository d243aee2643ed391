//! Claude Code's spans. Its log records are in `coding_agents`.

use reach_schemas::{Event, Status};

use super::attributes::{Attributes, IDENTITIES};
use super::{Framework, coding_agents, span_events};
use crate::read::spans::SPAN_NAME;

pub(super) const FRAMEWORK: Framework = Framework { marks: &["span.type"], fields: &[], unwrap };

fn unwrap(event: &mut Event) {
    let name = event.peek(SPAN_NAME).unwrap_or_default().into_owned();
    let has_call_id = event.has_under("attribute.tool_use_id");
    let Some(name) = name.strip_prefix("claude_code.") else { return };
    event.move_to_fields(IDENTITIES);
    match name {
        "interaction" => {
            event.become_agent();
            let prompt = coding_agents::take_prompt(event, "attribute.user_prompt");
            event.input_snapshot = event.input_snapshot.take().or(prompt);
        }
        "llm_request" => coding_agents::read_turn(event),
        "tool" => {
            coding_agents::read_call(event);
            let output = span_events::take_attribute(event, "tool.output", &["output", "content", "diff"]);
            event.output_snapshot = event.output_snapshot.take().or(output);
            // How it ended is told by the spans beneath it, and by the log.
            if has_call_id && event.status.is_none() {
                event.status = Some(Status::Pending);
            }
        }
        "tool.execution" if has_call_id => coding_agents::read_call(event),
        "tool.blocked_on_user" if has_call_id => coding_agents::read_decision(event),
        _ => {}
    }
}
