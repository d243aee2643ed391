//! One call on its way through the stages, and the event that it is filling in.

use std::sync::Arc;

use reach_analysis::loops;
use reach_connectors::TraceContext;
use reach_schemas::event::{Attempt, Handling};
use reach_schemas::ids::new_id;
use reach_schemas::{Action, Encoded, Event, EventKind, Timestamp};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{Claim, Ending, Stored};
use crate::core::Core;
use crate::registry::{Entry, Registry};
use crate::settings::AlertKind;
use crate::state::{CallRow, StateError};
use crate::{Approver, CallOptions, Caller};

pub(crate) struct Call {
    pub(crate) core: Arc<Core>,
    /// The tools and policies of the moment when the call began. A reload does not reach it.
    pub(crate) registry: Arc<Registry>,
    pub(crate) event: Event,
    pub(crate) entry: Option<Arc<Entry>>,
    /// What a later router would need to finish this call.
    pub(crate) stored: Stored,
    /// Set while this call owns a row of the state store.
    pub(crate) claim: Option<Claim>,
    /// Set when the call runs again after their approval.
    pub(crate) approver: Option<Approver>,
    pub(crate) alerts: Vec<AlertKind>,
    pub(super) options: CallOptions,
    pub(super) handling: Handling,
    pub(super) attempts: Vec<Attempt>,
    /// The trace whose loop detector sees this call. A call in a trace of its own cannot be part of a loop.
    pub(super) trace_key: Option<u64>,
    pub(super) fingerprint: Option<loops::Call>,
    pub(super) depth: u32,
    /// The spool was full when the call came, so it leaves no event. Once a call is let in, all its events follow.
    pub(super) is_unrecorded: bool,
    /// Set once the tool may have been called.
    pub(super) has_started: bool,
    pub(super) began: Instant,
    pub(super) hang_up: CancellationToken,
    /// A shutdown waits for the call while this lives.
    _running: TaskTrackerToken,
}

impl Call {
    fn new(core: &Arc<Core>, event: Event, options: CallOptions) -> Self {
        Self {
            core: core.clone(),
            registry: core.registry.load_full(),
            event,
            entry: None,
            stored: Stored::default(),
            claim: None,
            approver: None,
            alerts: Vec::new(),
            hang_up: options.cancel.as_ref().map(CancellationToken::child_token).unwrap_or_default(),
            options,
            handling: Handling::default(),
            attempts: Vec::new(),
            trace_key: None,
            fingerprint: None,
            depth: 0,
            is_unrecorded: false,
            has_started: false,
            began: Instant::now(),
            _running: core.tasks.token(),
        }
    }

    /// Moves what the action says of its circumstances into the event. Empty text counts as nothing.
    pub(super) fn begin(
        core: &Arc<Core>,
        caller: &Caller,
        action: &mut Action,
        mut options: CallOptions,
    ) -> Self {
        let given = |text: Option<String>| text.filter(|text| !text.is_empty());
        let trace_id = given(action.trace_id.take())
            .or_else(|| options.trace_context.as_ref().map(TraceContext::trace_id));
        let session_id = given(action.session_id.take());
        let trace_key = trace_id.as_ref().or(session_id.as_ref()).map(crate::guards::key_of);
        let event = Event {
            time: Some(Timestamp::now()),
            agent_id: Some(caller.agent.clone()),
            user_id: given(action.actor.as_mut().and_then(|actor| actor.delegated_by.take())),
            scene: given(action.scene.take()),
            session_id,
            action_id: given(action.action_id.take()),
            parent_id: given(action.parent_id.take()),
            idempotency_key: given(action.idempotency_key.take()),
            model_output: action.model_output.take(),
            tokens: action.tokens.as_ref().map(Encoded::new),
            warnings: std::mem::take(&mut options.warnings),
            ..Event::new(
                trace_id.unwrap_or_else(new_id),
                given(action.tool.clone()).unwrap_or("(intent)".into()),
            )
        };
        Self { trace_key, ..Self::new(core, event, options) }
    }

    /// Takes up a call from its row, in this process or another. `None` if it is finished or erased.
    pub(crate) fn revive(core: &Arc<Core>, row: &CallRow) -> Result<Option<Self>, StateError> {
        let Some(mut stored) = Stored::of(row)? else { return Ok(None) };
        let Some(mut event) = stored.take_event() else { return Ok(None) };
        let handling = event.handling.take().and_then(|handling| handling.decode()).unwrap_or_default();
        let attempts = event.attempts.take().and_then(|attempts| attempts.decode()).unwrap_or_default();
        (event.status, event.code, event.error, event.duration_ms, event.output_snapshot) =
            Default::default();
        // The stored event is redacted, and these must be exact.
        (event.action_id, event.agent_id) = (Some(row.action_id.clone()), Some(stored.agent.clone()));
        event.user_id.clone_from(&stored.user);
        let options = CallOptions { trace_inferred: stored.trace_inferred, ..CallOptions::default() };
        let mut call = Self { stored, handling, attempts, ..Self::new(core, event, options) };
        call.entry = call.registry.find(&call.event.tool, call.handling.version.as_deref(), 0).ok().cloned();
        Ok(Some(call))
    }

    pub(crate) fn action_id(&self) -> &str {
        self.event.action_id.as_deref().unwrap_or_default()
    }

    pub(crate) fn agent_id(&self) -> &str {
        self.event.agent_id.as_deref().unwrap_or_default()
    }

    /// Completes an event with what the stages noted, and makes it fit to store.
    fn seal(&self, event: &mut Event) {
        event.attempts = (!self.attempts.is_empty()).then(|| Encoded::new(&self.attempts));
        event.handling = (self.handling != Handling::default()).then(|| Encoded::new(&self.handling));
        self.redact(event);
        event.cut_to_limits();
    }

    /// The event as it stands, redacted.
    pub(crate) fn snapshot(&self, kind: EventKind) -> Event {
        let mut event = Event { kind, ..self.event.clone() };
        self.seal(&mut event);
        event
    }

    /// Spools the event. Nothing may use the call after that.
    pub(super) fn record(&mut self) {
        let mut event = std::mem::take(&mut self.event);
        self.seal(&mut event);
        self.core.emit(&event);
        self.raise_alerts(&event);
    }

    pub(super) fn raise_alerts(&self, event: &Event) {
        for kind in &self.alerts {
            self.core.alerts.raise(*kind, event);
        }
    }

    /// Refuses a new call whose events the spool has no room for.
    pub(super) fn admit(&mut self) -> Result<(), Ending> {
        if self.claim.is_some() {
            return Ok(());
        }
        self.core.check_room().inspect_err(|_| {
            self.is_unrecorded = true;
            self.event.action_id = Some(new_id());
        })
    }
}
