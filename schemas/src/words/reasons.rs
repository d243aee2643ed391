//! Why a decision fell as it did.

use serde_json::Value;

use super::Phrase;
use super::Tone::{Bad, Culprit, Good, Plain, Quiet, Strong};
use crate::Decision;
use crate::decision::{Check, Considered, Verdict};
use crate::text::one_line;

const VALUE_CHARS: usize = 300;
const REASON_CHARS: usize = 2000;

/// A line for each of the winner's conditions, then the policies that it beat and the nearest misses, each with
/// the value wanted and the value seen. A line that belongs to the one above begins with two spaces.
pub fn reasons(decision: &Decision) -> Vec<Vec<Phrase>> {
    let mut lines = Vec::from_iter(decision.reason.as_deref().map(remark));
    if decision.checks.is_empty() {
        lines.extend(decision.matched_conditions.iter().map(|(condition, wanted)| {
            vec![Good.says("  ✓ "), Plain.says(format!("{condition}: {}", value(wanted)))]
        }));
    }
    lines.extend(decision.checks.iter().map(check));
    let nearest = decision.considered.iter().position(|other| other.verdict == Verdict::Missed);
    for (place, other) in decision.considered.iter().enumerate() {
        let label = match other.verdict {
            Verdict::Beaten => "Also matched",
            Verdict::Overridden => "Set aside",
            Verdict::Missed if nearest == Some(place) => "Nearest miss",
            Verdict::Missed => "Also missed",
        };
        lines.extend(considered(label, other));
    }
    lines
}

fn remark(text: &str) -> Vec<Phrase> {
    vec![Plain.says(format!("  {}", one_line(text, REASON_CHARS)))]
}

fn considered(label: &str, other: &Considered) -> Vec<Vec<Phrase>> {
    let effect = Quiet.says(format!(" ({})", other.effect));
    let mut lines = vec![vec![Quiet.says(format!("{label}: ")), Strong.says(&other.policy), effect]];
    let (passed, failed): (Vec<_>, Vec<_>) = other.checks.iter().partition(|tested| tested.passed);
    if other.verdict == Verdict::Missed && !failed.is_empty() {
        lines.extend(failed.into_iter().chain(passed).map(check));
    } else {
        lines.extend(other.why.as_deref().map(remark));
    }
    lines
}

fn check(check: &Check) -> Vec<Phrase> {
    let (mark, seen) =
        if check.passed { (Good.says("  ✓ "), Plain) } else { (Bad.says("  ✗ "), Culprit) };
    let mut line = vec![
        mark,
        Plain.says(&check.condition),
        Quiet.says(": wanted "),
        Plain.says(value(&check.wanted)),
        Quiet.says(", saw "),
        seen.says(value(&check.seen)),
    ];
    line.extend(check.note.as_deref().map(|note| Quiet.says(format!(" ({})", one_line(note, VALUE_CHARS)))));
    line
}

/// Text keeps its quotes where it could be taken for a number or a flag, since that is often the fault.
fn value(value: &Value) -> String {
    match value {
        Value::Null => "nothing".into(),
        Value::String(text) if !text.is_empty() && text.parse::<Value>().is_err() => {
            one_line(text, VALUE_CHARS)
        }
        other => one_line(&other.to_string(), VALUE_CHARS),
    }
}
