//! What all the calls of one router share.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::Duration;

use arc_swap::{ArcSwap, ArcSwapOption};
use hmac::{Hmac, KeyInit, Mac};
use reach_schemas::ids::new_id;
use reach_schemas::{Event, EventKind, Json, Timestamp};
use serde::Serialize;
use sha2::Sha256;
use tokio::sync::{OnceCell, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::alerts::Alerts;
use crate::error::{ControlError, NotReady};
use crate::events::{Appended, EventLog};
use crate::guards::{Throttle, Traces};
use crate::metrics::Metrics;
use crate::otel::Exporter;
use crate::registry::Registry;
use crate::settings::Settings;
use crate::state::{CallRow, Mark, State, StateError};

/// The scope of the marks that name disabled tools.
pub(crate) const DISABLED: &str = "disabled";
const SIGNING: &str = "signing";

/// An event that is spooled, and still in its call's row.
#[derive(Clone)]
pub(crate) struct Unsynced {
    action_id: String,
    stored_at: i64,
    appended: Appended,
}

/// The definitions of one connector's tools, by their names there.
pub(crate) type Definitions = BTreeMap<String, serde_json::Value>;

/// Says whether the API key with this id still works.
pub(crate) type KeyCheck = Box<dyn Fn(&str) -> bool + Send + Sync>;

pub(crate) struct Core {
    pub(crate) settings: Settings,
    pub(crate) registry: ArcSwap<Registry>,
    /// Why the last edit is not in force.
    pub(crate) config_error: ArcSwapOption<String>,
    pub(crate) disabled: ArcSwap<BTreeMap<String, String>>,
    pub(crate) changes: watch::Sender<u64>,
    pub(crate) events: EventLog,
    pub(crate) exporter: Option<Exporter>,
    pub(crate) state: Option<State>,
    pub(crate) throttle: Throttle,
    pub(crate) traces: Traces,
    pub(crate) on_erasure: parking_lot::Mutex<Vec<Box<dyn Fn() + Send + Sync>>>,
    pub(crate) alerts: Alerts,
    pub(crate) callback_url: Option<String>,
    pub(crate) signing_key: OnceCell<String>,
    pub(crate) key_check: OnceLock<KeyCheck>,
    /// The accepted definitions, by connector: a copy of the state store's, or with no store all that there is.
    pub(crate) accepted: tokio::sync::Mutex<BTreeMap<String, Definitions>>,
    pub(crate) unsynced: parking_lot::Mutex<Vec<Unsynced>>,
    pub(crate) metrics: Metrics,
    pub(crate) tasks: TaskTracker,
    pub(crate) stop: CancellationToken,
    /// Ends the streams on which clients wait for news. It comes before `stop`, or with it.
    pub(crate) closing: CancellationToken,
}

impl Core {
    pub(crate) fn state(&self) -> Result<&State, StateError> {
        self.state.as_ref().ok_or(StateError::Missing)
    }

    /// Fails when a new call could not be seen through and recorded.
    pub(crate) fn check_open(&self) -> Result<(), NotReady> {
        if self.tasks.is_closed() { Err(NotReady::ShuttingDown) } else { self.check_room() }
    }

    pub(crate) fn check_room(&self) -> Result<(), NotReady> {
        self.events.check_room().map_err(|error| NotReady::Unrecordable(error.to_string()))
    }

    pub(crate) fn is_disabled(&self, tool: &str) -> bool {
        self.disabled.load().contains_key(tool)
    }

    /// Says that the tools which some caller can reach may have changed.
    pub(crate) fn announce_change(&self) {
        self.changes.send_modify(|count| *count += 1);
    }

    /// Spools an event that is already redacted.
    pub(crate) fn emit(&self, event: Event) -> Appended {
        if let Some(exporter) = &self.exporter {
            exporter.send(&event);
        }
        self.events.append(event)
    }

    /// Spools an event that its call's row also holds, since `stored_at`.
    pub(crate) fn emit_kept(&self, event: Event, action_id: String, stored_at: i64) {
        let appended = self.emit(event);
        self.unsynced.lock().push(Unsynced { action_id, stored_at, appended });
    }

    /// Syncs the events that rows hold, and drops them from those rows.
    pub(crate) async fn confirm_events(&self) -> Result<(), StateError> {
        let waiting = self.unsynced.lock().clone();
        for event in &waiting {
            // Only the first has to wait for the disk.
            event.appended.sync().await.map_err(|error| StateError::Failed(error.to_string()))?;
        }
        let mut events: Vec<_> =
            waiting.iter().map(|event| (event.action_id.as_str(), event.stored_at)).collect();
        self.state()?.confirm_events(&mut events).await?;
        let is_confirmed =
            |event: &Unsynced| events.binary_search(&(&event.action_id, event.stored_at)).is_ok();
        self.unsynced.lock().retain(|event| !is_confirmed(event));
        Ok(())
    }

    /// Spools the events that rows have held for longer than `age`, whose routers must have died.
    pub(crate) async fn resend_lost_events(&self, age: Duration) -> Result<(), StateError> {
        while self.events.check_room().is_ok() {
            let lost = self.state()?.take_lost_events(age).await?;
            if lost.is_empty() {
                break;
            }
            lost.into_iter()
                .for_each(|(action_id, stored_at, event)| self.emit_kept(event, action_id, stored_at));
            self.confirm_events().await?;
        }
        Ok(())
    }

    pub(crate) fn record(&self, mut event: Event) {
        (event.source_id, event.seq, event.receipt) = (None, None, None);
        event.time.get_or_insert_with(Timestamp::now);
        self.registry.load().redactor.event(&mut event);
        event.cut_to_limits();
        self.emit(event);
    }

    pub(crate) fn record_admin(
        &self,
        operation: &str,
        by: Option<&str>,
        what: &impl Serialize,
        error: Option<String>,
    ) {
        self.record(Event {
            kind: EventKind::Admin,
            agent_id: by.map(Into::into),
            input_snapshot: Some(Json::of(what)),
            error,
            ..Event::new(format!("admin:{}", new_id()), operation)
        });
    }

    pub(crate) async fn grants(
        &self,
        conversation: Option<String>,
    ) -> Result<BTreeMap<String, String>, StateError> {
        match conversation {
            Some(scope) => self.state()?.marks(&scope).await,
            None => Ok(BTreeMap::new()),
        }
    }

    pub(crate) async fn refresh_disabled(&self) -> Result<(), StateError> {
        let known = self.disabled.load_full();
        let stored = self.state()?.marks(DISABLED).await?;
        if stored != *known {
            // A change made here during the read is newer than what was read.
            self.disabled.compare_and_swap(&known, stored.into());
            self.announce_change();
        }
        Ok(())
    }

    /// The key is made once and kept in the state store, so every replica accepts every token.
    pub(crate) async fn callback_signature(&self, action_id: &str) -> Result<Hmac<Sha256>, StateError> {
        let make = || async {
            let value = new_id() + &new_id();
            self.state()?.mark(Mark { value: &value, ..Mark::lasting(SIGNING, "callbacks") }).await?;
            self.state()?.marks(SIGNING).await?.remove("callbacks").ok_or(StateError::Missing)
        };
        let key = self.signing_key.get_or_try_init(make).await?;
        let signature =
            Hmac::new_from_slice(key.as_bytes()).map_err(|error| StateError::Failed(error.to_string()))?;
        Ok(signature.chain_update(action_id))
    }

    pub(crate) async fn callback_token(&self, action_id: &str) -> Result<String, StateError> {
        Ok(hex::encode(self.callback_signature(action_id).await?.finalize().into_bytes()))
    }

    pub(crate) async fn row(&self, action_id: &str) -> Result<CallRow, ControlError> {
        self.state()?.call_by_id(action_id).await?.ok_or_else(|| ControlError::no_call(action_id))
    }
}
