//! From configuration to connectors.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use reach_policy::Tool;
use reach_policy::connector::{CommandConfig, ConnectorConfig};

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
    /// A problem with the `kind` of entry, such as `tool`, that has this name.
    pub fn new(kind: &'static str, name: &str, problem: String) -> Self {
        Self { kind, name: name.to_owned(), problem }
    }
}

/// What outlives a reload: connections, tokens and upstream servers.
pub struct Connectors {
    lasting: Arc<Lasting>,
    credentials: Mutex<Credentials>,
}

#[derive(Default)]
pub(crate) struct Lasting {
    pub(crate) config_dir: PathBuf,
    pub(crate) http: Arc<HttpClient>,
    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub(super) pools: super::sql::Pools,
    #[cfg(feature = "nats")]
    pub(super) queues: super::shared::Shared<reach_policy::connector::ServerConfig, super::nats::Server>,
    #[cfg(feature = "mcp")]
    pub(crate) mcp: crate::mcp::upstream::Servers,
}

impl Connectors {
    /// Relative paths in the configuration start from `config_dir`.
    pub fn new(config_dir: impl Into<PathBuf>) -> Self {
        let lasting = Lasting { config_dir: config_dir.into(), ..Lasting::default() };
        Self { lasting: Arc::new(lasting), credentials: Mutex::default() }
    }

    /// The credentials of the latest configuration.
    pub fn credentials(&self) -> Credentials {
        self.credentials.lock().clone()
    }

    /// Hears of MCP servers that fail, or list their tools.
    #[cfg(feature = "mcp")]
    pub fn mcp_notices(&self) -> tokio::sync::broadcast::Receiver<crate::mcp::Notice> {
        self.lasting.mcp.notices()
    }

    /// Whether an MCP server's tools have changed since this was last asked.
    pub fn take_news(&self) -> bool {
        #[cfg(feature = "mcp")]
        return self.lasting.mcp.take_news();
        #[cfg(not(feature = "mcp"))]
        false
    }

    /// Checks one version of the configuration. Nothing is connected to until it is used.
    pub fn configure(
        &self,
        credentials: &BTreeMap<String, CredentialConfig>,
        connectors: &BTreeMap<String, ConnectorConfig>,
    ) -> Result<Binder, BindError> {
        #[cfg(not(feature = "mcp"))]
        if let Some((name, _)) =
            connectors.iter().find(|(_, config)| matches!(config, ConnectorConfig::Mcp(_)))
        {
            return Err(BindError::new(
                "connector",
                name,
                "this build leaves out the cargo feature `mcp`".to_owned(),
            ));
        }
        let mut known = self.credentials.lock();
        *known = known.updated(credentials, &self.lasting.config_dir, &self.lasting.http)?;
        Ok(Binder { lasting: self.lasting.clone(), credentials: known.clone(), configs: connectors.clone() })
    }
}

/// Gives each tool of one configuration its connector.
pub struct Binder {
    pub(crate) lasting: Arc<Lasting>,
    pub(crate) credentials: Credentials,
    pub(crate) configs: BTreeMap<String, ConnectorConfig>,
}

impl Binder {
    /// The credentials, for whatever else needs one by its alias.
    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    /// The folder that relative paths start from.
    pub fn config_dir(&self) -> &Path {
        &self.lasting.config_dir
    }

    /// The pool of HTTP connections that the connectors share.
    pub fn http(&self) -> &Arc<HttpClient> {
        &self.lasting.http
    }

    /// The secrets that the redactor should know. This reads their files.
    pub fn secrets(&self) -> Vec<String> {
        self.credentials.readable()
    }

    /// Checks a tool's keys and makes its connector.
    pub fn bind(&self, tool: &Tool) -> Result<Arc<dyn Connector>, BindError> {
        self.connector_of(tool).map_err(|problem| BindError::new("tool", tool.name(), problem))
    }

    fn connector_of(&self, tool: &Tool) -> Result<Arc<dyn Connector>, String> {
        let spec = tool.spec();
        let ways =
            [spec.endpoint.is_some(), !spec.command.is_empty(), spec.sql.is_some(), spec.subject.is_some()];
        if ways.into_iter().filter(|given| *given).count() > 1 {
            return Err("give only one of `endpoint`, `command`, `sql` and `subject`".to_owned());
        }
        let rest = |service| Rest::new(tool, service, &self.credentials, self.lasting.http.clone());
        let command = |place| Command::new(tool, place, &self.credentials, &self.lasting.config_dir);
        let Some(name) = &spec.connector else {
            return match &spec.endpoint {
                Some(_) => Ok(Arc::new(rest(None)?)),
                None if !spec.command.is_empty() => Ok(Arc::new(command(&CommandConfig::default())?)),
                None => Err("it needs an `endpoint`, a `command` or a `connector`".to_owned()),
            };
        };
        match self.configs.get(name).ok_or_else(|| format!("`connectors:` has no entry {name}"))? {
            ConnectorConfig::Rest(service) => Ok(Arc::new(rest(Some(service))?)),
            ConnectorConfig::Command(place) => Ok(Arc::new(command(place)?)),
            ConnectorConfig::Sql(_) | ConnectorConfig::Nats(_) if spec.credentials.is_some() => {
                Err(format!("its connection is shared, so `credentials` belongs on the connector {name}"))
            }
            #[cfg(any(feature = "sqlite", feature = "postgres"))]
            ConnectorConfig::Sql(server) => super::sql::bind(tool, server, self),
            #[cfg(feature = "nats")]
            ConnectorConfig::Nats(server) => Ok(Arc::new(super::nats::Nats::new(tool, server, self)?)),
            ConnectorConfig::Mcp(_) => {
                Err(format!("{name} lists its own tools; describe them under its `tools:`"))
            }
            #[cfg(not(all(any(feature = "sqlite", feature = "postgres"), feature = "nats")))]
            _ => Err(format!("this build leaves out the cargo feature that the connector {name} needs")),
        }
    }
}
