//! MCP servers as connectors.
//!
//! Each server has a task of its own that starts it, lists its tools and starts it again, so one that fails
//! touches no other. What a server says of itself decides nothing: a tool's risk comes from the operator.

mod dial;
mod faults;
mod poster;
mod session;
mod supervise;
mod tap;
mod tool;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use reach_policy::Tool;
use reach_policy::connector::{ConnectorConfig, McpConfig};
use tokio::sync::{broadcast, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::environment::Environment;
use crate::shared::Shared;
use crate::{BindError, Connector, ConnectorError, SetupError};
pub(super) use dial::Dialler;
pub use dial::MAX_CONCURRENT_REQUESTS;
pub use faults::http_failure;
use session::Session;
pub(super) use session::list_once;
use supervise::Supervisor;

/// How long a start waits for servers that neither answer nor fail. Their tools join when they do answer.
const FIRST_ANSWER_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_NOTICES: usize = 256;

type Listed = Arc<Vec<rmcp::model::Tool>>;

/// A change in an MCP server, which the router records as an event.
#[derive(Clone)]
pub enum Notice {
    /// A server has started, or its tools have changed.
    Listed {
        /// Its entry of `connectors:`.
        connector: String,
        /// Each tool's description, schema and hints, by its name there.
        tools: BTreeMap<String, serde_json::Value>,
    },
    /// A server has ended, or cannot be reached.
    Failed {
        /// Its entry of `connectors:`.
        connector: String,
        /// Why.
        error: String,
    },
}

#[derive(Clone, Default)]
enum Link {
    #[default]
    Starting,
    Up(Arc<Session>),
    Down(String),
}

/// The tools outlast the link, so that a server which restarts does not vanish from its clients' lists.
#[derive(Clone, Default)]
struct Status {
    link: Link,
    tools: Listed,
}

/// A server's name, how it is reached, and which credentials that resolved to.
type ServerKey = (String, McpConfig, Vec<usize>);

/// The servers that are running, which a reload keeps unless their connection settings have changed.
pub(crate) struct Servers {
    running: Shared<ServerKey, Upstream>,
    tools_changed: Arc<AtomicBool>,
    notices: broadcast::Sender<Notice>,
}

impl Default for Servers {
    fn default() -> Self {
        Self {
            running: Shared::default(),
            tools_changed: Arc::default(),
            notices: broadcast::channel(MAX_NOTICES).0,
        }
    }
}

impl Servers {
    /// Whether some server's tools have changed since this was last asked.
    pub(crate) fn take_tools_changed(&self) -> bool {
        self.tools_changed.swap(false, Ordering::AcqRel)
    }

    pub(crate) fn notices(&self) -> broadcast::Receiver<Notice> {
        self.notices.subscribe()
    }
}

/// One server, which runs until this is dropped.
struct Upstream {
    name: String,
    status: watch::Receiver<Status>,
    stop: CancellationToken,
    _stop_on_drop: DropGuard,
}

/// The servers of one configuration.
#[derive(Default)]
pub struct Upstreams(Vec<(Arc<Upstream>, McpConfig)>);

impl Upstreams {
    /// Starts those that are not running yet.
    pub(crate) fn start(
        configs: &BTreeMap<String, ConnectorConfig>,
        environment: &Environment,
        servers: &Servers,
    ) -> Result<Self, BindError> {
        let mut upstreams = Vec::new();
        for (name, config) in configs {
            if let ConnectorConfig::Mcp(config) = config {
                let upstream = start(name, config, environment, servers)
                    .map_err(|problem| BindError::Connector(name.clone(), problem))?;
                upstreams.push((upstream, config.clone()));
            }
        }
        Ok(Self(upstreams))
    }

    /// Adds the tools that the servers last listed. A server cannot take, or spoil, a name that another tool has.
    pub fn add_tools(&self, connected: &mut Vec<(Arc<Tool>, Arc<dyn Connector>)>, declared: &[Arc<Tool>]) {
        let others = connected.iter().map(|(tool, _)| tool).chain(declared);
        let mut taken: HashSet<String> = others.map(|tool| tool.vendor_name().to_owned()).collect();
        for (tool, connector) in self.0.iter().flat_map(|(upstream, config)| tool::tools_of(upstream, config))
        {
            if taken.insert(tool.vendor_name().to_owned()) {
                connected.push((tool, connector));
            } else {
                tracing::warn!(
                    "an MCP server's tool {} is left out, since another has that name",
                    tool.name()
                );
            }
        }
    }

    /// Waits until each has listed its tools or failed once.
    pub async fn first_answers(&self) {
        let answers = self.0.iter().map(|(upstream, _)| async {
            upstream.status.clone().wait_for(|status| !matches!(status.link, Link::Starting)).await.ok();
        });
        tokio::time::timeout(FIRST_ANSWER_TIMEOUT, join_all(answers)).await.ok();
    }

    /// Whether a server is up and lists a tool that tools.yaml rates. `None` for a tool of any other kind.
    pub async fn probe(&self, tool: &Tool) -> Option<Result<(), ConnectorError>> {
        let connector = tool.spec().connector.as_ref()?;
        let (upstream, config) = self.0.iter().find(|(upstream, _)| upstream.name == *connector)?;
        let is_it =
            |listed: &rmcp::model::Tool| config.tool_spec(connector, &listed.name).full_name() == tool.name();
        Some(match upstream.session(FIRST_ANSWER_TIMEOUT).await {
            Err(error) => Err(error),
            Ok(_) if upstream.status.borrow().tools.iter().any(is_it) => Ok(()),
            Ok(_) => Err(ConnectorError::not_sent(format!("the MCP server {connector} does not list it"))),
        })
    }

    /// Whether the configuration names no server.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many are not answering.
    pub fn down(&self) -> usize {
        self.0.iter().filter(|(upstream, _)| !matches!(upstream.status.borrow().link, Link::Up(_))).count()
    }

    /// Ends them all, and returns when their processes are gone.
    pub async fn close(&self) {
        let endings = self.0.iter().map(|(upstream, _)| async {
            upstream.stop.cancel();
            // The supervisor's end closes the channel.
            upstream.status.clone().wait_for(|_| false).await.ok();
        });
        join_all(endings).await;
    }
}

fn start(
    name: &str,
    config: &McpConfig,
    environment: &Environment,
    servers: &Servers,
) -> Result<Arc<Upstream>, SetupError> {
    let dialler = Dialler::new(config, environment)?;
    let credentials = dialler.credentials().iter().map(|credential| Arc::as_ptr(credential).addr()).collect();
    let way = McpConfig {
        namespace: None,
        trust_read_only: false,
        trust_changes: false,
        tools: Default::default(),
        ..config.clone()
    };
    servers.running.get_or_make((name.to_owned(), way, credentials), || {
        let (publish, status) = watch::channel(Status::default());
        let stop = CancellationToken::new();
        let (tools_changed, notices) = (servers.tools_changed.clone(), servers.notices.clone());
        tokio::spawn(
            Supervisor { name: name.to_owned(), dialler, status: publish, tools_changed, notices }
                .run(stop.clone()),
        );
        Ok(Arc::new(Upstream {
            name: name.to_owned(),
            status,
            _stop_on_drop: stop.clone().drop_guard(),
            stop,
        }))
    })
}
