//! One trace: its conversation, the selected step, and why it was decided as it was.

mod actions;
mod details;
mod heading;
mod playback;
mod search;
mod trail;
mod tree;
mod tree_view;
mod view;
mod waterfall;
mod what_if;
mod why;

use std::collections::BTreeSet;
use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::Line;
use reach_schemas::traces::Hit;
use reach_schemas::{Chain, Step};

use super::Screen;
use crate::keymap::{Action, Place, Target, Way};
use crate::needle::Needle;
use crate::outline::Row;
use crate::request::{Answer, Reply, Request, Ticket};
use crate::screens::{Context, Feed, PromptError, Purpose};
use crate::widgets::panes::Panes;
use crate::widgets::reader::Reader;
use playback::Playback;
use trail::Trail;
use tree::Tree;
use what_if::WhatIf;

const TREE: usize = 0;
const STEP: usize = 1;
const WHY: usize = 2;

/// Where the cursor starts.
pub(crate) enum Landing {
    /// The cause, or where to begin in a run that has none.
    Cause,
    Step(usize),
    /// The call with this id.
    Action(String),
    /// The event that a search found, and the text that matched.
    Hit(Box<Hit>, String),
}

#[derive(Default)]
pub(crate) struct Replay {
    trace_id: String,
    /// `None` once the trace has loaded.
    landing: Option<Landing>,
    feed: Feed,
    heading: Vec<Line<'static>>,
    tree: Tree,
    panes: Panes<3>,
    step_pane: Reader,
    why_pane: Reader,
    /// The row that the two panes describe.
    described: Option<Row>,
    /// The selected step with its payloads, where the chain came without them.
    whole_step: Option<Arc<Step>>,
    step_feed: Feed,
    needle: Option<Needle>,
    /// The rows that hold the needle.
    matches: BTreeSet<Row>,
    /// Whether to go to the first match once the payloads have come.
    awaits_match: bool,
    trail: Trail,
    uses_feed: Feed,
    playback: Playback,
    what_if: WhatIf,
    session_feed: Feed,
    session_way: Way,
}

impl Replay {
    pub(crate) fn open(trace_id: &str, landing: Landing, context: &mut Context) {
        let replay = Self::new(trace_id, landing, context);
        context.open(replay);
    }

    fn new(trace_id: &str, landing: Landing, context: &mut Context) -> Self {
        let needle =
            if let Landing::Hit(_, text) = &landing { Needle::new(&text.to_lowercase()) } else { None };
        let mut replay =
            Self { trace_id: trace_id.to_owned(), landing: Some(landing), needle, ..Self::default() };
        replay.load(context);
        replay
    }

    /// A search and a what-if both need every payload.
    fn load(&mut self, context: &mut Context) {
        let whole = self.needle.is_some() || context.rules.is_some();
        self.feed.ask(Request::Trace { id: self.trace_id.clone(), whole }, context);
    }

    fn lacks_payloads(&self) -> bool {
        self.tree.chain.steps.iter().any(|step| step.deferred)
    }

    fn step(&self) -> Option<&Step> {
        selected_step(&self.tree, self.whole_step.as_deref())
    }

    fn show(&mut self, chain: &Arc<Chain>, context: &mut Context) {
        if self.landing.is_none() && self.tree.chain == *chain {
            return;
        }
        self.trace_id.clone_from(&chain.trace_id);
        self.tree.show(chain.clone());
        self.whole_step = None;
        self.find_matches();
        self.what_if.decide_again(&self.tree, context);
        match self.landing.take() {
            Some(Landing::Cause) => self.tree.select_opening(),
            Some(Landing::Step(step)) => self.tree.select(Row::Step(step)),
            Some(Landing::Action(id)) => {
                let step = chain.steps.iter().position(|step| step.id.as_ref() == Some(&id));
                step.into_iter().for_each(|step| self.tree.select(Row::Step(step)));
            }
            Some(Landing::Hit(hit, _)) => self.select_hit(&hit),
            None => {}
        }
    }

