//! The recording's tools, as the private gateway serves them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use reach_analysis::changed_fields;
use reach_analysis::handling::changed;
use reach_analysis::recording::Recording;
use reach_router::connectors::{Connector, Reply, Request};
use reach_router::{Builder, ConnectorError, Tool, ToolSpec};
use reach_schemas::event::ChangeKind;
use reach_schemas::json::View;
use reach_schemas::text::one_line;
use reach_schemas::{Chain, Code, Json, Risk, Status, Step};
use serde_json::{Value, json};

const MAX_NAMED_ARGUMENTS: usize = 3;

/// What all the tools share.
pub(super) struct Playback {
    recording: Mutex<Recording>,
    /// The recorded call that answered each action.
    answered: Mutex<HashMap<String, Step>>,
}

impl Playback {
    pub(super) fn new(runs: &[&Chain]) -> Self {
        Self { recording: Mutex::new(Recording::new(runs.iter().copied())), answered: Mutex::default() }
    }

    pub(super) fn take_answered(&self) -> HashMap<String, Step> {
        std::mem::take(&mut self.answered.lock())
    }

    /// Whether a tool changes something, as the recording says, or else its name.
    pub(super) fn writes(&self, tool: &str) -> bool {
        let recorded =
            self.recording.lock().calls().iter().find(|call| call.tool == tool).map(|call| call.writes);
        recorded.unwrap_or_else(|| reach_analysis::name_suggests_a_write(tool))
    }
}

/// Adds each tool that was recorded or that `config_dir` declares, with a policy that allows it.
pub(super) fn add_all(
    mut builder: Builder,
    playback: &Arc<Playback>,
    config_dir: &Path,
) -> anyhow::Result<Builder> {
    let has_tools = config_dir.join("tools.yaml").is_file();
    let declared =
        has_tools.then(|| reach_router::read_rules(config_dir)).transpose()?.map(|rules| rules.catalogue);
    let recording = playback.recording.lock();
    let mut by_tool: BTreeMap<&str, Vec<&Step>> =
        declared.iter().flat_map(|tools| tools.tools()).map(|tool| (tool.name(), Vec::new())).collect();
    recording.calls().iter().for_each(|call| by_tool.entry(&call.tool).or_default().push(call));

    let mut policies = Vec::new();
    for (name, calls) in by_tool {
        let declared = declared.as_ref().and_then(|tools| tools.get(name)).cloned();
        let spec = spec_of(name, &calls, declared.as_deref());
        // A model may have made up a name that no tool can have. Calling it fails now as it did then.
        if Tool::new(spec.clone()).is_err() {
            continue;
        }
        let hidden: BTreeSet<_> = calls.iter().flat_map(|call| changed(call, ChangeKind::Hidden)).collect();
        let name_of_policy = format!("recording_{}", policies.len());
        policies
            .push(json!({"name": name_of_policy, "effect": "allow", "tool": name, "conditions": {"role": "*"}, "data": {"hide": hidden}}));
        builder = builder.tool_with(
            spec,
            Arc::new(RecordedTool { name: name.into(), declared, playback: playback.clone() }),
        );
    }
    Ok(builder.policies_yaml(json!({"policies": policies}).to_string()))
}

fn spec_of(name: &str, calls: &[&Step], declared: Option<&Tool>) -> ToolSpec {
    // Only an agent that wrote through a router is known to send idempotency keys.
    let risk_of = |call: &&Step| call.decision.input.as_ref()?.risk;
    let risk = calls.iter().find_map(risk_of).map_or(Risk::Read, |risk| risk.min(Risk::Write));
    let mut schema = declared.map_or_else(|| schema_of_calls(calls), |tool| tool.schema().clone());
    if let Some(required) = schema.get_mut("required").and_then(Value::as_array_mut) {
        let injected: Vec<_> = calls.iter().flat_map(|call| changed(call, ChangeKind::Injected)).collect();
        required.retain(|field| !injected.iter().any(|name| field == name));
    }
    let description = declared.map_or_else(
        || format!("{name}, answered from a recording."),
        |tool| tool.spec().description.clone(),
    );
    ToolSpec { description, risk: Some(risk), schema: Some(schema), ..ToolSpec::named(name) }
}

/// It names the arguments that were recorded, and takes any.
fn schema_of_calls(calls: &[&Step]) -> Value {
    let mut properties = serde_json::Map::new();
    for args in calls.iter().filter_map(|call| call.args.as_ref()) {
        properties.extend(View::from(args).fields().iter().map(|(name, _)| (name.to_owned(), json!({}))));
    }
    json!({"type": "object", "properties": properties, "additionalProperties": true})
}

struct RecordedTool {
    name: String,
    declared: Option<Arc<Tool>>,
    playback: Arc<Playback>,
}

#[async_trait]
impl Connector for RecordedTool {
    fn kind(&self) -> &'static str {
        "recording"
    }

    async fn call(&self, request: Request<'_>) -> Result<Reply, ConnectorError> {
        let mut recording = self.playback.recording.lock();
        let args = request.exact_args();
        // The recorded arguments hold the defaults that the router filled in.
        let with_defaults = self.declared.as_ref().and_then(|tool| {
            let mut args = request.args.clone();
            tool.normalise(&mut args).ok().map(|_| Json::of(&args))
        });
        let recorded = [Some(&args), with_defaults.as_ref()].into_iter().flatten();
        let Some(step) = recorded.into_iter().find_map(|args| recording.answer(&self.name, args).cloned())
        else {
            return Err(ConnectorError::rejected(not_recorded(
                &self.name,
                &args,
                recording.nearest(&self.name, &args),
            )));
        };
        let reply = reply_of(&step);
        self.playback.answered.lock().insert(request.action_id.into(), step);
        reply
    }
}

fn reply_of(step: &Step) -> Result<Reply, ConnectorError> {
    let was_routed = step.decision.policy_set.is_some();
    // A transcript holds every result as text.
    let parsed = |result: &Json| {
        Json::parse(result.as_str().filter(|text| !was_routed && text.starts_with(['{', '[']))?.as_ref()).ok()
    };
    let result = step.result.as_ref().map(|result| parsed(result).unwrap_or_else(|| result.clone()));
    let only_the_result_failed =
        step.error.is_none() && result.as_ref().is_some_and(|result| was_routed || result.as_str().is_none());
    match step.status {
        Status::Success => Ok(Reply::Done(result.unwrap_or_default())),
        Status::Error if only_the_result_failed => Ok(Reply::Done(result.unwrap_or_default())),
        Status::Pending => Err(ConnectorError::rejected("The recording ends before this call had a result.")),
        Status::Error => {
            let message =
                step.error.clone().or(result.map(|result| result.to_text().into())).or(step.code.clone());
            let message = message.unwrap_or("The recorded call failed.".into());
            let is_unknown = step.code.as_deref() == Some(Code::OutcomeUnknown.as_str());
            Err(if is_unknown {
                ConnectorError::unknown(message).lasting()
            } else {
                ConnectorError::reported(message)
            })
        }
    }
}

fn not_recorded(tool: &str, args: &Json, nearest: Option<&Step>) -> String {
    let opening = "This call was not recorded, so the rerun has no answer for it, and nothing ran.";
    let Some(nearest) = nearest else { return format!("{opening} The recording has no call of {tool}.") };
    let changes = changed_fields(nearest.args.as_ref(), Some(args));
    let names: Vec<_> =
        changes.iter().take(MAX_NAMED_ARGUMENTS).map(|change| one_line(&change.path, 60)).collect();
    format!("{opening} The nearest recorded call of {tool} differs in {}.", names.join(", "))
}
