//! The tools that a policy is about.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::spec::PolicySpec;
use crate::config::Names;
use crate::config::Origin;
use crate::names::{choices, is_within, namespaces_of};
use crate::{Catalogue, ConfigError, Tool};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Target {
    Tools(BTreeSet<String>),
    Namespace(String),
    Tag(String),
    Everything,
}

impl Target {
    pub(crate) fn read(spec: &PolicySpec, origin: &Origin) -> Result<Self, ConfigError> {
        match (&spec.tool, spec.namespace.as_deref(), &spec.tag) {
            (Some(tool), None, None) if tool == "*" => Ok(Self::Everything),
            (None, Some("*"), None) => Ok(Self::Everything),
            (Some(tools), None, None) => Names::read(tools)
                .map(|names| Self::Tools(names.into_iter().collect()))
                .map_err(|error| origin.place(&["tool"], error)),
            (None, Some(namespace), None) if !namespace.is_empty() => Ok(Self::Namespace(namespace.into())),
            (None, None, Some(tag)) => Ok(Self::Tag(tag.clone())),
            _ => Err(origin
                .error_at(
                    &["name"],
                    format!("`{}` needs exactly one of `tool`, `namespace` and `tag`", spec.name),
                )
                .with_help(
                    "write a tool's full name, as in `tool: order.refund`; `tool: \"*\"` is every tool",
                )),
        }
    }

    pub(crate) fn covers(&self, tool: &Tool) -> bool {
        match self {
            Self::Tools(names) => names.contains(tool.name()),
            Self::Namespace(namespace) => is_within(tool.name(), namespace),
            Self::Tag(tag) => tool.spec().permission_tags.contains(tag),
            Self::Everything => true,
        }
    }

    /// Its key in policies.yaml.
    pub(crate) fn key(&self) -> &'static str {
        match self {
            Self::Tools(_) | Self::Everything => "tool",
            Self::Namespace(_) => "namespace",
            Self::Tag(_) => "tag",
        }
    }

    pub(crate) fn text(&self) -> String {
        match self {
            Self::Tools(names) => names.iter().map(String::as_str).collect::<Vec<_>>().join(", "),
            Self::Namespace(name) | Self::Tag(name) => name.clone(),
            Self::Everything => "*".into(),
        }
    }
}

/// A target, with the tools that it covers today.
#[derive(Debug)]
pub(crate) struct Coverage {
    pub(crate) target: Target,
    pub(crate) tools: Vec<Arc<Tool>>,
    /// It may cover unlisted tools too, so nothing can be ruled out from `tools`.
    pub(crate) is_partial: bool,
}

impl Coverage {
    pub(super) fn of(target: Target, catalogue: &Catalogue, origin: &Origin) -> Result<Self, ConfigError> {
        let all = || catalogue.all_versions();
        let unknown = |name: &str, known: BTreeSet<&str>| {
            let help = match name.strip_suffix(".*") {
                Some(namespace) => format!("write `namespace: {namespace}`"),
                None => choices(name, known),
            };
            origin.error_at(&[target.key()], format!("unknown {} `{name}`", target.key())).with_help(help)
        };
        let tools: Vec<_> = match &target {
            Target::Tools(names) => {
                names.iter().flat_map(|name| catalogue.versions_of(name)).cloned().collect()
            }
            _ => all().filter(|tool| target.covers(tool)).cloned().collect(),
        };
        let is_partial = match &target {
            Target::Tools(names) => {
                let unlisted = || names.iter().filter(|name| catalogue.versions_of(name).is_empty());
                if let Some(name) = unlisted().find(|name| name.contains('*') || !catalogue.is_open(name)) {
                    return Err(unknown(name, all().map(|tool| tool.name()).collect()));
                }
                unlisted().next().is_some()
            }
            Target::Namespace(namespace) => catalogue.may_grow(namespace),
            Target::Tag(_) => catalogue.may_grow(""),
            Target::Everything => catalogue.may_grow("") || tools.is_empty(),
        };
        match &target {
            _ if is_partial || !tools.is_empty() => Ok(Self { target, tools, is_partial }),
            Target::Tag(tag) => Err(unknown(
                tag,
                all().flat_map(|tool| &tool.spec().permission_tags).map(String::as_str).collect(),
            )),
            _ => Err(unknown(&target.text(), all().flat_map(|tool| namespaces_of(tool.name())).collect())),
        }
    }

    /// Orders targets from narrow to wide: by the tools covered today, then by what could join them.
    pub(super) fn breadth(&self) -> (usize, u8, usize) {
        let (kind, within_kind) = match &self.target {
            Target::Tools(names) => (0, names.len()),
            Target::Namespace(namespace) => (1, usize::MAX - namespaces_of(namespace).count()),
            Target::Tag(_) => (2, 0),
            Target::Everything => (3, 0),
        };
        (self.tools.len(), kind, within_kind)
    }

    /// Whether it is at least as narrow as `other`.
    pub(super) fn is_within(&self, other: &Self) -> bool {
        let is_contained = match (&self.target, &other.target) {
            (_, Target::Everything) => true,
            (Target::Tools(own), Target::Tools(others)) => own.is_subset(others),
            (Target::Tools(own), Target::Namespace(outer)) => own.iter().all(|name| is_within(name, outer)),
            (Target::Namespace(own), Target::Namespace(outer)) => own == outer || is_within(own, outer),
            _ => self.tools.iter().all(|tool| other.target.covers(tool)),
        };
        is_contained && self.breadth() <= other.breadth()
    }
}
