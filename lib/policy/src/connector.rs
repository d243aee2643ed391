//! How tools are reached: the `connectors:` section of tools.yaml.

use std::collections::BTreeMap;
use std::path::PathBuf;

use reach_schemas::Risk;
use reach_schemas::event::LoopMode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One entry of `connectors:`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ConnectorConfig {
    /// An HTTP service. Its tools give `endpoint` as a path.
    Rest(RestConfig),
    /// A place to run programs. Its tools give `command`.
    Command(CommandConfig),
    /// A database. Its tools give `sql`.
    Sql(ServerConfig),
    /// A NATS server with JetStream. Its tools give `subject`.
    Nats(ServerConfig),
    /// An MCP server, whose own tools join a namespace.
    Mcp(McpConfig),
}

/// An HTTP service.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RestConfig {
    /// What each tool's `endpoint` is appended to.
    pub url: String,
    /// Headers sent with every request. Secrets belong in `credentials`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// An alias from reach.yaml, for the tools that name none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credentials: Option<String>,
}

/// Where programs run, and what they find in their environment.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CommandConfig {
    /// The working folder; by default the configuration folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<PathBuf>,
    /// Environment variables.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// Environment variables that hold secrets, each with its alias from reach.yaml.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub secrets: BTreeMap<String, String>,
}

/// A database or a queue.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServerConfig {
    /// `sqlite:FILE`, `postgres://USER@HOST/DATABASE` or `nats://HOST`, without a password.
    pub url: String,
    /// The alias of the password or token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credentials: Option<String>,
}

/// An upstream MCP server: a `command` or a `url`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct McpConfig {
    /// The program and its arguments, for a server on standard input and output.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// The program's working folder; by default the configuration folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<PathBuf>,
    /// The program's environment variables.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// The program's secret environment variables, or secret headers for `url`, each with its alias from reach.yaml.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub secrets: BTreeMap<String, String>,
    /// The address of a server on streamable HTTP.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Headers sent to `url`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// The alias of the credential sent to `url`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials: Option<String>,
    /// The namespace that its tools join; by default the connector's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Believe the server when it says that a tool only reads.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub trust_read_only: bool,
    /// Serve a tool at once when the server changes its description or schema, with no `reach tools accept`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub trust_changes: bool,
    /// What the operator says of its tools, by the server's own names.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tools: BTreeMap<String, McpToolConfig>,
}

/// What the operator says of one tool of an MCP server.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct McpToolConfig {
    /// Its risk; by default `write`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub risk: Option<Risk>,
    /// The arguments that are file paths.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    /// Fields that are masked in events.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sensitive: Vec<String>,
    /// Tags that policies can name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub permission_tags: Vec<String>,
    /// Whether running it twice does no more than running it once.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub idempotent: bool,
    /// What happens when it is called in a loop.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loops: Option<LoopMode>,
    /// How long it may take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
}

/// How a request body is written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum BodyFormat {
    /// A JSON object.
    #[default]
    Json,
    /// `application/x-www-form-urlencoded`.
    Form,
    /// An XML element with a child for each argument.
    Xml,
    /// The one remaining argument, as plain text.
    Text,
}
