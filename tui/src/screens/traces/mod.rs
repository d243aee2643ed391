//! The live list of traces; or, during a search, of the runs that match.

mod view;

use std::collections::BTreeSet;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use reach_schemas::Status;
use reach_schemas::traces::{Hit, SearchQuery, SortBy, TraceFilter, TraceSummary};

use super::filter::{self, Filter};
use super::{Landing, Replay, Screen, TimeRange, trace_actions};
use crate::describe::list;
use crate::format::SHORT_ID_CHARACTERS;
use crate::keymap::{Action, Place, Way};
use crate::request::{Answer, Reply, Request, Ticket};
use crate::screens::{Context, Feed, PromptError, Purpose};
use crate::widgets::cursor::{Cursor, seek};

const PAGE: usize = 200;
/// The next page is fetched when the cursor is this near the end.
const LOOK_AHEAD: usize = 60;
const SEARCH_HINT: &str = "Words in any argument, result or error. Empty to list traces again.";

#[derive(Default)]
pub(crate) struct Traces {
    filter: Filter,
    words: String,
    traces: Vec<TraceSummary>,
    hits: Vec<Hit>,
    total_hits: u64,
    /// How much of an id tells it from the others in the list.
    id_characters: usize,
    /// What the last reply said that it lacks.
    lag: Option<String>,
    next_page: Option<String>,
    /// Whether the request under way is for a further page.
    is_extending: bool,
    is_frozen: bool,
    cursor: Cursor,
    feed: Feed,
}

impl Traces {
    pub(crate) fn new(filter: TraceFilter, words: String, context: &mut Context) -> Self {
        let mut list = Self { filter: Filter::new(filter), words, ..Self::default() };
        list.load(None, context);
        list
    }

    fn len(&self) -> usize {
        self.traces.len() + self.hits.len()
    }

    fn selected_id(&self) -> Option<&str> {
        let trace = self.traces.get(self.cursor.selected).map(|trace| trace.trace_id.as_str());
        trace.or_else(|| Some(&self.hits.get(self.cursor.selected)?.trace_id))
    }

    fn load(&mut self, cursor: Option<String>, context: &mut Context) {
        self.is_extending = cursor.is_some();
        let limit = Some(PAGE as u32);
        let request = if self.words.is_empty() {
            Request::Traces(Box::new(TraceFilter { limit, cursor, ..self.filter.now.clone() }))
        } else {
            let TimeRange { since, until } = TimeRange::of(&self.filter.now);
            Request::Search(SearchQuery { q: self.words.clone(), since, until, limit, cursor })
        };
        self.feed.ask(request, context);
    }

    fn start_over(&mut self, context: &mut Context) {
        (self.traces, self.hits, self.next_page) = Default::default();
        (self.cursor, self.feed) = Default::default();
        self.load(None, context);
    }

    fn look_ahead(&mut self, context: &mut Context) {
        let is_near_end = self.cursor.selected + LOOK_AHEAD >= self.len();
        if is_near_end && self.next_page.is_some() && !self.feed.is_loading() {
            self.load(self.next_page.clone(), context);
        }
    }

    fn sort(&mut self, way: Way, context: &mut Context) {
        let (columns, filter) = (&list::TRACE_COLUMNS, &mut self.filter.now);
        let here = columns.iter().position(|(order, _)| *order == filter.sort.unwrap_or_default());
        let next = seek(columns.len(), here.unwrap_or(0), way, |_| true).map(|column| columns[column].0);
        (filter.sort, filter.reverse) = (next.filter(|order| *order != SortBy::default()), None);
        context.say(format!("Sorted by {}. S reverses the order.", filter.sort.unwrap_or_default()));
        self.start_over(context);
    }

    /// The command that prints this list.
    fn command(&self, context: &Context) -> String {
        if self.words.is_empty() {
            return trace_actions::command(
                &format!("traces{}", filter::flags(&self.filter.now)),
                &[],
                context,
            );
        }
        let range = TimeRange::of(&self.filter.now).on(TraceFilter::default());
        trace_actions::command(&format!("search{}", filter::flags(&range)), &[&self.words], context)
    }

    fn shorten_ids(&mut self) {
        let ids =
            self.traces.iter().map(|trace| &trace.trace_id).chain(self.hits.iter().map(|hit| &hit.trace_id));
        let ids = Vec::from_iter(BTreeSet::from_iter(ids));
        let shared =
            |pair: &[&String]| pair[0].chars().zip(pair[1].chars()).take_while(|(a, b)| a == b).count();
        self.id_characters =
            ids.windows(2).map(|pair| shared(pair) + 1).fold(SHORT_ID_CHARACTERS, usize::max);
    }

    fn open_selected(&self, trace_id: &str, context: &mut Context) {
        let landing = self.hits.get(self.cursor.selected).map_or(Landing::Cause, |hit| {
            let matched = hit.highlights.first().and_then(|(start, end)| hit.snippet.get(*start..*end));
            Landing::Hit(Box::new(hit.clone()), matched.unwrap_or(&self.words).to_owned())
        });
        Replay::open(trace_id, landing, context);
    }
}

impl Screen for Traces {
    fn place(&self) -> Place {
        Place::Traces
    }

