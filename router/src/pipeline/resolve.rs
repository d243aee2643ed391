//! Which tool is meant, and its arguments under the names that it declares.

use std::sync::Arc;

use reach_intent::lies_in;
use reach_policy::{Tool, suggest};
use reach_schemas::event::{Change, ChangeKind};
use reach_schemas::json::exact;
use reach_schemas::{Action, Code, Object};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::call::Call;
use super::ending::Ending;
use super::notes::Notes;
use super::reachable::reachable_by;
use super::route::route;
use crate::caller::Caller;
use crate::registry::BoundTool;

const MAX_SUGGESTIONS: usize = 3;

/// A call's tool, and its normalised arguments.
pub(super) struct Resolved<'call> {
    pub(super) bound: &'call BoundTool,
    pub(super) args: Object,
}

pub(super) async fn resolve<'call>(
    call: &'call Call,
    notes: &mut Notes,
    caller: &Caller,
    action: &mut Action,
) -> Result<Resolved<'call>, Ending> {
    if let Some(words) = action.intent.clone().filter(|_| action.tool.is_none()) {
        let routed = Box::pin(route(call, notes, caller, action, words.trim())).await;
        routed.inspect_err(|_| notes.keep_unread_payload(call, action))?;
    }
    let bound =
        find_tool(call, caller, action).await.inspect_err(|_| notes.keep_unread_payload(call, action))?;
    bound.tool.name().clone_into(&mut notes.tool_name);
    notes.connector = Some(bound.connector.kind().into());
    notes.handling.version.clone_from(&bound.tool.spec().version);
    notes.tool = Some(bound.clone());
    Ok(Resolved { bound, args: normalise(notes, &bound.tool, action)? })
}

async fn find_tool<'call>(
    call: &'call Call,
    caller: &Caller,
    action: &Action,
) -> Result<&'call Arc<BoundTool>, Ending> {
    let unnamed = || Ending::invalid("Give `type`, the name of a tool, or `intent`, a request in words.");
    let (name, namespace) = (action.tool.as_deref().ok_or_else(unnamed)?, action.reach.as_deref());
    // A trace stays with one version, on every replica.
    let bucket = xxh3_64(call.identity.trace_id.as_bytes());
    let mut message = match call.registry.find_within(namespace, name, action.version.as_deref(), bucket) {
        Ok(bound) => return Ok(bound),
        Err(unknown) => unknown.to_string(),
    };
    // If only the version is wrong, no other name would help.
    if call.registry.find_within(namespace, name, None, bucket).is_err() {
        let mut reachable = Box::pin(reachable_by(call, caller)).await;
        reachable.retain(|tool| lies_in(tool.name(), namespace));
        message.extend(did_you_mean(name, &reachable));
    }
    Err(Ending::refused(Code::ToolNotFound, message))
}

fn normalise(notes: &mut Notes, tool: &Tool, action: &mut Action) -> Result<Object, Ending> {
    let mut args = match action.payload.take() {
        Value::Object(args) => args,
        Value::Null => Object::new(),
        other => {
            notes.args = Some(exact::to_json(&other));
            return Err(Ending::invalid("The arguments must be a JSON object, with one field for each."));
        }
    };
    let checked = tool.operation(action.operation.as_deref()).and_then(|operation| {
        notes.operation = operation.map(Into::into);
        tool.normalise(&mut args)
    });
    let changes =
        checked.map_err(Ending::invalid).inspect_err(|_| notes.args = Some(exact::to_json(&args)))?;
    notes.warnings.extend(changes.iter().filter_map(rename_warning));
    notes.handling.changes.extend(changes);
    Ok(args)
}

fn rename_warning(change: &Change) -> Option<String> {
    let was = change.was.as_ref().filter(|_| change.kind == ChangeKind::Renamed)?.as_str()?;
    Some(format!("The argument `{was}` was read as `{}`. Use that name.", change.field))
}

/// The nearest names, spelt as a model or an MCP client was shown them if that is how it asked.
fn did_you_mean(name: &str, tools: &[Arc<Tool>]) -> Option<String> {
    let spelling = if name.contains("__") { Tool::vendor_name } else { Tool::name };
    let mut near: Vec<&str> = tools.iter().filter_map(|tool| suggest(name, [spelling(tool)])).collect();
    let take_nearest = || {
        let nearest = suggest(name, near.iter().copied())?;
        near.retain(|other| *other != nearest);
        Some(format!("`{nearest}`"))
    };
    let nearest: Vec<String> = std::iter::from_fn(take_nearest).take(MAX_SUGGESTIONS).collect();
    (!nearest.is_empty()).then(|| format!(" Did you mean {}?", nearest.join(" or ")))
}
