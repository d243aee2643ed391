//! A model picks among the best few tools and fills in the arguments.

use std::sync::Arc;

use reach_models::Chat;
use reach_policy::Tool;
use reach_schemas::Object;
use reach_schemas::redact::MARKER;
use serde_json::Value;

use super::{Request, Resolution, plausible};

const INSTRUCTIONS: &str = "You route a request to a tool. If exactly one of the tools does just what the request \
    asks, call it once, with arguments taken from the request. Invent no value. If none does, or you are unsure, \
    call nothing. A tool that does something similar, or more than was asked, is not a match.";

/// Leaves a read that retrieval chose alone, unless it lacks an argument.
pub(super) async fn pick(chat: &Chat, request: &Request<'_>, resolution: &mut Resolution) {
    let named = |name: &str| request.reachable.iter().find(|tool| tool.name() == name);
    let offered: Vec<Arc<Tool>> =
        plausible(&resolution.candidates).filter_map(|candidate| named(&candidate.tool).cloned()).collect();
    let is_complete =
        resolution.tool.as_deref().and_then(named).is_some_and(|tool| has_required(tool, request.args));
    if is_complete || offered.is_empty() {
        return;
    }
    // The caller's values are not sent: they win anyway, and may be sensitive.
    let given: Vec<&str> = request.args.keys().map(String::as_str).collect();
    let instructions = match given.as_slice() {
        [] => INSTRUCTIONS.into(),
        names => format!("{INSTRUCTIONS} These arguments are supplied already: {}.", names.join(", ")),
    };
    let turn = match chat.choose(&instructions, request.masked, &offered).await {
        Ok(turn) => turn,
        Err(error) => return resolution.warnings.push(format!("No model picked among the tools: {error}")),
    };
    (resolution.model_output, resolution.tokens) = (Some(turn.message.to_string()), turn.tokens);
    resolution.tool = None;
    if let [call] = turn.calls.as_slice()
        && let Some(tool) = offered.iter().find(|tool| tool.vendor_name() == call.name)
        && !call.raw.contains(MARKER)
        && let Ok(args) = &call.arguments
    {
        (resolution.tool, resolution.args) = (Some(tool.name().into()), args.clone());
    }
}

fn has_required(tool: &Tool, args: &Object) -> bool {
    let required = tool.schema()["required"].as_array().into_iter().flatten();
    required.filter_map(Value::as_str).all(|name| args.contains_key(name))
}
