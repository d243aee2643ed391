//! What all the calls of one router share.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arc_swap::{ArcSwap, ArcSwapOption};
use hmac::{Hmac, KeyInit, Mac};
use reach_journal::Journal;
use reach_schemas::ids::new_id;
use reach_schemas::{Code, Event, EventKind, Json, Outcome, Status, Timestamp};
use serde::Serialize;
use sha2::Sha256;
use tokio::sync::{OnceCell, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::Settings;
use crate::alerts::Alerts;
use crate::events::Spool;
use crate::guards::{Throttle, Traces};
use crate::otel::Exporter;
use crate::pipeline::{Ending, Stored, unknown_outcome};
use crate::registry::Registry;
use crate::state::{self, CallRow, Mark, Move, Phase, State, StateError};

/// The scope of the marks that name disabled tools.
pub(crate) const DISABLED: &str = "disabled";
const SIGNING: &str = "signing";
const FIRST_LOOK: Duration = Duration::from_millis(4);
const SLOWEST_LOOK: Duration = Duration::from_millis(250);

/// An event that is spooled, and still in its call's row.
#[derive(Clone)]
pub(crate) struct Unsynced {
    action_id: String,
    stored_at: i64,
    journal: Arc<Journal>,
}

/// Says whether the API key with this id still works.
pub(crate) type KeyCheck = Box<dyn Fn(&str) -> bool + Send + Sync>;

pub(crate) struct Core {
    pub(crate) settings: Settings,
    pub(crate) registry: ArcSwap<Registry>,
    /// Why the last edit is not in force.
    pub(crate) config_error: ArcSwapOption<String>,
    pub(crate) disabled: ArcSwap<BTreeMap<String, String>>,
    pub(crate) changes: watch::Sender<u64>,
    pub(crate) spool: Spool,
    pub(crate) exporter: Option<Exporter>,
    pub(crate) state: Option<State>,
    pub(crate) throttle: Throttle,
    pub(crate) traces: Traces,
    pub(crate) on_erasure: parking_lot::Mutex<Vec<Box<dyn Fn() + Send + Sync>>>,
    pub(crate) alerts: Alerts,
    pub(crate) callback_url: Option<String>,
    pub(crate) signing_key: OnceCell<String>,
    pub(crate) key_check: OnceLock<KeyCheck>,
    pub(crate) accepted: crate::control::definitions::Accepted,
    pub(crate) unsynced: parking_lot::Mutex<Vec<Unsynced>>,
    /// Outcomes so far, in the order of `Code::ALL`.
    pub(crate) outcomes: [AtomicU64; Code::ALL.len()],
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
    pub(crate) fn check_open(&self) -> Result<(), Ending> {
        if self.tasks.is_closed() {
            return Err(Ending::unavailable("the router is shutting down"));
        }
        self.check_room()
    }

    pub(crate) fn check_room(&self) -> Result<(), Ending> {
        let unrecordable = |error| Ending::unavailable(format!("the call could not be recorded: {error}"));
        self.spool.check_room().map_err(unrecordable)
    }

    pub(crate) fn is_disabled(&self, tool: &str) -> bool {
        self.disabled.load().contains_key(tool)
    }

    /// Says that the tools which some caller can reach may have changed.
    pub(crate) fn announce_change(&self) {
        self.changes.send_modify(|count| *count += 1);
    }

    pub(crate) fn count(&self, code: Code) {
        if let Some(count) = self.outcomes.get(code as usize) {
            count.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Spools an event that is already redacted.
    pub(crate) fn emit(&self, event: &Event) -> Arc<Journal> {
        if let Some(exporter) = &self.exporter {
            exporter.send(event);
        }
        self.spool.append(event)
    }

    /// Spools an event that its call's row also holds, since `stored_at`.
    pub(crate) fn emit_kept(&self, event: &Event, action_id: String, stored_at: i64) {
        let journal = self.emit(event);
        self.unsynced.lock().push(Unsynced { action_id, stored_at, journal });
    }

    /// Syncs the events that rows hold, and drops them from those rows.
    pub(crate) async fn confirm_events(&self) -> Result<(), StateError> {
        let waiting = self.unsynced.lock().clone();
        for same_journal in waiting.chunk_by(|left, right| Arc::ptr_eq(&left.journal, &right.journal)) {
            let Some(first) = same_journal.first() else { continue };
            first.journal.sync().await.map_err(|error| StateError::Failed(error.to_string()))?;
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
        while self.spool.check_room().is_ok() {
            let lost = self.state()?.take_lost_events(age).await?;
            if lost.is_empty() {
                break;
            }
            lost.into_iter()
                .for_each(|(action_id, stored_at, event)| self.emit_kept(&event, action_id, stored_at));
            self.confirm_events().await?;
        }
        Ok(())
    }

    pub(crate) fn record(&self, mut event: Event) {
        (event.source_id, event.seq, event.receipt) = (None, None, None);
        event.time.get_or_insert_with(Timestamp::now);
        self.registry.load().redactor.event(&mut event);
        event.cut_to_limits();
        self.emit(&event);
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

    /// Reads a row again while `waits` holds, for at most `patience`. Another replica may be the one to change it.
    pub(crate) async fn watch(
        &self,
        mut row: CallRow,
        patience: Duration,
        waits: impl Fn(&CallRow) -> bool,
    ) -> Result<Option<CallRow>, StateError> {
        let (began, mut pause) = (Instant::now(), FIRST_LOOK);
        while waits(&row) && began.elapsed() < patience && !self.stop.is_cancelled() {
            tokio::time::sleep(pause).await;
            pause = SLOWEST_LOOK.min(pause * 2);
            let Some(fresh) = self.state()?.call_by_id(&row.action_id).await? else { return Ok(None) };
            row = fresh;
        }
        Ok(Some(row))
    }

    pub(crate) async fn outcome(&self, action_id: &str) -> Result<Option<Outcome>, StateError> {
        self.state()?.call_by_id(action_id).await?.map(|row| outcome_of(self.state()?, &row)).transpose()
    }

    /// A row's outcome, for its caller. A read is not kept once it has been collected.
    pub(crate) async fn collect(&self, row: &CallRow) -> Result<Outcome, StateError> {
        if row.phase == Phase::Done && Stored::of(row)?.is_some_and(|stored| stored.keyless && stored.is_read)
        {
            self.free(row).await?;
        }
        outcome_of(self.state()?, row)
    }

    pub(crate) async fn free(&self, row: &CallRow) -> Result<bool, StateError> {
        self.state()?.advance(Move::new(&row.action_id, &[Phase::Done], Phase::Freed, row.due_at)).await
    }
}

fn outcome_of(state: &State, row: &CallRow) -> Result<Outcome, StateError> {
    let (status, code, message) = match (Stored::of(row)?, row.phase) {
        (None, _) => {
            let message = "A call was made with that idempotency_key, and its record has been erased.";
            (Status::Error, Code::IdempotencyConflict, message.into())
        }
        (_, Phase::Running) if row.due_at > state::now_ms() => {
            (Status::Pending, Code::Ok, "The call is still running. Ask again with the same key.".into())
        }
        (_, Phase::Running) => (Status::Error, Code::OutcomeUnknown, unknown_outcome(ROUTER_DIED)),
        _ => return state.outcome_of(row),
    };
    let trace_id = Stored::of(row)?.and_then(|mut stored| stored.take_event()).map(|event| event.trace_id);
    let (action_id, trace_id) = (row.action_id.clone(), trace_id.unwrap_or_default());
    Ok(Outcome { status, code, message, action_id, trace_id, ..Outcome::default() })
}

pub(crate) const ROUTER_DIED: &str = "the router stopped while the tool was running";
