//! The limits that an allowed call must still pass. Those that take nothing come first.

use std::time::Duration;

use reach_analysis::loops;
use reach_policy::{Per, ResourceLimits};
use reach_schemas::event::{LimitState, LoopMode};
use reach_schemas::json::exact;
use reach_schemas::{Action, Code, Json, Risk};
use serde_json::Value;
use tokio::time::Instant;

use super::decide::Permit;
use super::{Call, Ending};
use crate::guards::{Limit, Measure, Places, key_of};
use crate::registry::Entry;
use crate::state::{self, Spend, digest};

/// How often an approved call asks again for a place among those running.
const WAIT_FOR_PLACE: Duration = Duration::from_millis(50);

impl Call {
    pub(super) async fn guard(
        &mut self,
        entry: &Entry,
        permit: &Permit,
        action: &Action,
    ) -> Result<Places, Ending> {
        let places = if self.approver.is_some() {
            Box::pin(self.wait_for_place(entry, permit, action)).await?
        } else {
            self.check_trace(action)?;
            self.check_time(entry, action)?;
            self.throttle(entry, &permit.limits)?
        };
        if permit.limits.iter().any(|(_, limits)| limits.window.is_some()) {
            Box::pin(self.spend(entry, permit)).await?;
        }
        Ok(places)
    }

    /// Delegation depth, calls in the trace, and loops.
    pub(super) fn check_trace(&mut self, action: &Action) -> Result<(), Ending> {
        let guards = &self.core.settings.guards;
        let (max_depth, max_calls) = (guards.delegation_depth, guards.calls_per_trace);
        if self.depth > max_depth {
            self.note_limit("delegation_depth", None, self.depth.into(), max_depth.into(), true);
            let message =
                format!("This task has been handed on over {max_depth} times. Do it here, or give up.");
            return Err(Ending::refused(Code::BudgetExceeded, message));
        }
        let Some(trace_key) = self.trace_key else { return Ok(()) };
        let fingerprint = self.fingerprint();
        let (calls, finding) = self.core.traces.with(trace_key, |trace| {
            trace.calls += 1;
            self.handling.follows_user_message =
                action.user_said.as_ref().is_some_and(|words| trace.hear(words));
            let is_watched = self.handling.loops != Some(LoopMode::Off);
            (trace.calls, is_watched.then(|| trace.detector.check(&fingerprint, self.event.time)).flatten())
        });
        if let Some(finding) = finding {
            return Err(Ending::refused(Code::LoopDetected, finding.hint));
        }
        if let Some(max) = max_calls.filter(|max| calls > *max) {
            self.note_limit("calls_per_trace", None, calls as f64, max as f64, true);
            let message = format!("This run has used its {max} calls. Conclude with what you have.");
            return Err(Ending::refused(Code::BudgetExceeded, message));
        }
        Ok(())
    }

    fn fingerprint(&mut self) -> loops::Call {
        let (event, tool) = (&self.event, self.entry.as_ref().map(|entry| &entry.tool));
        let mode = tool.and_then(|tool| tool.spec().loops).unwrap_or(self.core.settings.guards.loops);
        self.handling.loops = Some(mode).filter(|mode| *mode != LoopMode::Refuse);
        *self.fingerprint.get_or_insert_with(|| {
            loops::Call::new(&event.tool, event.input_snapshot.as_ref().map(Json::get))
                .reading(tool.is_some_and(|tool| tool.risk() == Risk::Read))
                .refusable(mode == LoopMode::Refuse)
                .by(event.agent_id.as_deref().unwrap_or_default())
                .under(event.action_id.as_deref().unwrap_or_default(), event.parent_id.as_deref())
        })
    }

    /// Shows the finished call to the loop detector, which may have a warning for the caller.
    pub(super) fn observe_loops(&mut self) -> Option<String> {
        let (trace_key, was_checked) = (self.trace_key?, self.fingerprint.is_some());
        let fingerprint = if was_checked { self.fingerprint() } else { self.fingerprint().turned_away() };
        if self.handling.loops == Some(LoopMode::Off) {
            return None;
        }
        let text = self.event.output_snapshot.as_ref().map(Json::get).or(self.event.error.as_deref());
        let reply = loops::Reply::new(text, self.event.error.is_some());
        let (finding, polled_for) = self.core.traces.with(trace_key, |trace| {
            (trace.detector.record(&fingerprint, reply, self.event.time), trace.detector.polled_for())
        });
        if let Some(used) = polled_for {
            let max = self.core.settings.guards.poll_budget.0;
            self.note_limit(loops::POLL_BUDGET, None, used.as_secs_f64().ceil(), max.as_secs_f64(), false);
        }
        finding.map(|finding| finding.hint)
    }