    /// A step of several events goes by its action's id, so the likeliest match has to do.
    fn select_hit(&mut self, hit: &Hit) {
        let Tree { chain, outline, .. } = &self.tree;
        let likeness = |row: &Row| {
            let step = if let Row::Step(step) = row { chain.steps.get(*step) } else { None };
            let is_named =
                |step: &Step| step.id.clone().unwrap_or_else(|| step.index.to_string()) == hit.event_id;
            let alike = step.map(|step| (is_named(step), step.tool == hit.tool && step.time == hit.time));
            alike.unwrap_or_default()
        };
        let entries = outline.entries.iter().rev();
        let likeliest = entries.max_by_key(|entry| {
            (self.matches.contains(&entry.row), !entry.is_plumbing, likeness(&entry.row))
        });
        likeliest.map(|entry| entry.row).into_iter().for_each(|row| self.tree.select(row));
    }

    fn find_matches(&mut self) {
        let found = |needle| search::matches(needle, &self.tree.chain, &self.tree.outline);
        self.matches = self.needle.as_ref().map(found).unwrap_or_default();
        self.step_pane.refresh();
        self.why_pane.refresh();
    }

    /// Brings the panes to the selected step, and fetches its payloads if they were left out.
    fn follow_cursor(&mut self, context: &mut Context) {
        if self.described != self.tree.row() {
            self.described = self.tree.row();
            self.step_pane = Reader::default();
            self.why_pane = Reader::default();
            self.step_feed.failure = None;
        }
        if let Some(index) = self.step().filter(|step| step.deferred).map(|step| step.index)
            && !self.step_feed.is_loading()
            && self.step_feed.failure.is_none()
        {
            self.step_feed.ask(Request::Step { trace_id: self.trace_id.clone(), index }, context);
        }
    }
}

fn selected_step<'a>(tree: &'a Tree, whole: Option<&'a Step>) -> Option<&'a Step> {
    let step = tree.step()?;
    Some(whole.filter(|whole| step.deferred && whole.index == step.index).unwrap_or(step))
}

impl Screen for Replay {
    fn place(&self) -> Place {
        Place::Replay
    }

    fn hints(&self) -> Vec<Action> {
        use Action::*;
        let next = |target| Jump(target, Way::Next);
        let pane = Pane(Way::Next);
        let mut hints: Vec<Action> = self.needle.iter().map(|_| next(Target::Match)).collect();
        hints.extend(self.what_if.changes.first_key_value().map(|_| next(Target::Change)));
        if self.landing.is_some() {
            return vec![Back, Refresh];
        }
        let only_if = |is_useful: bool, action| is_useful.then_some(action);
        let has_origins = self.step().is_some_and(|step| !step.origins.is_empty());
        hints.extend(only_if(self.trail.caption().is_some(), Back));
        hints.extend(only_if(has_origins && self.panes.focus != WHY, Origin));
        match self.panes.focus {
            _ if self.playback.is_playing() => return vec![Speed(Way::Next), Speed(Way::Previous), Back],
            STEP => hints.extend([Uses, CopyValue, Zoom, next(Target::Step), pane, Fold, Unfold]),
            WHY => hints.extend([TestCase, CopyCommand, Zoom, next(Target::Step), pane]),
            _ => {
                let Tree { chain, outline, has_decisions, .. } = &self.tree;
                hints.push(Open);
                hints.extend(only_if(*has_decisions, Why));
                hints.extend(only_if(!chain.findings.is_empty(), next(Target::Finding)));
                hints.extend([Compare, Search]);
                hints.extend(only_if(outline.plumbing > 0, Plumbing));
                hints.extend([
                    TestCase,
                    next(Target::Write),
                    Verdict,
                    Cause,
                    next(Target::Error),
                    pane,
                    Pause,
                    Export,
                    Zoom,
                ]);
            }
        }
        hints.extend(only_if(self.trail.caption().is_none(), Back));
        hints
    }

