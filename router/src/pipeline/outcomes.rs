//! The outcome that a row stands for, now or after a wait.

use std::time::Duration;

use backon::BackoffBuilder;
use reach_connectors::endless_backoff;
use reach_schemas::{Code, Outcome, Status};
use tokio::time::Instant;

use super::ending::unknown_outcome;
use super::stored::Stored;
use crate::caller::Caller;
use crate::core::Core;
use crate::state::{self, CallRow, Move, Phase, State, StateError};

pub(crate) const ROUTER_DIED: &str = "the router stopped while the tool was running";
const FIRST_POLL_PAUSE: Duration = Duration::from_millis(4);
const LONGEST_POLL_PAUSE: Duration = Duration::from_millis(250);

/// Where one of this caller's calls stands, after waiting up to `timeout` for it to end.
pub(crate) async fn wait(
    core: &Core,
    caller: &Caller,
    action_id: &str,
    timeout: Duration,
) -> Result<Option<Outcome>, StateError> {
    let Some(state) = &core.state else { return Ok(None) };
    let Some(row) = state.call_by_id(action_id).await? else { return Ok(None) };
    if !Stored::of(&row)?.is_some_and(|stored| stored.is_owned_by(caller)) {
        return Ok(None);
    }
    let is_pending = |row: &CallRow| matches!(row.phase, Phase::Awaiting | Phase::Running | Phase::Pending);
    match watch(core, row, timeout, is_pending).await? {
        Some(row) => collect(state, &row).await.map(Some),
        None => Ok(None),
    }
}

/// Reads a row again while `waits` holds, for at most `timeout`. Another replica may be the one to change it.
pub(super) async fn watch(
    core: &Core,
    mut row: CallRow,
    timeout: Duration,
    waits: impl Fn(&CallRow) -> bool,
) -> Result<Option<CallRow>, StateError> {
    let (began, mut pauses) = (Instant::now(), endless_backoff(FIRST_POLL_PAUSE, LONGEST_POLL_PAUSE).build());
    while waits(&row) && began.elapsed() < timeout && !core.stop.is_cancelled() {
        tokio::time::sleep(pauses.next().unwrap_or(LONGEST_POLL_PAUSE)).await;
        let Some(fresh) = core.state()?.call_by_id(&row.action_id).await? else { return Ok(None) };
        row = fresh;
    }
    Ok(Some(row))
}

pub(super) async fn outcome_by_id(core: &Core, action_id: &str) -> Result<Option<Outcome>, StateError> {
    let state = core.state()?;
    state.call_by_id(action_id).await?.map(|row| outcome_of(state, &row)).transpose()
}

/// A row's outcome, for its caller. A read is not kept once it has been collected.
pub(super) async fn collect(state: &State, row: &CallRow) -> Result<Outcome, StateError> {
    if row.phase == Phase::Done && Stored::of(row)?.is_some_and(|stored| stored.keyless && stored.is_read) {
        free(state, row).await?;
    }
    outcome_of(state, row)
}

/// Has a finished call give up its key.
pub(crate) async fn free(state: &State, row: &CallRow) -> Result<(), StateError> {
    state.advance(Move::new(&row.action_id, &[Phase::Done], Phase::Freed, row.due_at)).await.map(drop)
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
