//! Two traces side by side, opened at the first difference that matters.

use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};
use reach_schemas::Step;

use super::{Landing, Replay, Screen, draw_absence, trace_actions};
use crate::format::preview;
use crate::keymap::{Action, Place, Target, Way};
use crate::request::{Answer, Comparison, Reply, Request, Ticket};
use crate::screens::{Context, Feed};
use crate::widgets::cursor::{Cursor, seek};
use crate::widgets::document::Document;
use crate::widgets::panes::Panes;
use crate::widgets::reader::Reader;
use crate::widgets::wrap::wrap;
use crate::widgets::{paint, table};
use crate::{describe, theme};

const ROWS: usize = 0;
const DETAILS: usize = 1;
const SIGN_WIDTH: u16 = 3;

#[derive(Default)]
pub(crate) struct Diff {
    trace_id: String,
    other: Option<String>,
    comparison: Option<Arc<Comparison>>,
    feed: Feed,
    panes: Panes<2>,
    cursor: Cursor,
    /// Which trace Enter opens: 0 for the left, 1 for the right.
    side: usize,
    details: Reader,
    described: Option<usize>,
}

impl Diff {
    /// With no `other`, against the run that [`Source::partner`](crate::Source::partner) picks.
    pub(crate) fn open(trace_id: &str, other: Option<String>, context: &mut Context) {
        let mut diff = Self { trace_id: trace_id.to_owned(), other, ..Self::default() };
        diff.load(context);
        context.open(diff);
    }

    fn load(&mut self, context: &mut Context) {
        self.feed
            .ask(Request::Compare { trace_id: self.trace_id.clone(), other: self.other.clone() }, context);
    }
}

fn write_details(document: &mut Document<'_>, comparison: &Comparison, row: usize) {
    let Some(row) = comparison.row(row) else { return };
    let lines =
        describe::diff::differences(row, describe::diff::sides(row, &comparison.left, &comparison.right));
    if lines.is_empty() {
        document.line(Line::styled(
            "Nothing that matters: a model's wording, times and request ids are not compared.",
            theme::FAINT,
        ));
    }
    document.lines(lines);
}

fn heading(summary: &str, area: Rect) -> Vec<Line<'static>> {
    let width = paint::padded(area).width;
    wrap(&Line::styled(preview(summary, usize::from(width) * 7 / 4), theme::STRONG), width, 0)
}

/// The left side, the sign between, and the right side.
fn columns(line: Rect) -> [Rect; 3] {
    let line = paint::padded(line);
    let (rest, right) = paint::split_right(line, line.width.saturating_sub(SIGN_WIDTH) / 2);
    let (left, sign) = paint::split_right(rest, SIGN_WIDTH);
    [left, paint::padded(sign), right]
}

fn step_line(step: &Step, digits: usize, width: u16) -> Line<'static> {
    let mut line = Line::from(vec![
        Span::styled(format!("{:digits$} ", step.index), theme::FAINT),
        theme::step_mark(step),
        " ".into(),
    ]);
    line.extend(describe::step::headline(step, usize::from(width).saturating_sub(line.width())));
    line
}

impl Screen for Diff {
    fn place(&self) -> Place {
        Place::Diff
    }

    fn hints(&self) -> Vec<Action> {
        use Action::*;
        match self.comparison {
            Some(_) => vec![Jump(Target::Change, Way::Next), Open, Pane(Way::Next), Zoom, Back, CopyCommand],
            None => vec![Back],
        }
    }

    fn act(&mut self, action: Action, context: &mut Context) {
        let Some(comparison) = self.comparison.clone().filter(|_| action != Action::Refresh) else {
            return self.load(context);
        };
        let Comparison { left, right, shown_rows, .. } = &*comparison;
        let ids = [left.trace_id.as_str(), right.trace_id.as_str()];
        match action {
            _ if self.panes.act(action) => {}
            Action::Move(_) if self.panes.focus == DETAILS => self.details.act(action),
            Action::Move(motion) => self.cursor.go(motion),
            Action::Fold | Action::Unfold => self.side = usize::from(action == Action::Unfold),
            Action::Jump(_, way) => match seek(shown_rows.len(), self.cursor.selected, way, |row| {
                comparison.row(row).is_some_and(|row| !row.differs.is_empty())
            }) {
                Some(row) => self.cursor.selected = row,
                None => context.say("The two traces do not differ."),
            },
            Action::Open => {
                let steps =
                    comparison.row(self.cursor.selected).map(|row| [row.left, row.right]).unwrap_or_default();
                let side = if steps[self.side].is_some() { self.side } else { 1 - self.side };
                Replay::open(ids[side], steps[side].map_or(Landing::Cause, Landing::Step), context);
            }
            Action::CopyCommand => context.copy(trace_actions::command("diff", &ids, context)),
            Action::CopyValue if self.panes.focus == DETAILS => {
                let line = self.details.selected_value(None, |document| {
                    write_details(document, &comparison, self.cursor.selected)
                });
                line.into_iter().for_each(|line| context.copy(line));
            }
            _ => trace_actions::act(action, ids[self.side], context),
        }
    }

