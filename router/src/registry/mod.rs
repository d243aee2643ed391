//! The tools and policies in force. A registry never changes: a reload builds a new one and swaps it in whole.

mod files;
mod loader;
mod probe;

use std::collections::BTreeMap;
use std::sync::Arc;

use arc_swap::ArcSwap;
use foldhash::HashMap;
use reach_policy::{Catalogue, PolicySet, Tool};
use reach_schemas::Redactor;
use reach_schemas::gateway::ToolChange;

pub(crate) use files::{Stamps, Texts};
pub use files::{read_rules, read_settings};
pub(crate) use loader::Loader;
pub use probe::probe;

use crate::guards::Health;
use reach_connectors::Connector;

/// The built-in tool with which a model asks after work that is pending.
pub const PROGRESS_TOOL: &str = "reach.progress";

/// A name or a version that no tool has. The message is for a model.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct UnknownTool(String);

/// One version of one tool, ready to run.
pub(crate) struct BoundTool {
    pub(crate) tool: Arc<Tool>,
    pub(crate) connector: Arc<dyn Connector>,
    /// It is handed on at a reload, so that an edit closes no breaker.
    pub(crate) health: Arc<Health>,
    /// Its own sensitive fields and those of its facts, which its events hold too.
    pub(crate) sensitive: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Registry {
    pub(crate) catalogue: Catalogue,
    pub(crate) policies: PolicySet,
    pub(crate) redactor: Redactor,
    /// The names that any tool calls sensitive, which are masked in a call whose tool is not known.
    pub(crate) sensitive: Vec<String>,
    /// The tools that their upstreams have changed, by name, until someone accepts the change.
    pub(crate) withheld: ArcSwap<BTreeMap<String, ToolChange>>,
    pub(crate) intents: reach_intent::Resolver,
    pub(crate) credentials: reach_connectors::Credentials,
    #[cfg(feature = "mcp")]
    pub(crate) upstreams: reach_connectors::mcp::Upstreams,
    /// The live versions of each tool.
    entries: HashMap<String, Vec<Arc<BoundTool>>>,
}

impl Registry {
    /// `bucket` picks among versions that share the traffic.
    pub(crate) fn find(
        &self,
        name: &str,
        version: Option<&str>,
        bucket: u64,
    ) -> Result<&Arc<BoundTool>, UnknownTool> {
        let tool = self
            .catalogue
            .resolve(name, version, bucket)
            .map_err(|unknown| UnknownTool(unknown.to_string()))?;
        self.bound(tool).ok_or_else(|| UnknownTool(format!("The tool `{name}` has no connector.")))
    }

    /// As `find`, for a name that may be given without its namespace.
    pub(crate) fn find_within(
        &self,
        namespace: Option<&str>,
        name: &str,
        version: Option<&str>,
        bucket: u64,
    ) -> Result<&Arc<BoundTool>, UnknownTool> {
        let is_full =
            |namespace: &&str| name.strip_prefix(namespace).is_some_and(|rest| rest.starts_with('.'));
        match namespace.filter(|namespace| !namespace.is_empty() && !is_full(namespace)) {
            Some(namespace) => self.find(&format!("{namespace}.{name}"), version, bucket),
            None => self.find(name, version, bucket),
        }
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = &Arc<BoundTool>> {
        self.entries.values().flatten()
    }

    pub(crate) fn is_withheld(&self, tool: &str) -> bool {
        self.withheld.load().contains_key(tool)
    }

    /// The entry of this name and version.
    pub(crate) fn bound(&self, tool: &Tool) -> Option<&Arc<BoundTool>> {
        self.entries.get(tool.name())?.iter().find(|entry| entry.tool.spec().version == tool.spec().version)
    }
}