    fn hints(&self) -> Vec<Action> {
        use Action::*;
        match self.words.is_empty() {
            true => vec![
                Open,
                Search,
                Filter,
                Status,
                TimeRange,
                Sort(Way::Next),
                Compare,
                Verdict,
                Pause,
                Mark,
                Export,
                CopyCommand,
            ],
            false => vec![Open, Back, Search, TimeRange, CopyId],
        }
    }

    fn act(&mut self, action: Action, context: &mut Context) {
        match action {
            Action::Move(motion) => {
                self.cursor.go(motion);
                self.look_ahead(context);
            }
            Action::Search => context.prompt(Purpose::Search, "Search", SEARCH_HINT, &self.words),
            Action::Filter | Action::Status | Action::Sort(_) | Action::Reverse if !self.words.is_empty() => {
                context
                    .refuse("Filters and sorting apply to the list of traces. Press esc to end the search.");
            }
            Action::Filter => self.filter.prompt(context),
            Action::TimeRange => TimeRange::of(&self.filter.now).prompt(context),
            Action::Sort(way) => self.sort(way, context),
            Action::Reverse => {
                self.filter.now.reverse = self.filter.now.reverse.xor(Some(true));
                self.start_over(context);
            }
            Action::CopyCommand => context.copy(self.command(context)),
            Action::Status => {
                let filter = &mut self.filter.now;
                (filter.status, filter.looping) = match (filter.status, filter.looping) {
                    (None, None) => (Some(Status::Error), None),
                    (Some(Status::Error), _) => (None, Some(true)),
                    (None, Some(_)) => (Some(Status::Pending), None),
                    _ => (None, None),
                };
                self.start_over(context);
            }
            Action::Pause => self.is_frozen = !self.is_frozen,
            Action::Refresh => self.load(None, context),
            Action::Fold => {}
            _ => match self.selected_id() {
                Some(trace_id) if matches!(action, Action::Open | Action::Unfold) => {
                    self.open_selected(trace_id, context)
                }
                Some(trace_id) => trace_actions::act(action, trace_id, context),
                None => context.refuse("No trace is selected."),
            },
        }
    }

    fn back(&mut self, context: &mut Context) -> bool {
        if !self.words.is_empty() {
            self.words.clear();
        } else if !self.filter.reset() {
            return false;
        }
        self.start_over(context);
        true
    }

    fn submit(&mut self, purpose: &Purpose, text: &str, context: &mut Context) -> Result<(), PromptError> {
        match purpose {
            Purpose::Filter => self.filter.submit(text, context)?,
            _ => text.clone_into(&mut self.words),
        }
        self.start_over(context);
        Ok(())
    }

    /// The rows stay until the new ones come, and one request at a time is under way.
    fn typed(&mut self, text: Option<&str>, context: &mut Context) {
        if self.filter.typed(text, context) {
            self.cursor.selected = 0;
            self.feed.outdate();
        }
        if self.feed.awaits_request() {
            self.load(None, context);
        }
    }

    fn range_changed(&mut self, context: &mut Context) {
        self.filter.set_range(&context.range);
        self.start_over(context);
    }

    fn receive(&mut self, ticket: Ticket, answer: &Answer, context: &mut Context) {
        match self.feed.take(ticket, answer, context) {
            Some(Reply::Traces(page)) if self.is_extending => {
                self.traces.extend_from_slice(&page.traces);
                self.next_page.clone_from(&page.next);
            }
            Some(Reply::Traces(page)) => {
                // At the top the cursor follows the newest trace; anywhere else it stays on its own.
                let kept = self.selected_id().filter(|_| self.cursor.selected > 0);
                let place = page.traces.iter().position(|trace| Some(trace.trace_id.as_str()) == kept);
                self.cursor.selected = place.unwrap_or(self.cursor.selected);
                self.lag = list::lag(page.behind, &page.unanswered);
                if page.behind > 0 {
                    self.feed.touch(context);
                }
                (self.traces, self.next_page) = (page.traces.clone(), page.next.clone());
            }
            Some(Reply::Hits(reply)) => {
                if !self.is_extending {
                    self.hits.clear();
                }
                self.hits.extend_from_slice(&reply.hits);
                (self.total_hits, self.next_page) = (reply.total, reply.next.clone());
                self.lag = list::lag(reply.behind, &reply.unanswered);
            }
            _ if self.feed.awaits_request() => {}
            _ => return,
        }
        self.shorten_ids();
        if self.feed.awaits_request() { self.load(None, context) } else { self.look_ahead(context) }
    }

    fn changed(&mut self, _: Option<&str>, context: &Context) {
        self.feed.touch(context);
    }

    /// Someone who has paged on, or is reading hits, is left in peace.
    fn tick(&mut self, context: &mut Context) -> bool {
        if !self.is_frozen
            && self.hits.is_empty()
            && self.feed.is_due(context)
            && self.cursor.selected + LOOK_AHEAD < PAGE
        {
            self.load(None, context);
        }
        false
    }

    fn click(&mut self, at: Position, _: &mut Context) -> bool {
        self.cursor.click(at)
    }

    fn layout(&mut self, area: Rect, _: &Context) {
        view::layout(self, area);
    }

    fn draw(&self, buffer: &mut Buffer, area: Rect, context: &Context) {
        view::draw(self, buffer, area, context);
    }
}
