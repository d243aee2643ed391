//! Idempotency. Of all the calls that bring one key, on any replica, one claims it; the others get its outcome.

use std::sync::Arc;
use std::time::Duration;

use reach_schemas::Code;
use reach_schemas::ids::digest;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::call::{Call, CallIdentity, Hold};
use super::decide::Permit;
use super::ending::Ending;
use super::guard::{limits_of, note_limits, too_many};
use super::notes::Notes;
use super::outcomes::{collect, free, watch};
use super::stored::Stored;
use crate::core::Core;
use crate::state::{self, CallRow, Mark, Move, NewCall, Phase, State, StateError};

/// A running call whose router has not been heard from for this long has an unknown outcome.
pub(crate) const LEASE: Duration = Duration::from_secs(4);
const LEASE_RENEWAL_PERIOD: Duration = Duration::from_secs(1);
/// How long after its end a keyless write is still taken to be the one that its conversation sends again.
const JOIN_FINISHED_FOR: Duration = Duration::from_secs(10 * 60);
/// A key is tried again only when its holder has just given it up.
const MAX_TRIES: usize = 200;

/// A permit whose call is no repeat of another.
pub(super) struct Claim<'call> {
    pub(super) permit: Permit<'call>,
    /// The idempotency key that the upstream is told, the same on every attempt. A plain read has none.
    pub(super) upstream_key: Option<String>,
}

/// The right to run the call in a row, renewed until it is dropped.
pub(super) struct Lease {
    args_hash: String,
    _renewal: AbortOnDropHandle<()>,
}

impl Lease {
    pub(super) fn hold(core: &Arc<Core>, action_id: &str, args_hash: String) -> Self {
        let (core, renewed) = (core.clone(), action_id.to_owned());
        let renewal = tokio::spawn(async move {
            while let Some(state) = &core.state {
                tokio::time::sleep(LEASE_RENEWAL_PERIOD).await;
                let renewal = Move::new(&renewed, &[Phase::Running], Phase::Running, state::after(LEASE));
                state.advance(renewal).await.ok();
            }
        });
        Self { args_hash, _renewal: AbortOnDropHandle::new(renewal) }
    }
}

/// A plain read claims nothing. One that may outlive its request needs a row as a write does.
pub(super) async fn claim<'call>(
    call: &Call,
    notes: &mut Notes,
    hold: &mut Hold,
    permit: Permit<'call>,
) -> Result<Claim<'call>, Ending> {
    call.core.check_open()?;
    let is_plain_read = permit.is_read() && permit.approvers.is_none() && !permit.bound.tool.finishes_later();
    if is_plain_read && hold.lease.is_none() {
        return Ok(Claim { permit, upstream_key: None });
    }
    let CallIdentity { agent, user, idempotency_key, action_id, .. } = &call.identity;
    let given_key =
        idempotency_key.as_ref().map(|key| digest(&["key", agent, user.as_deref().unwrap_or_default(), key]));
    let args_hash = args_hash(notes, &permit);
    match &hold.lease {
        Some(lease) if lease.args_hash == args_hash => {}
        Some(_) => {
            let message =
                "The policies now give this call other arguments than those approved. Send it again.";
            return Err(Ending::refused(Code::PolicyDenied, message));
        }
        None if given_key.is_none() && !permit.is_read() && !call.options.keyless => {
            return Err(Ending::invalid(format!(
                "{} changes things, so it needs an idempotency_key: new for each intended change, and the same \
                 when a call is sent again.",
                notes.tool_name
            )));
        }
        None => {
            Box::pin(insert_row(call, notes, &mut hold.stored, &permit, given_key.as_deref(), &args_hash))
                .await?;
            hold.lease = Some(Lease::hold(&call.core, action_id, args_hash));
        }
    }
    Ok(Claim { permit, upstream_key: Some(given_key.unwrap_or_else(|| action_id.clone())) })
}

