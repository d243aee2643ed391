//! From configuration to connectors.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use reach_policy::Tool;
use reach_policy::connector::{CommandConfig, ConnectorConfig};

use super::command::Command;
use super::environment::Environment;
use super::http_client::HttpClient;
use super::rest::Rest;
use super::{BindError, Connector, CredentialConfig, Credentials, SetupError};

/// What outlives a reload: connections, tokens and upstream servers.
pub struct Connectors {
    connections: Arc<Connections>,
    /// The latest configuration's credentials, folder and HTTP client.
    environment: Mutex<Environment>,
}

#[derive(Default)]
struct Connections {
    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pools: super::sql::Pools,
    #[cfg(feature = "nats")]
    queues: super::nats::Servers,
    #[cfg(feature = "mcp")]
    mcp: crate::mcp::upstream::Servers,
}

impl Connectors {
    /// Relative paths in the configuration start from `config_dir`.
    pub fn new(config_dir: impl Into<PathBuf>) -> Self {
        let environment = Environment { config_dir: config_dir.into(), ..Environment::default() };
        Self { connections: Arc::default(), environment: environment.into() }
    }

    /// The credentials of the latest configuration.
    pub fn credentials(&self) -> Credentials {
        self.environment.lock().credentials.clone()
    }

    /// Subscribes to the notices sent when an MCP server fails or lists its tools.
    #[cfg(feature = "mcp")]
    pub fn mcp_notices(&self) -> tokio::sync::broadcast::Receiver<crate::mcp::Notice> {
        self.connections.mcp.notices()
    }

    /// Whether an MCP server's tools have changed since this was last asked.
    pub fn take_tools_changed(&self) -> bool {
        #[cfg(feature = "mcp")]
        return self.connections.mcp.take_tools_changed();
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
            return Err(BindError::Connector(name.clone(), SetupError::FeatureLeftOut("mcp")));
        }
        let mut environment = self.environment.lock();
        environment.credentials =
            environment.credentials.updated(credentials, &environment.config_dir, &environment.http)?;
        Ok(Binder {
            connections: self.connections.clone(),
            environment: environment.clone(),
            configs: connectors.clone(),
        })
    }
}

/// Gives each tool of one configuration its connector.
pub struct Binder {
    #[cfg_attr(
        not(any(feature = "sqlite", feature = "postgres", feature = "nats", feature = "mcp")),
        expect(dead_code)
    )]
    connections: Arc<Connections>,
    environment: Environment,
    configs: BTreeMap<String, ConnectorConfig>,
}

impl Binder {
    /// The credentials, for whatever else needs one by its alias.
    pub fn credentials(&self) -> &Credentials {
        &self.environment.credentials
    }

    /// The folder that relative paths start from.
    pub fn config_dir(&self) -> &Path {
        &self.environment.config_dir
    }

    /// The pool of HTTP connections that the connectors share.
    pub fn http(&self) -> &Arc<HttpClient> {
        &self.environment.http
    }

    /// The secrets that the redactor should know. This reads their files.
    pub fn secrets(&self) -> Vec<String> {
        self.environment.credentials.readable()
    }

    /// The MCP servers of this configuration. Those that are not running yet are started.
    #[cfg(feature = "mcp")]
    pub fn start_upstreams(&self) -> Result<crate::mcp::Upstreams, BindError> {
        crate::mcp::Upstreams::start(&self.configs, &self.environment, &self.connections.mcp)
    }

    /// Checks a tool's keys and makes its connector.
    pub fn bind(&self, tool: &Tool) -> Result<Arc<dyn Connector>, BindError> {
        self.connector_of(tool).map_err(|problem| BindError::Tool(tool.name().into(), problem))
    }

    fn connector_of(&self, tool: &Tool) -> Result<Arc<dyn Connector>, SetupError> {
        let spec = tool.spec();
        let ways =
            [spec.endpoint.is_some(), !spec.command.is_empty(), spec.sql.is_some(), spec.subject.is_some()];
        if ways.into_iter().filter(|given| *given).count() > 1 {
            return Err(SetupError::SeveralTargets);
        }
        let rest =
            |service| Rest::new(tool, service, &self.environment.credentials, self.environment.http.clone());
        let command =
            |place| Command::new(tool, place, &self.environment.credentials, &self.environment.config_dir);
        let Some(name) = &spec.connector else {
            return match &spec.endpoint {
                Some(_) => Ok(Arc::new(rest(None)?)),
                None if !spec.command.is_empty() => Ok(Arc::new(command(&CommandConfig::default())?)),
                None => Err(SetupError::NoTarget),
            };
        };
        match self.configs.get(name).ok_or_else(|| SetupError::UnknownConnector(name.clone()))? {
            ConnectorConfig::Rest(service) => Ok(Arc::new(rest(Some(service))?)),
            ConnectorConfig::Command(place) => Ok(Arc::new(command(place)?)),
            ConnectorConfig::Sql(_) | ConnectorConfig::Nats(_) if spec.credentials.is_some() => {
                Err(SetupError::CredentialsOnSharedConnection(name.clone()))
            }
            #[cfg(any(feature = "sqlite", feature = "postgres"))]
            ConnectorConfig::Sql(server) => {
                super::sql::bind(tool, server, &self.environment, &self.connections.pools)
            }
            #[cfg(feature = "nats")]
            ConnectorConfig::Nats(server) => Ok(Arc::new(super::nats::Nats::new(
                tool,
                server,
                &self.environment,
                &self.connections.queues,
            )?)),
            ConnectorConfig::Mcp(_) => Err(SetupError::ToolOnMcpServer(name.clone())),
            #[cfg(not(all(any(feature = "sqlite", feature = "postgres"), feature = "nats")))]
            _ => Err(SetupError::ConnectorLeftOut(name.clone())),
        }
    }
}
