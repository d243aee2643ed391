//! The one way from an action to its outcome. Every way out of it leaves an event.

mod approve;
mod call;
mod claim;
mod decide;
mod ending;
mod execute;
mod finish;
mod guard;
mod identify;
mod pending;
mod resolve;
mod route;
mod sensitive;
mod stored;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use reach_schemas::{Action, Outcome};
use tokio_util::sync::CancellationToken;

pub(crate) use call::Call;
pub(crate) use claim::{Claim, LEASE};
pub(crate) use ending::{Ending, Failure, unknown_outcome};
pub(crate) use pending::PROGRESS;
pub use resolve::PROGRESS_TOOL;
pub(crate) use resolve::conversation;
pub(crate) use stored::{Awaiting, Stored, seal_old_rows};

use crate::core::Core;
use crate::fail_point::fail_point;
use crate::{CallOptions, Caller};

/// The stages, in an order that matters:
///
/// - Arguments are normalised and scoped before they are validated and decided, so what is decided is what runs.
/// - The decision comes before the claim, so a key replays an outcome only to a caller who is still allowed.
/// - The claim comes before the guards, so a replay uses up no limit and is never taken for a loop.
/// - The guards come before approval, so nobody is asked about a call that could not run.
async fn stages(call: &mut Call, caller: &Caller, action: &mut Action) -> Result<Ending, Ending> {
    call.admit()?;
    call.identify(caller, action).await?;
    if action.tool.as_deref() == Some(PROGRESS_TOOL) {
        return Box::pin(call.report_progress(caller, action)).await;
    }
    let registry = call.registry.clone();
    let entry = call.resolve(&registry, caller, action).await?;
    let args = call.normalise(entry, action)?;
    let permit = call.decide(entry, caller, args).await?;
    fail_point("decided");
    call.claim(entry, &permit, action).await?;
    fail_point("claimed");
    let admission = call.guard(entry, &permit, action).await?;
    fail_point("guarded");
    call.approve(&permit, caller, action).await?;
    fail_point("approved");
    call.execute(entry, &permit, action, admission).await
}

/// Runs the stages, then shapes and records whichever way they ended.
#[expect(clippy::manual_async_fn, reason = "an `async fn` would hold two copies of its large arguments")]
pub(crate) fn run(mut call: Call, caller: Caller, mut action: Action) -> impl Future<Output = Outcome> {
    async move {
        let (Ok(ending) | Err(ending)) = stages(&mut call, &caller, &mut action).await;
        call.end(ending).await
    }
}

pub(crate) fn start(core: &Arc<Core>, caller: &Caller, mut action: Action, options: CallOptions) -> Running {
    let call = Call::begin(core, caller, &mut action, options);
    Running { hang_up: call.hang_up.clone(), rest: Some(run(call, caller.clone(), action).boxed()) }
}

/// Ends, with an event like any other, a call that its transport found fault with.
pub(crate) async fn turn_away(
    core: &Arc<Core>,
    caller: &Caller,
    mut action: Action,
    options: CallOptions,
    refusal: Ending,
) -> Outcome {
    let mut call = Call::begin(core, caller, &mut action, options);
    let ending = match call.admit() {
        Ok(()) => call.identify(caller, &action).await.err().unwrap_or(refusal),
        Err(ending) => ending,
    };
    call.note_payload(&action);
    call.end(ending).await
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
