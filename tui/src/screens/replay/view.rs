//! Lays out and draws a replay: side by side in a wide window, stacked in a narrow one.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use reach_schemas::Effect;

use super::{Replay, STEP, TREE, WHY, details, selected_step, tree_view};
use crate::describe;
use crate::format::{count, preview};
use crate::screens::Context;
use crate::screens::draw_absence;
use crate::theme::{self, FAINT, WARN};
use crate::widgets::paint;
use crate::widgets::wrap::wrap;

const SIDE_BY_SIDE_WIDTH: u16 = 110;
/// From this height a narrow window has room for all three panes.
const THREE_PANES_HEIGHT: u16 = 36;
const EMPTY_WHY_HEIGHT: u16 = 5;
const MAX_CAUSE_ROWS: usize = 3;

pub(super) fn layout(replay: &mut Replay, area: Rect, context: &Context) {
    let body = paint::split_top(area, heading(replay, area, context).len() as u16).1;
    let areas = pane_areas(replay, body, context);
    replay.panes.place(body, areas);
    let Replay { tree, panes, step_pane, why_pane, needle, whole_step, .. } = replay;
    tree.cursor.fit(tree.rows.len(), paint::inside(panes.areas[TREE]));
    let step = selected_step(tree, whole_step.as_deref());
    step_pane.layout(panes.areas[STEP], needle.as_ref(), |document| {
        step.into_iter().for_each(|step| details::write_step(document, tree, step, context));
    });
    why_pane.layout(panes.areas[WHY], needle.as_ref(), |document| {
        step.into_iter().for_each(|step| details::write_why(document, tree, step, context.rules.as_deref()));
    });
}

/// The tree gets a tall column only if it can fill one, and Why more room where it has more to say.
fn pane_areas(replay: &Replay, body: Rect, context: &Context) -> [Rect; 3] {
    let tree = &replay.tree;
    let was_refused = replay.step().is_some_and(|step| {
        step.decision.effect == Effect::Deny || replay.what_if.changes.contains_key(&step.index)
    });
    let has_reasons = tree.has_decisions || context.rules.is_some();
    let one_above_other = |details: Rect| {
        let why_height = match (was_refused, has_reasons) {
            (true, _) => details.height - details.height / 5 * 2,
            (false, true) => details.height / 3,
            (false, false) => EMPTY_WHY_HEIGHT,
        };
        paint::split_top(details, details.height.saturating_sub(why_height))
    };
    let top_height = usize::from(body.height) * 9 / 20;
    let is_wide = body.width >= SIDE_BY_SIDE_WIDTH;
    if is_wide && tree.chain.steps.len() + tree.chain.loops.len() + 2 > top_height {
        let (tree, details) = paint::split_right(body, body.width / 20 * 9);
        let (step, why) = one_above_other(details);
        return [tree, step, why];
    }
    let (top, details) = paint::split_top(body, (tree.rows.len() + 2).min(top_height) as u16);
    let (step, why) = match replay.panes.focus {
        _ if is_wide => paint::split_right(details, details.width / if has_reasons { 2 } else { 4 }),
        _ if body.height >= THREE_PANES_HEIGHT => one_above_other(details),
        WHY => (Rect::ZERO, details),
        TREE if was_refused => (Rect::ZERO, details),
        _ => (details, Rect::ZERO),
    };
    [top, step, why]
}

/// The facts of the trace, its cause, and what local policies would change.
fn heading(replay: &Replay, area: Rect, context: &Context) -> Vec<Line<'static>> {
    let chain = &replay.tree.chain;
    let width = paint::padded(area).width;
    let mut lines = vec![Line::from(describe::trace(chain, &context.zone))];
    if let Some(cause) = &chain.cause {
        let title = Span::styled(format!("► Cause, step {}: ", cause.step), theme::BAD.bold());
        let summary = preview(&cause.summary, usize::from(width.saturating_sub(12)) * MAX_CAUSE_ROWS);
        lines.extend(
            wrap(&Line::from(vec![title, Span::raw(summary)]), width, 2).into_iter().take(MAX_CAUSE_ROWS),
        );
    }
    if context.rules.is_some() {
        lines.push(Line::from(vec![
            Span::styled("⇒ What if: ", theme::ACCENT.bold()),
            replay.what_if.summary().into(),
        ]));
    }
    if let Some(failure) = replay.feed.failure.as_ref().or(replay.step_feed.failure.as_ref()) {
        lines.push(Line::styled(format!("✗ Not up to date: {failure}"), theme::BAD));
    }
    lines.truncate(usize::from(area.height / 3));
    lines
}

pub(super) fn draw(replay: &Replay, buffer: &mut Buffer, area: Rect, context: &Context) {
    let mut title = Line::from(format!("Replay {}", replay.trace_id));
    if replay.landing.is_some() {
        paint::border(buffer, area, title, "", true);
        return draw_absence(buffer, paint::inside(area), &replay.feed, "Loading…");
    }
    for (line, row) in heading(replay, area, context).iter().zip(area.rows()) {
        paint::line(buffer, paint::padded(row), line);
    }
    let (focus, areas, needle) = (replay.panes.focus, replay.panes.areas, replay.needle.as_ref());

    title.extend(
        replay.playback.is_playing().then(|| Span::styled(format!(" ▶ {}", replay.playback.speed()), WARN)),
    );
    let found = needle
        .map(|needle| format!("/{} in {} ", preview(&needle.text, 20), count(replay.matches.len(), "step")));
    paint::border(
        buffer,
        areas[TREE],
        title,
        (found.unwrap_or_default() + &replay.tree.cursor.out_of_sight()).trim_end(),
        focus == TREE,
    );
    tree_view::draw(replay, buffer, focus == TREE);

    let name =
        replay.step().map(|step| format!(" {}: {}", step.index, preview(&step.tool, 40))).unwrap_or_default();
    let shares_place = |other: usize| areas[other].is_empty() && !areas[TREE].is_empty();
    let title = |own: String, other: usize, hint: &'static str| {
        let mut title = Line::from(own);
        title.extend(shares_place(other).then(|| Span::styled(hint, FAINT.not_bold())));
        title
    };
    replay.step_pane.draw(buffer, title(format!("Step{name}"), WHY, " · w for why"), needle, focus == STEP);
    replay.why_pane.draw(buffer, title("Why".into(), STEP, " · tab for the step"), needle, focus == WHY);
}
