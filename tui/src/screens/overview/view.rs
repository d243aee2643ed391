//! Draws the overview: a chart for each measure, above the tables that have rows.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use reach_schemas::traces::{Spend, Tally};

use super::{AGENTS, MODELS, Overview, POLICIES, TIME, TOOLS};
use crate::describe::list;
use crate::format::{dollars, duration, thousands};
use crate::screens::Context;
use crate::screens::draw_absence;
use crate::theme::{self, FAINT};
use crate::widgets::paint;
use crate::widgets::table::{self, Column};

const LABEL_WIDTH: u16 = 18;
const SIDE_BY_SIDE_WIDTH: u16 = 130;

struct Measure {
    name: &'static str,
    style: Style,
    of: fn(&Tally) -> f64,
    shown: fn(f64) -> String,
}

const fn counted(name: &'static str, style: Style, of: fn(&Tally) -> f64) -> Measure {
    Measure { name, style, of, shown: |count| count.to_string() }
}

const MEASURES: [Measure; 5] = [
    counted("calls", theme::ACCENT, |tally| tally.calls as f64),
    counted("errors", theme::BAD, |tally| tally.errors as f64),
    counted("denials", theme::WARN, |tally| tally.denials as f64),
    counted("loops", theme::LOOP, |tally| tally.loops as f64),
    Measure { name: "p95", style: theme::GOOD, of: |tally| tally.p95_ms.unwrap_or(0.0), shown: duration },
];

pub(super) fn layout(overview: &mut Overview, area: Rect) {
    let rows_each = (area.height / 20).clamp(1, 3);
    let (time, rest) = paint::split_top(area, rows_each * MEASURES.len() as u16 + 3);
    let mut areas = [time; 5];
    let bands: &[&[usize]] = match area.width >= SIDE_BY_SIDE_WIDTH {
        true => &[&[TOOLS, POLICIES], &[MODELS, AGENTS]],
        false => &[&[TOOLS], &[POLICIES], &[MODELS, AGENTS]],
    };
    let needs = |pane: &usize| match overview.tables[*pane].len() {
        0 => 0,
        rows => rows.saturating_add(3).min(rest.height.into()) as u16,
    };
    let heights =
        share(rest.height, bands.iter().map(|band| band.iter().map(needs).max().unwrap_or(0)).collect());
    let mut below = rest;
    for (band, height) in bands.iter().zip(heights) {
        let mut row;
        (row, below) = paint::split_top(below, height);
        let width = row.width.div_ceil(band.iter().filter(|pane| needs(pane) > 0).count().max(1) as u16);
        for pane in *band {
            let own = if needs(pane) > 0 { width } else { 0 };
            (areas[*pane], row) = paint::split_right(row, row.width.saturating_sub(own));
        }
    }
    overview.panes.place(area, areas);
    for pane in [TOOLS, POLICIES, MODELS, AGENTS] {
        overview.cursors[pane].fit(overview.tables[pane].len(), table::body(overview.panes.areas[pane]));
    }
    overview.cursors[TIME].fit(overview.figures.over_time.len(), Rect::ZERO);
}

/// Takes rows from the tallest until all fit.
fn share(room: u16, mut heights: Vec<u16>) -> Vec<u16> {
    let total: usize = heights.iter().copied().map(usize::from).sum();
    for _ in usize::from(room)..total {
        heights.iter_mut().max().into_iter().for_each(|tallest| *tallest -= 1);
    }
    heights
}

/// The columns that the charts are drawn in.
fn plot(overview: &Overview) -> Rect {
    let inside = paint::padded(paint::inside(overview.panes.areas[TIME]));
    paint::split_right(inside, inside.width.saturating_sub(LABEL_WIDTH)).1
}

pub(super) fn period_at(overview: &Overview, at: Position) -> Option<usize> {
    let plot = plot(overview);
    plot.contains(at)
        .then(|| usize::from(at.x - plot.x) * overview.figures.over_time.len() / usize::from(plot.width))
}

pub(super) fn draw(overview: &Overview, buffer: &mut Buffer, area: Rect, context: &Context) {
    let range = context.range.to_string();
    let mut title = Line::from("Over time");
    title.extend((!range.is_empty()).then(|| Span::styled(format!(" {range}"), theme::WARN)));
    title.extend(overview.feed.failure.as_ref().map(|_| Span::styled(" ✗ not up to date", theme::BAD)));
    let lag = list::lag(overview.figures.behind, &overview.figures.unanswered);
    title.extend(lag.map(|lag| Span::styled(format!(" ({lag})"), theme::WARN)));
    if overview.figures.total.calls == 0 && overview.figures.by_model.is_empty() {
        paint::border(buffer, area, title, "", true);
        return draw_absence(
            buffer,
            paint::inside(area),
            &overview.feed,
            "No tool calls in this time. Press t to change it.",
        );
    }
    draw_charts(overview, buffer, title, context);
    let (figures, tables) = (&overview.figures, &overview.tables);
    if tables.iter().all(Vec::is_empty) {
        let beneath = paint::split_top(area, overview.panes.areas[TIME].height).1;
        return paint::message(buffer, beneath, "No name matches.", FAINT);
    }
    for (pane, name, heading) in [
        (TOOLS, "By tool", "TOOL"),
        (POLICIES, "By policy", "POLICY"),
        (MODELS, "By model", "MODEL"),
        (AGENTS, "By agent", "AGENT"),
    ] {
        let (area, cursor, is_focused) =
            (overview.panes.areas[pane], &overview.cursors[pane], overview.panes.focus == pane);
        let mut title = Line::from(name);
        title.extend(
            overview.needle.iter().map(|needle| Span::styled(format!(" /{}", needle.text), theme::WARN)),
        );
        paint::border(buffer, area, title, &cursor.out_of_sight(), is_focused);
        let numbers: &[_] = match pane {
            TOOLS | POLICIES => {
                &[("CALLS", 0), ("ERRORS", 0), ("DENIALS", 1), ("LOOPS", 2), ("P50", 4), ("P95", 3)]
            }
            _ => &[("TURNS", 1), ("TOKENS", 0), ("COST", 0)],
        };
        let mut columns = vec![Column::text(heading, 16, 0)];
        columns.extend(numbers.iter().map(|(title, expendable)| Column::number(title, *expendable)));
        table::draw(buffer, area, &columns, cursor, |row| match (pane, tables[pane][row]) {
            (TOOLS, index) => Vec::from(cells(&figures.by_tool[index])),
            (POLICIES, index) => cells(&figures.by_policy[index]).into(),
            (MODELS, index) => spend_cells(&figures.by_model[index]).into(),
            (_, index) => spend_cells(&figures.by_agent[index]).into(),
        });
        cursor.draw(buffer, is_focused);
    }
}

