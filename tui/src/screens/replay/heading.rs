//! The lines above a replay: how the run ended, what was asked, and what went wrong or what was answered.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::Replay;
use crate::describe;
use crate::format::{count, preview};
use crate::screens::Context;
use crate::theme::{ACCENT, BAD, USER, WARN};
use crate::widgets::paint;
use crate::widgets::wrap::wrap_within;

const MAX_CAUSE_ROWS: usize = 3;

pub(super) fn lines(replay: &Replay, area: Rect, context: &Context) -> Vec<Line<'static>> {
    let chain = &replay.tree.chain;
    let width = paint::padded(area).width;
    let titled = |title: String, style: Style, text: &str, rows: usize| {
        let text = preview(text, usize::from(width) * rows);
        wrap_within(&Line::from(vec![Span::styled(title, style.bold()), Span::raw(text)]), width, rows)
    };
    let mut lines = vec![Line::from(describe::trace(chain, &context.zone))];
    if let Some(failure) = replay.feed.failure.as_ref().or(replay.step_feed.failure.as_ref()) {
        lines.push(Line::styled(format!("✗ Not up to date: {failure}"), BAD));
    }
    if let Some(caption) = replay.trail.caption() {
        lines.extend(wrap_within(caption, width, 2));
        return lines;
    }
    lines.extend(chain.request.iter().flat_map(|request| titled("» Request: ".into(), USER, request, 1)));
    if let Some(cause) = &chain.cause {
        lines.extend(titled(format!("► Cause, step {}: ", cause.step), BAD, &cause.summary, MAX_CAUSE_ROWS));
    } else {
        let has_failed = chain.passed() == Some(false);
        let answer = replay.tree.answer().map(|answer| answer.text.as_str());
        let rows = if has_failed { 1 } else { 2 };
        lines.extend(answer.iter().flat_map(|answer| titled("◇ Answer: ".into(), ACCENT, answer, rows)));
        if has_failed {
            lines.extend(titled("► Cause unknown: ".into(), BAD, describe::unexplained(chain), 2));
        }
    }
    if context.rules.is_some() {
        lines.extend(titled("⇒ What if: ".into(), ACCENT, &replay.what_if.summary(), 1));
    }
    if let Some(verdict) = chain.verdict.as_ref().and_then(describe::verdict) {
        lines.extend(titled("  Verdict: ".into(), Style::new(), &verdict, 1));
    }
    let mut hints = chain.findings.iter().filter(|finding| Some(finding.step) != replay.tree.cause());
    if let Some(first) = hints.next() {
        let title = match chain.findings.len() {
            1 => format!("! Hint, step {}: ", first.step),
            all => format!("! {}; step {}: ", count(all, "hint"), first.step),
        };
        lines.extend(titled(title, WARN, &first.summary, if chain.cause.is_some() { 1 } else { 2 }));
    }
    lines.truncate(usize::from(area.height / 3));
    lines
}
