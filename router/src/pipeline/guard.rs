//! The limits that an allowed call must still pass. Those that consume no quota are checked first.

use std::time::Duration;

use reach_analysis::loops;
use reach_policy::{Cost, Per, ResourceLimits};
use reach_schemas::event::LoopMode;
use reach_schemas::ids::digest;

use reach_schemas::recent::key_of;
use reach_schemas::{Action, Code, Json, Risk};

use tokio::time::Instant;

use super::call::{Call, Hold};
use super::claim::Claim;
use super::decide::Permit;
use super::ending::Ending;
use super::notes::{Conclusion, Notes};
use super::stored::Stored;
use crate::guards::{Limit, Measure, Slots};
use crate::registry::BoundTool;
use crate::state::{self, Spend};

/// How often an approved call asks again for a slot among those running.
const SLOT_POLL_PERIOD: Duration = Duration::from_millis(50);
const TOOL_CONCURRENCY: &str = "tool.concurrency";

/// A claim that has passed every limit.
pub(super) struct Admission<'call> {
    pub(super) claim: Claim<'call>,
    pub(super) slots: Slots,
}

pub(super) async fn guard<'call>(
    call: &Call,
    notes: &mut Notes,
    hold: &mut Hold,
    action: &Action,
    claim: Claim<'call>,
) -> Result<Admission<'call>, Ending> {
    let permit = &claim.permit;
    let slots = if call.approver.is_some() {
        Box::pin(wait_for_slots(call, notes, permit)).await?
    } else {
        check_trace(call, notes, action)?;
        check_time(call, notes, permit.bound, action)?;
        throttle(call, notes, permit)?
    };
    if permit.limits.iter().any(|(_, limits)| limits.window.is_some()) {
        Box::pin(spend(call, notes, &mut hold.stored, permit)).await?;
    }
    Ok(Admission { claim, slots })
}

/// Delegation depth, calls in the trace, and loops.
pub(super) fn check_trace(call: &Call, notes: &mut Notes, action: &Action) -> Result<(), Ending> {
    let (guards, depth) = (&call.core.settings.guards, call.identity.depth);
    if depth > guards.delegation_depth {
        let max = guards.delegation_depth;
        notes.note_limit("delegation_depth", None, depth.into(), max.into(), true);
        let message = format!("This task has been handed on over {max} times. Do it here, or give up.");
        return Err(Ending::refused(Code::BudgetExceeded, message));
    }
    let Some(trace_key) = call.identity.trace_key else { return Ok(()) };
    let fingerprint = fingerprint(call, notes);
    notes.fingerprint = Some(fingerprint);
    let (calls, finding) = call.core.traces.with(trace_key, |trace| {
        trace.calls += 1;
        notes.handling.follows_user_message =
            action.user_said.as_ref().is_some_and(|words| trace.hear(words));
        let is_watched = notes.handling.loops != Some(LoopMode::Off);
        (
            trace.calls,
            is_watched.then(|| trace.detector.check(&fingerprint, Some(call.identity.began_at))).flatten(),
        )
    });
    if let Some(finding) = finding {
        return Err(Ending::refused(Code::LoopDetected, finding.hint));
    }
    if let Some(max) = guards.calls_per_trace.filter(|max| calls > *max) {
        notes.note_limit("calls_per_trace", None, calls as f64, max as f64, true);
        let message = format!("This run has used its {max} calls. Conclude with what you have.");
        return Err(Ending::refused(Code::BudgetExceeded, message));
    }
    Ok(())
}

fn fingerprint(call: &Call, notes: &mut Notes) -> loops::Call {
    let (identity, tool) = (&call.identity, notes.tool.as_ref().map(|bound| &bound.tool));
    let mode = tool.and_then(|tool| tool.spec().loops).unwrap_or(call.core.settings.guards.loops);
    notes.handling.loops = Some(mode).filter(|mode| *mode != LoopMode::Refuse);
    loops::Call::new(&notes.tool_name, notes.args.as_ref().map(Json::get))
        .reading(tool.is_some_and(|tool| tool.risk() == Risk::Read))
        .refusable(mode == LoopMode::Refuse)
        .by(&identity.agent)
        .under(&identity.action_id, identity.parent_id.as_deref())
}

