//! From configuration to connectors.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use reach_policy::connector::{Binding, CommandConfig, ConnectorConfig};
use reach_schemas::Risk;

use super::command::Command;
use super::http_client::HttpClient;
use super::rest::Rest;
use super::{Connector, CredentialConfig, Credentials};

/// A mistake in how a tool, a connector or a credential is configured.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{kind} {name}: {problem}")]
pub struct BindError {
    kind: &'static str,
    name: String,
    problem: String,
}

impl BindError {
    pub(crate) fn new(kind: &'static str, name: &str, problem: String) -> Self {
        Self { kind, name: name.to_owned(), problem }
    }
}

/// What a connector needs to know of its tool.
#[derive(Debug, Clone, Copy)]
pub struct ToolSpec<'a> {
    /// Its full name.
    pub name: &'a str,
    /// How it is reached.
    pub binding: &'a Binding,
    /// Its risk. A read gets a connection that cannot write, where the upstream has such a thing.
    pub risk: Risk,
    /// The names of its parameters.
    pub arguments: &'a [&'a str],
    /// Whether HTTP 202 means that a callback or a poll will give the result.
    pub finishes_later: bool,
}

/// What outlives a reload: connections, tokens and upstream servers.
pub struct Connectors {
    config_dir: PathBuf,
    http: Arc<HttpClient>,
    credentials: Mutex<Credentials>,
}

impl Connectors {
    /// Relative paths in the configuration start from `config_dir`.
    pub fn new(config_dir: impl Into<PathBuf>) -> Self {
        Self {
            config_dir: config_dir.into(),
            http: Arc::new(HttpClient::new()),
            credentials: Mutex::default(),
        }
    }

    /// Checks one version of the configuration. Nothing is connected to until it is used.
    pub fn configure(
        &self,
        credentials: &BTreeMap<String, CredentialConfig>,
        connectors: &BTreeMap<String, ConnectorConfig>,
    ) -> Result<Binder, BindError> {
        let mut known = self.credentials.lock();
        *known = known.updated(credentials, &self.config_dir, &self.http)?;
        Ok(Binder {
            config_dir: self.config_dir.clone(),
            http: self.http.clone(),
            credentials: known.clone(),
            configs: connectors.clone(),
        })
    }
}

/// Gives each tool of one configuration its connector.
pub struct Binder {
    config_dir: PathBuf,
    http: Arc<HttpClient>,
    credentials: Credentials,
    configs: BTreeMap<String, ConnectorConfig>,
}

impl Binder {
    /// The credentials, for whatever else needs one by its alias.
    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    /// The secrets that the redactor should know. This reads their files.
    pub fn secrets(&self) -> Vec<String> {
        self.credentials.readable()
    }

    /// Checks a tool's keys and makes its connector.
    pub fn bind(&self, tool: ToolSpec<'_>) -> Result<Arc<dyn Connector>, BindError> {
        self.connector_of(tool).map_err(|problem| BindError::new("tool", tool.name, problem))
    }

    fn connector_of(&self, tool: ToolSpec<'_>) -> Result<Arc<dyn Connector>, String> {
        let binding = tool.binding;
        let ways = [
            binding.endpoint.is_some(),
            !binding.command.is_empty(),
            binding.sql.is_some(),
            binding.subject.is_some(),
        ];
        if ways.into_iter().filter(|given| *given).count() > 1 {
            return Err("give only one of `endpoint`, `command`, `sql` and `subject`".to_owned());
        }
        let rest = |service| Rest::new(tool, service, &self.credentials, self.http.clone());
        let command = |place| Command::new(tool, place, &self.credentials, &self.config_dir);
        let Some(name) = &binding.connector else {
            return match binding {
                Binding { endpoint: Some(_), .. } => Ok(Arc::new(rest(None)?)),
                _ if !binding.command.is_empty() => Ok(Arc::new(command(&CommandConfig::default())?)),
                _ => Err("it needs an `endpoint`, a `command` or a `connector`".to_owned()),
            };
        };
        match self.configs.get(name).ok_or_else(|| format!("`connectors:` has no entry {name}"))? {
            ConnectorConfig::Rest(service) => Ok(Arc::new(rest(Some(service))?)),
            ConnectorConfig::Command(place) => Ok(Arc::new(command(place)?)),
            _ => Err(format!("this build leaves out the cargo feature that the connector {name} needs")),
        }
    }
}
