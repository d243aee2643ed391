//! Runs the tool: the breaker, the `started` event, the deadline and the retries.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::FutureExt;
use reach_connectors::{Callback, ConnectorError, Fault, Reply, Request};
use reach_schemas::event::Attempt;
use reach_schemas::json::exact;
use reach_schemas::text::prefix;
use reach_schemas::{Action, Code, EventKind, Json, Object, Risk, Status};
use tokio::time::{Instant, timeout_at};

use super::decide::Permit;
use super::ending::{Failure, milliseconds};
use super::guard::too_many;
use super::{Call, Ending};
use crate::fail_point::fail_point;
use crate::guards::{Passage, Places, Sign};
use crate::registry::Entry;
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

impl Call {
    pub(super) async fn execute(
        &mut self,
        entry: &Entry,
        permit: &Permit,
        action: &Action,
        places: Places,
    ) -> Result<Ending, Ending> {
        let passage = self.enter(entry)?;
        let token = match entry.tool.finishes_later() {
            true => Some(Box::pin(self.core.callback_token(self.action_id())).await?),
            false => None,
        };
        if !self.stored.is_read {
            Box::pin(self.announce()).await?;
        }
        self.has_started = true;
        fail_point("announced");
        let request = Request {
            idempotency_key: self.claim.as_ref().map(|claim| claim.upstream_key.as_str()),
            callback: token
                .as_deref()
                .map(|token| Callback { url: self.core.callback_url.as_deref(), token }),
            progress: self.options.progress.as_ref(),
            ..self.request(&permit.args)
        };
        let run = self.attempt(entry, request, self.timeout(entry, permit, action)).await;
        fail_point("executed");
        drop(places);
        self.observe(entry, passage, run.sign);
        self.attempts = run.attempts;
        // An upstream that echoes its request must not hand the agent the means to forge the result.
        let ending = match &token {
            Some(token) => run.ending.without(token),
            None => run.ending,
        };
        Ok(match ending {
            Ending::Accepted(receipt) => self.accept(entry, &permit.args, receipt),
            ending => ending,
        })
    }

    /// A worker's result is held to `error_when` like any other.
    pub(crate) fn judge_report(&self, result: Json) -> Ending {
        match &self.entry {
            Some(entry) => judge(entry, Reply::Done(result)),
            None => Ending::Done(result),
        }
    }

    /// A fact or a poll: a read that no policy is asked about, and whose result the caller does not see.
    pub(crate) async fn read_for_router(&mut self, tool: &str, args: Object) -> Result<Json, Ending> {
        let registry = self.registry.clone();
        let entry =
            registry.find(tool, None, 0).map_err(|unknown| Ending::refused(Code::ToolNotFound, unknown))?;
        if self.core.is_disabled(tool) || registry.is_withheld(tool) || entry.tool.risk() != Risk::Read {
            return Err(Ending::refused(Code::PolicyDenied, format!("{tool} is disabled, or is not a read")));
        }
        entry
            .tool
            .validate(exact::approximate(&args).as_ref().unwrap_or(&args))
            .map_err(|invalid| Ending::invalid(invalid.to_string()))?;
        let mut limits = self.tool_limits(entry);
        let _places =
            self.core.throttle.take(&mut limits, Instant::now()).ok_or_else(|| too_many(&limits))?;
        let passage = self.enter(entry)?;
        let run = self.attempt(entry, self.request(&args), self.own_timeout(entry)).await;
        self.observe(entry, passage, run.sign);
        match run.ending {
            Ending::Done(result) => Ok(result),
            other => Err(other),
        }
    }

    fn own_timeout(&self, entry: &Entry) -> Duration {
        let own = entry.tool.spec().timeout_ms.unwrap_or(self.core.settings.guards.timeout_ms);
        Duration::from_millis(own.min(MAX_TIMEOUT_MS))
    }

    /// The least of what the tool, the policies and the caller allow. A budget never cuts a write short.
    pub(super) fn timeout(&self, entry: &Entry, permit: &Permit, action: &Action) -> Duration {
        let of_policies = permit.limits.iter().filter_map(|(_, limits)| limits.timeout_ms);
        let others =
            of_policies.chain(action.timeout_ms).chain(action.budget_ms.filter(|_| self.stored.is_read));
        others.map(Duration::from_millis).fold(self.own_timeout(entry), Duration::min)
    }

    fn request<'a>(&'a self, args: &'a Object) -> Request<'a> {
        Request {
            action_id: self.action_id(),
            trace_id: &self.event.trace_id,
            agent_id: self.agent_id(),
            user_id: self.event.user_id.as_deref(),
            user_token: self.options.user_token.as_deref(),
            trace_context: self.options.trace_context.as_ref(),
            ..Request::new(args)
        }
    }

