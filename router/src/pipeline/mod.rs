//! The one way from an action to its outcome. Every way out of it leaves an event.
//!
//! A stage reads the [`Call`], takes what the stage before it found, and returns what it found itself, so the
//! compiler holds their order. On the way it adds to the [`Notes`], from which the event is built at the end, and to
//! the [`Hold`], which the end stores or gives back.

mod approve;
mod call;
mod claim;
mod decide;
mod ending;
mod execute;
mod extension;
mod finish;
mod guard;
mod identify;
mod notes;
mod outcomes;
mod pending;
mod reachable;
mod resolve;
mod resume;
mod route;
mod sensitive;
mod stored;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use reach_connectors::TraceContext;
use reach_schemas::{Action, Decision, Outcome};
use tokio_util::sync::CancellationToken;

use call::{Call, Hold};
pub(crate) use claim::LEASE;
pub(crate) use ending::{Ending, Failure};
use notes::{Decided, Notes};
pub(crate) use outcomes::{ROUTER_DIED, free, wait};
pub(crate) use pending::PROGRESS;
pub(crate) use reachable::reachable;
pub(crate) use resume::{Resumed, answer, end_requests_of};
pub(crate) use stored::{Awaiting, Stored, expire_payloads, seal_old_rows};

use crate::caller::{CallOptions, Caller};
use crate::core::Core;
use crate::fail_point::fail_point;
use crate::registry::PROGRESS_TOOL;

/// The stages that follow `identify`, in an order that matters:
///
/// - Arguments are normalised and scoped before they are validated and decided, so what is decided is what runs.
/// - The decision comes before the claim, so a key replays an outcome only to a caller who is still allowed.
/// - The claim comes before the guards, so a replay uses up no limit and is never taken for a loop.
/// - The guards come before approval, so nobody is asked about a call that could not run.
async fn stages(
    call: &Call,
    notes: &mut Notes,
    hold: &mut Hold,
    caller: &Caller,
    action: &mut Action,
) -> Result<Ending, Ending> {
    if action.tool.as_deref() == Some(PROGRESS_TOOL) {
        return Box::pin(pending::report_progress(call, notes, caller, action)).await;
    }
    let resolved = resolve::resolve(call, notes, caller, action).await?;
    let permit = decide::decide(call, notes, hold, caller, action, resolved).await?;
    fail_point("decided");
    let claim = claim::claim(call, notes, hold, permit).await?;
    fail_point("claimed");
    let admission = guard::guard(call, notes, hold, action, claim).await?;
    fail_point("guarded");
    let clearance = approve::approve(call, notes, hold, caller, action, admission).await?;
    fail_point("approved");
    execute::execute(call, notes, hold, clearance).await
}

/// Begins a call. With a `refusal`, its transport has found fault with it, and it is only identified and recorded.
pub(crate) fn start(
    core: &Arc<Core>,
    caller: &Caller,
    mut action: Action,
    options: CallOptions,
    refusal: Option<Ending>,
) -> Running {
    let (core, caller) = (core.clone(), caller.clone());
    let hang_up = options.cancel.as_ref().map(CancellationToken::child_token).unwrap_or_default();
    let trace_context = options.trace_context.or_else(|| current_span_for(&action));
    let options = CallOptions { cancel: Some(hang_up.clone()), trace_context, ..options };
    let calling = async move {
        // The one refusal that leaves no event. Once a call is let in, all its events follow.
        if let Err(full) = core.check_room() {
            return finish::unrecorded(&core, action, &full.into());
        }
        let (call, mut notes, identified) = identify::identify(core, &caller, &mut action, options).await;
        let mut hold = Hold::default();
        let ending = match identified.err().or(refusal) {
            Some(refusal) => {
                notes.keep_unread_payload(&call, &action);
                refusal
            }
            None => stages(&call, &mut notes, &mut hold, &caller, &mut action)
                .await
                .unwrap_or_else(|ending| ending),
        };
        finish::finish(&call, &mut notes, &mut hold, ending).await
    };
    Running { hang_up, rest: Some(calling.boxed()) }
}

/// The embedder's current span, unless the action names another trace.
fn current_span_for(action: &Action) -> Option<TraceContext> {
    TraceContext::current().filter(|span| action.trace_id.as_ref().is_none_or(|id| *id == span.trace_id()))
}

/// Goes only as far as the decision, and records nothing. The error is the outcome of a call that ends before that.
pub(crate) async fn check(
    core: &Arc<Core>,
    caller: &Caller,
    mut action: Action,
) -> Result<Decision, Box<Outcome>> {
    action.action_id = None;
    let (call, mut notes, identified) =
        identify::identify(core.clone(), caller, &mut action, CallOptions::default()).await;
    let deciding = async {
        identified?;
        let resolved = resolve::resolve(&call, &mut notes, caller, &mut action).await?;
        decide::decide(&call, &mut notes, &mut Hold::default(), caller, &action, resolved).await.map(drop)
    };
    let ending = deciding.await.err().unwrap_or_else(|| Ending::unavailable("its decision cannot be read"));
    let decision = notes.decided.as_ref().map(Decided::decision);
    decision.ok_or_else(|| finish::shape(&call, &mut notes, &Default::default(), &ending).0.into())
}

/// A call in progress. If its caller hangs up, the rest goes on in the background, where a read is cancelled,
/// a write finishes, and both are recorded. Until then it costs no task.
pub(crate) struct Running {
    rest: Option<BoxFuture<'static, Outcome>>,
    hang_up: CancellationToken,
}

impl Future for Running {
    type Output = Outcome;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Outcome> {
        let Some(rest) = &mut self.rest else { return Poll::Pending };
        let outcome = ready!(rest.poll_unpin(context));
        self.rest = None;
        Poll::Ready(outcome)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(rest) = self.rest.take()
            && !std::thread::panicking()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            self.hang_up.cancel();
            runtime.spawn(rest);
        }
    }
}
