//! Calls, errors, denials, loops and latency: over time, by tool and by policy. Each leads to its traces.

mod view;

use jiff::SignedDuration;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use reach_schemas::traces::{self, OverviewQuery, Tally, TraceFilter};

use super::traces::filter;
use super::{Screen, Traces};
use crate::keymap::{Action, Motion, Place, Way};
use crate::needle::Needle;
use crate::request::{Answer, Reply, Request, Ticket};
use crate::screens::{Context, Feed, PromptError, Purpose};
use crate::widgets::cursor::Cursor;
use crate::widgets::panes::Panes;

const TOOLS: usize = 0;
const POLICIES: usize = 1;
const TIME: usize = 2;
/// As many as an 80-column window has room for.
const PERIODS: u32 = 48;

pub(crate) struct Overview {
    query: OverviewQuery,
    figures: traces::Overview,
    /// The tools and the policies that match the search.
    tables: [Vec<(String, Tally)>; 2],
    needle: Option<Needle>,
    feed: Feed,
    panes: Panes<3>,
    cursors: [Cursor; 3],
}

impl Overview {
    pub(crate) fn open(context: &mut Context) {
        let mut overview = Self {
            query: OverviewQuery { buckets: Some(PERIODS), ..OverviewQuery::default() },
            figures: traces::Overview::default(),
            tables: Default::default(),
            needle: None,
            feed: Feed::default(),
            panes: Panes::default(),
            cursors: Default::default(),
        };
        overview.load(context);
        context.open(overview);
    }

    fn load(&mut self, context: &mut Context) {
        self.feed.ask(Request::Overview(self.query.clone()), context);
    }

    fn relist(&mut self) {
        for (pane, all) in [(TOOLS, &self.figures.by_tool), (POLICIES, &self.figures.by_policy)] {
            let cursor = &mut self.cursors[pane];
            let fitting =
                all.iter().filter(|(name, _)| self.needle.as_ref().is_none_or(|needle| needle.is_in(name)));
            let before = std::mem::replace(&mut self.tables[pane], fitting.cloned().collect());
            let kept = before
                .get(cursor.selected)
                .and_then(|(kept, _)| self.tables[pane].iter().position(|(name, _)| name == kept));
            cursor.selected = kept.unwrap_or(0);
        }
    }

    fn selected_name(&self) -> Option<String> {
        Some(self.tables.get(self.panes.focus)?.get(self.cursors[self.panes.focus].selected)?.0.clone())
    }

    /// The filter that lists the traces behind the selected figure.
    fn selected_traces(&self) -> Option<TraceFilter> {
        let mut filter = TraceFilter {
            since: self.query.since.clone(),
            until: self.query.until.clone(),
            ..TraceFilter::default()
        };
        match self.panes.focus {
            TOOLS => filter.tool = Some(self.selected_name()?),
            POLICIES => filter.policy = Some(self.selected_name()?),
            _ => {
                let (start, _) = self.figures.over_time.get(self.cursors[TIME].selected)?;
                let end = start
                    .checked_add(SignedDuration::from_millis(self.figures.bucket_ms.try_into().ok()?))
                    .ok()?;
                (filter.since, filter.until) = (Some(start.to_string()), Some(end.to_string()));
            }
        }
        Some(filter)
    }
}

impl Screen for Overview {
    fn place(&self) -> Place {
        Place::Overview
    }

    fn hints(&self) -> Vec<Action> {
        use Action::*;
        vec![Open, Pane(Way::Next), TimeRange, Search, Zoom, Back]
    }

    fn act(&mut self, action: Action, context: &mut Context) {
        match action {
            _ if self.panes.act(action) => {}
            Action::Move(motion) => self.cursors[self.panes.focus].go(motion),
            Action::Fold | Action::Unfold => {
                self.panes.focus = TIME;
                self.cursors[TIME].go(Motion::Row(if action == Action::Fold {
                    Way::Previous
                } else {
                    Way::Next
                }));
            }
            Action::Open => match self.selected_traces() {
                Some(filter) => {
                    let list = Traces::new(filter, String::new(), context);
                    context.open(list);
                }
                None => context.refuse("Nothing is selected."),
            },
            Action::TimeRange => {
                let range = filter::show_range(&self.query.since, &self.query.until);
                context.prompt(Purpose::TimeRange, "Time", filter::RANGE_HINT, &range);
            }
            Action::Search => {
                context.prompt(Purpose::Search, "Only names with", "Part of a tool's or a policy's name.", "")
            }
            Action::CopyValue => self.selected_name().into_iter().for_each(|name| context.copy(name)),
            Action::Refresh => self.load(context),
            _ => {}
        }
    }

    fn back(&mut self, _: &mut Context) -> bool {
        let went_back = self.panes.act(Action::Back) || self.needle.take().is_some();
        self.relist();
        went_back
    }

    fn submit(&mut self, purpose: &Purpose, text: &str, context: &mut Context) -> Result<(), PromptError> {
        if let Purpose::TimeRange = purpose {
            (self.query.since, self.query.until) = filter::parse_range(text, context)?;
            self.load(context);
        } else {
            self.needle = Needle::new(text);
            self.relist();
        }
        Ok(())
    }

    fn receive(&mut self, ticket: Ticket, answer: &Answer, context: &mut Context) {
        if let Some(Reply::Overview(figures)) = self.feed.take(ticket, answer, context) {
            if self.figures.over_time.is_empty() {
                self.cursors[TIME].selected =
                    figures.over_time.iter().rposition(|(_, tally)| tally.calls > 0).unwrap_or(0);
            }
            if figures.behind > 0 {
                self.feed.touch(context);
            }
            self.figures = figures.clone();
            self.relist();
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

    fn point(&mut self, at: Position) {
        self.panes.point(at);
    }

    fn click(&mut self, at: Position, _: &mut Context) -> bool {
        let period = view::period_at(self, at);
        let cursor = &mut self.cursors[self.panes.focus];
        match period {
            Some(period) => std::mem::replace(&mut cursor.selected, period) == period,
            None => cursor.click(at),
        }
    }

    fn layout(&mut self, area: Rect, _: &Context) {
        view::layout(self, area);
    }

    fn draw(&self, buffer: &mut Buffer, area: Rect, context: &Context) {
        view::draw(self, buffer, area, context);
    }
}
