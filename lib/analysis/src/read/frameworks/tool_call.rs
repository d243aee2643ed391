//! What any framework may do to a tool's arguments and result.

use reach_schemas::json::{Fields, View};
use reach_schemas::{Event, Json};

use super::attributes::{fields_of, mentions};

use super::{langchain, python};
use crate::read::message::{Part, SentMessage, ToolResult, read_result};

/// The id that the model gave a call.
pub(crate) const CALL_ID: &str = "gen_ai.tool.call.id";
/// What came with the arguments, and with the result.
pub(super) const INPUT_WRAPPER: &str = "span.input";
pub(super) const OUTPUT_WRAPPER: &str = "span.output";
/// What frameworks put before a tool's name, to name its span.
const NAME_PREFIXES: [&str; 3] = ["execute_tool ", "running tool: ", "tools/call "];

pub(super) fn unwrap(event: &mut Event) {
    let bare_name = NAME_PREFIXES.iter().find_map(|prefix| event.tool.strip_prefix(prefix));
    if let Some(name) = bare_name.filter(|name| !name.is_empty()) {
        event.tool = name.into();
    }
    // Any instrumentation may be handed LangChain's message.
    langchain::unwrap_tool_message(event);
    for payload in [&mut event.input_snapshot, &mut event.output_snapshot].into_iter().flatten() {
        let may_be_python = payload.get().starts_with("\"{") || payload.get().starts_with("\"[");
        if may_be_python && let Some(json) = python::to_json(&payload.to_text()) {
            *payload = json;
        }
    }
    if let Some(named) = decorated_arguments(&event.input_snapshot) {
        event.input_snapshot = Some(named);
    }
}

/// A decorator records `{"args": [], "kwargs": {...}}`. Arguments given by position have no names, so those stay.
fn decorated_arguments(input: &Option<Json>) -> Option<Json> {
    let fields = mentions(input, "\"kwargs\"").then(|| fields_of(input))?;
    let named = fields.get("kwargs").filter(|named| named.is_object() && fields.iter().count() == 2)?;
    match fields.get("args").filter(|args| args.is_array())?.items()[..] {
        [] => Some(named.to_json()),
        [only] if only.is_object() && named.fields().is_empty() => Some(only.to_json()),
        _ => None,
    }
}

/// The result in a tool's message.
pub(super) fn result_in(message: SentMessage) -> Option<ToolResult> {
    message.parts.into_iter().find_map(|part| match part {
        Part::Result(result) => Some(result),
        _ => None,
    })
}

/// A result that may be a list of content blocks, as what they hold.
pub(super) fn without_blocks(content: View<'_>) -> Option<Json> {
    let Part::Result(result) = read_result(&Fields::default(), Some(content)) else { return None };
    result.content
}
