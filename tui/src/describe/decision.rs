//! Why a call was allowed or refused.

use ratatui::text::{Line, Span};
use reach_schemas::decision::{Check, Considered, PolicyTexts, Verdict};
use reach_schemas::event::{Handling, LimitState};
use reach_schemas::{Decision, Effect};
use serde_json::Value;

use crate::format::preview;
use crate::theme::{self, BAD, FAINT, GOOD, STRONG};

const VALUE_CHARACTERS: usize = 300;
const MAX_POLICY_LINES: usize = 200;
const GAUGE_CELLS: usize = 10;

/// The verdict and the winner's conditions; the policies that it beat; the nearest misses; the text of the
/// policy that matters most.
pub(crate) fn explanation(decision: &Decision, texts: Option<&PolicyTexts>) -> Vec<Line<'static>> {
    let mut lines = vec![Line::from(verdict(decision))];
    lines.extend(decision.reason.as_deref().map(|reason| Line::raw(format!("  {}", preview(reason, 2000)))));
    if decision.checks.is_empty() {
        lines.extend(decision.matched_conditions.iter().map(|(condition, wanted)| {
            Line::from(vec![Span::styled("  ✓ ", GOOD), Span::raw(format!("{condition}: {}", value(wanted)))])
        }));
    }
    lines.extend(decision.checks.iter().map(check));
    let mut nearest = None;
    for other in &decision.considered {
        let label = match other.verdict {
            Verdict::Beaten => "Also matched",
            Verdict::Overridden => "Set aside",
            Verdict::Missed if nearest.is_some() => "Also missed",
            Verdict::Missed => {
                nearest = Some(&other.policy);
                "Nearest miss"
            }
        };
        lines.extend(considered(label, other));
    }
    let policy = decision.policy.as_ref().or(nearest);
    if let Some((name, text)) = policy.and_then(|name| texts?.get_key_value(name)) {
        lines.extend([
            Line::default(),
            Line::from(vec![Span::styled("Policy ", FAINT), Span::raw(name.clone())]),
        ]);
        let quoted = |line: &str| Line::from(vec![Span::styled("  │ ", FAINT), Span::raw(line.to_owned())]);
        lines.extend(text.lines().take(MAX_POLICY_LINES).map(quoted));
    }
    lines
}

/// `Denied by freeze_refunds`.
pub(crate) fn verdict(decision: &Decision) -> Vec<Span<'static>> {
    let (word, link) = match decision.effect {
        Effect::Unchecked => ("Unchecked", ": "),
        Effect::Allow => ("Allowed", " by "),
        Effect::Approve => ("Needs approval", " under "),
        Effect::Deny => ("Denied", " by "),
    };
    let mut spans = vec![Span::styled(word, theme::effect(decision.effect).bold())];
    match (&decision.policy, decision.effect) {
        (Some(policy), _) => spans.extend([Span::raw(link), Span::styled(policy.clone(), STRONG)]),
        (None, Effect::Unchecked) => spans.push(Span::raw(": no policy saw this call")),
        (None, Effect::Deny) if decision.reason.is_none() => {
            spans.push(Span::raw(": no policy allows this call"))
        }
        (None, _) => {}
    }
    spans
}

/// Where each limit stood, and how the tool was chosen if it was asked for in words.
pub(crate) fn guards(handling: &Handling) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    if !handling.limits.is_empty() {
        lines.extend([Line::default(), Line::styled("Limits", FAINT)]);
        lines.extend(handling.limits.iter().map(limit));
    }
    if let Some(intent) = &handling.intent {
        let asked = vec![Span::styled("Asked in words: ", FAINT), Span::raw(preview(intent, 1000))];
        lines.extend([Line::default(), Line::from(asked)]);
        lines.extend(handling.candidates.iter().map(|candidate| {
            Line::from(vec![
                Span::styled(format!("  {:.2} ", candidate.score), theme::ACCENT),
                candidate.tool.clone().into(),
            ])
        }));
        lines.extend(handling.candidates.is_empty().then(|| Line::raw("  no tool fitted")));
    }
    lines
}

fn considered(label: &str, other: &Considered) -> Vec<Line<'static>> {
    let heading = vec![
        Span::styled(format!("{label}: "), FAINT),
        Span::styled(other.policy.clone(), STRONG),
        Span::styled(format!(" ({})", other.effect), FAINT),
    ];
    let mut lines = vec![Line::from(heading)];
    let failed = other.checks.iter().filter(|tested| !tested.passed);
    if other.verdict == Verdict::Missed && failed.clone().next().is_some() {
        lines.extend(failed.chain(other.checks.iter().filter(|tested| tested.passed)).map(check));
    } else {
        lines.extend(other.why.as_deref().map(|why| Line::raw(format!("  {}", preview(why, 2000)))));
    }
    lines
}

fn check(check: &Check) -> Line<'static> {
    let (mark, seen_style) = if check.passed {
        (Span::styled("  ✓ ", GOOD), theme::PLAIN)
    } else {
        (Span::styled("  ✗ ", BAD), BAD.bold())
    };
    let mut spans = vec![
        mark,
        Span::raw(check.condition.clone()),
        Span::styled(": wanted ", FAINT),
        Span::raw(value(&check.wanted)),
        Span::styled(", saw ", FAINT),
        Span::styled(value(&check.seen), seen_style),
    ];
    spans.extend(check.note.as_deref().map(|note| Span::styled(format!(" ({})", preview(note, 300)), FAINT)));
    Line::from(spans)
}

fn limit(limit: &LimitState) -> Line<'static> {
    let (mark, style) = if limit.exceeded { ("✗", BAD) } else { ("✓", GOOD) };
    let filled = ((limit.used / limit.max * GAUGE_CELLS as f64).ceil() as usize).min(GAUGE_CELLS);
    let round = |number: f64| (number * 100.0).round() / 100.0;
    let mut spans = vec![
        Span::styled(format!("  {mark} {}", "■".repeat(filled)), style),
        Span::styled("·".repeat(GAUGE_CELLS - filled), FAINT),
        Span::raw(format!(" {}: {} of {}", limit.limit, round(limit.used), round(limit.max))),
    ];
    spans.extend(limit.policy.as_ref().map(|policy| Span::styled(format!(" ({policy})"), FAINT)));
    Line::from(spans)
}

/// Text keeps its quotes where it could be taken for a number or a flag, since that is often the fault.
fn value(value: &Value) -> String {
    match value {
        Value::Null => "nothing".into(),
        Value::String(text) if !text.is_empty() && text.parse::<Value>().is_err() => {
            preview(text, VALUE_CHARACTERS)
        }
        other => preview(&other.to_string(), VALUE_CHARACTERS),
    }
}