/// Shows the finished call to the loop detector, which may have a warning for the caller.
pub(super) fn observe_loops(call: &Call, notes: &mut Notes, conclusion: &Conclusion) -> Option<String> {
    let trace_key = call.identity.trace_key?;
    let fingerprint = notes.fingerprint.unwrap_or_else(|| fingerprint(call, notes).turned_away());
    if notes.handling.loops == Some(LoopMode::Off) {
        return None;
    }
    let text = conclusion.result.as_ref().map(Json::get).or(conclusion.error.as_deref());
    let reply = loops::Reply::new(text, conclusion.error.is_some());
    let (finding, polled_for) = call.core.traces.with(trace_key, |trace| {
        (
            trace.detector.record(&fingerprint, reply, Some(call.identity.began_at)),
            trace.detector.polled_for(),
        )
    });
    if let Some(used) = polled_for {
        let max = call.core.settings.guards.poll_budget.0;
        notes.note_limit(loops::POLL_BUDGET, None, used.as_secs_f64().ceil(), max.as_secs_f64(), false);
    }
    finding.map(|finding| finding.hint)
}

fn check_time(call: &Call, notes: &mut Notes, bound: &BoundTool, action: &Action) -> Result<(), Ending> {
    // With no time at all, a write would be sent and at once be unknown.
    if action.timeout_ms == Some(0) {
        return Err(Ending::invalid("timeout_ms must be at least 1. Leave it out for the tool's own."));
    }
    let Some(budget) = action.budget_ms else { return Ok(()) };
    let usual = bound.health.usual_time(call.began).unwrap_or_default();
    if usual <= Duration::from_millis(budget) {
        return Ok(());
    }
    let usual = usual.as_millis();
    notes.note_limit("budget_ms", None, usual as f64, budget as f64, true);
    let message = format!("{} usually takes {usual} ms, and only {budget} ms are left.", notes.tool_name);
    Err(Ending::refused(Code::BudgetExceeded, message))
}

/// A person has said yes, and the call passed its rates when it asked, so it is not refused for a busy moment.
async fn wait_for_slots(call: &Call, notes: &mut Notes, permit: &Permit<'_>) -> Result<Slots, Ending> {
    let deadline = Instant::now() + permit.timeout;
    loop {
        notes.handling.limits.clear();
        match throttle(call, notes, permit) {
            Err(_) if Instant::now() < deadline => tokio::time::sleep(SLOT_POLL_PERIOD).await,
            taken => return taken,
        }
    }
}

fn throttle(call: &Call, notes: &mut Notes, permit: &Permit<'_>) -> Result<Slots, Ending> {
    let mut limits = limits_of(call, permit);
    let slots = call.core.throttle.take(&mut limits, call.began);
    note_limits(notes, permit.bound, &limits);
    slots.ok_or_else(|| too_many(&limits))
}

/// The rates and the limits on concurrency that a call must pass.
pub(super) fn limits_of<'p>(call: &Call, permit: &'p Permit<'_>) -> Vec<Limit<'p>> {
    let guards = &call.core.settings.guards;
    let mut limits = tool_limits(call, permit.bound);
    let mut add = |measure, name, policy, holder, max: Option<u32>| {
        let limit =
            |max| Limit { measure, name, policy, key: key_of((name, policy, holder)), max, used: 0.0 };
        limits.extend(max.map(limit));
    };
    add(Measure::PerMinute, "overall.rate_per_minute", None, "", guards.rate_per_minute);
    if let Some(user) = call.identity.user.as_deref() {
        add(Measure::PerMinute, "user.rate_per_minute", None, user, guards.user_rate_per_minute);
    }
    for (policy, own) in &permit.limits {
        add(
            Measure::PerMinute,
            "rate_per_minute",
            Some(policy.as_str()),
            holder(call, own),
            own.rate_per_minute,
        );
        add(Measure::AtOnce, "concurrency", Some(policy.as_str()), holder(call, own), own.concurrency);
    }
    if call.approver.is_some() {
        limits.retain(|limit| limit.measure == Measure::AtOnce);
    }
    limits
}

