//! Putting a router together.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use reach_connectors::{
    CallContext, Connector, ConnectorError, Connectors, ToolError, handler, handler_with_context,
};
use reach_policy::{ConfigError, Tool, ToolSpec};
use reach_schemas::Risk;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::alerts::Alerts;
use crate::core::Core;
use crate::events::{EventLog, FileSink, LocalLog, Sink, Spool};
use crate::guards::{Throttle, Traces};
use crate::otel::Exporter;
use crate::registry::{Loader, Texts, read_settings};
use crate::router::Router;
use crate::settings::Settings;
use crate::state::{State, StateError};
use crate::upkeep;

/// A running router confirms its events well within this, so at a start any older one was lost in a crash.
const LOST_AT_START: std::time::Duration = std::time::Duration::from_secs(1);

/// Why a router could not start.
#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    /// A mistake in the tools, the policies or the settings.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// Events or state have nowhere to go.
    #[error("{0}")]
    Storage(String),
}

impl From<StateError> for BuildError {
    fn from(error: StateError) -> Self {
        Self::Storage(error.to_string())
    }
}

enum Destination {
    Collector { url: String, key: String },
    Local(Arc<dyn LocalLog>),
    Sink(Arc<dyn Sink>),
    File(PathBuf),
}

/// Says where a [`Router`] gets its tools and policies, and where its events and state go.
#[derive(Default)]
#[must_use]
pub struct Builder {
    config_dir: Option<PathBuf>,
    data_dir: Option<PathBuf>,
    texts: Texts,
    settings: Option<Settings>,
    default_public_url: Option<String>,
    handlers: Vec<(ToolSpec, Arc<dyn Connector>)>,
    destination: Option<Destination>,
    is_in_memory: bool,
}

impl Router {
    /// A router with no tools and no policies yet.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

impl Builder {
    /// Reads `tools.yaml`, `policies.yaml` and `reach.yaml` from this folder, and again whenever they change.
    pub fn config_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.config_dir = Some(folder.into());
        self
    }

