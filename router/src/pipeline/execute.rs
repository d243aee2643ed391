//! Runs the tool: the breaker, the `started` event, the deadline and the retries.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use backon::BackoffBuilder;
use futures_util::FutureExt;
use reach_connectors::{Callback, ConnectorError, Fault, Reply, Request, backoff};
use reach_schemas::event::Attempt;
use reach_schemas::json::exact;
use reach_schemas::text::prefix;
use reach_schemas::{Code, Event, EventKind, Json, Object, Risk, Status};
use tokio::time::{Instant, timeout_at};

use super::approve::Clearance;
use super::call::{Call, Hold};
use super::claim::Claim;
use super::ending::{Ending, Failure, milliseconds};
use super::guard::{Admission, too_many, tool_limits};
use super::notes::Notes;
use super::pending::accept;
use crate::fail_point::fail_point;
use crate::guards::{Passage, Sign};
use crate::registry::BoundTool;
use crate::settings::AlertKind;

const FIRST_BACKOFF_MS: u64 = 300;
const MAX_RETRIES: u32 = 10;
const MAX_TIMEOUT_MS: u64 = 24 * 60 * 60 * 1000;
const MAX_ATTEMPT_ERROR_BYTES: usize = 4096;

/// How all the attempts at a tool went.
struct Run {
    ending: Ending,
    sign: Sign,
    attempts: Vec<Attempt>,
}

pub(super) async fn execute(
    call: &Call,
    notes: &mut Notes,
    hold: &mut Hold,
    Clearance(Admission { claim: Claim { permit, upstream_key }, slots }): Clearance<'_>,
) -> Result<Ending, Ending> {
    let bound = permit.bound;
    let passage = enter(call, bound)?;
    let token = match bound.tool.finishes_later() {
        true => Some(Box::pin(call.core.callback_token(call.action_id())).await?),
        false => None,
    };
    if !permit.is_read() {
        Box::pin(announce(call, notes, hold)).await?;
    }
    hold.has_started = true;
    fail_point("announced");
    let request = Request {
        idempotency_key: upstream_key.as_deref(),
        callback: token.as_deref().map(|token| Callback { url: call.core.callback_url.as_deref(), token }),
        progress: call.options.progress.as_ref(),
        ..request(call, &permit.args)
    };
    let run = attempt(call, bound, request, permit.timeout).await;
    fail_point("executed");
    drop(slots);
    observe(call, bound, passage, run.sign);
    notes.attempts = run.attempts;
    // An upstream that echoes its request must not hand the agent the means to forge the result.
    let ending = match &token {
        Some(token) => run.ending.without(token),
        None => run.ending,
    };
    Ok(match ending {
        Ending::Accepted(receipt) => accept(call, &mut hold.stored, &permit, receipt),
        ending => ending,
    })
}

/// A fact or a poll: a read that no policy is asked about, and whose result the caller does not see.
pub(super) async fn read_for_router(call: &Call, tool: &str, args: Object) -> Result<Json, Ending> {
    let bound =
        call.registry.find(tool, None, 0).map_err(|unknown| Ending::refused(Code::ToolNotFound, unknown))?;
    if call.core.is_disabled(tool) || call.registry.is_withheld(tool) || bound.tool.risk() != Risk::Read {
        return Err(Ending::refused(Code::PolicyDenied, format!("{tool} is disabled, or is not a read")));
    }
    bound.tool.validate(exact::approximate(&args).as_ref().unwrap_or(&args)).map_err(Ending::invalid)?;
    let mut limits = tool_limits(call, bound);
    let _slots = call.core.throttle.take(&mut limits, Instant::now()).ok_or_else(|| too_many(&limits))?;
    let passage = enter(call, bound)?;
    let run = attempt(call, bound, request(call, &args), own_timeout(call, bound)).await;
    observe(call, bound, passage, run.sign);
    match run.ending {
        Ending::Done(result) => Ok(result),
        other => Err(other),
    }
}

pub(super) fn own_timeout(call: &Call, bound: &BoundTool) -> Duration {
    let own = bound.tool.spec().timeout_ms.unwrap_or(call.core.settings.guards.timeout_ms);
    Duration::from_millis(own.min(MAX_TIMEOUT_MS))
}

fn request<'a>(call: &'a Call, args: &'a Object) -> Request<'a> {
    Request {
        action_id: call.action_id(),
        trace_id: &call.identity.trace_id,
        agent_id: &call.identity.agent,
        user_id: call.identity.user.as_deref(),
        user_token: call.options.user_token.as_deref(),
        trace_context: call.options.trace_context.as_ref(),
        ..Request::new(args)
    }
}

fn enter(call: &Call, bound: &BoundTool) -> Result<Passage, Ending> {
    bound.health.enter(&call.core.settings.guards.breaker, call.began).map_err(|rest| {
        let message = format!("{} keeps failing, and is being rested.", bound.tool.name());
        Ending::later(Code::CircuitOpen, &message, rest)
    })
}

fn observe(call: &Call, bound: &BoundTool, passage: Passage, sign: Sign) {
    if bound.health.observe(passage, sign, &call.core.settings.guards.breaker, Instant::now()) {
        let notes = Notes { tool_name: bound.tool.name().into(), ..Notes::default() };
        call.core.alerts.raise(AlertKind::BreakerOpen, &notes.into_event(call, None));
    }
}

