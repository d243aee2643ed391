//! A tool as tools.yaml writes it.

use std::collections::BTreeMap;

use reach_schemas::event::LoopMode;
use reach_schemas::{Object, Risk};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Summary;
use crate::config::{Names, one_or_many};
use crate::connector::BodyFormat;

/// One entry of `tools:`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ToolSpec {
    /// Its name within its namespace.
    pub name: String,
    /// The group that it belongs to, such as `order` or `crm.contacts`.
    pub namespace: Option<String>,
    /// What it does, for a model.
    pub description: String,
    /// Tells it from other entries of the same name.
    pub version: Option<String>,
    /// This version gets the calls that name none.
    pub default: bool,
    /// The percentage of traces that get this version instead of the default.
    pub share: Option<u8>,
    /// This version takes no more calls.
    pub retired: bool,
    /// How much harm it can do. By default GET is `read`, DELETE is `dangerous` and all else is `write`.
    pub risk: Option<Risk>,

    /// An entry of `connectors:`.
    pub connector: Option<String>,
    /// An alias from reach.yaml.
    pub credentials: Option<String>,
    /// REST: the URL, or a path beneath the connector's. `{name}` stands for an argument.
    pub endpoint: Option<String>,
    /// REST: the HTTP method.
    pub method: Option<String>,
    /// REST: headers. `{name}` stands for an argument.
    pub headers: BTreeMap<String, String>,
    /// REST: arguments that go in the query whatever the method.
    pub query: Vec<String>,
    /// REST: how the body is written.
    pub body: BodyFormat,
    /// Command: the program and its arguments. `{name}` stands for an argument.
    pub command: Vec<String>,
    /// SQL: one statement. `:name` stands for an argument.
    pub sql: Option<String>,
    /// NATS: the subject. `{name}` stands for an argument.
    pub subject: Option<String>,
    /// Our name for a field, and the upstream's.
    pub map: BTreeMap<String, String>,

    /// Its arguments in short form. No others are accepted.
    #[schemars(with = "Option<BTreeMap<String, Parameter>>")]
    pub parameters: Option<indexmap::IndexMap<String, Parameter>>,
    /// Its arguments as a JSON Schema.
    pub schema: Option<Value>,
    /// A JSON or YAML file that holds that schema; `FILE#/pointer` picks a part.
    pub schema_ref: Option<String>,
    /// What it gives back.
    pub returns: Option<Returns>,
    /// The arguments that are file paths.
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "Names")]
    pub paths: Vec<String>,
    /// Fields that are masked in events.
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "Names")]
    pub sensitive: Vec<String>,
    /// Outsiders write all of its result, so no field of it vouches for a value.
    pub untrusted: bool,
    /// Ways of using it that policies can tell apart. The first is the default.
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "Names")]
    pub operations: Vec<String>,
    /// Tags that policies can name.
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "Names")]
    pub permission_tags: Vec<String>,
    /// Reads that the router makes before it decides.
    pub facts: BTreeMap<String, FactSpec>,
    /// States that the conversation must have reached.
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "Names")]
    pub requires: Vec<String>,
    /// States that a successful call confers.
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "Names")]
    pub grants: Vec<String>,
    /// Requests that should route here.
    pub examples: Vec<String>,
    /// Words that must not route here.
    #[serde(deserialize_with = "one_or_many")]
    #[schemars(with = "Names")]
    pub never_for: Vec<String>,

    /// How long it may take.
    pub timeout_ms: Option<u64>,
    /// Running it twice does no more than running it once.
    pub idempotent: bool,
    /// How it is tried again.
    pub retry_policy: Option<RetryPolicy>,
    /// How to learn that work which it accepted is done.
    pub poll: Option<PollSpec>,
    /// HTTP 202 means that a callback will bring the result.
    pub callback: bool,
    /// How long accepted work may take before an alert calls it stuck.
    pub stuck_after: Option<crate::Window>,
    /// CEL on `result`: true for a reply that is really a failure.
    pub error_when: Option<String>,
    /// What happens when it is called in a loop; by default what `guards.loops` says.
    pub loops: Option<LoopMode>,
    /// The most calls a minute, from all callers together.
    pub rate_per_minute: Option<u32>,
    /// The most calls at once.
    pub concurrency: Option<u32>,
    /// The most records of a result that a caller gets.
    pub max_records: Option<usize>,
    /// The most bytes of a result that a caller gets.
    pub max_bytes: Option<usize>,
    /// What to tell of a long list.
    pub summary: Option<Summary>,
}

impl ToolSpec {
    /// A tool called `namespace.name`.
    pub fn named(full_name: &str) -> Self {
        let (namespace, name) = full_name.rsplit_once('.').map_or((None, full_name), |(a, b)| (Some(a), b));
        Self { name: name.into(), namespace: namespace.map(Into::into), ..Self::default() }
    }

    /// The name that it is called by.
    pub fn full_name(&self) -> String {
        self.namespace.as_ref().map_or_else(|| self.name.clone(), |space| format!("{space}.{}", self.name))
    }
}

/// One argument, in the words of JSON Schema.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Parameter {
    /// Its type; by default any.
    #[serde(rename = "type")]
    pub kind: Option<ParameterType>,
    /// Every call must give it.
    pub required: bool,
    /// What it means, for a model.
    pub description: Option<String>,
    /// The only values that it may have.
    #[serde(rename = "enum")]
    pub one_of: Option<Vec<Value>>,
    /// The value that the router fills in when a call gives none.
    pub default: Option<Value>,
    /// The least number.
    pub minimum: Option<serde_json::Number>,
    /// The greatest number.
    pub maximum: Option<serde_json::Number>,
    /// The fewest characters.
    pub min_length: Option<u64>,
    /// The most characters.
    pub max_length: Option<u64>,
    /// A regular expression that a string must match.
    pub pattern: Option<String>,
    /// A hint such as `date` or `email`.
    pub format: Option<String>,
    /// The JSON Schema of a list's items.
    pub items: Option<Value>,
    /// The fewest items.
    pub min_items: Option<u64>,
    /// The most items.
    pub max_items: Option<u64>,
    /// The JSON Schema of each of an object's fields.
    pub properties: Option<Object>,
}

/// The type of an argument.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ParameterType {
    /// Text.
    String,
    /// Any number.
    Number,
    /// A whole number.
    Integer,
    /// True or false.
    Boolean,
    /// A list.
    Array,
    /// Named fields.
    Object,
}

/// What a tool gives back.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Returns {
    /// The result's JSON Schema.
    pub schema: Option<Value>,
    /// A result, which models are shown.
    pub example: Option<Value>,
}

/// A read that the router makes before it decides.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FactSpec {
    /// The tool that reads it.
    pub tool: String,
    /// That tool's arguments. Text is CEL on `args`, other `facts` and the caller.
    #[serde(default)]
    pub args: Object,
}

/// How a tool is tried again, where its risk permits that.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RetryPolicy {
    /// The most tries after the first.
    pub max_retries: Option<u32>,
    /// The first pause.
    pub backoff_ms: Option<u64>,
}

/// How to learn that accepted work is done.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PollSpec {
    /// The tool that reads the work's state.
    pub tool: String,
    /// That tool's arguments. Text is CEL on the call's `args` and its first `result`.
    #[serde(default)]
    pub args: Object,
    /// CEL on that tool's `result`: true when the work is done.
    pub done_when: String,
    /// CEL on that tool's `result`: true when the work has failed.
    #[serde(default)]
    pub failed_when: Option<String>,
    /// The pause between reads; by default 1000.
    #[serde(default)]
    pub every_ms: Option<u64>,
}
