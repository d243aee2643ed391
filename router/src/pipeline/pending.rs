//! Work that an upstream has accepted and will finish later.

use std::sync::Arc;
use std::sync::LazyLock;
use std::time::Duration;

use reach_policy::{Tool, ToolSpec};
use reach_schemas::json::exact;
use reach_schemas::{Action, Code, Json, Object, Risk};
use serde_json::{Value, json};

use super::{Call, Ending, Failure, PROGRESS_TOOL};
use crate::Caller;
use crate::registry::Entry;
use crate::settings::AlertKind;
use crate::state::{self, CallRow, NEVER, Phase, Sealed, StateError};

/// Stuck work is still polled, at this pace or its own slower one.
const STUCK_POLL: Duration = Duration::from_secs(60);
/// No other look at the work begins for this long, unless this one ends. It matters after a crash.
const TURN: Duration = Duration::from_secs(30);
/// The progress tool waits this long for an end, which also paces a model that asks again at once.
const PROGRESS_WAIT: Duration = Duration::from_secs(2);

pub(crate) static PROGRESS: LazyLock<Option<Arc<Tool>>> = LazyLock::new(|| {
    let action_id = json!({"type": "string", "description": "The action_id of the pending call."});
    let spec = ToolSpec {
        description: "Tells whether a call that was pending has finished, and gives its result.".into(),
        risk: Some(Risk::Read),
        schema: Some(
            json!({"type": "object", "properties": {"action_id": action_id}, "required": ["action_id"]}),
        ),
        ..ToolSpec::named(PROGRESS_TOOL)
    };
    Tool::new(spec).ok().map(Arc::new)
});

impl Call {
    /// Notes how the work will be followed.
    pub(super) fn accept(&mut self, entry: &Entry, args: &Object, receipt: Json) -> Ending {
        let stuck_after = entry.tool.spec().stuck_after.unwrap_or(self.core.settings.guards.stuck_after);
        self.stored.stuck_at = Some(state::after(stuck_after.0));
        let poll_args = entry.tool.poll().map(|poll| {
            let approximated = exact::approximate(args);
            let mut poll_args = poll.arguments(approximated.as_ref().unwrap_or(args), &receipt.to_value())?;
            exact::restore_copies(&mut poll_args, args).map_err(|why| why.to_string())?;
            let sealed =
                self.core.state().and_then(|state| Sealed::new(&poll_args, self.action_id(), &state.cipher));
            sealed.map_err(|error| error.to_string())
        });
        match poll_args.transpose() {
            Ok(poll_args) => self.stored.poll_args = poll_args,
            Err(why) => {
                return Failure::unknown(format!("the work was accepted, but cannot be polled: {why}"));
            }
        }
        Ending::Accepted(receipt)
    }

    /// When pending work next needs attention.
    pub(crate) fn next_look(&self) -> i64 {
        let poll = self
            .entry
            .as_ref()
            .and_then(|entry| entry.tool.poll())
            .filter(|_| self.stored.poll_args.is_some());
        let pace = poll
            .map(|poll| if self.stored.stuck_at.is_some() { poll.every } else { poll.every.max(STUCK_POLL) });
        pace.map_or(NEVER, state::after).min(self.stored.stuck_at.unwrap_or(NEVER))
    }

    /// Polls pending work that is due, and reports it once if it is stuck. Of several replicas, one does.
    pub(crate) async fn follow_up(mut self, row: CallRow) -> Result<(), StateError> {
        let core = self.core.clone();
        let is_stuck = self.stored.stuck_at.take_if(|stuck_at| *stuck_at <= state::now_ms()).is_some();
        let turn_ends = state::after(TURN);
        if !core.state()?.postpone(&row.action_id, row.due_at, turn_ends).await? {
            return Ok(());
        }
        let ending = match self.poll().await {
            Some(ending) => ending,
            None if is_stuck => {
                self.event.warnings.push("The result is overdue, and has been reported as stuck.".into());
                self.alerts.push(AlertKind::PendingStuck);
                Ending::Accepted(core.collect(&row).await?.data.unwrap_or_default())
            }
            None => {
                return core.state()?.postpone(&row.action_id, turn_ends, self.next_look()).await.map(drop);
            }
        };
        self.conclude(ending, &[Phase::Pending]).await.map(drop)
    }

    /// `None` while the work goes on. A poll that fails says nothing of the work.
    async fn poll(&mut self) -> Option<Ending> {
        let entry = self.entry.clone()?;
        let args =
            self.stored.poll_args.as_ref()?.open(self.action_id(), &self.core.state.as_ref()?.cipher)?;
        let poll = entry.tool.poll()?;
        let result = self.read_for_router(&poll.tool, args).await.ok()?;
        let value = result.to_value();
        if poll.has_failed(&value) {
            return Some(Failure::reported(result));
        }
        poll.is_done(&value).then_some(Ending::Done(result))
    }

    /// The progress tool. It needs no policy: it shows a caller only the outcome of its own call for this user.
    pub(super) async fn report_progress(
        &mut self,
        caller: &Caller,
        action: &Action,
    ) -> Result<Ending, Ending> {
        let payload = &action.payload;
        self.event.input_snapshot = Some(Json::of(payload));
        let action_id = payload.get("action_id").and_then(Value::as_str);
        let action_id =
            action_id.ok_or_else(|| Ending::invalid("Give `action_id`, from the pending outcome."))?;
        self.core.check_open()?;
        self.check_trace(action)?;
        let for_user =
            Caller { users: vec![self.event.user_id.clone().unwrap_or_default()], ..caller.clone() };
        let found = self.core.wait(&for_user, action_id, PROGRESS_WAIT).await?;
        let outcome = found.ok_or_else(|| {
            Ending::refused(Code::InvalidArguments, "You have no call with that action_id.")
        })?;
        #[derive(serde::Serialize)]
        struct Progress {
            status: reach_schemas::Status,
            code: Code,
            message: String,
            data: Option<Json>,
        }
        let (status, code, message, data) = (outcome.status, outcome.code, outcome.message, outcome.data);
        Ok(Ending::Done(Json::of(&Progress { status, code, message, data })))
    }
}
