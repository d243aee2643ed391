//! A policy as policies.yaml writes it.

use std::collections::BTreeMap;

use reach_schemas::{Effect, Object, Risk};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ResourceLimits;
use crate::config::{Names, one_or_many};

/// Who may call what. Their order never matters.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "policies.yaml")]
pub(crate) struct PoliciesYaml {
    /// The policies. A call that none matches is denied.
    #[serde(deserialize_with = "crate::config::or_empty")]
    pub(crate) policies: Vec<PolicySpec>,
}

/// One entry of `policies:`. It names its target with one of `tool`, `namespace` and `tag`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PolicySpec {
    /// The name that decisions cite.
    pub(crate) name: String,
    /// What it does to a call that it matches.
    pub(crate) effect: PolicyEffect,
    /// A tool or a list of tools; "*" is every tool.
    #[schemars(with = "Option<Names>")]
    pub(crate) tool: Option<Value>,
    /// A namespace, with all below it.
    pub(crate) namespace: Option<String>,
    /// One of the tools' `permission_tags`.
    pub(crate) tag: Option<String>,
    /// A scene or a list of scenes; by default any.
    #[serde(default, deserialize_with = "even_if_null", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Names")]
    pub(crate) scene: Option<Value>,
    /// Only tools of this risk or less.
    pub(crate) max_risk: Option<Risk>,
    /// `role` (required), `operation`, `when`, `paths_under`, and arguments: bare for equals, or ending in
    /// _ne, _lt, _lte, _gt, _gte, _in or _matches.
    #[serde(default, deserialize_with = "crate::config::or_empty")]
    pub(crate) conditions: Object,
    /// What the caller may see.
    #[serde(default)]
    pub(crate) data: DataRules,
    /// How much use it permits.
    #[serde(default)]
    pub(crate) resource_limits: ResourceLimits,
    /// The less specific policies that it sets aside when both match.
    #[serde(default, deserialize_with = "one_or_many")]
    #[schemars(with = "Names")]
    pub(crate) overrides: Vec<String>,
    /// The roles that may approve, or `user`; by default any key that can approve.
    #[serde(default, deserialize_with = "one_or_many")]
    #[schemars(with = "Names")]
    pub(crate) approvers: Vec<String>,
    /// `false`: each call needs an approval of its own, which never extends to like calls.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) extend: Option<bool>,
    /// Why it exists.
    pub(crate) reason: Option<String>,
}

/// A `scene:` left empty is a mistake, not every scene.
fn even_if_null<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(from).map(Some)
}

/// What a policy does.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PolicyEffect {
    /// The call may run.
    Allow,
    /// The call needs a person's approval.
    Approve,
    /// The call may not run.
    Deny,
}

impl From<PolicyEffect> for Effect {
    fn from(effect: PolicyEffect) -> Self {
        match effect {
            PolicyEffect::Allow => Self::Allow,
            PolicyEffect::Approve => Self::Approve,
            PolicyEffect::Deny => Self::Deny,
        }
    }
}

/// What the caller may see.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct DataRules {
    /// Arguments that the router sets: to the caller's `user_id`, `agent_id`, `role` or `scene`, or to a value.
    pub(crate) scope: BTreeMap<String, Value>,
    /// Fields removed from the result.
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "Names")]
    pub(crate) hide: Vec<String>,
}
