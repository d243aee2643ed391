//! tools.yaml.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Catalogue, Tool, ToolSpec};
use crate::config::Origin;
use crate::connector::{ConnectorConfig, McpConfig};
use crate::names::choices;
use crate::references::detach;
use crate::{ConfigError, Source};

/// The tools that agents may be given, and how each is reached.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "tools.yaml")]
pub(crate) struct ToolsYaml {
    /// The tools.
    #[serde(deserialize_with = "crate::config::or_empty")]
    pub(crate) tools: Vec<ToolSpec>,
    /// The services, databases, queues and MCP servers that they run on.
    #[serde(deserialize_with = "crate::config::or_empty")]
    connectors: BTreeMap<String, ConnectorConfig>,
}

/// The checked contents of tools.yaml.
#[derive(Debug, Clone, Default)]
pub struct ToolsFile {
    /// Its tools, in the order written.
    pub tools: Vec<Arc<Tool>>,
    /// Its connectors, by name.
    pub connectors: BTreeMap<String, ConnectorConfig>,
}

impl ToolsFile {
    /// Reads the file. `read` gives the text of a file that a `schema_ref` names, or says why it cannot.
    pub fn parse(source: &Source, read: &dyn Fn(&str) -> io::Result<String>) -> Result<Self, ConfigError> {
        let ToolsYaml { tools: specs, connectors } = source.parse()?;
        let mut documents = BTreeMap::new();
        let mut tools = Vec::with_capacity(specs.len());
        for (index, mut spec) in specs.into_iter().enumerate() {
            let origin = Origin::item(source, "tools", index);
            if let Some(name) = spec.connector.as_ref().filter(|name| !connectors.contains_key(*name)) {
                let error = origin.error_at(&["connector"], format!("`connectors:` has no entry `{name}`"));
                return Err(error.with_help(choices(name, connectors.keys().map(String::as_str))));
            }
            if let Some(reference) = &spec.schema_ref {
                let fail = |problem: String| origin.error_at(&["schema_ref"], problem);
                if spec.schema.is_some() {
                    return Err(fail("give `schema` or `schema_ref`, not both".into()));
                }
                let (file, pointer) = reference.split_once('#').unwrap_or((reference, ""));
                if !documents.contains_key(file) {
                    let text = read(file).map_err(|why| fail(format!("cannot read {file}: {why}")))?;
                    documents.insert(file.to_owned(), Source::new(file, text).document()?);
                }
                let part = documents.get(file).and_then(|whole| Some((whole, whole.pointer(pointer)?)));
                let (whole, part) = part.ok_or_else(|| fail(format!("{file} has nothing at #{pointer}")))?;
                let schema = if pointer.is_empty() { Ok(part.clone()) } else { detach(part, whole) };
                spec.schema = Some(schema.map_err(|error| fail(error.to_string()))?);
            }
            tools.push(Arc::new(Tool::compile(spec, origin)?));
        }
        Ok(Self { tools, connectors })
    }

    /// Its tools for deciding without any MCP server: those that the operator has rated stand in for the real ones.
    pub fn offline_catalogue(&self) -> Result<Catalogue, ConfigError> {
        let mut tools = self.tools.clone();
        for (name, connector) in &self.connectors {
            let ConnectorConfig::Mcp(server) = connector else { continue };
            let rated =
                server.tools.iter().filter(|(_, rating)| rating.risk.is_some() || !server.trust_read_only);
            for (listed, _) in rated {
                tools.push(Arc::new(Tool::new(server.tool_spec(name, listed))?));
            }
        }
        Catalogue::new(tools, self.open_namespaces())
    }

    /// The namespaces whose tools only an MCP server can list.
    pub fn open_namespaces(&self) -> Vec<String> {
        let namespace = |(name, connector): (&String, &ConnectorConfig)| match connector {
            ConnectorConfig::Mcp(server) => Some(server.namespace.as_ref().unwrap_or(name).clone()),
            _ => None,
        };
        self.connectors.iter().filter_map(namespace).collect()
    }
}

impl McpConfig {
    /// What the operator says of the tool that this connector's server lists under a name.
    pub fn tool_spec(&self, connector: &str, listed: &str) -> ToolSpec {
        let rating = self.tools.get(listed).cloned().unwrap_or_default();
        ToolSpec {
            // With a dot in its name, a tool could place itself in a namespace that policies treat otherwise.
            name: listed.replace('.', "_"),
            namespace: Some(self.namespace.as_deref().unwrap_or(connector).into()),
            connector: Some(connector.into()),
            risk: rating.risk,
            paths: rating.paths,
            sensitive: rating.sensitive,
            permission_tags: rating.permission_tags,
            idempotent: rating.idempotent,
            loops: rating.loops,
            timeout_ms: rating.timeout_ms,
            ..ToolSpec::default()
        }
    }
}
