//! The handle that a program holds.

use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use reach_schemas::{Action, Code, Event, Outcome};
use tokio_util::sync::DropGuard;

use crate::core::Core;
use crate::otel::Exporter;
use crate::{Builder, CallOptions, Caller, ControlError, SinkError, pipeline, state};

/// How long a shutdown waits for calls that are running, and then for the collector.
const DRAIN: Duration = Duration::from_secs(30);
const LAST_DELIVERY: Duration = Duration::from_secs(5);

/// Decides, runs and records calls. Clones share everything.
#[derive(Clone)]
pub struct Router {
    pub(crate) core: Arc<Core>,
    /// The background tasks hold the core, so they are stopped when the last handle goes.
    _stop: Arc<DropGuard>,
}

impl Router {
    /// A router with no tools and no policies yet.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) fn new(core: Arc<Core>) -> Self {
        Self { _stop: Arc::new(core.stop.clone().drop_guard()), core }
    }

    /// Makes one call. Dropping the future cancels a read, never a write that has begun; both are recorded.
    pub async fn call(&self, caller: &Caller, action: Action) -> Outcome {
        pipeline::start(&self.core, caller, action, CallOptions::default()).await
    }

    /// As [`call`](Self::call), with what a transport knows besides.
    pub async fn call_with(&self, caller: &Caller, action: Action, options: CallOptions) -> Outcome {
        pipeline::start(&self.core, caller, action, options).await
    }

    /// Records something that is not a call, such as a model's turn. It is redacted and numbered like the rest.
    pub fn record(&self, event: Event) {
        self.core.record(event);
    }

    /// Returns when every event so far is on disk and has reached its destination, if there is one.
    pub async fn flush(&self) -> Result<(), SinkError> {
        self.core.spool.flush().await
    }

    /// Removes what these users and traces did from the state store and the spool, on disk, and returns the number
    /// of calls. Their idempotency keys stay used, and their requests for approval are void.
    pub async fn erase(&self, users: &[String], traces: &[String]) -> Result<u64, ControlError> {
        self.core.on_erasure.lock().iter().for_each(|forget| forget());
        let keep_keys_until = state::after(self.core.settings.guards.keep_keys.0);
        let erased = match &self.core.state {
            Some(state) => state.erase(users, traces, keep_keys_until).await?,
            None => 0,
        };
        self.flush()
            .await
            .map_err(|error| ControlError::Unavailable(format!("the spool still holds events: {error}")))?;
        Ok(erased)
    }

    /// Copies the SQLite state to a new file, to be restored as `router/state.db` in a data folder. In the copy,
    /// requests for approval are void and running calls are unknown. The key that encrypts results is left out.
    /// False if the state is not in SQLite.
    pub async fn copy_state(&self, file: &Path) -> Result<bool, ControlError> {
        let Some(state) = self.core.state.as_ref().filter(|_| self.core.settings.state_url.is_none()) else {
            return Ok(false);
        };
        // Rows that the first release wrote would be in clear in the copy.
        while pipeline::seal_old_rows(state).await? {}
        state.copy_to(file).await?;
        Ok(true)
    }

    /// Says why calls are being refused, if all of them are.
    pub fn check_ready(&self) -> Result<(), String> {
        self.core.check_open().map_err(|ending| ending.message().into())
    }

    /// Outcomes by code and the size of the spool, as OpenMetrics lines with no `# EOF`.
    pub fn metrics(&self) -> String {
        let mut text = String::from("# HELP reach_calls Calls, by outcome.\n# TYPE reach_calls counter\n");
        for (code, count) in Code::ALL.iter().zip(&self.core.outcomes) {
            writeln!(text, "reach_calls_total{{code=\"{code}\"}} {}", count.load(Ordering::Relaxed)).ok();
        }
        let config_refused = u64::from(self.config_error().is_some());
        for (name, help, value) in [
            #[cfg(feature = "mcp")]
            (
                "reach_mcp_servers_down",
                "MCP servers that do not answer.",
                self.core.registry.load().upstreams.down() as u64,
            ),
            (
                "reach_spans_dropped",
                "Spans that were not exported.",
                self.core.exporter.as_ref().map_or(0, Exporter::dropped),
            ),
            ("reach_spool_bytes", "Events on the router's disk.", self.core.spool.bytes()),
            (
                "reach_config_refused",
                "Whether the last edit of the configuration was refused.",
                config_refused,
            ),
        ] {
            writeln!(text, "# HELP {name} {help}\n# TYPE {name} gauge\n{name} {value}").ok();
        }
        text
    }

    /// Refuses new calls, lets running ones finish, and delivers their events. What cannot be delivered stays in
    /// the spool for the next start.
    pub async fn shutdown(&self) {
        let core = &self.core;
        core.tasks.close();
        core.stop.cancel();
        if tokio::time::timeout(DRAIN, core.tasks.wait()).await.is_err() {
            tracing::warn!("calls are still running; a write among them will show as unknown");
        }
        if !matches!(tokio::time::timeout(LAST_DELIVERY, self.flush()).await, Ok(Ok(()))) {
            tracing::warn!("some events are not delivered, and wait in the spool for the next start");
        }
        if core.state.is_some() {
            // What is not confirmed is only sent again at the next start.
            tokio::time::timeout(LAST_DELIVERY, core.confirm_events()).await.ok();
        }
        if let Some(exporter) = &core.exporter {
            tokio::time::timeout(LAST_DELIVERY, exporter.flush()).await.ok();
        }
        #[cfg(feature = "mcp")]
        core.registry.load_full().upstreams.close().await;
        core.spool.close().await;
        if let Some(state) = &core.state {
            state.close().await;
        }
    }
}
