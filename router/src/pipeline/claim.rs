//! Idempotency. Of all the calls that bring one key, on any replica, one claims it; the others get its outcome.

use std::sync::Arc;
use std::time::Duration;

use reach_schemas::ids::new_id;
use reach_schemas::{Action, Code, EventKind, Json, Risk};
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;

use super::decide::Permit;
use super::guard::too_many;
use super::{Call, Ending, Stored};
use crate::core::Core;
use crate::registry::Entry;
use crate::state::{self, CallRow, Mark, Move, NewCall, Phase, StateError, digest};

/// A running call whose router has not been heard from for this long has an unknown outcome.
pub(crate) const LEASE: Duration = Duration::from_secs(4);
const RENEWAL: Duration = Duration::from_secs(1);
/// How long after its end a keyless write is still taken to be the one that its conversation sends again.
const JOIN_FINISHED_FOR: Duration = Duration::from_secs(10 * 60);
/// A key is tried again only when its holder has just given it up.
const MAX_TRIES: usize = 200;

/// The right to run a call, renewed until it is dropped.
pub(crate) struct Claim {
    args_hash: String,
    /// What the upstream is told, the same on every attempt.
    pub(super) upstream_key: String,
    _renewal: AbortOnDropHandle<()>,
}

impl Claim {
    pub(crate) fn hold(core: &Arc<Core>, action_id: &str, args_hash: String) -> Self {
        let (core, renewed) = (core.clone(), action_id.to_owned());
        let renewal = tokio::spawn(async move {
            while let Some(state) = &core.state {
                tokio::time::sleep(RENEWAL).await;
                let renewal = Move::new(&renewed, &[Phase::Running], Phase::Running, state::after(LEASE));
                state.advance(renewal).await.ok();
            }
        });
        Self { args_hash, upstream_key: action_id.into(), _renewal: AbortOnDropHandle::new(renewal) }
    }
}

impl Call {
    /// A plain read claims nothing. One that may outlive its request needs a row as a write does.
    pub(super) async fn claim(
        &mut self,
        entry: &Entry,
        permit: &Permit,
        action: &Action,
    ) -> Result<(), Ending> {
        self.core.check_open()?;
        self.stored.is_read = entry.tool.risk() == Risk::Read;
        if self.stored.is_read
            && permit.approvers.is_none()
            && !entry.tool.finishes_later()
            && self.claim.is_none()
        {
            return Ok(());
        }
        Box::pin(self.claim_key(entry, permit, action)).await
    }