fn spend_cells((name, spend): &(String, Spend)) -> [Line<'static>; 4] {
    let cost = spend.cost_usd.map_or_else(|| Line::styled("?", FAINT), |cost| Line::raw(dollars(cost)));
    [Line::raw(name.clone()), Line::raw(spend.turns.to_string()), Line::raw(thousands(spend.tokens)), cost]
}

fn cells((name, tally): &(String, Tally)) -> [Line<'static>; 7] {
    let count = |count: u64, style| {
        if count == 0 { Line::styled("·", FAINT) } else { Line::styled(count.to_string(), style) }
    };
    let time = |ms: Option<f64>| Line::raw(ms.map(duration).unwrap_or_default());
    [
        Line::raw(name.clone()),
        count(tally.calls, theme::PLAIN),
        count(tally.errors, theme::BAD),
        count(tally.denials, theme::WARN),
        count(tally.loops, theme::LOOP),
        time(tally.p50_ms),
        time(tally.p95_ms),
    ]
}

/// The labels give the totals or, when the charts have the focus, the selected period.
fn draw_charts(overview: &Overview, buffer: &mut Buffer, title: Line<'_>, context: &Context) {
    let (pane, periods) = (overview.panes.areas[TIME], &overview.figures.over_time);
    let selected = Some(overview.cursors[TIME].selected).filter(|_| overview.panes.focus == TIME);
    let chosen = selected.and_then(|period| periods.get(period));
    let time = |time| context.zone.to_datetime(time).strftime("%Y-%m-%d %H:%M:%S").to_string();
    let length = duration(overview.figures.bucket_ms as f64);
    let note = chosen.map_or_else(
        || format!("{length} a bar · ← → to pick one"),
        |(start, _)| format!("{length} from {}", time(*start)),
    );
    paint::border(buffer, pane, title, if periods.is_empty() { "" } else { &note }, selected.is_some());

    let (plot, inside) = (plot(overview), paint::padded(paint::inside(pane)));
    let rows_each = (plot.height.saturating_sub(1) / MEASURES.len() as u16).max(1);
    let mut rest = plot;
    for measure in &MEASURES {
        let chart;
        (chart, rest) = paint::split_top(rest, rows_each);
        let Some(base) = chart.rows().next_back() else { return };
        let label = Rect { x: inside.x, width: LABEL_WIDTH.min(inside.width).saturating_sub(1), ..base };
        let figure = (measure.of)(chosen.map_or(&overview.figures.total, |(_, tally)| tally));
        let room = paint::right(buffer, label, &Line::styled((measure.shown)(figure), theme::STRONG));
        paint::line(buffer, room, &Line::styled(measure.name, measure.style));
        let values: Vec<f64> = periods.iter().map(|(_, tally)| (measure.of)(tally)).collect();
        draw_bars(buffer, chart, &values, measure.style);
    }
    let (Some((first, _)), Some((last, _))) = (periods.first(), periods.last()) else {
        return paint::message(buffer, plot, "These calls have no times.", FAINT);
    };
    let axis = paint::split_top(rest, 1).0;
    let room = paint::right(buffer, axis, &Line::styled(time(*last), FAINT));
    paint::line(buffer, room, &Line::styled(time(*first), FAINT));
    let is_selected =
        |column: &Rect| selected.is_some() && period_at(overview, column.as_position()) == selected;
    for column in plot.columns().filter(is_selected) {
        paint::line(buffer, column.intersection(axis), &Line::styled("▲", theme::ACCENT.not_dim()));
    }
}

/// Each column shows the largest of the values that fall in it, and any value above zero is visible.
fn draw_bars(buffer: &mut Buffer, chart: Rect, values: &[f64], style: Style) {
    let largest = |values: &[f64]| values.iter().copied().fold(0.0, f64::max);
    let top = largest(values);
    for (place, column) in chart.columns().enumerate() {
        let [start, end] = [place, place + 1].map(|edge| edge * values.len() / usize::from(chart.width));
        let Some(own) = values.get(start..end.max(start + 1)) else { return };
        let eighths = (largest(own) / top * f64::from(chart.height) * 8.0).ceil() as usize;
        for (row, cell) in column.rows().rev().enumerate() {
            let bar = if (eighths, row) == (0, 0) {
                Line::styled("·", FAINT)
            } else {
                Line::styled(theme::BARS[eighths.saturating_sub(row * 8).min(8)], style)
            };
            paint::line(buffer, cell, &bar);
        }
    }
}
