//! The first fault that a run never recovered from.
//!
//! A fault is a failed step, or a loop that the guard would have stopped. A failed step is *fixed* when the
//! same tool later succeeds at the same job, or when it lies inside a step that was fixed or that coped with it.

use std::sync::LazyLock;

use foldhash::HashMap;
use reach_schemas::decision::Verdict;
use reach_schemas::json::{TokenKind, tokens};
use reach_schemas::text::{one_line, prefix};
use reach_schemas::{Cause, Code, Decision, Effect, Json, Loop, Status, Step, StepKind};
use regex::bytes::Regex;
use serde_json::Value;

use crate::fingerprint::{Part, fingerprint, hash, json_or_text, mix, pattern};
use crate::steps::has_code;

const QUOTED_CHARS: usize = 200;
/// How much of a call's arguments is searched for what it acts on.
const SUBJECT_BYTES: usize = 4096;

/// The names of arguments that say what a call acts on, as opposed to how.
static SUBJECT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    pattern(
        r#"(^"|_)(ids?|key|sku|name|email|to|url|uri|src|source|order|account)"$|(path|file|filename|(?-i:Ids?))"$"#,
    )
});
/// Errors that blame the request, so that asking about something else is the remedy.
static WRONG_REQUEST: LazyLock<Option<Regex>> = LazyLock::new(|| {
    pattern(r"not.?found|no such|not exist|n't exist|unknown|invalid|malformed|\b(400|404|422)\b")
});

pub(crate) fn find(steps: &[Step], loops: &[Loop]) -> Option<Cause> {
    let unfixed = unfixed_faults(steps);
    let failures = steps.iter().filter(|step| unfixed[step.index]);
    let stuck = loops.iter().find(|found| is_fault(found, steps, &unfixed));
    let mut faults: Vec<&Step> =
        failures.chain(stuck.and_then(|found| steps.get(*found.steps.first()?))).collect();
    faults.sort_by_key(|step| step.index);
    // Siblings are in order already. Across branches, which may have run side by side, the clock decides.
    let step = faults.into_iter().reduce(|first, other| {
        let is_earlier = other.parent != first.parent && other.time.is_some() && other.time < first.time;
        if is_earlier { other } else { first }
    })?;
    let around = loops.iter().find(|found| found.steps.binary_search(&step.index).is_ok());
    let summary = match around {
        Some(found) if !unfixed[step.index] => format!("The agent went round in circles: {}", found.summary),
        Some(found) => format!("{}, and the agent went round in circles: {}", failure(step), found.summary),
        None => failure(step),
    };
    Some(Cause { step: step.index, summary: format!("{summary}.") })
}

/// Whether a loop is a fault of its own: it had to be stopped, no failure explains it, and it never paid off.
fn is_fault(found: &Loop, steps: &[Step], unfixed: &[bool]) -> bool {
    let members = || found.steps.iter().map(|index| &steps[*index]);
    let is_explained = members().any(|step| unfixed[step.index] && !has_code(step, Code::LoopDetected));
    if found.stop_at.is_none() || is_explained {
        return false;
    }
    if members().any(|step| unfixed[step.index]) {
        return true;
    }
    let exchange = |step: &Step| {
        let result = step.result.as_ref().map_or(0, |result| fingerprint(result.get(), Part::Result));
        mix(exact_call(step), result)
    };
    // All but the last, which may be the very call that broke the circle.
    let known: foldhash::HashSet<u64> = members().rev().skip(1).map(exchange).collect();
    let tools: foldhash::HashSet<&str> = members().map(|step| step.tool.as_str()).collect();
    let from_last = found.steps.last().and_then(|last| steps.get(*last..)).unwrap_or_default();
    let pays_off = |step: &Step| {
        step.status == Status::Success
            && tools.contains(step.tool.as_str())
            && !known.contains(&exchange(step))
    };
    found.kind == reach_schemas::LoopKind::Delegation || !from_last.iter().any(pays_off)
}

/// For each step, whether it failed, was never fixed, and has no such step beneath it to blame.
fn unfixed_faults(steps: &[Step]) -> Vec<bool> {
    let mut unfixed = vec![false; steps.len()];
    if steps.iter().all(|step| step.status != Status::Error) {
        return unfixed;
    }
    let mut fixed = fixed_by_retry(steps);
    // Whether a call or a model's turn above the step succeeded, and so coped with its inner workings.
    let mut coped = vec![false; steps.len()];
    for step in steps {
        if let Some(parent) = step.parent.map(|parent| &steps[parent]) {
            let is_call = matches!(parent.kind, StepKind::Tool | StepKind::Model);
            coped[step.index] = if is_call { parent.status == Status::Success } else { coped[parent.index] };
            fixed[step.index] |= fixed[parent.index] && parent.status == Status::Error;
        }
        let is_excused = fixed[step.index] || (coped[step.index] && step.kind == StepKind::Other);
        unfixed[step.index] = step.status == Status::Error && !is_excused;
    }
    let mut has_fault_beneath = vec![false; steps.len()];
    for step in steps.iter().rev() {
        if let Some(parent) = step.parent {
            has_fault_beneath[parent] |= unfixed[step.index] || has_fault_beneath[step.index];
        }
        unfixed[step.index] &= !has_fault_beneath[step.index];
    }
    unfixed
}

