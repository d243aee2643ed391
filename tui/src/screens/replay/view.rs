//! Lays out and draws a replay: side by side in a wide window, stacked in a narrow one.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use reach_schemas::Effect;

use super::{Replay, STEP, TREE, WHY, details, heading, selected_step, tree_view, why};
use crate::describe;
use crate::format::{count, preview};
use crate::screens::Context;
use crate::screens::draw_absence;
use crate::theme::{FAINT, WARN};
use crate::widgets::paint;

const SIDE_BY_SIDE_WIDTH: u16 = 110;
/// From this height a narrow window has room for all three panes.
const THREE_PANES_HEIGHT: u16 = 36;

pub(super) fn layout(replay: &mut Replay, area: Rect, context: &Context) {
    replay.heading = heading::lines(replay, area, context);
    let body = paint::split_top(area, replay.heading.len() as u16).1;
    replay.panes.is_idle[WHY] = !replay.step().is_some_and(|step| why::has_reasons(step, context));
    let areas = pane_areas(replay, body);
    replay.panes.place(body, areas);
    let Replay { tree, panes, step_pane, why_pane, needle, trail, whole_step, .. } = replay;
    tree.cursor.fit(tree.rows.len(), paint::inside(panes.areas[TREE]));
    let (step, needle) = (selected_step(tree, whole_step.as_deref()), trail.highlight(needle));
    step_pane.layout(panes.areas[STEP], needle, |document| details::write(document, tree, step, context));
    why_pane.layout(panes.areas[WHY], needle, |document| why::write(document, tree, step, context));
}

/// The tree gets a tall column only if it can fill one. Why gets room only if it has something to say.
fn pane_areas(replay: &Replay, body: Rect) -> [Rect; 3] {
    let (tree, focus) = (&replay.tree, replay.panes.focus);
    let was_refused = replay.step().is_some_and(|step| {
        step.decision.effect == Effect::Deny || replay.what_if.changes.contains_key(&step.index)
    });
    let has_why = focus == WHY || !replay.panes.is_idle[WHY];
    let one_above_other = |details: Rect| {
        let why_height = match (was_refused, has_why) {
            (true, _) => details.height - details.height / 5 * 2,
            (false, true) => details.height / 3,
            (false, false) => 0,
        };
        paint::split_top(details, details.height.saturating_sub(why_height))
    };
    let top_height = usize::from(body.height) * 9 / 20;
    let is_wide = body.width >= SIDE_BY_SIDE_WIDTH;
    let hidden = if tree.folds.shows_plumbing { 0 } else { tree.outline.plumbing };
    if is_wide && tree.outline.entries.len() - hidden + 2 > top_height {
        let (tree, details) = paint::split_right(body, body.width / 20 * 9);
        let (step, why) = one_above_other(details);
        return [tree, step, why];
    }
    // A small screen shows one pane below the tree, which leaves the tree more.
    let is_small = !is_wide && body.height < THREE_PANES_HEIGHT;
    let top_height = if is_small && focus == TREE && !was_refused {
        usize::from(body.height) * 11 / 20
    } else {
        top_height
    };
    let (top, details) = paint::split_top(body, (tree.rows.len() + 2).min(top_height) as u16);
    let (step, why) = match focus {
        _ if !has_why => (details, Rect::ZERO),
        _ if is_wide => paint::split_right(details, details.width / 2),
        _ if body.height >= THREE_PANES_HEIGHT => one_above_other(details),
        WHY => (Rect::ZERO, details),
        TREE if was_refused => (Rect::ZERO, details),
        _ => (details, Rect::ZERO),
    };
    [top, step, why]
}

pub(super) fn draw(replay: &Replay, buffer: &mut Buffer, area: Rect) {
    let mut title = Line::from(format!("Replay {}", replay.trace_id));
    if replay.landing.is_some() {
        paint::border(buffer, area, title, "", true);
        return draw_absence(buffer, paint::inside(area), &replay.feed, "Loading…");
    }
    for (line, row) in replay.heading.iter().zip(area.rows()) {
        paint::line(buffer, paint::padded(row), line);
    }
    let (tree, focus, areas) = (&replay.tree, replay.panes.focus, replay.panes.areas);

    title.extend(
        replay.playback.is_playing().then(|| Span::styled(format!(" ▶ {}", replay.playback.speed()), WARN)),
    );
    let found = |needle: &crate::needle::Needle| {
        format!("/{} in {}", preview(&needle.text, 20), count(replay.matches.len(), "row"))
    };
    let hides_spans = tree.outline.plumbing > 0 && !tree.folds.shows_plumbing && tree.listed.is_none();
    let notes = [
        replay.needle.as_ref().map(found),
        hides_spans.then(|| format!("p shows {}", count(tree.outline.plumbing, "more span"))),
        Some(tree.cursor.out_of_sight()).filter(|rows| !rows.is_empty()),
    ];
    let notes = notes.into_iter().flatten().collect::<Vec<_>>().join(" · ");
    paint::border(buffer, areas[TREE], title, &notes, focus == TREE);
    tree_view::draw(replay, buffer, focus == TREE);

    let name = match (replay.step(), tree.message()) {
        (Some(step), _) => format!("Step {}: {}", step.index, preview(&step.tool, 40)),
        (None, Some(said)) => format!("Message: {}", describe::step::speaker(said).1),
        (None, None) => "Step".into(),
    };
    let shares_place =
        |other: usize| areas[other].is_empty() && !areas[TREE].is_empty() && !replay.panes.is_idle[other];
    let title = |own: String, other: usize, hint: &'static str| {
        let mut title = Line::from(own);
        title.extend(shares_place(other).then(|| Span::styled(hint, FAINT.not_bold())));
        title
    };
    replay.step_pane.draw(buffer, title(name, WHY, " · w for why"), focus == STEP);
    replay.why_pane.draw(buffer, title("Why".into(), STEP, " · tab for the step"), focus == WHY);
}