    fn check_time(&mut self, entry: &Entry, action: &Action) -> Result<(), Ending> {
        // With no time at all, a write would be sent and at once be unknown.
        if action.timeout_ms == Some(0) {
            return Err(Ending::invalid("timeout_ms must be at least 1. Leave it out for the tool's own."));
        }
        let Some(budget) = action.budget_ms else { return Ok(()) };
        let usual = entry.health.usual_time(self.began).unwrap_or_default();
        if usual <= Duration::from_millis(budget) {
            return Ok(());
        }
        let usual = usual.as_millis();
        self.note_limit("budget_ms", None, usual as f64, budget as f64, true);
        let message = format!("{} usually takes {usual} ms, and only {budget} ms are left.", self.event.tool);
        Err(Ending::refused(Code::BudgetExceeded, message))
    }

    /// A person has said yes, and the call passed its rates when it asked, so it is not refused for a busy moment.
    async fn wait_for_place(
        &mut self,
        entry: &Entry,
        permit: &Permit,
        action: &Action,
    ) -> Result<Places, Ending> {
        let deadline = Instant::now() + self.timeout(entry, permit, action);
        loop {
            self.handling.limits.clear();
            match self.throttle(entry, &permit.limits) {
                Err(_) if Instant::now() < deadline => tokio::time::sleep(WAIT_FOR_PLACE).await,
                placed => return placed,
            }
        }
    }

    fn throttle(&mut self, entry: &Entry, policies: &[(String, ResourceLimits)]) -> Result<Places, Ending> {
        let mut limits = self.limits(entry, policies);
        let places = self.core.throttle.take(&mut limits, self.began);
        self.note_limits(entry, &limits);
        places.ok_or_else(|| too_many(&limits))
    }