    /// Keeps the spool and the SQLite state beneath this folder, which any number of processes may share.
    /// With no state store, only reads run.
    pub fn data_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.data_dir = Some(folder.into());
        self
    }

    /// For a test: keeps the state and the events in memory, and writes nothing. See [`Router::recorded_events`].
    pub fn in_memory(mut self) -> Self {
        self.is_in_memory = true;
        self
    }

    /// Takes the place of `tools.yaml`.
    pub fn tools_yaml(mut self, text: impl Into<String>) -> Self {
        self.texts.tools = Some(text.into());
        self
    }

    /// Takes the place of `policies.yaml`.
    pub fn policies_yaml(mut self, text: impl Into<String>) -> Self {
        self.texts.policies = Some(text.into());
        self
    }

    /// Takes the place of `reach.yaml`.
    pub fn settings(mut self, settings: Settings) -> Self {
        self.settings = Some(settings);
        self
    }

    /// Where the gateway listens, which is where callbacks go unless the settings give a `public_url`.
    pub fn served_at(mut self, url: impl Into<String>) -> Self {
        self.default_public_url = Some(url.into());
        self
    }

    /// Adds a tool called `namespace.name` that runs a closure. Its schema is that of `Args`.
    pub fn tool<Args, Output, Work>(
        self,
        name: &str,
        description: &str,
        risk: Risk,
        function: impl Fn(Args) -> Work + Send + Sync + 'static,
    ) -> Self
    where
        Args: DeserializeOwned + JsonSchema + 'static,
        Output: Serialize,
        Work: Future<Output = Result<Output, ConnectorError>> + Send,
    {
        self.tool_with(spec_of::<Args>(name, description, risk), handler(function))
    }

    /// As [`tool`](Self::tool), for a closure that is told who is calling, and that may use `?` on any error.
    pub fn tool_with_context<Args, Output, Work>(
        self,
        name: &str,
        description: &str,
        risk: Risk,
        function: impl Fn(Args, CallContext) -> Work + Send + Sync + 'static,
    ) -> Self
    where
        Args: DeserializeOwned + JsonSchema + 'static,
        Output: Serialize,
        Work: Future<Output = Result<Output, ToolError>> + Send,
    {
        self.tool_with(spec_of::<Args>(name, description, risk), handler_with_context(function))
    }

    /// Adds a tool with any of the keys of `tools.yaml`, run by a [`handler`] or a connector of your own.
    pub fn tool_with(mut self, spec: ToolSpec, connector: Arc<dyn Connector>) -> Self {
        self.handlers.push((spec, connector));
        self
    }

    /// Sends events to a collector, with a key that can `route`. With no destination they wait in the spool,
    /// for a `reach serve` on the same data folder.
    pub fn collector(mut self, url: impl Into<String>, key: impl Into<String>) -> Self {
        self.destination = Some(Destination::Collector { url: url.into(), key: key.into() });
        self
    }

    /// Appends events to a file that `reach replay --file` opens.
    pub fn event_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.destination = Some(Destination::File(path.into()));
        self
    }

    /// Hands events to a collector in this process, with no spool between.
    pub fn local_log(mut self, log: Arc<dyn LocalLog>) -> Self {
        self.destination = Some(Destination::Local(log));
        self
    }

    /// Sends events anywhere else.
    pub fn sink(mut self, sink: Arc<dyn Sink>) -> Self {
        self.destination = Some(Destination::Sink(sink));
        self
    }

    /// Checks everything and starts the router's background tasks on the current Tokio runtime.
    pub async fn build(self) -> Result<Router, BuildError> {
        let from_file =
            || self.config_dir.as_deref().map(read_settings).transpose().map(Option::unwrap_or_default);
        let settings = self.settings.clone().map_or_else(from_file, Ok)?;
        let compile = |(spec, connector)| Tool::new(spec).map(|tool| (Arc::new(tool), connector));
        let loader = Arc::new(Loader {
            connectors: Connectors::new(self.config_dir.clone().unwrap_or_else(|| ".".into())),
            handlers: self.handlers.into_iter().map(compile).collect::<Result<_, _>>()?,
            config_dir: self.config_dir,
            texts: self.texts,
            settings: self.settings,
        });
        #[cfg(feature = "mcp")]
        let notices = loader.connectors.mcp_notices();
        let (registry, stamps) = loader.load_first().await;
        let registry = registry?;
        let start_exporter = |otel| Exporter::start(otel, &loader.connectors.credentials());
        let exporter = settings.otel.as_ref().map(start_exporter).transpose();
        let exporter = exporter.map_err(|error| ConfigError::new(error.to_string()))?;

        let (events, state) = if self.is_in_memory {
            let state = if cfg!(feature = "sqlite") {
                Some(State::in_memory(settings.retention.clone()).await?)
            } else {
                None
            };
            (EventLog::Memory(Default::default()), state)
        } else {
            let folder = self.data_dir.map(|folder| folder.join("router"));
            let spool_root = spool_root(folder.as_deref(), self.destination.as_ref())?;
            let events = open_events(&spool_root, self.destination, &settings)?;
            let state =
                open_state(&settings, loader.config_dir.as_deref(), folder.as_deref(), &spool_root).await?;
            (events, state)
        };
        let (tasks, stop) = (TaskTracker::new(), CancellationToken::new());
        let public_url = settings.public_url.as_ref().or(self.default_public_url.as_ref());
        let core = Arc::new(Core {
            registry: Default::default(),
            config_error: Default::default(),
            disabled: Default::default(),
            changes: Default::default(),
            events,
            exporter,
            state,
            throttle: Throttle::default(),
            on_erasure: Default::default(),
            traces: Traces::new(settings.guards.poll_budget.0),
            alerts: Alerts::new(settings.alerts.clone(), tasks.clone()),
            callback_url: public_url.map(|url| format!("{}/v1/callbacks", url.trim_end_matches('/'))),
            signing_key: Default::default(),
            key_check: Default::default(),
            accepted: Default::default(),
            unsynced: Default::default(),
            metrics: Default::default(),
            tasks,
            closing: stop.child_token(),
            stop,
            settings,
        });
        upkeep::install(&core, registry).await;
        #[cfg(feature = "mcp")]
        core.tasks.spawn(crate::upstreams::record_notices(core.clone(), notices));
        if core.state.is_some() {
            core.refresh_disabled().await?;
            core.resend_lost_events(LOST_AT_START).await?;
            core.tasks.spawn(core.stop.clone().run_until_cancelled_owned(upkeep::follow_spool(core.clone())));
            core.tasks
                .spawn(core.stop.clone().run_until_cancelled_owned(upkeep::follow_acceptances(core.clone())));
            core.tasks.spawn(core.stop.clone().run_until_cancelled_owned(upkeep::follow_state(core.clone())));
        }
        let following = upkeep::follow_files(core.clone(), loader, stamps);
        core.tasks.spawn(core.stop.clone().run_until_cancelled_owned(following));
        Ok(Router::new(core))
    }
}

