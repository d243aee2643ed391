//! Which tools there are, and which a caller can reach.

use std::sync::Arc;

use reach_policy::Tool;
use reach_schemas::gateway::{Situation, ToolInfo};
use reach_schemas::{Action, ToolRequest};
use tokio::sync::watch;

use crate::caller::Caller;
use crate::pipeline::{PROGRESS, reachable};
use crate::router::Router;

impl Router {
    /// The tools that a caller could reach now: by its role, the scene, read-only mode and what it has done.
    pub async fn tools(&self, caller: &Caller, situation: &Situation) -> Vec<Arc<Tool>> {
        reachable(&self.core, &self.core.registry.load_full(), caller, situation).await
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

    /// The action for what a model has asked. Who it is for, and all else, is the host's to add.
    pub fn action_for(&self, request: ToolRequest) -> Action {
        let known = self.tool_by_vendor_name(&request.name);
        Action::new(known.map_or(request.name, |tool| tool.name().into()), request.arguments)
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
}
