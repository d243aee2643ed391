//! Builds a registry from files, text and Rust handlers.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use reach_connectors::{Binder, Connector, Connectors};
use reach_intent::{Resolver, lies_in};
use reach_policy::{Catalogue, ConfigError, Tool};
use reach_schemas::Redactor;

use super::PROGRESS_TOOL;
use super::files::Folder;
use super::{BoundTool, Registry, Stamps, Texts};
use crate::settings::Settings;

pub(crate) struct Loader {
    pub(crate) config_dir: Option<PathBuf>,
    pub(crate) texts: Texts,
    /// Given by the program, in place of `reach.yaml`.
    pub(crate) settings: Option<Settings>,
    pub(crate) handlers: Vec<(Arc<Tool>, Arc<dyn Connector>)>,
    pub(crate) connectors: Connectors,
}

impl Loader {
    /// The stamps are those of the files that were read, whether or not they were good.
    pub(crate) async fn load(
        self: &Arc<Self>,
        previous: Arc<Registry>,
    ) -> (Result<Registry, ConfigError>, Stamps) {
        let loader = self.clone();
        let loading = tokio::task::spawn_blocking(move || {
            let folder = Folder::new(loader.config_dir.as_deref());
            (loader.build(&folder, &previous), folder.into_stamps())
        });
        loading.await.unwrap_or_else(|error| (Err(plain(error)), Stamps::default()))
    }

    /// The first load, which waits a while for MCP servers to list their tools.
    pub(crate) async fn load_first(self: &Arc<Self>) -> (Result<Registry, ConfigError>, Stamps) {
        let (registry, stamps) = self.load(Arc::default()).await;
        #[cfg(feature = "mcp")]
        if let Some(first) = registry.as_ref().ok().filter(|first| !first.upstreams.is_empty()) {
            first.upstreams.first_answers().await;
            self.connectors.take_tools_changed();
            return self.load(Arc::default()).await;
        }
        (registry, stamps)
    }

    fn build(&self, folder: &Folder<'_>, previous: &Registry) -> Result<Registry, ConfigError> {
        let settings = self.settings.clone().map_or_else(|| folder.settings(), Ok)?;
        let file = folder.tools(self.texts.tools.as_deref())?.unwrap_or_default();
        let binder = self.connectors.configure(&settings.credentials, &file.connectors).map_err(plain)?;
        let mut connected = self.handlers.clone();
        #[cfg(feature = "mcp")]
        let upstreams = binder.start_upstreams().map_err(plain)?;
        #[cfg(feature = "mcp")]
        upstreams.add_tools(&mut connected, &file.tools);
        let handled = connected.iter().map(|(tool, _)| tool);
        let catalogue =
            Catalogue::new(handled.chain(&file.tools).cloned().collect(), file.open_namespaces())?;
        if let Some(tool) = catalogue.get(PROGRESS_TOOL) {
            return Err(tool.error_at(&["name"], format!("{PROGRESS_TOOL} is the router's own tool")));
        }
        let policies = folder.policies(self.texts.policies.as_deref(), &catalogue)?;

        for tool in file.tools.iter().filter(|tool| !tool.spec().retired) {
            connected.push((tool.clone(), bind(&binder, tool)?));
        }
        let mut entries: HashMap<String, Vec<Arc<BoundTool>>> = HashMap::default();
        for (tool, connector) in connected {
            let fact_tools = tool.facts().iter().filter_map(|fact| catalogue.get(&fact.tool));
            let sensitive =
                fact_tools.chain([&tool]).flat_map(|tool| &tool.spec().sensitive).cloned().collect();
            let health = previous.bound(&tool).map(|entry| entry.health.clone()).unwrap_or_default();
            let entry = BoundTool { tool, connector, health, sensitive };
            entries.entry(entry.tool.name().into()).or_default().push(Arc::new(entry));
        }
        let redactor = Redactor::new(&settings.redaction).map_err(plain)?.with_secrets(binder.secrets());
        let mut intent = settings.intent;
        // An upstream that is away must not stop the other tools from loading.
        let open = file.open_namespaces();
        let is_away =
            |tool: &str| catalogue.get(tool).is_none() && open.iter().any(|space| lies_in(tool, Some(space)));
        intent.rules.retain(|rule| !is_away(&rule.tool));
        let intents = Resolver::new(&intent, catalogue.tools().cloned().collect(), &binder);
        let sensitive: BTreeSet<_> = entries.values().flatten().flat_map(|entry| &entry.sensitive).collect();
        Ok(Registry {
            sensitive: sensitive.into_iter().cloned().collect(),
            withheld: Default::default(),
            intents: intents
                .map_err(|problem| plain(format!("reach.yaml: {problem}")))?
                .inherit(&previous.intents),
            catalogue,
            policies,
            redactor,
            entries,
            #[cfg(feature = "mcp")]
            upstreams,
            credentials: binder.credentials().clone(),
        })
    }
}

pub(super) fn bind(binder: &Binder, tool: &Tool) -> Result<Arc<dyn Connector>, ConfigError> {
    binder.bind(tool).map_err(|error| tool.error_at(&["name"], error.to_string()))
}

fn plain(error: impl ToString) -> ConfigError {
    ConfigError::new(error.to_string())
}