fn spec_of<Args: JsonSchema>(name: &str, description: &str, risk: Risk) -> ToolSpec {
    let schema = Some(schemars::schema_for!(Args).to_value());
    ToolSpec { description: description.into(), risk: Some(risk), schema, ..ToolSpec::named(name) }
}

async fn open_state(
    settings: &Settings,
    config_dir: Option<&Path>,
    folder: Option<&Path>,
    spool_root: &Path,
) -> Result<Option<State>, StateError> {
    let given_key =
        settings.state_key_file.as_ref().map(|file| config_dir.unwrap_or(Path::new(".")).join(file));
    let (shares_key, retention) = (given_key.is_none(), settings.retention.clone());
    let key_file = |name| given_key.unwrap_or_else(|| folder.unwrap_or(spool_root).join(name));
    Ok(match (&settings.state_url, folder) {
        (Some(url), _) => Some(State::postgres(url, &key_file("postgres.key"), shares_key, retention).await?),
        (None, Some(folder)) if cfg!(feature = "sqlite") => {
            Some(State::sqlite(&folder.join("state.db"), &key_file("state.key"), retention).await?)
        }
        (None, _) => None,
    })
}

fn spool_root(folder: Option<&Path>, destination: Option<&Destination>) -> Result<PathBuf, BuildError> {
    match (folder, destination) {
        (Some(folder), _) => Ok(folder.join("spool")),
        (None, Some(Destination::File(file))) => Ok(file.with_added_extension("spool")),
        (None, _) => Err(BuildError::Storage(
            "every call is recorded, so give the router a data_dir or an event_file, or in a test in_memory"
                .into(),
        )),
    }
}

fn open_events(
    root: &Path,
    destination: Option<Destination>,
    settings: &Settings,
) -> Result<EventLog, BuildError> {
    let storage = |problem: &dyn std::fmt::Display| BuildError::Storage(problem.to_string());
    // The SQLite file and its key lie beside the spool.
    reach_schemas::private_files::create_private_folder(root)
        .map_err(|error| storage(&format!("cannot make {}: {error}", root.display())))?;
    let sink: Option<Arc<dyn Sink>> = match &destination {
        None => None,
        Some(Destination::Local(log)) => Some(log.clone()),
        Some(Destination::Sink(sink)) => Some(sink.clone()),
        Some(Destination::Collector { url, key }) => {
            Some(Arc::new(reach_client::Client::new(url, Some(key)).map_err(|error| storage(&error))?))
        }
        Some(Destination::File(file)) => {
            let unwritable = |error| storage(&format!("cannot write {}: {error}", file.display()));
            Some(Arc::new(FileSink::open(file).map_err(unwritable)?))
        }
    };
    let max_bytes = settings.guards.max_spool_bytes;
    let spool = Spool::open(root.into(), max_bytes, sink).map_err(|error| storage(&error))?;
    Ok(match destination {
        Some(Destination::Local(log)) => {
            EventLog::Local { log, end: 0.into(), spare_bytes: max_bytes, spool }
        }
        _ => EventLog::Spool(spool),
    })
}
