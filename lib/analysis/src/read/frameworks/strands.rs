//! Strands Agents. Its payloads are in span events, which `span_events` reads for every framework.

use reach_schemas::{Event, Json};

use super::Framework;
use super::attributes::Attributes;
use super::span_events;
use super::tool_call::without_blocks;

pub(super) const FRAMEWORK: Framework = Framework {
    marks: &["gen_ai.event.start_time", "gen_ai.tool.status", "event_loop."],
    fields: &[],
    unwrap,
};

fn unwrap(event: &mut Event) {
    if event.peek("gen_ai.tool.status").is_some_and(|status| status == "error") {
        event.fail(None);
    }
    if event.has_under("event_loop.") {
        // A cycle repeats the conversation that the model's turn beneath it has.
        span_events::drop_messages(event);
        event.take(&["gen_ai.system_instructions"]);
        (event.input_snapshot, event.output_snapshot) = (None, None);
    } else if event.has_under("gen_ai.tool.status") {
        let bare = |blocks: &Json| without_blocks(blocks.into());
        event.output_snapshot = event.output_snapshot.as_ref().and_then(bare);
    }
}
