//! Draws the rows of the tree that are in sight.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use ratatui::text::{Line, Span};
use reach_schemas::{Chain, Json, Step};

use super::Replay;
use crate::describe;
use crate::format::{duration, preview, thousands};
use crate::outline::{Lap, Row};
use crate::theme::{self, FAINT, LOOP};
use crate::widgets::paint;

const DURATION_WIDTH: u16 = 9;
/// A narrower pane has no room for the waterfall beside the conversation.
const BAR_WIDTH: u16 = 100;
/// Larger payloads are compared whole, not field by field, so that a frame stays quick.
const MAX_COMPARED_BYTES: usize = 2048;
const CHANGE_CHARACTERS: usize = 24;

pub(super) fn draw(replay: &Replay, buffer: &mut Buffer, is_focused: bool) {
    let tree = &replay.tree;
    for (position, area) in tree.cursor.visible() {
        let place = tree.rows[position];
        let row = tree.outline.entries[place].row;
        let mut rest = draw_timing(replay, row, buffer, paint::padded(area));
        let mut line = margin(replay, place, rest.width);
        match row {
            Row::Step(step) => {
                rest = draw_spend(replay, step, buffer, rest);
                add_step(&mut line, replay, step, rest.width);
            }
            Row::Loop(found) => add_loop(&mut line, replay, found, rest.width),
            Row::Message(message) => {
                line.extend(describe::step::message(&tree.chain.conversation[message], rest.width.into()))
            }
        }
        paint::line(buffer, rest, &paint::highlighted(line, replay.trail.highlight(&replay.needle)));
        if replay.playback.is_playing() && position > tree.cursor.selected {
            buffer.set_style(area, FAINT);
        }
    }
    tree.cursor.draw(buffer, is_focused);
}

/// Draws the duration and the bar, where there is room, and returns what is left.
fn draw_timing(replay: &Replay, row: Row, buffer: &mut Buffer, area: Rect) -> Rect {
    let tree = &replay.tree;
    let has_room = area.width >= BAR_WIDTH || tree.folds.shows_plumbing || tree.chain.conversation.is_empty();
    if tree.waterfall.is_empty() || area.width < 50 || !has_room || matches!(row, Row::Message(_)) {
        return area;
    }
    let (rest, bar) = paint::split_right(area, area.width / 6);
    let (rest, time) = paint::split_right(rest, DURATION_WIDTH);

    let (ms, style) = match row {
        Row::Step(step) => {
            (tree.chain.steps[step].duration_ms, theme::step_mark(&tree.chain.steps[step]).style)
        }
        _ => (tree.waterfall.span(row).map(|span| span.end - span.start), LOOP),
    };
    paint::line(buffer, bar, &Line::styled(tree.waterfall.bar(row, bar.width), style));
    paint::right(buffer, time, &Line::styled(ms.map(|ms| duration(ms) + " ").unwrap_or_default(), FAINT));
    rest
}

/// Draws a step's tokens and cost, and how much its context grew, and returns what is left.
fn draw_spend(replay: &Replay, step: usize, buffer: &mut Buffer, area: Rect) -> Rect {
    let tree = &replay.tree;
    let Some(spend) = describe::step::spend(&tree.chain.steps[step]).filter(|_| area.width >= 50) else {
        return area;
    };
    let growth = tree.outline.growth.get(&step);
    let growth =
        growth.map(|growth| Span::styled(format!(" ▲ +{}", thousands(growth.added_tokens)), theme::WARN));
    paint::right(
        buffer,
        area,
        &growth.into_iter().chain([Span::styled(format!(" {spend}"), FAINT)]).collect(),
    )
}

/// The mark of the cause or of a hint, the number, the indent and the fold arrow.
fn margin(replay: &Replay, place: usize, width: u16) -> Line<'static> {
    let tree = &replay.tree;
    let row = tree.outline.entries[place].row;
    let is_cause = tree.cause().is_some_and(|cause| match row {
        Row::Loop(found) => {
            tree.outline.node(cause).under_loop == Some(found) && tree.is_open(row) == Some(false)
        }
        _ => row == Row::Step(cause),
    });
    let mark = match row {
        _ if is_cause => Span::styled("►", theme::BAD.bold()),
        Row::Step(step) if describe::origin::findings_at(&tree.chain, step).next().is_some() => {
            Span::styled("!", theme::WARN.bold())
        }
        _ => Span::raw(" "),
    };
    let digits = tree.chain.steps.len().saturating_sub(1).to_string().len();
    let number = if let Row::Step(step) = row { step.to_string() } else { String::new() };
    let arrow = match tree.is_open(row) {
        Some(true) => "▾ ",
        Some(false) => "▸ ",
        None => "  ",
    };
    let depth = if tree.listed.is_some() { 0 } else { tree.outline.indent(place, &tree.folds) };
    let indent = "│ ".repeat(depth.min(usize::from(width) / 8));
    Line::from(vec![mark, Span::styled(format!("{number:>digits$} {indent}{arrow}"), FAINT)])
}

fn add_step(line: &mut Line<'static>, replay: &Replay, index: usize, width: u16) {
    let chain = &replay.tree.chain;
    let (step, node) = (&chain.steps[index], replay.tree.outline.node(index));
    line.extend([
        theme::step_mark(step),
        Span::styled(if step.parallel { " ∥ " } else { " " }, theme::ACCENT),
    ]);
    line.extend(replay.what_if.changes.get(&index).map(|effect| match effect {
        Some(effect) => Span::styled(format!("⇒ {effect} "), theme::effect(*effect).bold()),
        None => Span::styled("⇒ ? ", theme::WARN.bold()),
    }));
    let mut headline = describe::step::headline(step, usize::from(width).saturating_sub(line.width()));
    if let Some(change) =
        node.lap.filter(|_| replay.tree.listed.is_none()).and_then(|lap| since_last_round(chain, step, lap))
    {
        headline.splice(1.., change);
    }
    line.extend(headline);
}

fn add_loop(line: &mut Line<'static>, replay: &Replay, index: usize, width: u16) {
    let found = &replay.tree.chain.loops[index];
    line.push_span(Span::styled("↻ ", LOOP));
    line.extend(
        replay.what_if.changed_loops.contains(&index).then(|| Span::styled("⇒ ", theme::WARN.bold())),
    );
    line.push_span(Span::styled(preview(&found.summary, usize::from(width)), LOOP.bold()));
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
