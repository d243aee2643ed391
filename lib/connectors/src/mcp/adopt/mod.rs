//! Turns an MCP client's configuration into ours.

mod entry;
mod rating;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use futures_util::future::join_all;
use reach_policy::connector::{ConnectorConfig, McpConfig};
use reach_schemas::{Object, Redactor, Risk};
use serde_json::{Value, json};

use super::McpError;
use super::upstream::{Dialler, list_once};
use crate::environment::Environment;
use entry::Converted;

/// Where clients keep their servers: Claude, Cursor and most others; VS Code; VS Code's settings; Zed.
const SECTIONS: [&str; 4] = ["/mcpServers", "/servers", "/mcp/servers", "/context_servers"];

/// What a client's configuration comes to.
#[derive(Debug, Default)]
pub struct Adoption {
    /// The configuration files, by name.
    pub files: Vec<(String, String)>,
    /// The files that hold secrets, by their path beneath the configuration folder.
    pub secrets: Vec<(String, String)>,
    /// The client's servers that are now behind the router.
    pub adopted: Vec<String>,
    /// The variables that the client must now pass to the router, as the client writes them.
    pub env: BTreeMap<String, String>,
    /// What the operator should know.
    pub notes: Vec<String>,
}

/// The servers of a client's configuration. None has been started.
pub struct ClientConfig {
    servers: BTreeMap<String, Converted>,
    workspace: PathBuf,
    /// So far, the servers that are taken and the notes on those that are not.
    adoption: Adoption,
}

impl ClientConfig {
    /// Reads the file's text. `workspace` is the folder in which the client starts its servers.
    pub fn read(text: &str, workspace: &Path) -> Result<Self, McpError> {
        let mut adoption = Adoption::default();
        let mut servers: BTreeMap<String, Converted> = BTreeMap::new();
        for (name, entry) in entries(text)? {
            let mut namespace = heck::ToSnakeCase::to_snake_case(name.as_str());
            while namespace.is_empty() || namespace == "reach" || servers.contains_key(&namespace) {
                namespace.push_str("_mcp");
            }
            match entry::convert(&namespace, entry, workspace) {
                Ok(server) => {
                    servers.insert(namespace, server);
                    adoption.adopted.push(name);
                }
                Err(why) => adoption.notes.push(format!("{name} is left as it is: {why}")),
            }
        }
        if servers.is_empty() {
            return Err(McpError(format!(
                "it has no server to put behind the router. {}",
                adoption.notes.join("; ")
            )));
        }
        Ok(Self { servers, workspace: workspace.into(), adoption })
    }

    /// Starts each server to list its tools, and proposes their risks and policies for `role`.
    pub async fn adopt(self, role: &str) -> Result<Adoption, McpError> {
        let Self { servers, workspace, mut adoption } = self;
        let environment = Environment { config_dir: workspace, ..Environment::default() };
        let list =
            async |server: &Converted| list_once(&Dialler::new(&server.as_it_was, &environment)?).await;
        let listings = join_all(servers.values().map(list)).await;
        let (mut connectors, mut credentials) = (BTreeMap::new(), BTreeMap::new());
        for ((namespace, mut server), listing) in servers.into_iter().zip(listings) {
            match listing {
                Ok(tools) => {
                    server.config.tools = tools
                        .iter()
                        .map(|tool| (tool.name.to_string(), rating::rate(&namespace, tool)))
                        .collect();
                }
                Err(why) => {
                    let redactor = Redactor::default()
                        .with_secrets(server.secret_files.iter().map(|(_, secret)| secret.clone()));
                    let way_out = "its tools are denied until a policy names them";
                    adoption.notes.push(format!(
                        "{namespace} could not be asked for its tools ({}); {way_out}",
                        redactor.text(&why.to_string())
                    ));
                }
            }
            adoption.notes.extend(server.notes);
            adoption.secrets.extend(server.secret_files);
            adoption.env.extend(server.passed_on);
            credentials.extend(server.credentials);
            connectors.insert(namespace, server.config);
        }

        let (policies, tests) = starter_policies(&connectors, role);
        let connectors: BTreeMap<_, _> =
            connectors.into_iter().map(|(name, config)| (name, ConnectorConfig::Mcp(config))).collect();
        for (name, heading, content) in [
            ("reach.yaml", SETTINGS_HEADING, json!({"credentials": credentials})),
            ("tools.yaml", TOOLS_HEADING, json!({"connectors": connectors})),
            ("policies.yaml", POLICIES_HEADING, json!({"policies": policies})),
            ("policy-tests.yaml", TESTS_HEADING, json!({"tests": tests})),
        ] {
            let yaml = serde_saphyr::to_string(&content).map_err(|error| McpError(error.to_string()))?;
            adoption.files.push((name.to_owned(), format!("{heading}{yaml}")));
        }
        Ok(adoption)
    }
}

const SETTINGS_HEADING: &str = "# Where each secret is kept. tools.yaml knows them only by these aliases.\n";
const TOOLS_HEADING: &str = "\
# Each risk is a proposal, made from the tool's name and what its server claims. Check every `read`: those run unasked.
# Policies find a tool by its tag. One that a server adds later has none, so it is denied until you add it here.
";
const POLICIES_HEADING: &str = "\
# Reads run, and anything else waits for your answer in the client. A call that no policy matches is denied.
# If your client cannot ask, remove `approvers` and answer with `reach approvals`.
# To keep file tools within a folder, add the condition `paths_under: [/some/folder]`.
";
const TESTS_HEADING: &str =
    "# Calls, each with the decision that it must get. `reach policy test` runs them.\n";

fn entries(text: &str) -> Result<Object, McpError> {
    let parsed =
        jsonc_parser::parse_to_serde_value::<Value>(text.trim_start_matches('\u{feff}'), &Default::default());
    let mut file = parsed.map_err(|error| McpError(format!("it is not JSON: {error}")))?;
    let section =
        SECTIONS.iter().find_map(|section| file.pointer_mut(section)?.as_object_mut().map(std::mem::take));
    section.ok_or_else(|| McpError("it has no `mcpServers` or `servers`".to_owned()))
}

fn starter_policies(connectors: &BTreeMap<String, McpConfig>, role: &str) -> (Vec<Value>, Vec<Value>) {
    let mut policies = Vec::new();
    for (namespace, config) in connectors {
        let has = |is_read| config.tools.values().any(|tool| (tool.risk == Some(Risk::Read)) == is_read);
        policies.extend(has(true).then(|| {
            json!({"name": format!("{namespace}_reads"), "effect": "allow", "tag": rating::tag(namespace, Risk::Read),
                "conditions": {"role": role}})
        }));
        policies.extend(has(false).then(|| {
            json!({"name": format!("{namespace}_changes"), "effect": "approve", "tag": rating::tag(namespace, Risk::Write),
                "conditions": {"role": role}, "approvers": ["user"], "reason": "The user sees each change before it is made."})
        }));
    }
    let any_tool = connectors
        .iter()
        .find_map(|(name, config)| Some(config.tool_spec(name, config.tools.keys().next()?)));
    let tests = any_tool.map(|tool| {
        json!({"name": "no other role reaches these tools", "role": "stranger", "tool": tool.full_name(), "expect": "deny"})
    });
    (policies, tests.into_iter().collect())
}
