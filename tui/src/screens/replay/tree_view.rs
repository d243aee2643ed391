//! Draws the rows of the tree that are in sight.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use ratatui::text::{Line, Span};
use reach_schemas::{Chain, Json, Step};

use super::Replay;
use crate::describe;
use crate::format::{duration, preview};
use crate::outline::{Lap, Row};
use crate::theme::{self, FAINT, LOOP};
use crate::widgets::paint;

const DURATION_WIDTH: u16 = 9;
/// Larger payloads are compared whole, not field by field, so that a frame stays quick.
const MAX_COMPARED_BYTES: usize = 2048;
const CHANGE_CHARACTERS: usize = 24;

pub(super) fn draw(replay: &Replay, buffer: &mut Buffer, is_focused: bool) {
    let tree = &replay.tree;
    for (place, area) in tree.cursor.visible() {
        let row = tree.rows[place];
        let rest = draw_timing(replay, row, buffer, paint::padded(area));
        let mut line = match row {
            Row::Step(step) => step_line(replay, step, rest.width),
            Row::Loop(found) => loop_line(replay, found, rest.width),
        };
        let is_cause = tree.cause().is_some_and(|cause| match row {
            Row::Step(step) => step == cause,
            Row::Loop(found) => {
                tree.outline.node(cause).under_loop == Some(found) && tree.is_open(row) == Some(false)
            }
        });
        line.spans.insert(0, Span::styled(if is_cause { "►" } else { " " }, theme::BAD.bold()));

        paint::line(buffer, rest, &paint::highlighted(line, replay.needle.as_ref()));
        if replay.playback.is_playing() && place > tree.cursor.selected {
            buffer.set_style(area, FAINT);
        }
    }
    tree.cursor.draw(buffer, is_focused);
}

/// Draws the duration and the bar, where there is room, and returns what is left.
fn draw_timing(replay: &Replay, row: Row, buffer: &mut Buffer, area: Rect) -> Rect {
    let tree = &replay.tree;
    if tree.waterfall.is_empty() || area.width < 50 {
        return area;
    }
    let (rest, bar) = paint::split_right(area, area.width / 6);
    let (rest, time) = paint::split_right(rest, DURATION_WIDTH);

    let (ms, style) = match row {
        Row::Step(step) => {
            (tree.chain.steps[step].duration_ms, theme::step_mark(&tree.chain.steps[step]).style)
        }
        Row::Loop(_) => (tree.waterfall.span(row).map(|span| span.end - span.start), LOOP),
    };
    paint::line(buffer, bar, &Line::styled(tree.waterfall.bar(row, bar.width), style));
    paint::right(buffer, time, &Line::styled(ms.map(|ms| duration(ms) + " ").unwrap_or_default(), FAINT));
    rest
}

/// The number, the indent and the fold arrow.
fn margin(replay: &Replay, row: Row, depth: usize, width: u16) -> Line<'static> {
    let digits = replay.tree.chain.steps.len().saturating_sub(1).to_string().len();
    let number = if let Row::Step(step) = row { step.to_string() } else { String::new() };
    let arrow = match replay.tree.is_open(row) {
        Some(true) => "▾ ",
        Some(false) => "▸ ",
        None => "  ",
    };
    let indent = "│ ".repeat(depth.min(usize::from(width) / 8));
    Line::from(Span::styled(format!("{number:>digits$} {indent}{arrow}"), FAINT))
}

fn step_line(replay: &Replay, index: usize, width: u16) -> Line<'static> {
    let chain = &replay.tree.chain;
    let (step, node) = (&chain.steps[index], replay.tree.outline.node(index));
    let mut line =
        margin(replay, Row::Step(index), node.depth + usize::from(node.under_loop.is_some()), width);
    line.extend([
        theme::step_mark(step),
        Span::styled(if step.parallel { " ∥ " } else { " " }, theme::ACCENT),
    ]);
    line.extend(replay.what_if.changes.get(&index).map(|effect| match effect {
        Some(effect) => Span::styled(format!("⇒ {effect} "), theme::effect(*effect).bold()),
        None => Span::styled("⇒ ? ", theme::WARN.bold()),
    }));
    let mut headline = describe::step::headline(step, usize::from(width).saturating_sub(line.width() + 1));
    if let Some(change) = node.lap.and_then(|lap| since_last_round(chain, step, lap)) {
        headline.splice(1.., change);
    }
    line.extend(headline);
    line
}

fn loop_line(replay: &Replay, index: usize, width: u16) -> Line<'static> {
    let found = &replay.tree.chain.loops[index];
    let depth = found.steps.first().map_or(0, |first| replay.tree.outline.node(*first).depth);
    let mut line = margin(replay, Row::Loop(index), depth, width);
    line.push_span(Span::styled("↻ ", LOOP));
    line.extend(
        replay.what_if.changed_loops.contains(&index).then(|| Span::styled("⇒ ", theme::WARN.bold())),
    );
    line.push_span(Span::styled(preview(&found.summary, usize::from(width)), LOOP.bold()));
    line
}

/// In a loop's later rounds, what is new stands in place of the arguments and the result.
fn since_last_round(chain: &Chain, step: &Step, lap: Lap) -> Option<Vec<Span<'static>>> {
    let earlier = chain.steps.get(lap.earlier?).filter(|earlier| !earlier.deferred && !step.deferred)?;
    let mut changes: Vec<String> =
        [("arguments", &earlier.args, &step.args), ("result", &earlier.result, &step.result)]
            .into_iter()
            .filter_map(|(name, before, now)| first_change(name, before.as_ref(), now.as_ref()))
            .collect();
    if earlier.error != step.error {
        changes = vec![step.error.as_deref().map_or_else(|| "no error".into(), |error| preview(error, 200))];
    }
    let what = match changes.is_empty() {
        true => Span::styled("nothing new", FAINT),
        false => Span::styled(changes.join(", "), theme::WARN),
    };
    Some(vec![Span::styled(format!(" round {}: ", lap.round + 1), LOOP), what])
}

fn first_change(name: &str, before: Option<&Json>, now: Option<&Json>) -> Option<String> {
    let size = |json: Option<&Json>| json.map_or(0, |json| json.get().len());
    if size(before).max(size(now)) > MAX_COMPARED_BYTES {
        return (before != now).then(|| format!("other {name}"));
    }
    let field = reach_analysis::changed_fields(before, now).into_iter().next()?;
    let values = describe::diff::values(field.left.as_ref(), field.right.as_ref(), CHANGE_CHARACTERS);
    let [before, now] = values.map(|value| value.unwrap_or_else(|| "nothing".into()));
    Some(format!("{} {before} → {now}", if field.path.is_empty() { name } else { &field.path }))
}
