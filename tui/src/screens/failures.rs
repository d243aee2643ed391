//! Failed runs, grouped by what went wrong. Each group leads to its runs.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};
use reach_schemas::failures::{self, FailureGroup, SplitBy};
use reach_schemas::traces::TraceFilter;

use super::filter::{self, Filter};
use super::{Context, Feed, PromptError, Purpose, Screen, TimeRange, Traces, draw_absence, trace_actions};
use crate::describe::failures::{shares, split_name, total, trend};
use crate::describe::list;
use crate::format::{SHORT_ID_CHARACTERS, count, preview, recent_time, short_id};
use crate::keymap::{Action, Place};
use crate::request::{Answer, Reply, Request, Ticket};
use crate::theme::{BAD, FAINT, GOOD, STRONG, WARN};
use crate::widgets::cursor::Cursor;
use crate::widgets::paint;
use crate::widgets::table::{self, Column};
use crate::widgets::wrap::wrap_within;

/// The newest few have a column; the lines beneath the table give all.
const MAX_SPLIT_COLUMNS: usize = 4;
const SELECTED_ROWS: u16 = 5;
const TREND_WIDTH: usize = 12;

#[derive(Default)]
pub(crate) struct Failures {
    filter: Filter,
    by: Option<SplitBy>,
    found: failures::Failures,
    feed: Feed,
    cursor: Cursor,
}

impl Failures {
    pub(crate) fn open(context: &mut Context) {
        let mut screen =
            Self { filter: Filter::new(context.range.on(TraceFilter::default())), ..Self::default() };
        screen.load(context);
        context.open(screen);
    }

    fn load(&mut self, context: &mut Context) {
        self.feed.ask(Request::Failures(Box::new(self.filter.now.clone()), self.by), context);
    }

    fn group(&self) -> Option<&FailureGroup> {
        self.found.groups.get(self.cursor.selected)
    }

    /// The totals, the table and the selected group.
    fn areas(&self, area: Rect) -> [Rect; 3] {
        let (totals, rest) = paint::split_top(area, 1 + u16::from(!self.found.splits.is_empty()));
        let selected = if self.group().is_some() { SELECTED_ROWS.min(rest.height / 3) } else { 0 };
        let (table, selected) = paint::split_top(rest, rest.height - selected);
        [totals, table, selected]
    }

    fn draw_table(&self, buffer: &mut Buffer, pane: Rect, context: &Context) {
        let splits = &self.found.splits;
        let shown = splits.len().saturating_sub(MAX_SPLIT_COLUMNS)..splits.len();
        let names: Vec<String> =
            splits[shown.clone()].iter().map(|split| preview(&split_name(split), 12)).collect();
        let mut columns = vec![Column::number("RUNS", 0)];
        columns.extend(names.iter().map(|name| Column::number(name, 0)));
        columns.extend([
            Column::text("TREND", TREND_WIDTH as u16, 1),
            Column::number("FIRST", 3),
            Column::number("LAST", 2),
            Column::text("WHAT WENT WRONG", 40, 0),
        ]);
        table::draw(buffer, pane, &columns, &self.cursor, |row| {
            let group = &self.found.groups[row];
            let mut cells = vec![Line::styled(group.count.to_string(), STRONG)];
            cells.extend(shown.clone().map(|split| match group.split_counts.get(split) {
                None | Some(0) => Line::styled("0", GOOD),
                Some(count) => Line::styled(count.to_string(), BAD),
            }));
            cells.push(Line::styled(trend(&group.trend, TREND_WIDTH), BAD));
            let time = |time| recent_time(time, context.now, &context.zone);
            cells.extend(
                [group.first, group.last].map(|seen| Line::styled(seen.map(time).unwrap_or_default(), FAINT)),
            );
            cells.push(Line::raw(preview(&group.summary, 200)));
            cells
        });
        self.cursor.draw(buffer, true);
    }

    fn describe(&self, group: &FailureGroup, width: u16, context: &Context) -> Vec<Line<'static>> {
        let time = |time| recent_time(time, context.now, &context.zone);
        let seen = group
            .first
            .zip(group.last)
            .map(|(first, last)| format!("first {}, last {}", time(first), time(last)));
        let examples: Vec<_> = group.examples.iter().map(|id| short_id(id, SHORT_ID_CHARACTERS)).collect();
        let facts =
            [shares(&self.found.splits, Some(group)), seen, Some(format!("such as {}", examples.join(" ")))];
        let mut lines = wrap_within(&Line::styled(preview(&group.summary, 600), STRONG), width, 2);
        lines.extend(facts.into_iter().flatten().map(Line::raw));
        lines
    }
}

impl Screen for Failures {
    fn place(&self) -> Place {
        Place::Failures
    }

