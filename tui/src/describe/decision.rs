//! Why a call was allowed or refused.

use ratatui::text::{Line, Span};
use reach_schemas::decision::{PolicyTexts, Verdict};
use reach_schemas::event::{Handling, LimitState};
use reach_schemas::words::{self, Phrase, Standing, Tone};
use reach_schemas::{Decision, Effect, Step};

use crate::format::preview;
use crate::theme::{self, BAD, FAINT, GOOD, STRONG};

const MAX_POLICY_LINES: usize = 200;
const GAUGE_CELLS: usize = 10;

/// The verdict and the winner's conditions; the policies that it beat; the nearest misses; the text of the
/// policy that matters most.
pub(crate) fn explanation(decision: &Decision, texts: Option<&PolicyTexts>) -> Vec<Line<'static>> {
    explained(verdict(decision), decision, texts)
}

/// The same for a recorded step, whose verdict says what came of asking for approval.
pub(crate) fn of_step(step: &Step, texts: Option<&PolicyTexts>) -> Vec<Line<'static>> {
    let mut verdict = verdict(&step.decision);
    if let (Effect::Approve, Some(first)) = (step.decision.effect, verdict.first_mut()) {
        let Phrase { mut text, tone } = Standing::of_step(step).decision();
        text.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
        *first = span(Phrase { text, tone });
        first.style = first.style.bold();
    }
    explained(verdict, &step.decision, texts)
}

fn explained(
    verdict: Vec<Span<'static>>,
    decision: &Decision,
    texts: Option<&PolicyTexts>,
) -> Vec<Line<'static>> {
    let mut lines = vec![Line::from(verdict)];
    lines.extend(words::reasons(decision).into_iter().map(|line| line.into_iter().map(span).collect()));
    let nearest = decision.considered.iter().find(|other| other.verdict == Verdict::Missed);
    let policy = decision.policy.as_ref().or(nearest.map(|miss| &miss.policy));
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

fn span(phrase: Phrase) -> Span<'static> {
    let style = match phrase.tone {
        Tone::Plain => theme::PLAIN,
        Tone::Quiet => FAINT,
        Tone::Strong => STRONG,
        Tone::Good => GOOD,
        Tone::Wait => theme::WARN,
        Tone::Bad => BAD,
        Tone::Culprit => BAD.bold(),
    };
    Span::styled(phrase.text, style)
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