pub(super) fn note_limits(notes: &mut Notes, bound: &BoundTool, limits: &[Limit<'_>]) {
    // The default for concurrency is only worth a line in the event when it is in the way.
    let is_default =
        |limit: &Limit<'_>| limit.name == TOOL_CONCURRENCY && bound.tool.spec().concurrency.is_none();
    for limit in limits.iter().filter(|limit| limit.is_exceeded() || !is_default(limit)) {
        notes.note_limit(limit.name, limit.policy, limit.used.ceil(), limit.max.into(), limit.is_exceeded());
    }
}

pub(super) fn tool_limits(call: &Call, bound: &BoundTool) -> Vec<Limit<'static>> {
    let (tool, own) = (bound.tool.name(), bound.tool.spec());
    let limit =
        |measure, name, max| Limit { measure, name, policy: None, key: key_of((name, tool)), max, used: 0.0 };
    let concurrency = own.concurrency.unwrap_or(call.core.settings.guards.concurrency);
    let rate = own.rate_per_minute.map(|max| limit(Measure::PerMinute, "tool.rate_per_minute", max));
    [limit(Measure::AtOnce, TOOL_CONCURRENCY, concurrency)].into_iter().chain(rate).collect()
}

/// The user or agent that a limit is counted for. Calls with no user share one count.
fn holder<'call>(call: &'call Call, limits: &ResourceLimits) -> &'call str {
    match limits.per {
        Some(Per::User) => call.identity.user.as_deref().unwrap_or_default(),
        Some(Per::Agent) => &call.identity.agent,
        None => "",
    }
}

/// Takes from each count and sum. What a refused call has taken is given back when it ends.
async fn spend(
    call: &Call,
    notes: &mut Notes,
    stored: &mut Stored,
    permit: &Permit<'_>,
) -> Result<(), Ending> {
    // An approved call has held its share since it asked, perhaps in a window that has since moved on.
    refund(call, stored).await;
    for (policy, limits) in &permit.limits {
        let Some(window) = limits.window else { continue };
        let costs = limits.costs(&permit.bound.tool, &permit.args);
        for Cost { limit: name, amount, max } in costs.map_err(|error| Ending::invalid(error.to_string()))? {
            let bucket = digest(&[policy, &name, holder(call, limits)]);
            let spend =
                Spend { bucket, amount, max, window_ms: state::millis(window.0), at: state::now_ms() };
            let spent = call.core.state()?.spend(spend.clone()).await?;
            notes.note_limit(&name, Some(policy), spent.used, max, !spent.fits);
            if !spent.fits {
                let (span, used) = (jiff::SignedDuration::from_millis(spend.window_ms), spent.used - amount);
                let message = format!(
                    "The policy {policy} has {name} {max} within {span:#}: {used} is used, and this call \
                     would add {amount}. Do not split it into smaller calls; tell the user."
                );
                return Err(Ending::refused(Code::BudgetExceeded, message));
            }
            stored.spends.push(spend);
        }
    }
    Ok(())
}

pub(super) async fn refund(call: &Call, stored: &mut Stored) {
    let Some(state) = &call.core.state else { return };
    for spend in std::mem::take(&mut stored.spends) {
        if let Err(error) = state.spend(Spend { amount: -spend.amount, ..spend }).await {
            tracing::warn!("a call that did not run still counts against its budget: {error}");
        }
    }
}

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
