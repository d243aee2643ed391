//! A failed step, in words.

use reach_schemas::decision::Verdict;
use reach_schemas::text::{one_line, prefix};
use reach_schemas::{Code, Decision, Effect, Json, Step};
use serde_json::Value;

use crate::fingerprint::json_or_text;
use crate::steps::has_code;

const QUOTED_CHARS: usize = 200;
/// How much of a result is searched for the words of its error.
const SEARCHED_BYTES: usize = 4096;

/// What happened to a failed step, as a sentence without its full stop. `reword` is given the words of the error.
pub(super) fn failure(step: &Step, reword: &dyn Fn(&str) -> String) -> String {
    let tool = one_line(&step.tool, 80);
    let error = error_text(step);
    let (what, why) = if step.decision.effect == Effect::Deny {
        denial(&step.decision, error)
    } else if has_code(step, Code::ApprovalRejected) {
        let approval = step.approval.clone().unwrap_or_default();
        let by = approval.approver.map(|name| format!(" by {}", one_line(&name, 80))).unwrap_or_default();
        (reword(&format!("was not approved{by}")), approval.reason.unwrap_or(error))
    } else if has_code(step, Code::OutcomeUnknown) {
        ("may or may not have happened".into(), error)
    } else if step.attempts.len() > 1 {
        (reword(&format!("failed after {} attempts", step.attempts.len())), error)
    } else {
        ("failed".into(), error)
    };
    match reword(&one_line(&why, QUOTED_CHARS)).trim_end_matches('.') {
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
pub(super) fn error_text(step: &Step) -> String {
    let from_result = || {
        let text = step.result.as_ref().map(Json::to_text)?;
        let value = json_or_text(prefix(&text, SEARCHED_BYTES)).to_value();
        let pointers = [
            "/error/message",
            "/error",
            "/message",
            "/content/0/text",
            "/0/text",
            "/reason",
            "/stderr",
            "/0/stderr",
            "/output",
        ];
        let message = pointers.iter().find_map(|pointer| value.pointer(pointer).and_then(Value::as_str));
        Some(one_line(message.unwrap_or(&text), QUOTED_CHARS))
    };
    let error = step.error.as_ref().map(|error| one_line(error, QUOTED_CHARS));
    error.or_else(from_result).or_else(|| step.code.clone()).unwrap_or_default()
}
