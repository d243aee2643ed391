//! Every tool, by name and version.

use std::collections::BTreeMap;
use std::sync::Arc;

use reach_schemas::Risk;
use reach_schemas::text::one_line;

use super::{Tool, ToolSpec};
use crate::ConfigError;
use crate::names::{choices, is_within};

/// A call named a tool or a version that takes no calls.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct UnknownTool(String);

/// The tools that exist.
#[derive(Debug, Clone, Default)]
pub struct Catalogue {
    /// The versions of each tool, with the default first.
    versions: BTreeMap<String, Vec<Arc<Tool>>>,
    by_short_name: BTreeMap<String, Vec<String>>,
    by_vendor_name: BTreeMap<String, String>,
    open_namespaces: Vec<String>,
}

impl Catalogue {
    /// Checks the tools against one another.
    ///
    /// An open namespace has tools that cannot be listed just now, so names within it are taken on trust.
    /// The empty name opens them all.
    pub fn new(tools: Vec<Arc<Tool>>, open_namespaces: Vec<String>) -> Result<Self, ConfigError> {
        let mut versions: BTreeMap<String, Vec<Arc<Tool>>> = BTreeMap::new();
        for tool in tools {
            let others = versions.entry(tool.name.clone()).or_default();
            if others.iter().any(|other| other.spec.version == tool.spec.version) {
                let error = tool.error_at(&["name"], format!("duplicate tool `{}`", tool.name));
                return Err(error.with_help("rename one, or give each a `version` of its own"));
            }
            others.push(tool);
        }
        versions.values_mut().try_for_each(|versions| put_default_first(versions))?;
        let mut by_short_name: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for name in versions.keys() {
            by_short_name
                .entry(name.rsplit('.').next().unwrap_or(name).into())
                .or_default()
                .push(name.clone());
        }
        let names = versions.values().flatten().map(|tool| (tool.vendor_name.clone(), tool.name.clone()));
        let catalogue = Self { by_vendor_name: names.collect(), versions, by_short_name, open_namespaces };
        for tool in catalogue.all_versions() {
            for fact in tool.facts() {
                catalogue.check_read(tool, &["facts", &fact.name, "tool"], &fact.tool)?;
            }
            tool.poll()
                .iter()
                .try_for_each(|poll| catalogue.check_read(tool, &["poll", "tool"], &poll.tool))?;
        }
        Ok(catalogue)
    }

    /// No policy decides a fact or a poll, so neither may change anything.
    fn check_read(&self, user: &Tool, path: &[&str], name: &str) -> Result<(), ConfigError> {
        match self.get(name) {
            Some(tool) if tool.risk == Risk::Read => Ok(()),
            Some(tool) => Err(user
                .error_at(
                    path,
                    format!("only a read can be called here, and `{name}` has risk {}", tool.risk),
                )
                .with_help("give it `risk: read` if it changes nothing")),
            None if self.is_open(name) => Ok(()),
            None => Err(user
                .error_at(path, format!("unknown tool `{name}`"))
                .with_help(choices(name, self.tools().map(|tool| tool.name())))),
        }
    }

    /// The default version of a tool.
    pub fn get(&self, name: &str) -> Option<&Arc<Tool>> {
        self.versions_of(name).first().filter(|tool| !tool.spec.retired)
    }

    /// The tool that a model means: by its [vendor name](Tool::vendor_name), or by its own.
    pub fn by_vendor_name(&self, name: &str) -> Option<&Arc<Tool>> {
        self.get(self.by_vendor_name.get(name).map_or(name, String::as_str))
    }

    /// The version that a call gets. Where it names none, `bucket` picks by share: pass a hash of the trace
    /// id, so that one run sees one version.
    pub fn resolve(&self, name: &str, version: Option<&str>, bucket: u64) -> Result<&Arc<Tool>, UnknownTool> {
        let versions = self.versions_of(name);
        let live = || versions.iter().filter(|tool| !tool.spec.retired);
        let Some(default) = live().next() else {
            let state = if versions.is_empty() { "does not exist" } else { "has been retired" };
            return Err(UnknownTool(format!("The tool `{}` {state}.", one_line(name, 100))));
        };
        let Some(version) = version else {
            let mut covered = 0;
            let by_share = live().find(|tool| {
                covered += u64::from(tool.spec.share.unwrap_or(0));
                bucket % 100 < covered
            });
            return Ok(by_share.unwrap_or(default));
        };
        let is_asked = |tool: &&Arc<Tool>| tool.spec.version.as_deref() == Some(version);
        live().find(is_asked).ok_or_else(|| {
            let state =
                if versions.iter().any(|tool| is_asked(&tool)) { "is retired" } else { "does not exist" };
            let version = one_line(version, 100);
            UnknownTool(format!(
                "Version `{version}` of {name} {state}. Leave `version` out for the current one."
            ))
        })
    }

    /// The default version of each tool, in order of name.
    pub fn tools(&self) -> impl Iterator<Item = &Arc<Tool>> {
        self.versions.values().filter_map(|versions| versions.first()).filter(|tool| !tool.spec.retired)
    }

    /// Every version of every tool, retired ones too.
    pub fn all_versions(&self) -> impl Iterator<Item = &Arc<Tool>> {
        self.versions.values().flatten()
    }

    /// A tool, or a stand-in with what is `known` of it if it lies in an open namespace.
    pub(crate) fn get_or_assume(
        &self,
        name: &str,
        known: impl FnOnce() -> ToolSpec,
    ) -> Result<Arc<Tool>, ConfigError> {
        match self.get(name) {
            Some(tool) => Ok(tool.clone()),
            None if self.is_open(name) => Tool::new(ToolSpec { name: name.into(), ..known() }).map(Arc::new),
            None => Err(ConfigError::new(format!("unknown tool `{name}`"))
                .with_help(choices(name, self.tools().map(|tool| tool.name())))),
        }
    }

    pub(crate) fn with_short_name(&self, name: &str) -> impl Iterator<Item = &Arc<Tool>> {
        self.by_short_name.get(name).into_iter().flatten().filter_map(|full_name| self.get(full_name))
    }

    pub(crate) fn versions_of(&self, name: &str) -> &[Arc<Tool>] {
        self.versions.get(name).map_or(&[], Vec::as_slice)
    }

    /// Whether a tool or namespace of this name may exist unlisted.
    pub fn is_open(&self, name: &str) -> bool {
        self.open_namespaces.iter().any(|open| name == open || is_within(name, open))
    }

    /// Whether a namespace may hold unlisted tools.
    pub(crate) fn may_grow(&self, namespace: &str) -> bool {
        self.is_open(namespace) || self.open_namespaces.iter().any(|open| is_within(open, namespace))
    }
}

/// The default is the version marked so, or else the only live one that takes no share.
fn put_default_first(versions: &mut [Arc<Tool>]) -> Result<(), ConfigError> {
    let rank = |tool: &Tool| (tool.spec.retired, !tool.spec.default, tool.spec.share.is_some());
    versions.sort_by_key(|tool| rank(tool));
    if let [first, second, ..] = versions
        && rank(first) == rank(second)
        && !second.spec.retired
    {
        let error =
            second.error_at(&["version"], format!("which version of `{}` is the default?", first.name));
        return Err(error.with_help("give exactly one of them `default: true`"));
    }
    let mut shared = 0;
    for tool in versions.iter().filter(|tool| !tool.spec.retired) {
        shared += u32::from(tool.spec.share.unwrap_or(0));
        if shared > 100 {
            return Err(tool.error_at(&["share"], format!("the shares of `{}` exceed 100", tool.name)));
        }
    }
    Ok(())
}