    fn hints(&self) -> Vec<Action> {
        use Action::*;
        vec![Open, Split, Filter, TimeRange, Back, CopyCommand]
    }

    fn act(&mut self, action: Action, context: &mut Context) {
        match (action, self.group()) {
            (Action::Move(motion), _) => self.cursor.go(motion),
            (Action::Filter, _) => self.filter.prompt(context),
            (Action::TimeRange, _) => TimeRange::of(&self.filter.now).prompt(context),
            (Action::Refresh, _) => self.load(context),
            (Action::Split, _) => {
                let mut orders = SplitBy::ALL.iter().copied();
                self.by = orders.find(|by| Some(*by) > self.by);
                self.load(context);
            }
            (Action::CopyCommand, _) => {
                let by = self.by.map(|by| format!(" --by={by}")).unwrap_or_default();
                let verb = format!("failures{}{by}", filter::flags(&self.filter.now));
                context.copy(trace_actions::command(&verb, &[], context));
            }
            (Action::CopyValue, Some(group)) => context.copy(group.summary.clone()),
            (Action::Open | Action::Unfold, Some(group)) => {
                let filter = TraceFilter { failure: Some(group.summary.clone()), ..self.filter.now.clone() };
                let list = Traces::new(filter, String::new(), context);
                context.open(list);
            }
            (Action::Open, None) => context.refuse("No group is selected."),
            _ => {}
        }
    }

    fn back(&mut self, context: &mut Context) -> bool {
        let was_filtered = self.filter.reset();
        if was_filtered {
            self.load(context);
        }
        was_filtered
    }

    fn submit(&mut self, _: &Purpose, text: &str, context: &mut Context) -> Result<(), PromptError> {
        self.filter.submit(text, context).map(|()| self.load(context))
    }

    fn typed(&mut self, text: Option<&str>, context: &mut Context) {
        if self.filter.typed(text, context) {
            self.feed.outdate();
        }
        if self.feed.awaits_request() {
            self.load(context);
        }
    }

    fn range_changed(&mut self, context: &mut Context) {
        self.filter.set_range(&context.range);
        self.load(context);
    }

    fn receive(&mut self, ticket: Ticket, answer: &Answer, context: &mut Context) {
        if let Some(Reply::Failures(found)) = self.feed.take(ticket, answer, context) {
            let kept = self
                .group()
                .and_then(|kept| found.groups.iter().position(|group| group.summary == kept.summary));
            (self.cursor.selected, self.found) = (kept.unwrap_or(0), found.clone());
            if found.behind > 0 {
                self.feed.touch(context);
            }
        }
        if self.feed.awaits_request() {
            self.load(context);
        }
    }

    fn changed(&mut self, _: Option<&str>, context: &Context) {
        self.feed.touch(context);
    }

    fn tick(&mut self, context: &mut Context) -> bool {
        if self.feed.is_due(context) {
            self.load(context);
        }
        false
    }

    fn click(&mut self, at: Position, _: &mut Context) -> bool {
        self.cursor.click(at)
    }

    fn layout(&mut self, area: Rect, _: &Context) {
        self.cursor.fit(self.found.groups.len(), table::body(self.areas(area)[1]));
    }

    fn draw(&self, buffer: &mut Buffer, area: Rect, context: &Context) {
        let [totals, pane, selected] = self.areas(area);
        let lines =
            [(!self.feed.is_first_load()).then(|| total(&self.found)), shares(&self.found.splits, None)];
        for (line, row) in lines.into_iter().flatten().zip(totals.rows()) {
            paint::line(buffer, paint::padded(row), &Line::raw(line));
        }
        let remarks = [
            self.by.map(|by| format!("by {by}")),
            Some(self.filter.to_string()).filter(|filter| !filter.is_empty()),
            list::lag(self.found.behind, &self.found.unanswered).map(|lag| format!("({lag})")),
        ];
        let mut title = Line::from("Failures");
        title.extend(remarks.into_iter().flatten().map(|remark| Span::styled(format!(" {remark}"), WARN)));
        let note = match (&self.feed.failure, self.found.more_groups) {
            _ if self.found.groups.is_empty() => String::new(),
            (Some(_), _) => "✗ not up to date".into(),
            (None, 0) => self.cursor.progress(),
            (None, more) => format!("{}, and {}", self.cursor.progress(), count(more, "smaller group")),
        };
        paint::border(buffer, pane, title, &note, true);
        let Some(group) = self.group() else {
            return draw_absence(
                buffer,
                paint::inside(pane),
                &self.feed,
                "No run failed. Press t to change the time.",
            );
        };
        self.draw_table(buffer, pane, context);
        let selected = paint::padded(selected);
        for (line, row) in self.describe(group, selected.width, context).iter().zip(selected.rows()) {
            paint::line(buffer, row, line);
        }
    }
}
