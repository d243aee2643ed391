//! One trace, told briefly: who, the cause, the conversation, and the details of what went wrong.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use ratatui::text::{Line, Span};
use reach_schemas::approval::Approval;
use reach_schemas::message::Speaker;
use reach_schemas::text::prefix;
use reach_schemas::words::{DATED_AHEAD, Standing};
use reach_schemas::{Chain, Effect, Step};

use super::{indented, left_out, plain};
use crate::describe::step::recorded;
use crate::format::{count, duration, json_preview, preview, thousands};
use crate::outline::{Folds, Outline, Row};
use crate::what_if::Change;
use crate::{describe, theme};

/// A longer trace keeps this many rows at its start, around its cause and at its end.
const ROWS_KEPT: usize = 60;
const MAX_EXPLAINED_DENIALS: usize = 5;
const MAX_HINTS: usize = 10;
const MAX_ORIGINS: usize = 20;
const MAX_EDIT_LINES: usize = 40;
const MAX_INDENT: usize = 12;
const HEADLINE_CHARACTERS: usize = 160;
const DETAIL_CHARACTERS: usize = 600;

/// The story of a trace. Times are UTC, since the reader may be anywhere.
pub fn story(chain: &Chain) -> String {
    let mut lines = vec![Line::raw(format!("Trace {}", chain.trace_id))];
    let facts = describe::trace(chain, &TimeZone::UTC);
    lines.push(Line::from(facts));
    lines.extend(judgement(chain).into_iter().map(Line::raw));
    lines.push(Line::default());
    lines.extend(steps(chain));

    let cause = chain.cause.as_ref().and_then(|cause| chain.steps.get(cause.step));
    let mut explained: Vec<&Step> = cause.into_iter().collect();
    for step in chain.steps.iter().filter(|step| step.decision.effect == Effect::Deny) {
        let is_alike = |other: &&Step| {
            let (own, others) = (&step.decision, &other.decision);
            other.tool == step.tool
                && others.effect == own.effect
                && others.considered == own.considered
                && others.policy == own.policy
        };
        if explained.len() <= MAX_EXPLAINED_DENIALS && !explained.iter().any(is_alike) {
            explained.push(step);
        }
    }
    lines.extend(explained.into_iter().flat_map(|step| details(chain, step)));
    plain(&lines)
}

/// The request, the verdict, the cause and the hints.
fn judgement(chain: &Chain) -> Vec<String> {
    let request = chain.request.as_deref().map(|request| preview(request, DETAIL_CHARACTERS));
    let mut lines = Vec::from_iter(request.map(|request| format!("Request: {request}")));
    lines.extend(
        chain.verdict.as_ref().and_then(describe::verdict).map(|verdict| format!("Verdict: {verdict}")),
    );
    let answer = || chain.conversation.iter().rfind(|said| said.role == Speaker::Assistant);
    lines.extend(match &chain.cause {
        Some(cause) => Some(format!("Cause (step {}): {}", cause.step, cause.summary)),
        None if chain.passed() == Some(false) => {
            Some(format!("Cause unknown: {}", describe::unexplained(chain)))
        }
        None => answer().map(|answer| format!("Answer: {}", preview(&answer.text, DETAIL_CHARACTERS))),
    });
    let hints = chain.findings.iter().filter(|finding| !describe::origin::is_the_cause(chain, finding));
    lines.extend(
        hints.clone().take(MAX_HINTS).map(|hint| format!("Hint (step {}): {}", hint.step, hint.summary)),
    );
    let rest = hints.skip(MAX_HINTS).count();
    lines.extend((rest > 0).then(|| format!("… {} left out; --json has them all", count(rest, "hint"))));
    lines.extend(describe::origin::limit(chain, chain.steps.len()));
    lines
}

/// The steps that local policies would decide otherwise, with the reasons for the first few.
pub fn what_if(chain: &Chain, changes: &BTreeMap<usize, Change>) -> String {
    let mut lines = vec![Line::raw(format!(
        "What if: {}",
        crate::what_if::summary(changes.values().map(Change::effect))
    ))];
    let changed = changes.iter().filter_map(|(index, change)| Some((chain.steps.get(*index)?, change)));
    for (place, (step, change)) in changed.take(ROWS_KEPT).enumerate() {
        let mut why = match change {
            Change::Decision(now) => describe::decision::explanation(now, None),
            Change::CannotTell(why) => vec![Line::raw(format!("Cannot tell: {why}"))],
        };
        why.truncate(if place < MAX_EXPLAINED_DENIALS { why.len() } else { 1 });
        lines.push(Line::raw(format!("Step {}: {} (was {})", step.index, step.tool, step.decision.effect)));
        lines.extend(indented(why, 2));
    }
    lines.extend(left_out(changes.len().saturating_sub(ROWS_KEPT)));
    plain(&lines)
}