    async fn claim_key(&mut self, entry: &Entry, permit: &Permit, action: &Action) -> Result<(), Ending> {
        let args_hash = self.args_hash(permit);
        let (agent, user) = (self.agent_id().to_owned(), self.event.user_id.clone());
        let user_text = user.as_deref().unwrap_or_default();
        let given_key =
            self.event.idempotency_key.as_ref().map(|key| digest(&["key", &agent, user_text, key]));
        if let Some(claim) = &mut self.claim {
            claim.upstream_key = given_key.unwrap_or_else(|| claim.upstream_key.clone());
            let changed =
                "The policies now give this call other arguments than those approved. Send it again.";
            let is_same = claim.args_hash == args_hash;
            return is_same.then_some(()).ok_or_else(|| Ending::refused(Code::PolicyDenied, changed));
        }
        if given_key.is_none() && !self.stored.is_read && !self.options.keyless {
            return Err(Ending::invalid(format!(
                "{} changes things, so it needs an idempotency_key: new for each intended change, and the same \
                 when a call is sent again.",
                self.event.tool
            )));
        }
        let key_hash = given_key.clone().unwrap_or_else(|| digest(&["same", &agent, user_text, &args_hash]));
        let user_hash = user.as_deref().map(|user| digest(&[user])).unwrap_or_default();
        (self.stored.agent, self.stored.user) = (agent, user);
        self.stored.keyless = given_key.is_none();
        if self.stored.keyless && self.trace_key.is_some() {
            self.stored.made_in = digest(&[self.event.session_id.as_ref().unwrap_or(&self.event.trace_id)]);
        }
        self.stored.trace_inferred = self.options.trace_inferred;

        let core = self.core.clone();
        let state = core.state()?;
        if self.options.keyless && given_key.is_some() && state.call_by_key(&key_hash).await?.is_none() {
            for row in state.calls_waiting(&args_hash, &user_hash).await? {
                if Stored::of(&row)?.is_some_and(|stored| stored.agent == self.stored.agent) {
                    self.join(row, Duration::ZERO).await?;
                }
            }
        }
        // A flood of calls over a rate must cost no write. One whose key is taken is a replay, and is not limited.
        let mut limits = self.limits(entry, &permit.limits);
        if !core.throttle.has_room(&mut limits, self.began) && state.call_by_key(&key_hash).await?.is_none() {
            self.note_limits(entry, &limits);
            return Err(too_many(&limits));
        }
        for _ in 0..MAX_TRIES {
            let new = NewCall {
                key_hash: key_hash.clone(),
                action_id: self.action_id().into(),
                args_hash: args_hash.clone(),
                user_hash: user_hash.clone(),
                trace_hash: digest(&[&self.event.trace_id]),
                due_at: state::after(LEASE),
                call: self.stored_text(),
            };
            if state.claim(new).await? {
                let mut claim = Claim::hold(&core, self.action_id(), args_hash);
                claim.upstream_key = given_key.unwrap_or(claim.upstream_key);
                self.claim = Some(claim);
                return Ok(());
            }
            let holder = state.call_by_key(&key_hash).await?;
            if holder.as_ref().is_none_or(|row| row.action_id == self.action_id()) {
                // Two calls raced with one action id.
                self.event.action_id = Some(new_id());
            }
            match holder {
                Some(row) if row.args_hash != args_hash => {
                    let message = "That idempotency_key was used for a call with another tool or other arguments. \
                                   Use a new key for a new change.";
                    return Err(Ending::refused(Code::IdempotencyConflict, message));
                }
                Some(row) if self.is_new_write(&row).await? => drop(core.free(&row).await?),
                Some(row) => self.join(row, self.timeout(entry, permit, action) + LEASE).await?,
                None => {}
            }
        }
        Err(Ending::unavailable("too many calls are competing for this key"))
    }

    /// Whether a keyless write is another change than the finished one in this row, whose reply was never delivered.
    async fn is_new_write(&self, row: &CallRow) -> Result<bool, StateError> {
        if !self.stored.keyless || self.stored.is_read {
            return Ok(false);
        }
        let (state, scope) = (self.core.state()?, format!("joined {}", row.action_id));
        let Some(first) = Stored::of(row)? else { return Ok(false) };
        let is_own = first.made_in == self.stored.made_in;
        if row.phase != Phase::Done {
            // A conversation that was told of the call may come back for its result.
            if !is_own {
                let due_at = state::after(self.core.settings.guards.keep_keys.0);
                state.mark(Mark { due_at, ..Mark::lasting(&scope, &self.stored.made_in) }).await?;
            }
            return Ok(false);
        }
        let is_recent = state::now_ms() - first.finished_at < state::millis(JOIN_FINISHED_FOR);
        Ok(!(is_recent && (is_own || state.marks(&scope).await?.contains_key(&self.stored.made_in))))
    }

    /// Ends this call with the holder's outcome, or returns if the holder gives the key up without running.
    async fn join(&mut self, row: CallRow, patience: Duration) -> Result<(), Ending> {
        let is_running = |row: &CallRow| row.phase == Phase::Running && row.due_at > state::now_ms();
        let Some(row) = self.core.watch(row, patience, is_running).await? else { return Ok(()) };
        if row.phase == Phase::Freed {
            return Ok(());
        }
        let outcome = self.core.collect(&row).await?;
        self.event.replay_of = Some(row.action_id);
        Err(Ending::Replay(Box::new(outcome)))
    }

    fn args_hash(&self, permit: &Permit) -> String {
        let mut args = Value::Object(permit.args.clone());
        args.sort_all_objects();
        digest(&[&self.event.tool, self.event.operation.as_deref().unwrap_or_default(), &args.to_string()])
    }

    /// The `call` column of a call that is not finished.
    pub(crate) fn stored_text(&mut self) -> String {
        self.stored.event = Some(Json::of(&self.snapshot(EventKind::Call)));
        Json::of(&self.stored).get().into()
    }
}