/// Fails with the first call's outcome if another holds the key.
async fn insert_row(
    call: &Call,
    notes: &mut Notes,
    stored: &mut Stored,
    permit: &Permit<'_>,
    given_key: Option<&str>,
    args_hash: &str,
) -> Result<(), Ending> {
    let (identity, state) = (&call.identity, call.core.state()?);
    let made_up_key =
        || digest(&["same", &identity.agent, identity.user.as_deref().unwrap_or_default(), args_hash]);
    let key_hash = given_key.map_or_else(made_up_key, Into::into);
    let user_hash = identity.user.as_deref().map(|user| digest(&[user])).unwrap_or_default();
    (stored.agent, stored.user) = (identity.agent.clone(), identity.user.clone());
    (stored.keyless, stored.trace_inferred) = (given_key.is_none(), call.options.trace_inferred);
    if stored.keyless && identity.trace_key.is_some() {
        stored.made_in = digest(&[identity.session_id.as_ref().unwrap_or(&identity.trace_id)]);
    }

    if call.options.keyless && given_key.is_some() && state.call_by_key(&key_hash).await?.is_none() {
        for row in state.calls_waiting(args_hash, &user_hash).await? {
            if Stored::of(&row)?.is_some_and(|first| first.agent == identity.agent) {
                join(call, notes, row, Duration::ZERO).await?;
            }
        }
    }
    // A flood of calls over a rate must cost no write. One whose key is taken is a replay, and is not limited.
    let mut limits = limits_of(call, permit);
    if !call.core.throttle.has_room(&mut limits, call.began) && state.call_by_key(&key_hash).await?.is_none()
    {
        note_limits(notes, permit.bound, &limits);
        return Err(too_many(&limits));
    }
    for _ in 0..MAX_TRIES {
        let new = NewCall {
            key_hash: key_hash.clone(),
            action_id: identity.action_id.clone(),
            args_hash: args_hash.into(),
            user_hash: user_hash.clone(),
            trace_hash: digest(&[&identity.trace_id]),
            due_at: state::after(LEASE),
            call: stored.text_with_event(call, notes),
        };
        if state.claim(new).await? {
            return Ok(());
        }
        let holder = state.call_by_key(&key_hash).await?;
        let namesake = match &holder {
            Some(row) => row.action_id == identity.action_id,
            None => state.call_by_id(&identity.action_id).await?.is_some(),
        };
        // Two replicas were given one action id at the same moment, and this call lost.
        notes.own_action_id =
            notes.own_action_id.take().or_else(|| namesake.then(reach_schemas::ids::new_id));
        match holder {
            Some(row) if row.args_hash != args_hash => {
                let message = "That idempotency_key was used for a call with another tool or other arguments. \
                               Use a new key for a new change.";
                return Err(Ending::refused(Code::IdempotencyConflict, message));
            }
            Some(row) if is_new_write(&call.core, state, stored, &row).await? => free(state, &row).await?,
            Some(row) => join(call, notes, row, permit.timeout + LEASE).await?,
            None if namesake => return Err(Ending::unavailable("another call has just taken its action_id")),
            None => {}
        }
        if namesake {
            break;
        }
    }
    Err(Ending::unavailable("other calls are competing for this key"))
}

/// Whether a keyless write is another change than the finished one in this row, whose reply was never delivered.
async fn is_new_write(
    core: &Core,
    state: &State,
    stored: &Stored,
    row: &CallRow,
) -> Result<bool, StateError> {
    let Some(first) = Stored::of(row)?.filter(|_| stored.keyless && !stored.is_read) else {
        return Ok(false);
    };
    let (is_own, scope) = (first.made_in == stored.made_in, format!("joined {}", row.action_id));
    if row.phase != Phase::Done {
        // A conversation that was told of the call may come back for its result.
        if !is_own {
            let due_at = state::after(core.settings.guards.keep_keys.0);
            state.mark(Mark { due_at, ..Mark::lasting(&scope, &stored.made_in) }).await?;
        }
        return Ok(false);
    }
    let is_recent = state::now_ms() - first.finished_at < state::millis(JOIN_FINISHED_FOR);
    Ok(!(is_recent && (is_own || state.marks(&scope).await?.contains_key(&stored.made_in))))
}

/// Ends this call with the holder's outcome, or returns if the holder gives the key up without running.
async fn join(call: &Call, notes: &mut Notes, row: CallRow, timeout: Duration) -> Result<(), Ending> {
    let is_running = |row: &CallRow| row.phase == Phase::Running && row.due_at > state::now_ms();
    let ended = watch(&call.core, row, timeout, is_running).await?;
    let Some(row) = ended.filter(|row| row.phase != Phase::Freed) else { return Ok(()) };
    let outcome = collect(call.core.state()?, &row).await?;
    notes.replay_of = Some(row.action_id);
    Err(Ending::Replay(Box::new(outcome)))
}

fn args_hash(notes: &Notes, permit: &Permit<'_>) -> String {
    let mut args = Value::Object(permit.args.clone());
    args.sort_all_objects();
    digest(&[&notes.tool_name, notes.operation.as_deref().unwrap_or_default(), &args.to_string()])
}