    /// The rates and the limits on concurrency that this call must pass.
    pub(super) fn limits<'p>(
        &self,
        entry: &Entry,
        policies: &'p [(String, ResourceLimits)],
    ) -> Vec<Limit<'p>> {
        let guards = &self.core.settings.guards;
        let mut limits = self.tool_limits(entry);
        let mut add = |measure, name, policy, key, max: Option<u32>| {
            limits.extend(max.map(|max| Limit {
                measure,
                name,
                policy,
                key: key_of((name, policy, key)),
                max,
                used: 0.0,
            }));
        };
        add(Measure::PerMinute, "overall.rate_per_minute", None, "", guards.rate_per_minute);
        if let Some(user) = self.event.user_id.as_deref() {
            add(Measure::PerMinute, "user.rate_per_minute", None, user, guards.user_rate_per_minute);
        }
        for (policy, own) in policies {
            add(
                Measure::PerMinute,
                "rate_per_minute",
                Some(policy.as_str()),
                self.holder(own),
                own.rate_per_minute,
            );
            add(Measure::AtOnce, "concurrency", Some(policy.as_str()), self.holder(own), own.concurrency);
        }
        if self.approver.is_some() {
            limits.retain(|limit| limit.measure == Measure::AtOnce);
        }
        limits
    }

    pub(super) fn note_limits(&mut self, entry: &Entry, limits: &[Limit<'_>]) {
        // The default for concurrency is only worth a line in the event when it is in the way.
        let is_default =
            |limit: &Limit<'_>| limit.name == TOOL_CONCURRENCY && entry.tool.spec().concurrency.is_none();
        for limit in limits.iter().filter(|limit| limit.is_exceeded() || !is_default(limit)) {
            self.note_limit(
                limit.name,
                limit.policy,
                limit.used.ceil(),
                limit.max.into(),
                limit.is_exceeded(),
            );
        }
    }

    pub(super) fn tool_limits(&self, entry: &Entry) -> Vec<Limit<'static>> {
        let own = entry.tool.spec();
        let limit = |measure, name, max| Limit {
            measure,
            name,
            policy: None,
            key: key_of((name, entry.tool.name())),
            max,
            used: 0.0,
        };
        let concurrency = own.concurrency.unwrap_or(self.core.settings.guards.concurrency);
        let rate = own.rate_per_minute.map(|max| limit(Measure::PerMinute, "tool.rate_per_minute", max));
        [limit(Measure::AtOnce, TOOL_CONCURRENCY, concurrency)].into_iter().chain(rate).collect()
    }

    /// Whose limit it is. Calls for no user share one.
    fn holder(&self, limits: &ResourceLimits) -> &str {
        match limits.per {
            Some(Per::User) => self.event.user_id.as_deref().unwrap_or_default(),
            Some(Per::Agent) => self.agent_id(),
            None => "",
        }
    }

    /// Takes from each count and sum. What a refused call has taken is given back when it ends.
    async fn spend(&mut self, entry: &Entry, permit: &Permit) -> Result<(), Ending> {
        // An approved call has held its share since it asked, perhaps in a window that has since moved on.
        self.refund().await;
        let core = self.core.clone();
        for (policy, limits) in &permit.limits {
            let Some(window) = limits.window else { continue };
            let mut wanted =
                Vec::from_iter(limits.max_calls.map(|max| ("max_calls".to_owned(), 1.0, max as f64)));
            for (field, max) in &limits.max_sum {
                let amount = amount_of(field, entry, permit)?;
                wanted.extend(amount.map(|amount| (format!("max_sum.{field}"), amount, *max)));
            }
            for (name, amount, max) in wanted {
                let bucket = digest(&[policy, &name, self.holder(limits)]);
                let spend =
                    Spend { bucket, amount, max, window_ms: state::millis(window.0), at: state::now_ms() };
                let spent = core.state()?.spend(spend.clone()).await?;
                self.note_limit(&name, Some(policy), spent.used, max, !spent.fits);
                if !spent.fits {
                    let (span, used) =
                        (jiff::SignedDuration::from_millis(spend.window_ms), spent.used - amount);
                    let message = format!(
                        "The policy {policy} has {name} {max} within {span:#}: {used} is used, and this call \
                         would add {amount}. Do not split it into smaller calls; tell the user."
                    );
                    return Err(Ending::refused(Code::BudgetExceeded, message));
                }
                self.stored.spends.push(spend);
            }
        }
        Ok(())
    }

    pub(super) async fn refund(&mut self) {
        let Some(state) = &self.core.state else { return };
        for spend in std::mem::take(&mut self.stored.spends) {
            if let Err(error) = state.spend(Spend { amount: -spend.amount, ..spend }).await {
                tracing::warn!("a call that did not run still counts against its budget: {error}");
            }
        }
    }

    fn note_limit(&mut self, name: &str, policy: Option<&str>, used: f64, max: f64, exceeded: bool) {
        self.handling.limits.push(LimitState {
            limit: name.into(),
            policy: policy.map(Into::into),
            used,
            max,
            exceeded,
        });
    }
}

const TOOL_CONCURRENCY: &str = "tool.concurrency";

pub(super) fn too_many(limits: &[Limit<'_>]) -> Ending {
    let wait =
        |limit: &&Limit<'_>| if limit.measure == Measure::PerMinute { limit.wait() } else { Duration::ZERO };
    let tightest = limits.iter().filter(|limit| limit.is_exceeded()).max_by_key(wait);
    let which = tightest.map(|limit| match limit.policy {
        Some(policy) => format!("{} {} of the policy {policy}", limit.name, limit.max),
        None => format!("{} {}", limit.name, limit.max),
    });
    let message = format!("Too many calls ({}).", which.unwrap_or_default());
    Ending::later(Code::RateLimited, &message, tightest.as_ref().map(wait).unwrap_or_default())
}

/// What a call adds to the sum of `field`. `None` if its tool has no such argument.
fn amount_of(field: &str, entry: &Entry, permit: &Permit) -> Result<Option<f64>, Ending> {
    let mut names = field.split('.');
    let first = names.next().unwrap_or_default();
    let is_declared =
        entry.tool.schema().get("properties").is_some_and(|declared| declared.get(first).is_some());
    if !is_declared && !permit.args.contains_key(first) {
        return Ok(None);
    }
    let value = names.fold(permit.args.get(first), |value, name| value?.get(name));
    let as_float = |value: &Value| value.as_f64().or_else(|| exact::digits(value)?.parse().ok());
    let amount = value.and_then(as_float).filter(|amount| *amount >= 0.0);
    let unusable =
        || Ending::invalid(format!("`{field}` counts against a budget, so it must be a number, 0 or more."));
    amount.map(Some).ok_or_else(unusable)
}