/// For each step, whether it failed and a later success did the same job.
fn fixed_by_retry(steps: &[Step]) -> Vec<bool> {
    let failing: foldhash::HashSet<&str> =
        steps.iter().filter(|step| step.status == Status::Error).map(|step| step.tool.as_str()).collect();
    let relevant = || steps.iter().filter(|step| failing.contains(step.tool.as_str()));
    // The last success of each tool, of each tool on each subject, and of each exact call.
    let mut last_success: HashMap<u64, usize> = HashMap::default();
    for step in relevant().filter(|step| step.status == Status::Success) {
        let jobs = [Some(hash(&step.tool)), subject(step), Some(exact_call(step))];
        last_success.extend(jobs.into_iter().flatten().map(|job| (job, step.index)));
    }
    // Where each step's descendants end: a success among them is no retry of it.
    let mut last_beneath: Vec<usize> = (0..steps.len()).collect();
    for step in steps.iter().rev() {
        if let Some(parent) = step.parent {
            last_beneath[parent] = last_beneath[parent].max(last_beneath[step.index]);
        }
    }

    let mut fixed = vec![false; steps.len()];
    let mut previous: HashMap<&str, Status> = HashMap::default();
    for step in relevant() {
        let is_amid_batch = previous.insert(&step.tool, step.status) == Some(Status::Success);
        if step.status != Status::Error {
            continue;
        }
        let later = |job| last_success.get(&job).is_some_and(|index| *index > last_beneath[step.index]);
        let may_be_corrected = !is_amid_batch && !step.parallel && blames_request(step);
        fixed[step.index] = match subject(step) {
            _ if later(exact_call(step)) => true,
            // Nothing else can settle whether a write happened.
            _ if has_code(step, Code::OutcomeUnknown) => false,
            _ if has_code(step, Code::ToolNotFound) => {
                let mut calls = steps.iter().skip(step.index + 1).filter(|next| next.kind == StepKind::Tool);
                calls.next().is_some_and(|next| next.status == Status::Success)
            }
            Some(subject) if !may_be_corrected => later(subject),
            _ => later(hash(&step.tool)),
        };
    }
    fixed
}

fn exact_call(step: &Step) -> u64 {
    mix(hash(&step.tool), step.args.as_ref().map_or(0, |args| fingerprint(args.get(), Part::Arguments)))
}

/// The tool and what it acts on, if its arguments name that.
fn subject(step: &Step) -> Option<u64> {
    let names = SUBJECT.as_ref().filter(|_| step.kind == StepKind::Tool)?;
    let args = step.args.as_ref()?.to_text();
    let mut rest = tokens(prefix(&args, SUBJECT_BYTES));
    let mut subject = None;
    while let Some(token) = rest.next() {
        if token.kind == TokenKind::Key && names.is_match(token.text.as_bytes()) {
            let value = rest.find(|value| !matches!(value.kind, TokenKind::Separator | TokenKind::Open));
            let field = mix(hash(token.text), value.map_or(0, |value| hash(&value.unquoted())));
            subject = Some(field.wrapping_add(subject.unwrap_or(hash(&step.tool))));
        }
    }
    subject
}

fn blames_request(step: &Step) -> bool {
    let says_so = || WRONG_REQUEST.as_ref().is_some_and(|words| words.is_match(error_text(step).as_bytes()));
    has_code(step, Code::InvalidArguments) || (step.decision.effect != Effect::Deny && says_so())
}

/// What happened to a failed step, as a sentence without its full stop.
fn failure(step: &Step) -> String {
    let tool = one_line(&step.tool, 80);
    let error = error_text(step);
    let (what, why) = if step.decision.effect == Effect::Deny {
        denial(&step.decision, error)
    } else if has_code(step, Code::ApprovalRejected) {
        let approval = step.approval.clone().unwrap_or_default();
        let by = approval.approver.map(|name| format!(" by {}", one_line(&name, 80))).unwrap_or_default();
        (format!("was not approved{by}"), approval.reason.unwrap_or(error))
    } else if has_code(step, Code::OutcomeUnknown) {
        ("may or may not have happened".into(), error)
    } else if step.attempts.len() > 1 {
        (format!("failed after {} attempts", step.attempts.len()), error)
    } else {
        ("failed".into(), error)
    };
    match one_line(&why, QUOTED_CHARS).trim_end_matches('.') {
        "" => format!("{tool} {what}"),
        why => format!("{tool} {what}: {why}"),
    }
}

fn denial(decision: &Decision, error: String) -> (String, String) {
    if let Some(policy) = &decision.policy {
        return (
            format!("was denied by policy {}", one_line(policy, 80)),
            decision.reason.clone().unwrap_or(error),
        );
    }
    let mut misses = decision
        .considered
        .iter()
        .filter(|other| other.verdict == Verdict::Missed && other.effect != Effect::Deny);
    let nearest = misses.next().and_then(|miss| {
        let check = miss.checks.iter().find(|check| !check.passed)?;
        let seen = if check.seen.is_null() { "none".into() } else { check.seen.to_string() };
        Some(format!(
            "the nearest policy, {}, wants {} {} and saw {seen}",
            miss.policy, check.condition, check.wanted
        ))
    });
    ("was denied".into(), decision.reason.clone().or(nearest).unwrap_or(error))
}

/// The words of an error, from wherever the sender put them.
fn error_text(step: &Step) -> String {
    let from_result = || {
        let text = step.result.as_ref().map(Json::to_text)?;
        let value = json_or_text(prefix(&text, SUBJECT_BYTES)).to_value();
        let pointers = ["/error/message", "/error", "/message", "/content/0/text", "/0/text"];
        let message = pointers.iter().find_map(|pointer| value.pointer(pointer).and_then(Value::as_str));
        Some(one_line(message.unwrap_or(&text), QUOTED_CHARS))
    };
    let error = step.error.as_ref().map(|error| one_line(error, QUOTED_CHARS));
    error.or_else(from_result).or_else(|| step.code.clone()).unwrap_or_default()
}