    fn enter(&self, entry: &Entry) -> Result<Passage, Ending> {
        entry.health.enter(&self.core.settings.guards.breaker, self.began).map_err(|rest| {
            let message = format!("{} keeps failing, and is being rested.", entry.tool.name());
            Ending::later(Code::CircuitOpen, &message, rest)
        })
    }

    fn observe(&self, entry: &Entry, passage: Passage, sign: Sign) {
        if entry.health.observe(passage, sign, &self.core.settings.guards.breaker, Instant::now()) {
            let mut event = self.snapshot(EventKind::Call);
            event.tool = entry.tool.name().into();
            self.core.alerts.raise(AlertKind::BreakerOpen, &event);
        }
    }

    /// Puts the `started` event on disk. A write that cannot be announced does not run.
    async fn announce(&mut self) -> Result<(), Ending> {
        self.core.check_room()?;
        let mut started = self.snapshot(EventKind::Started);
        started.status = Some(Status::Pending);
        // Even if the sync fails the event may reach the disk later, so from here on the row must keep an ending.
        self.has_started = true;
        self.core.spool.append(&started).sync().await.map_err(Ending::unavailable)
    }

    async fn attempt(&self, entry: &Entry, request: Request<'_>, timeout: Duration) -> Run {
        let is_read = entry.tool.risk() == Risk::Read;
        let mut began = Instant::now();
        let deadline = began + timeout;
        let approximated = exact::approximate(request.args);
        let request = Request {
            args: approximated.as_ref().unwrap_or(request.args),
            wrapped_args: approximated.as_ref().map(|_| request.args),
            deadline: Some(deadline.into_std()),
            ..request
        };
        let (mut attempts, mut pauses, mut may_have_run) = (Vec::new(), pauses(entry), false);
        loop {
            let calling = AssertUnwindSafe(entry.connector.call(request)).catch_unwind();
            let answer = tokio::select! {
                biased;
                answer = timeout_at(deadline, calling) => answer.ok(),
                () = self.hang_up.cancelled(), if is_read => None,
            };
            let took = began.elapsed();
            let mut note = |code, error: Option<&str>| {
                // Masked before it is cut, or half a secret would get through.
                let error = error
                    .map(|error| prefix(&self.registry.redactor.text(error), MAX_ATTEMPT_ERROR_BYTES).into());
                attempts.push(Attempt { code, duration_ms: milliseconds(took), error });
            };
            let error = match answer {
                Some(Ok(Ok(reply))) => {
                    let ending = judge(entry, reply);
                    note(ending.code(), None);
                    return Run { ending, sign: Sign::Worked(took), attempts };
                }
                Some(Ok(Err(error))) => error,
                Some(Err(_)) => ConnectorError::unknown("the tool's code panicked").lasting(),
                None => {
                    note(Code::Timeout, None);
                    // A caller's own impatience must not open the breaker for everyone.
                    let was_cancelled = Instant::now() < deadline;
                    let had_its_time = !was_cancelled && timeout == self.own_timeout(entry);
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
                Some(pause) if !(is_read && self.hang_up.is_cancelled()) => tokio::time::sleep(pause).await,
                _ => {
                    let is_healthy =
                        matches!(error.fault, Fault::Invalid | Fault::Rejected | Fault::Reported);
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
}

/// Reads are tried twice more; writes once, and only if the tool says that is safe; anything worse, never.
fn pauses(entry: &Entry) -> impl Iterator<Item = Duration> + Send + use<> {
    let spec = entry.tool.spec();
    let wanted = spec.retry_policy.as_ref().and_then(|policy| policy.max_retries);
    let retries = match entry.tool.risk() {
        Risk::Read => wanted.unwrap_or(2),
        Risk::Write if spec.idempotent => wanted.unwrap_or(1),
        Risk::Write | Risk::Dangerous | Risk::System => 0,
    };
    let first = spec.retry_policy.as_ref().and_then(|policy| policy.backoff_ms).unwrap_or(FIRST_BACKOFF_MS);
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(first.min(MAX_TIMEOUT_MS)))
        .with_max_times(retries.min(MAX_RETRIES) as usize)
        .with_jitter()
        .build()
}

fn judge(entry: &Entry, reply: Reply) -> Ending {
    let (Reply::Done(result) | Reply::Pending(result)) = &reply;
    if entry.tool.spec().error_when.is_some() && entry.tool.reports_error(&result.to_value()) {
        return Failure::reported(result.clone());
    }
    match reply {
        Reply::Pending(receipt) if entry.tool.finishes_later() => Ending::Accepted(receipt),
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
