//! Calls, errors, denials, loops and latency: over time, by tool and by policy; and tokens and cost, by model
//! and by agent. Each leads to its traces.

mod view;

use jiff::SignedDuration;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use reach_schemas::traces::{self, OverviewQuery, TraceFilter};

use super::{Screen, TimeRange, Traces};
use crate::keymap::{Action, Motion, Place, Way};
use crate::needle::Needle;
use crate::request::{Answer, Reply, Request, Ticket};
use crate::screens::{Context, Feed, PromptError, Purpose};
use crate::widgets::cursor::Cursor;
use crate::widgets::panes::Panes;

const TOOLS: usize = 0;
const POLICIES: usize = 1;
const MODELS: usize = 2;
const AGENTS: usize = 3;
const TIME: usize = 4;
/// As many as an 80-column window has room for.
const PERIODS: u32 = 48;

#[derive(Default)]
pub(crate) struct Overview {
    figures: traces::Overview,
    /// For each table, the indexes in the figures of the names that match the search.
    tables: [Vec<usize>; 4],
    needle: Option<Needle>,
    feed: Feed,
    panes: Panes<5>,
    cursors: [Cursor; 5],
}

impl Overview {
    pub(crate) fn open(context: &mut Context) {
        let mut overview = Self::default();
        overview.load(context);
        context.open(overview);
    }

    fn load(&mut self, context: &mut Context) {
        let TimeRange { since, until } = context.range.clone();
        self.feed.ask(Request::Overview(OverviewQuery { since, until, buckets: Some(PERIODS) }), context);
    }

    fn name(&self, pane: usize, index: usize) -> Option<&String> {
        match pane {
            TOOLS => Some(&self.figures.by_tool.get(index)?.0),
            POLICIES => Some(&self.figures.by_policy.get(index)?.0),
            MODELS => Some(&self.figures.by_model.get(index)?.0),
            _ => Some(&self.figures.by_agent.get(index)?.0),
        }
    }

    fn selected_in(&self, pane: usize) -> Option<String> {
        self.name(pane, *self.tables.get(pane)?.get(self.cursors[pane].selected)?).cloned()
    }

    /// Lists the tables again, with new figures if there are any. Each cursor keeps to its name.
    fn relist(&mut self, figures: Option<&traces::Overview>) {
        let kept = [TOOLS, POLICIES, MODELS, AGENTS].map(|pane| (pane, self.selected_in(pane)));
        figures.into_iter().for_each(|figures| self.figures = figures.clone());
        for (pane, kept) in kept {
            let names = (0..).map_while(|index| Some((index, self.name(pane, index)?)));
            let fitting: Vec<_> = names
                .filter(|(_, name)| self.needle.as_ref().is_none_or(|needle| needle.is_in(name)))
                .collect();
            let selected = fitting.iter().position(|(_, name)| Some(*name) == kept.as_ref()).unwrap_or(0);
            self.tables[pane] = fitting.into_iter().map(|(index, _)| index).collect();
            self.cursors[pane].selected = selected;
            self.panes.is_idle[pane] = self.tables[pane].is_empty();
        }
        if self.panes.is_idle[self.panes.focus] {
            self.panes.act(Action::Pane(Way::Next));
        }
    }

    /// The filter, or the words to search for, that list the traces behind the selected figure.
    fn selected_traces(&self, context: &Context) -> Option<(TraceFilter, String)> {
        let (mut filter, name) =
            (context.range.on(TraceFilter::default()), self.selected_in(self.panes.focus));
        match self.panes.focus {
            TOOLS => filter.tool = Some(name?),
            POLICIES => filter.policy = Some(name?),
            MODELS => return Some((filter, serde_json::Value::from(name?).to_string())),
            AGENTS => filter.agent = Some(name?),
            _ => {
                let (start, _) = self.figures.over_time.get(self.cursors[TIME].selected)?;
                let end = start
                    .checked_add(SignedDuration::from_millis(self.figures.bucket_ms.try_into().ok()?))
                    .ok()?;
                (filter.since, filter.until) = (Some(start.to_string()), Some(end.to_string()));
            }
        }
        Some((filter, String::new()))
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
            Action::Open => match self.selected_traces(context) {
                Some((filter, words)) => {
                    let list = Traces::new(filter, words, context);
                    context.open(list);
                }
                None => context.refuse("Nothing is selected."),
            },
            Action::TimeRange => context.range.clone().prompt(context),
            Action::Search => {
                context.prompt(Purpose::Search, "Only names with", "Part of a name in the tables.", "")
            }
            Action::CopyValue => {
                self.selected_in(self.panes.focus).into_iter().for_each(|name| context.copy(name))
            }
            Action::Refresh => self.load(context),
            _ => {}
        }
    }

    fn back(&mut self, _: &mut Context) -> bool {
        let went_back = self.panes.act(Action::Back) || self.needle.take().is_some();
        self.relist(None);
        went_back
    }

    fn submit(&mut self, _: &Purpose, text: &str, _: &mut Context) -> Result<(), PromptError> {
        self.needle = Needle::new(text);
        self.relist(None);
        Ok(())
    }

    fn range_changed(&mut self, context: &mut Context) {
        self.load(context);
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
            self.relist(Some(figures));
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