/// Each loop shows its first round only.
fn steps(chain: &Chain) -> Vec<Line<'static>> {
    let outline = Outline::of(chain);
    let cause = chain.cause.as_ref().map(|cause| cause.step);
    let folds = Folds { open_loops: (0..chain.loops.len()).collect(), ..Folds::default() };
    let rows = outline.rows(&folds).into_iter().map(|place| (place, outline.entries[place]));
    let rows = rows.filter(|(_, entry)| match entry.row {
        _ if entry.under_loop.is_none() => true,
        Row::Step(step) => Some(step) == cause || outline.node(step).lap.is_some_and(|lap| lap.round == 0),
        Row::Loop(_) | Row::Message(_) => false,
    });
    let rows: Vec<_> = rows.map(|(place, entry)| (entry.row, outline.indent(place, &folds))).collect();
    let cause_row = rows.iter().position(|(row, _)| Some(*row) == cause.map(Row::Step)).unwrap_or(0);
    let is_kept = |place: usize| {
        rows.len() <= 3 * ROWS_KEPT
            || place < ROWS_KEPT
            || place + ROWS_KEPT >= rows.len()
            || place.abs_diff(cause_row) <= ROWS_KEPT / 2
    };
    let digits = chain.steps.len().to_string().len();
    let mut lines = Vec::new();
    let mut skipped = 0_usize;
    for (place, (row, depth)) in rows.iter().enumerate() {
        if !is_kept(place) {
            skipped += 1;
            continue;
        }
        lines.extend(left_out(std::mem::take(&mut skipped)));
        let indent = "  ".repeat((*depth).min(MAX_INDENT));
        lines.push(match *row {
            Row::Message(message) => {
                let mut line = Line::raw(format!("{:digits$} {indent}", ""));
                line.extend(describe::step::message(&chain.conversation[message], HEADLINE_CHARACTERS));
                line
            }
            Row::Loop(found) => {
                let found = &chain.loops[found];
                let (first, last) = (found.steps.first().unwrap_or(&0), found.steps.last().unwrap_or(&0));
                let cost = describe::loop_cost(found);
                Line::raw(format!(
                    "{:digits$} {indent}↻ loop, steps {first} to {last}: {} ({cost})",
                    "", found.summary
                ))
            }
            Row::Step(index) => {
                let step = &chain.steps[index];
                let parallel = if step.parallel { " ∥ " } else { " " };
                let mut line = Line::from(vec![
                    format!("{index:digits$} {indent}").into(),
                    theme::step_mark(step),
                    parallel.into(),
                ]);
                line.extend(describe::step::headline(step, HEADLINE_CHARACTERS));
                let policy =
                    step.decision.policy.as_ref().map(|policy| format!("{} {policy}", step.decision.effect));
                let approval = step.approval.as_ref().map(Approval::summary);
                let claimant = Standing::of_step(step).claimant.map(|key| format!("claimed by {key}"));
                let growth = outline.growth.get(&index);
                let growth = growth.map(|growth| format!("context ▲ +{}", thousands(growth.added_tokens)));
                let notes: Vec<String> = [
                    policy,
                    approval,
                    claimant,
                    describe::step::spend(step),
                    growth,
                    step.duration_ms.map(duration),
                ]
                .into_iter()
                .flatten()
                .collect();
                line.extend((!notes.is_empty()).then(|| Span::raw(format!("  [{}]", notes.join(", ")))));
                line
            }
        });
        if let Row::Step(index) = *row {
            let step = &chain.steps[index];
            let standing = Standing::of_step(step);
            let dated_ahead = step.warnings.iter().find(|warning| *warning == DATED_AHEAD).cloned();
            let notes = standing.side_claims().into_iter().chain(standing.settlement()).chain(dated_ahead);
            lines.extend(notes.map(|note| Line::raw(format!("{:digits$}   ! {note}", ""))));
        }
    }
    lines
}

fn details(chain: &Chain, step: &Step) -> Vec<Line<'static>> {
    let code = step.code.as_ref().map(|code| format!(" ({code})")).unwrap_or_default();
    let mut lines = vec![Line::default(), Line::raw(format!("Step {}: {}{code}", step.index, step.tool))];
    let text = |text: &str| preview(text, DETAIL_CHARACTERS);
    let json = |json| recorded(json).map(|json| json_preview(json.get(), DETAIL_CHARACTERS));
    let attempts: Vec<&str> = step.attempts.iter().map(|attempt| attempt.code.as_str()).collect();
    let fields = [
        ("Model said", describe::step::model_said(chain, step).map(text)),
        ("Arguments", json(&step.args)),
        ("Result", json(&step.result)),
        ("Error", step.error.as_deref().map(text)),
        ("Attempts", (attempts.len() > 1).then(|| text(&attempts.join(", ")))),
        ("Approval", step.approval.as_ref().map(describe::step::approval)),
        ("Warnings", (!step.warnings.is_empty()).then(|| text(&step.warnings.join("; ")))),
    ];
    lines.extend(
        fields.into_iter().filter_map(|(label, value)| Some(Line::raw(format!("  {label}: {}", value?)))),
    );
    let origins = step.origins.iter().take(MAX_ORIGINS).map(|origin| {
        Line::from(vec![
            format!("    {} ", describe::origin::arg_name(origin)).into(),
            describe::origin::note(chain, origin),
        ])
    });
    lines.extend((!step.origins.is_empty()).then(|| Line::raw("  Origins:")).into_iter().chain(origins));
    lines.extend(left_out(step.origins.len().saturating_sub(MAX_ORIGINS)));
    if let Some(edit) = describe::edit::of(step) {
        lines.push(Line::raw(format!("  {}:", edit.title)));
        let shown = edit.diff.lines().take(MAX_EDIT_LINES);
        lines.extend(shown.map(|line| Line::raw(format!("    {}", prefix(line, DETAIL_CHARACTERS)))));
        lines.extend(left_out(edit.diff.lines().skip(MAX_EDIT_LINES).count()));
    }

    let mut why = Vec::new();
    match step.decision.effect {
        Effect::Unchecked => {}
        Effect::Allow => why.push(Line::from(describe::decision::verdict(&step.decision))),
        Effect::Approve | Effect::Deny => {
            why = describe::decision::of_step(step, describe::step::policies(chain, step))
        }
    }
    why.extend(step.handling.iter().flat_map(describe::decision::guards));
    lines.extend(indented(why, 2));
    lines
}
