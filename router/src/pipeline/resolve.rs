//! Which tool is meant, and its arguments under the names that it declares.

use std::sync::Arc;

use reach_intent::lies_in;
use reach_policy::{Tool, suggest};
use reach_schemas::event::{Change, ChangeKind};
use reach_schemas::json::exact;
use reach_schemas::{Action, Code, Object};
use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::{Call, Ending};
use crate::registry::{Entry, Registry};
use crate::state::digest;
use crate::{Caller, Situation};

/// The built-in tool with which a model asks after work that is pending.
pub const PROGRESS_TOOL: &str = "reach.progress";
const MAX_SUGGESTIONS: usize = 3;

/// The scope of `grants` and `requires`: one agent, user and session, or else trace.
pub(crate) fn conversation(
    agent: &str,
    user: Option<&str>,
    session: Option<&str>,
    trace: Option<&str>,
) -> Option<String> {
    let (kind, id) = session.map(|id| ("session", id)).or(trace.map(|id| ("trace", id)))?;
    Some(digest(&[kind, id, agent, user.unwrap_or_default()]))
}

impl Call {
    pub(super) async fn resolve<'r>(
        &mut self,
        registry: &'r Registry,
        caller: &Caller,
        action: &mut Action,
    ) -> Result<&'r Arc<Entry>, Ending> {
        if let Some(words) = action.intent.clone().filter(|_| action.tool.is_none()) {
            let routed = Box::pin(self.route(registry, caller, action, words.trim())).await;
            routed.inspect_err(|_| self.note_payload(action))?;
        }
        let found = match &action.tool {
            Some(name) => self.find_tool(registry, caller, action, name).await,
            None => Err(Ending::invalid("Give `type`, the name of a tool, or `intent`, a request in words.")),
        };
        let entry = found.inspect_err(|_| self.note_payload(action))?;
        entry.tool.name().clone_into(&mut self.event.tool);
        self.event.connector = Some(entry.connector.kind().into());
        self.handling.version.clone_from(&entry.tool.spec().version);
        self.entry = Some(entry.clone());
        Ok(entry)
    }

    async fn find_tool<'r>(
        &self,
        registry: &'r Registry,
        caller: &Caller,
        action: &Action,
        name: &str,
    ) -> Result<&'r Arc<Entry>, Ending> {
        // A trace stays with one version, on every replica.
        let bucket = xxh3_64(self.event.trace_id.as_bytes());
        let namespace = action.reach.as_deref();
        let mut message = match registry.find_within(namespace, name, action.version.as_deref(), bucket) {
            Ok(entry) => return Ok(entry),
            Err(unknown) => unknown,
        };
        // If only the version is wrong, no other name would help.
        if registry.find_within(namespace, name, None, bucket).is_err() {
            let mut reachable = Box::pin(self.reachable(registry, caller, action)).await;
            reachable.retain(|tool| lies_in(tool.name(), namespace));
            message.extend(did_you_mean(name, &reachable));
        }
        Err(Ending::refused(Code::ToolNotFound, message))
    }

    /// The only tools that a call's answer may name.
    pub(super) async fn reachable(
        &self,
        registry: &Registry,
        caller: &Caller,
        action: &Action,
    ) -> Vec<Arc<Tool>> {
        let situation = Situation {
            user: self.event.user_id.clone(),
            scene: self.event.scene.clone(),
            role: action.role.clone(),
            session_id: self.event.session_id.clone(),
            trace_id: Some(self.event.trace_id.clone()).filter(|_| !self.options.trace_inferred),
        };
        self.core.reachable(registry, caller, &situation).await
    }

    pub(super) fn normalise(&mut self, entry: &Entry, action: &mut Action) -> Result<Object, Ending> {
        let mut args = match action.payload.take() {
            Value::Object(args) => args,
            Value::Null => Object::new(),
            other => {
                self.event.input_snapshot = Some(other.into());
                return Err(Ending::invalid("The arguments must be a JSON object, with one field for each."));
            }
        };
        let checked = entry.tool.operation(action.operation.as_deref()).and_then(|operation| {
            self.event.operation = operation.map(Into::into);
            entry.tool.normalise(&mut args)
        });
        let renames = checked.map_err(|invalid| self.reject_arguments(&args, invalid))?;
        self.event.warnings.extend(renames.iter().filter_map(rename_warning));
        self.handling.changes.extend(renames);
        Ok(args)
    }

    pub(super) fn reject_arguments(&mut self, args: &Object, why: impl ToString) -> Ending {
        self.event.input_snapshot = Some(exact::to_json(args));
        Ending::invalid(why.to_string())
    }

    pub(super) fn conversation(&self) -> Option<String> {
        let trace = Some(self.event.trace_id.as_str()).filter(|_| !self.options.trace_inferred);
        conversation(self.agent_id(), self.event.user_id.as_deref(), self.event.session_id.as_deref(), trace)
    }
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
