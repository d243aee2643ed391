//! Which tools there are, which a caller can reach, and the switch that stops one.

use std::collections::BTreeMap;
use std::sync::Arc;

use reach_policy::Tool;
use reach_schemas::Risk;
use reach_schemas::gateway::{Situation, ToolInfo};
use serde_json::json;
use tokio::sync::watch;

use super::ControlError;
use crate::core::{Core, DISABLED};
use crate::pipeline::{PROGRESS, conversation};
use crate::registry::Registry;
use crate::state::Mark;
use crate::{Caller, Router};

impl Core {
    /// A situation that the caller may not be in reaches nothing, and neither do grants that cannot be read.
    pub(crate) async fn reachable(
        &self,
        registry: &Registry,
        caller: &Caller,
        situation: &Situation,
    ) -> Vec<Arc<Tool>> {
        let Situation { user, scene, role, session_id, trace_id } = situation;
        let (Ok(role), Ok(user_id), Ok(scene)) =
            (caller.role(role.as_deref()), caller.user(user.as_deref()), caller.scene(scene.as_deref()))
        else {
            return Vec::new();
        };
        let asker = reach_policy::Caller { agent_id: &caller.agent, role, scene, user_id };
        let is_read_only = caller.read_only || self.settings.read_only;
        let is_open = |tool: &&Arc<Tool>| {
            (!is_read_only || tool.risk() == Risk::Read)
                && !self.is_disabled(tool.name())
                && !registry.is_withheld(tool.name())
                && registry.policies.could_reach(tool, &asker)
        };
        let mut tools: Vec<_> = registry.catalogue.tools().filter(is_open).cloned().collect();
        if tools.iter().any(|tool| !tool.spec().requires.is_empty()) {
            let scope = conversation(&caller.agent, user_id, session_id.as_deref(), trace_id.as_deref());
            let granted = self.grants(scope).await.unwrap_or_default();
            tools.retain(|tool| tool.spec().requires.iter().all(|required| granted.contains_key(required)));
        }
        if tools.iter().any(|tool| tool.finishes_later()) {
            tools.extend(PROGRESS.clone());
        }
        tools
    }
}

impl Router {
    /// The tools that a caller could reach now: by its role, the scene, read-only mode and what it has done.
    pub async fn tools(&self, caller: &Caller, situation: &Situation) -> Vec<Arc<Tool>> {
        self.core.reachable(&self.core.registry.load_full(), caller, situation).await
    }

    /// The default version of every tool, by name.
    pub fn all_tools(&self) -> Vec<Arc<Tool>> {
        self.core.registry.load().catalogue.tools().cloned().collect()
    }

    /// A tool by the name that model vendors and MCP clients know it by, or by its own.
    pub fn tool_by_vendor_name(&self, name: &str) -> Option<Arc<Tool>> {
        let registry = self.core.registry.load();
        let progress = PROGRESS.as_ref().filter(|tool| name == tool.name() || name == tool.vendor_name());
        registry.catalogue.by_vendor_name(name).or(progress).cloned()
    }

    /// A tool as the gateway lists it.
    pub fn describe_tool(&self, tool: &Tool) -> ToolInfo {
        ToolInfo {
            name: tool.name().into(),
            description: tool.spec().description.clone(),
            risk: tool.risk(),
            version: tool.spec().version.clone(),
            operations: tool.spec().operations.clone(),
            parameters: tool.schema().clone(),
            disabled: self.core.is_disabled(tool.name()),
            change: self.core.registry.load().withheld.load().get(tool.name()).cloned(),
        }
    }

    /// Changes whenever some caller's tools may have: on a reload, a switch or a grant.
    pub fn changes(&self) -> watch::Receiver<u64> {
        self.core.changes.subscribe()
    }

    /// Why the last edit of the configuration is not in force, if it is not.
    pub fn config_error(&self) -> Option<String> {
        self.core.config_error.load().as_deref().cloned()
    }

    /// Stops a tool, or lets it run again: here at once, and within a second in all that share this state.
    pub async fn set_disabled(&self, name: &str, disabled: bool, by: &str) -> Result<ToolInfo, ControlError> {
        let tool =
            self.core.registry.load().find(name, None, 0).map_err(ControlError::NotFound)?.tool.clone();
        match &self.core.state {
            Some(state) if disabled => state.mark(Mark::lasting(DISABLED, name)).await?,
            Some(state) => state.unmark(DISABLED, name).await?,
            None => {}
        }
        self.core.disabled.rcu(|known| {
            let others = known.keys().filter(|other| *other != name).cloned();
            others
                .chain(disabled.then(|| name.into()))
                .map(|name| (name, String::new()))
                .collect::<BTreeMap<_, _>>()
        });
        self.core.announce_change();
        let operation = if disabled { "reach.tool_disabled" } else { "reach.tool_enabled" };
        self.core.record_admin(operation, Some(by), &json!({"tool": name}), None);
        Ok(self.describe_tool(&tool))
    }
}