    fn act(&mut self, action: Action, context: &mut Context) {
        self.take_action(action, context);
        self.follow_cursor(context);
    }

    fn back(&mut self, context: &mut Context) -> bool {
        if self.playback.is_playing() {
            self.playback.pause();
        } else if self.retrace() {
            self.follow_cursor(context);
        } else if !self.panes.act(Action::Back) {
            let was_searching = self.needle.take().is_some();
            self.find_matches();
            return was_searching;
        }
        true
    }

    fn submit(&mut self, _: &Purpose, text: &str, context: &mut Context) -> Result<(), PromptError> {
        self.needle = Needle::new(text);
        (self.described, self.trail) = (None, Trail::default());
        self.tree.show_all();
        self.find_matches();
        if self.needle.is_some() && self.lacks_payloads() {
            context.say("Fetching every payload of this large trace, to search them…");
            self.awaits_match = true;
            self.load(context);
        } else if self.needle.is_some() && !self.tree.row().is_some_and(|row| self.matches.contains(&row)) {
            self.jump(Target::Match, Way::Next, context);
        }
        self.follow_cursor(context);
        Ok(())
    }

    fn receive(&mut self, ticket: Ticket, answer: &Answer, context: &mut Context) {
        if let Some(Reply::Trace(chain)) = self.feed.take(ticket, answer, context) {
            self.show(chain, context);
            if std::mem::take(&mut self.awaits_match) && self.needle.is_some() {
                context.notice = None;
                self.jump(Target::Match, Way::Next, context);
            }
        }
        if let Some(Reply::Step(step)) = self.step_feed.take(ticket, answer, context) {
            self.whole_step = Some(step.clone());
            self.step_pane.restart();
            self.why_pane.refresh();
        }
        if let Some(Reply::Session(trace_ids)) = self.session_feed.take(ticket, answer, context) {
            self.go_along_session(trace_ids, context);
        }
        if let Some(Reply::Uses(uses)) = self.uses_feed.take(ticket, answer, context) {
            self.show_uses(uses, context);
        }
        for feed in [&mut self.session_feed, &mut self.uses_feed] {
            feed.failure.take().into_iter().for_each(|failure| context.refuse(failure));
        }
        self.what_if.receive(ticket, answer, &self.tree, context);
        self.follow_cursor(context);
    }

    fn changed(&mut self, trace_id: Option<&str>, context: &Context) {
        if trace_id.is_none_or(|trace_id| trace_id == self.trace_id) {
            self.feed.touch(context);
        }
    }

    fn rules_changed(&mut self, context: &mut Context) {
        self.why_pane.refresh();
        if self.lacks_payloads() || self.landing.is_some() {
            self.load(context);
        } else {
            self.what_if.decide_again(&self.tree, context);
        }
    }

    fn tick(&mut self, context: &mut Context) -> bool {
        if self.feed.is_due(context) {
            self.load(context);
        }
        if !self.playback.take_turn(context.now) {
            return false;
        }
        if self.tree.neighbour(Way::Next).is_none() {
            self.playback.pause();
        } else {
            self.act(Action::Jump(Target::Step, Way::Next), context);
        }
        true
    }

    fn point(&mut self, at: Position) {
        self.panes.point(at);
    }

    fn click(&mut self, at: Position, context: &mut Context) -> bool {
        let was_selected = match self.panes.focus {
            STEP => self.step_pane.click(at),
            WHY => self.why_pane.click(at),
            _ => self.tree.cursor.click(at),
        };
        self.follow_cursor(context);
        was_selected
    }

    fn layout(&mut self, area: Rect, context: &Context) {
        view::layout(self, area, context);
    }

    fn draw(&self, buffer: &mut Buffer, area: Rect, _: &Context) {
        view::draw(self, buffer, area);
    }
}
