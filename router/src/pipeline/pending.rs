//! Work that an upstream has accepted and will finish later.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use reach_policy::{Tool, ToolSpec};
use reach_schemas::json::exact;
use reach_schemas::{Action, Code, Json, Risk, Status};
use serde_json::{Value, json};

use super::call::Call;
use super::decide::Permit;
use super::ending::{Ending, Failure};
use super::execute::read_for_router;
use super::guard::check_trace;
use super::notes::Notes;
use super::outcomes::wait;
use super::stored::Stored;
use crate::caller::Caller;
use crate::registry::PROGRESS_TOOL;
use crate::state::{self, NEVER, Sealed};

/// Stuck work is still polled, at this pace or its own slower one.
const STUCK_POLL: Duration = Duration::from_secs(60);
/// The progress tool waits this long for an end, which also paces a model that asks again at once.
const PROGRESS_TIMEOUT: Duration = Duration::from_secs(2);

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

/// Notes how the work will be followed.
pub(super) fn accept(call: &Call, stored: &mut Stored, permit: &Permit<'_>, receipt: Json) -> Ending {
    let tool = &permit.bound.tool;
    stored.stuck_at =
        Some(state::after(tool.spec().stuck_after.unwrap_or(call.core.settings.guards.stuck_after).0));
    let poll_args = tool.poll().map(|poll| -> Result<_, Box<dyn std::error::Error>> {
        let approximated = exact::approximate(&permit.args);
        let mut poll_args =
            poll.arguments(approximated.as_ref().unwrap_or(&permit.args), &receipt.to_value())?;
        exact::restore_copies(&mut poll_args, &permit.args)?;
        Ok(Sealed::new(&poll_args, call.action_id(), &call.core.state()?.cipher)?)
    });
    match poll_args.transpose() {
        Ok(poll_args) => stored.poll_args = poll_args,
        Err(why) => return Failure::unknown(format!("the work was accepted, but cannot be polled: {why}")),
    }
    Ending::Accepted(receipt)
}

/// When pending work next needs attention.
pub(super) fn next_check_at(notes: &Notes, stored: &Stored) -> i64 {
    let poll = notes.tool.as_ref().and_then(|bound| bound.tool.poll()).filter(|_| stored.poll_args.is_some());
    let pace =
        poll.map(|poll| if stored.stuck_at.is_some() { poll.every } else { poll.every.max(STUCK_POLL) });
    pace.map_or(NEVER, state::after).min(stored.stuck_at.unwrap_or(NEVER))
}

/// `None` while the work goes on. A poll that fails says nothing of the work.
pub(super) async fn poll(call: &Call, notes: &Notes, stored: &Stored) -> Option<Ending> {
    let poll = notes.tool.as_ref()?.tool.poll()?;
    let args = stored.poll_args.as_ref()?.open(call.action_id(), &call.core.state.as_ref()?.cipher)?;
    let result = read_for_router(call, &poll.tool, args).await.ok()?;
    let value = result.to_value();
    if poll.has_failed(&value) {
        return Some(Failure::reported(result));
    }
    poll.is_done(&value).then_some(Ending::Done(result))
}

/// The progress tool. It needs no policy: it shows a caller only the outcome of its own call for this user.
pub(super) async fn report_progress(
    call: &Call,
    notes: &mut Notes,
    caller: &Caller,
    action: &Action,
) -> Result<Ending, Ending> {
    notes.args = Some(exact::to_json(&action.payload));
    let action_id = action.payload.get("action_id").and_then(Value::as_str);
    let action_id =
        action_id.ok_or_else(|| Ending::invalid("Give `action_id`, from the pending outcome."))?;
    call.core.check_open()?;
    check_trace(call, notes, action)?;
    let for_user = Caller { users: vec![call.identity.user.clone().unwrap_or_default()], ..caller.clone() };
    let found = wait(&call.core, &for_user, action_id, PROGRESS_TIMEOUT).await?;
    let outcome = found.ok_or_else(|| Ending::invalid("You have no call with that action_id."))?;
    #[derive(serde::Serialize)]
    struct Progress {
        status: Status,
        code: Code,
        message: String,
        data: Option<Json>,
    }
    let (status, code, message, data) = (outcome.status, outcome.code, outcome.message, outcome.data);
    Ok(Ending::Done(Json::of(&Progress { status, code, message, data })))
}