    fn back(&mut self, _: &mut Context) -> bool {
        self.panes.act(Action::Back)
    }

    fn receive(&mut self, ticket: Ticket, answer: &Answer, context: &mut Context) {
        if let Some(Reply::Comparison(comparison)) = self.feed.take(ticket, answer, context) {
            let first = comparison.diff.first.unwrap_or(0);
            self.cursor.selected = comparison.shown_rows.partition_point(|row| *row < first);
            (self.comparison, self.described) = (Some(comparison.clone()), None);
        }
    }

    fn tick(&mut self, _: &mut Context) -> bool {
        false
    }

    fn point(&mut self, at: Position) {
        self.panes.point(at);
    }

    fn click(&mut self, at: Position, _: &mut Context) -> bool {
        self.side = usize::from(at.x >= columns(self.panes.areas[ROWS])[1].x);
        self.details.click(at);
        self.cursor.click(at)
    }

    fn layout(&mut self, area: Rect, _: &Context) {
        let Some(comparison) = &self.comparison else { return };
        let body = paint::split_top(area, heading(&comparison.diff.summary, area).len() as u16).1;
        let height = (comparison.shown_rows.len() + 3).min(usize::from(body.height) * 3 / 5);
        self.panes.place(body, paint::split_top(body, height as u16).into());
        self.cursor.fit(comparison.shown_rows.len(), table::body(self.panes.areas[ROWS]));
        if self.described.replace(self.cursor.selected) != self.described {
            self.details = Reader::default();
        }
        self.details.layout(self.panes.areas[DETAILS], None, |document| {
            write_details(document, comparison, self.cursor.selected)
        });
    }

    fn draw(&self, buffer: &mut Buffer, area: Rect, _: &Context) {
        let Some(Comparison { left, right, diff, shown_rows }) = self.comparison.as_deref() else {
            paint::border(buffer, area, "Diff".into(), "", true);
            return draw_absence(buffer, paint::inside(area), &self.feed, "Loading…");
        };
        for (line, row) in heading(&diff.summary, area).iter().zip(area.rows()) {
            paint::line(buffer, paint::padded(row), line);
        }
        let (pane, is_focused) = (self.panes.areas[ROWS], self.panes.focus == ROWS);
        paint::border(buffer, pane, "Diff".into(), &self.cursor.out_of_sight(), is_focused);
        let [left_title, _, right_title] = columns(paint::split_top(paint::inside(pane), 1).0);
        for (side, (sign, chain, place)) in
            [("- ", left, left_title), ("+ ", right, right_title)].into_iter().enumerate()
        {
            let style = if side == self.side { theme::STRONG.underlined() } else { theme::PLAIN };
            let mut title =
                Line::from(vec![sign.into(), Span::styled(preview(&chain.trace_id, 20), style), " ".into()]);
            title.push_span(describe::run_status(chain.status, chain.passed()));
            paint::line(buffer, place, &title);
        }
        let digits = left.steps.len().max(right.steps.len()).saturating_sub(1).to_string().len();
        for (row, line) in self.cursor.visible() {
            let row = &diff.rows[shown_rows[row]];
            let [left_area, sign, right_area] = columns(line);
            paint::line(buffer, sign, &describe::diff::sign(row).into());
            for (step, place) in
                describe::diff::sides(row, left, right).into_iter().zip([left_area, right_area])
            {
                step.into_iter()
                    .for_each(|step| paint::line(buffer, place, &step_line(step, digits, place.width)));
            }
            if row.differs.is_empty() {
                buffer.set_style(line, theme::FAINT);
            }
        }
        self.cursor.draw(buffer, is_focused);
        self.details.draw(buffer, "What differs".into(), !is_focused);
    }
}
