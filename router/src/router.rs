//! The handle that a program holds.

use std::sync::Arc;
use std::time::Duration;

use reach_schemas::{Action, Decision, Event, Outcome, OutcomeError};
use tokio_util::sync::DropGuard;

use crate::caller::{CallOptions, Caller};
use crate::core::Core;
use crate::error::{ControlError, NotReady};
use crate::events::{SinkError, Spool};
use crate::metrics::Gauge;
use crate::otel::Exporter;
use crate::{pipeline, state};

/// How long a shutdown waits for calls that are running, and then for the collector.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

/// Decides, runs and records calls. Clones share everything.
#[derive(Clone)]
pub struct Router {
    pub(crate) core: Arc<Core>,
    /// The background tasks hold the core, so they are stopped when the last handle goes.
    _stop: Arc<DropGuard>,
}

impl Router {
    pub(crate) fn new(core: Arc<Core>) -> Self {
        Self { _stop: Arc::new(core.stop.clone().drop_guard()), core }
    }

    /// Makes one call. Dropping the future cancels a read, never a write that has begun; both are recorded.
    pub async fn call(&self, caller: &Caller, action: Action) -> Outcome {
        pipeline::start(&self.core, caller, action, CallOptions::default(), None).await
    }

    /// As [`call`](Self::call), with what a transport knows besides.
    pub async fn call_with(&self, caller: &Caller, action: Action, options: CallOptions) -> Outcome {
        pipeline::start(&self.core, caller, action, options, None).await
    }

    /// Decides a call without making or recording it. Its tool's facts are fetched; limits and loops are not checked.
    ///
    /// A denial is a decision. The error is for a call that names no known tool, or whose arguments do not fit.
    pub async fn check(&self, caller: &Caller, action: Action) -> Result<Decision, OutcomeError> {
        pipeline::check(&self.core, caller, action).await.map_err(OutcomeError::Failed)
    }

    /// The latest 100,000 events of a router that was built [in memory](crate::Builder::in_memory); of any other, none.
    pub fn recorded_events(&self) -> Vec<Event> {
        self.core.events.in_memory()
    }

    /// Records something that is not a call, such as a model's turn. It is redacted and numbered like the rest.
    pub fn record(&self, event: Event) {
        self.core.record(event);
    }

    /// Returns when every event so far is on disk and has reached its destination, if there is one.
    pub async fn flush(&self) -> Result<(), SinkError> {
        self.core.events.flush().await
    }

    /// Removes what these users and traces did from the state store and the spool, on disk, and returns the number
    /// of calls. Their idempotency keys stay used, and their requests for approval expire.
    pub async fn erase(&self, users: &[String], traces: &[String]) -> Result<u64, ControlError> {
        self.core.on_erasure.lock().iter().for_each(|forget| forget());
        let keep_keys_until = state::after(self.core.settings.guards.keep_keys.0);
        let erased = match &self.core.state {
            Some(state) => {
                pipeline::end_requests_of(&self.core, users, traces).await?;
                state.erase(users, traces, keep_keys_until).await?
            }
            None => 0,
        };
        self.flush()
            .await
            .map_err(|error| ControlError::Unavailable(format!("the spool still holds events: {error}")))?;
        Ok(erased)
    }

    /// Says why calls are being refused, if all of them are.
    pub fn check_ready(&self) -> Result<(), NotReady> {
        self.core.check_open()
    }

    /// Outcomes by code and the size of the spool, as OpenMetrics lines with no `# EOF`.
    pub fn metrics(&self) -> String {
        let core = &self.core;
        let gauge = |name, help, value| Gauge { name, help, value };
        core.metrics.encode([
            #[cfg(feature = "mcp")]
            gauge(
                "mcp_servers_down",
                "MCP servers that do not answer",
                core.registry.load().upstreams.down() as u64,
            ),
            gauge(
                "spans_dropped",
                "Spans that were not exported",
                core.exporter.as_ref().map_or(0, Exporter::dropped),
            ),
            gauge("spool_bytes", "Events on the router's disk", core.events.spool().map_or(0, Spool::bytes)),
            gauge(
                "config_refused",
                "Whether the last edit of the configuration was refused",
                core.config_error.load().is_some().into(),
            ),
        ])
    }

    /// Refuses new calls, lets running ones finish, and delivers their events. What cannot be delivered stays in
    /// the spool for the next start.
    pub async fn shutdown(&self) {
        let core = &self.core;
        core.tasks.close();
        core.stop.cancel();
        if tokio::time::timeout(DRAIN_TIMEOUT, core.tasks.wait()).await.is_err() {
            tracing::warn!("calls are still running; a write among them will show as unknown");
        }
        if !matches!(tokio::time::timeout(FLUSH_TIMEOUT, self.flush()).await, Ok(Ok(()))) {
            tracing::warn!("some events are not delivered, and wait in the spool for the next start");
        }
        if core.state.is_some() {
            // What is not confirmed is only sent again at the next start.
            tokio::time::timeout(FLUSH_TIMEOUT, core.confirm_events()).await.ok();
        }
        if let Some(exporter) = &core.exporter {
            tokio::time::timeout(FLUSH_TIMEOUT, exporter.flush()).await.ok();
        }
        #[cfg(feature = "mcp")]
        core.registry.load_full().upstreams.close().await;
        if let Some(spool) = core.events.spool() {
            spool.close().await;
        }
        if let Some(state) = &core.state {
            state.close().await;
        }
    }
}
