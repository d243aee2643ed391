//! The `call` column: what any router needs to finish a call that another began.

use reach_schemas::approval::ApprovalRequest;
use reach_schemas::event::Handling;
use reach_schemas::{Action, Decision, Encoded, Event, EventKind, Json, Object};
use serde::{Deserialize, Serialize};

use super::call::Call;
use super::notes::Notes;
use crate::caller::Caller;
use crate::shape::Shape;
use crate::state::{CallRow, Sealed, Spend, State, StateError, now_ms};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Stored {
    pub(crate) agent: String,
    pub(crate) user: Option<String>,
    /// The router made up the key, so it is given up once the outcome has reached the caller.
    pub(crate) keyless: bool,
    /// For a keyless write, the session or trace whose identical calls may join it once it has finished.
    pub(crate) made_in: String,
    /// When it finished.
    pub(crate) finished_at: i64,
    pub(crate) is_read: bool,
    pub(crate) trace_inferred: bool,
    pub(crate) shape: Shape,
    /// What the call took from budgets, to give back if it never runs.
    pub(crate) spends: Vec<Spend>,
    /// The scope in which its success unlocks other tools.
    pub(crate) conversation: Option<String>,
    /// The event so far, redacted. A finished call has none.
    pub(crate) event: Option<Json>,
    pub(crate) awaiting: Option<Sealed<Awaiting>>,
    pub(crate) poll_args: Option<Sealed<Object>>,
    /// When pending work is reported as stuck; `None` once it has been.
    pub(crate) stuck_at: Option<i64>,
}

/// A call that waits for an approver. It is not redacted, since exactly this will run.
#[derive(Serialize, Deserialize)]
pub(crate) struct Awaiting {
    pub(crate) request: ApprovalRequest,
    pub(crate) caller: Caller,
    pub(crate) action: Action,
    /// The API key that it came with.
    #[serde(default)]
    pub(crate) key_id: Option<String>,
    /// Whether a policy keeps its approval from covering other calls.
    #[serde(default)]
    pub(crate) forbids_extension: bool,
}

impl Awaiting {
    /// `None` if the call waits for no approver, or its arguments cannot be decrypted.
    pub(crate) fn of(row: &CallRow, state: &State) -> Result<Option<Self>, StateError> {
        Ok(Stored::of(row)?.and_then(|stored| stored.awaiting?.open(&row.action_id, &state.cipher)))
    }
}

/// Encrypts some of the rows that the first release left in clear, and says whether more are waiting.
pub(crate) async fn seal_old_rows(state: &State) -> Result<bool, StateError> {
    let reseal = |row: &CallRow| {
        let Ok(Some(mut stored)) = Stored::of(row) else { return Ok(row.call.clone()) };
        stored.awaiting.iter_mut().try_for_each(|awaiting| awaiting.reseal(&row.action_id, &state.cipher))?;
        stored.poll_args.iter_mut().try_for_each(|args| args.reseal(&row.action_id, &state.cipher))?;
        Ok(Json::of(&stored).get().into())
    };
    state.seal_old_rows(reseal).await
}

/// Leaves old calls that nobody has settled with who called what, and without their arguments.
pub(crate) async fn expire_payloads(state: &State) -> Result<(), StateError> {
    let without_payload = |mut event: Event| Event {
        decision: Some(Encoded::new(&Decision {
            effect: event.effect(),
            policy: event.policy(),
            ..Decision::default()
        })),
        input_snapshot: None,
        model_output: None,
        attempts: None,
        handling: event
            .handling
            .take()
            .and_then(|handling| handling.decode())
            .map(|handling| Encoded::new(&Handling { version: handling.version, ..Handling::default() })),
        warnings: Vec::new(),
        extra: Default::default(),
        ..event
    };
    let strip = |row: &CallRow| {
        let mut stored = Stored::of(row)?.unwrap_or_default();
        stored.event = stored.take_event().map(|event| Json::of(&without_payload(event)));
        Ok(Json::of(&stored).get().into())
    };
    state.expire_payloads(strip).await
}

impl Stored {
    /// `None` if the row was erased.
    pub(crate) fn of(row: &CallRow) -> Result<Option<Self>, StateError> {
        Ok((!row.call.is_empty()).then(|| serde_json::from_str(&row.call)).transpose()?)
    }

    pub(crate) fn take_event(&mut self) -> Option<Event> {
        Event::parse(self.event.take()?.get()).ok()
    }

    /// The `call` column of a call that is not finished.
    pub(super) fn text_with_event(&mut self, call: &Call, notes: &Notes) -> String {
        self.event = Some(Json::of(&notes.to_event(call, EventKind::Call)));
        Json::of(self).get().into()
    }

    pub(crate) fn is_owned_by(&self, caller: &Caller) -> bool {
        self.agent == caller.agent && caller.covers(self.user.as_deref().unwrap_or_default())
    }

    /// The little that a finished call keeps.
    pub(super) fn finished(&self) -> Self {
        Self {
            agent: self.agent.clone(),
            user: self.user.clone(),
            keyless: self.keyless,
            made_in: self.made_in.clone(),
            finished_at: now_ms(),
            is_read: self.is_read,
            ..Self::default()
        }
    }
}