/// Puts the `started` event on disk. A write that cannot be announced does not run.
async fn announce(call: &Call, notes: &Notes, hold: &mut Hold) -> Result<(), Ending> {
    call.core.check_room()?;
    // Even if the sync fails the event may reach the disk later, so from here on the row must keep an ending.
    hold.has_started = true;
    let started = Event { status: Some(Status::Pending), ..notes.to_event(call, EventKind::Started) };
    call.core.events.append(started).sync().await.map_err(Ending::unavailable)
}

async fn caller_cancelled(call: &Call) {
    match &call.options.cancel {
        Some(cancel) => cancel.cancelled().await,
        None => std::future::pending().await,
    }
}

async fn attempt(call: &Call, bound: &BoundTool, request: Request<'_>, timeout: Duration) -> Run {
    let is_read = bound.tool.risk() == Risk::Read;
    let mut began = Instant::now();
    let deadline = began + timeout;
    let approximated = exact::approximate(request.args);
    let request = Request {
        args: approximated.as_ref().unwrap_or(request.args),
        wrapped_args: approximated.as_ref().map(|_| request.args),
        deadline: Some(deadline.into_std()),
        ..request
    };
    let (mut attempts, mut pauses, mut may_have_run) = (Vec::new(), pauses(bound), false);
    loop {
        let calling = AssertUnwindSafe(bound.connector.call(request)).catch_unwind();
        let answer = tokio::select! {
            biased;
            answer = timeout_at(deadline, calling) => answer.ok(),
            () = caller_cancelled(call), if is_read => None,
        };
        let took = began.elapsed();
        let mut note = |code, error: Option<&str>| {
            // Masked before it is cut, or half a secret would get through.
            let error = error
                .map(|error| prefix(&call.registry.redactor.text(error), MAX_ATTEMPT_ERROR_BYTES).into());
            attempts.push(Attempt { code, duration_ms: milliseconds(took), error });
        };
        let error = match answer {
            Some(Ok(Ok(reply))) => {
                let ending = judge(bound, reply);
                note(ending.code(), None);
                return Run { ending, sign: Sign::Worked(took), attempts };
            }
            Some(Ok(Err(error))) => error,
            Some(Err(_)) => ConnectorError::unknown("the tool's code panicked").lasting(),
            None => {
                note(Code::Timeout, None);
                // A caller's own impatience must not open the breaker for everyone.
                let was_cancelled = Instant::now() < deadline;
                let had_its_time = !was_cancelled && timeout == own_timeout(call, bound);
                let sign = if had_its_time { Sign::Failed } else { Sign::Nothing };
                return Run { ending: silence(is_read, took, was_cancelled), sign, attempts };
            }
        };
        note(Code::UpstreamError, Some(&error.message));
        may_have_run |= error.fault == Fault::Unknown;

        let pause = pauses
            .next()
            .filter(|_| error.retryable)
            .map(|pause| pause.max(error.retry_after.unwrap_or_default()));
        match pause.filter(|pause| *pause < deadline.saturating_duration_since(Instant::now())) {
            Some(pause)
                if !(is_read && call.options.cancel.as_ref().is_some_and(|cancel| cancel.is_cancelled())) =>
            {
                tokio::time::sleep(pause).await
            }
            _ => {
                let is_healthy = matches!(error.fault, Fault::Invalid | Fault::Rejected | Fault::Reported);
                let sign = if is_healthy { Sign::Answered } else { Sign::Failed };
                let fault = if may_have_run { Fault::Unknown } else { error.fault };
                return Run {
                    ending: Failure::of(ConnectorError { fault, ..error }, is_read),
                    sign,
                    attempts,
                };
            }
        }
        began = Instant::now();
    }
}

/// Reads are tried twice more; writes once, and only if the tool says that is safe; anything worse, never.
fn pauses(bound: &BoundTool) -> impl Iterator<Item = Duration> + Send + use<> {
    let spec = bound.tool.spec();
    let wanted = spec.retry_policy.as_ref().and_then(|policy| policy.max_retries);
    let retries = match bound.tool.risk() {
        Risk::Read => wanted.unwrap_or(2),
        Risk::Write if spec.idempotent => wanted.unwrap_or(1),
        Risk::Write | Risk::Dangerous | Risk::System => 0,
    };
    let first = spec.retry_policy.as_ref().and_then(|policy| policy.backoff_ms).unwrap_or(FIRST_BACKOFF_MS);
    backoff(Duration::from_millis(first.min(MAX_TIMEOUT_MS)), retries.min(MAX_RETRIES) as usize).build()
}

pub(super) fn judge(bound: &BoundTool, reply: Reply) -> Ending {
    let (Reply::Done(result) | Reply::Pending(result)) = &reply;
    if bound.tool.spec().error_when.is_some() && bound.tool.reports_error(&result.to_value()) {
        return Failure::reported(result.clone());
    }
    match reply {
        Reply::Pending(receipt) if bound.tool.finishes_later() => Ending::Accepted(receipt),
        Reply::Done(result) | Reply::Pending(result) => Ending::Done(result),
    }
}

fn silence(is_read: bool, took: Duration, was_cancelled: bool) -> Ending {
    let waited = took.as_millis();
    match (is_read, was_cancelled) {
        (true, true) => Failure::timeout(format!("The caller hung up after {waited} ms.")),
        (true, false) => Failure::timeout(format!("The tool did not answer within {waited} ms.")),
        (false, _) => Failure::unknown(format!("the tool did not answer within {waited} ms")),
    }
}
