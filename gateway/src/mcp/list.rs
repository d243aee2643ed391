//! `tools/list`, and knowing when its answer has changed.

use std::sync::Arc;
use std::time::Duration;

use reach_policy::Tool;
use reach_router::{Caller, Router};
use reach_schemas::Risk;
use reach_schemas::gateway::Situation;
use rmcp::ErrorData;
use rmcp::model::{CacheScope, ListToolsResult, ToolAnnotations};
use tokio::sync::watch;

use super::Visit;

/// The least time between two announcements to one client.
const MIN_INTERVAL: Duration = Duration::from_millis(250);

impl Visit<'_> {
    /// All on one page, since many clients never ask for a second.
    pub(super) async fn list(&self) -> Result<ListToolsResult, ErrorData> {
        let tools = self.router.tools(&self.client.caller, &self.situation()?).await;
        let listed = ListToolsResult::with_all_items(tools.iter().map(|tool| describe(tool)).collect());
        Ok(listed.with_ttl_ms(0).with_cache_scope(CacheScope::Private))
    }
}

/// There is no output schema: a result with hidden fields, or one that was cut, would fail it in the client.
pub(super) fn describe(tool: &Tool) -> rmcp::model::Tool {
    let schema = tool.schema().as_object().cloned().unwrap_or_default();
    let mut hints = ToolAnnotations::new().read_only(tool.risk() == Risk::Read);
    hints.destructive_hint = tool.destructive_hint();
    rmcp::model::Tool::new(tool.vendor_name().to_owned(), tool.description_for_models(), schema)
        .with_annotations(hints)
}

/// Follows one client's list.
pub(super) struct Changes {
    router: Router,
    caller: Caller,
    situation: Situation,
    signal: watch::Receiver<u64>,
    known: Option<Vec<Arc<Tool>>>,
}

impl Changes {
    pub(super) fn from_now(router: Router, caller: Caller, situation: Situation) -> Self {
        Self { signal: router.changes(), router, caller, situation, known: None }
    }

    /// Waits until the list may differ. False when the router stops.
    pub(super) async fn next(&mut self) -> bool {
        if self.known.is_none() {
            let tools = self.router.tools(&self.caller, &self.situation).await;
            // If it changed meanwhile, this may not be the list that the client has.
            self.known = Some(tools).filter(|_| !self.signal.has_changed().unwrap_or(true));
        }
        let stop = self.router.closing_streams();
        while let Some(Ok(())) = stop.run_until_cancelled(self.signal.changed()).await {
            tokio::time::sleep(MIN_INTERVAL).await;
            self.signal.mark_unchanged();
            let tools = self.router.tools(&self.caller, &self.situation).await;
            let is_same = |known: &Vec<Arc<Tool>>| {
                known.iter().map(|tool| tool.spec()).eq(tools.iter().map(|tool| tool.spec()))
            };
            // A grant is for a session that each request names for itself, so it does not show here.
            let depends_on_grants =
                || self.router.all_tools().iter().any(|tool| !tool.spec().requires.is_empty());
            if !self.known.as_ref().is_some_and(is_same) || depends_on_grants() {
                self.known = Some(tools);
                return true;
            }
        }
        false
    }
}
