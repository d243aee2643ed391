//! A chain as flat rows: its messages and steps in reading order, with each loop under one heading.
//!
//! A chain may come from a file, so no index in it is trusted. Building is linear in its steps. After that a row is
//! found by its *place* in the reading order, which no fold changes.

mod growth;
mod messages;
mod nodes;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use reach_schemas::{Chain, Effect, Status};

pub(crate) use growth::Growth;
use messages::Messages;
use nodes::Depth;
pub(crate) use nodes::{Lap, Node};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Row {
    Step(usize),
    /// The heading of the loop with this index.
    Loop(usize),
    /// The message with this index in the conversation.
    Message(usize),
}

/// A row, with what a fold or a jump needs to know of it. It is small, since they go through many.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Entry {
    pub(crate) row: Row,
    pub(crate) under_loop: Option<usize>,
    /// The place after the last row that folds into this one.
    end: usize,
    depth: Depth,
    pub(crate) status: Status,
    pub(crate) effect: Effect,
    pub(crate) writes: bool,
    /// Whether it is a framework's own span, which the conversation leaves out.
    pub(crate) is_plumbing: bool,
}

/// What the reader has changed: steps start open, loops closed, and plumbing hidden.
#[derive(Debug, Clone, Default)]
pub(crate) struct Folds {
    pub(crate) closed_steps: BTreeSet<usize>,
    pub(crate) open_loops: BTreeSet<usize>,
    pub(crate) shows_plumbing: bool,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Outline {
    nodes: Vec<Node>,
    /// Every row, by its place.
    pub(crate) entries: Vec<Entry>,
    step_places: Vec<usize>,
    loop_places: BTreeMap<usize, usize>,
    message_places: Vec<Option<usize>>,
    /// How many of the entries are plumbing.
    pub(crate) plumbing: usize,
    pub(crate) growth: BTreeMap<usize, Growth>,
}

impl Outline {
    pub(crate) fn of(chain: &Chain) -> Self {
        let (nodes, order) = nodes::of(chain);
        let mut messages = Messages::of(chain);
        let mut outline = Self {
            entries: Vec::with_capacity(nodes.len() + chain.conversation.len() + chain.loops.len()),
            step_places: vec![0; nodes.len()],
            message_places: vec![None; chain.conversation.len()],
            plumbing: nodes.iter().filter(|node| node.is_plumbing).count(),
            growth: growth::of(chain, &nodes),
            nodes,
            ..Self::default()
        };
        let mut ancestors = Vec::new();
        for step in order {
            let node = outline.nodes[step];
            outline.end_steps(&mut ancestors, node.depth.in_spans as usize, &mut messages);
            let running_loop = node.under_loop.filter(|found| outline.loop_places.contains_key(found));
            outline.add_messages(messages.before.remove(&step), node.depth, running_loop);
            if let Some(found) = node.under_loop.filter(|_| running_loop.is_none()) {
                outline.loop_places.insert(found, outline.entries.len());
                outline.add(Row::Loop(found), &Node { depth: node.depth, ..Node::default() });
            }
            outline.step_places[step] = outline.entries.len();
            outline.add(Row::Step(step), &node);
            ancestors.push(step);
        }
        outline.end_steps(&mut ancestors, 0, &mut messages);
        // These are left only in a run that has no steps.
        for rest in messages.before.into_values().chain(messages.after.into_values()) {
            outline.add_messages(Some(rest), Depth::default(), None);
        }
        outline
    }

    fn add(&mut self, row: Row, node: &Node) {
        let &Node { under_loop, depth, status, effect, writes, is_plumbing, .. } = node;
        let end = self.entries.len() + 1;
        self.entries.push(Entry { row, under_loop, end, depth, status, effect, writes, is_plumbing });
        if let Some(heading) = under_loop.and_then(|found| self.place(Row::Loop(found))) {
            self.entries[heading].end = end;
        }
    }

    fn add_messages(&mut self, messages: Option<Vec<usize>>, depth: Depth, under_loop: Option<usize>) {
        for message in messages.into_iter().flatten() {
            self.message_places[message] = Some(self.entries.len());
            self.add(Row::Message(message), &Node { depth, under_loop, ..Node::default() });
        }
    }

    /// Nothing more comes beneath the `ancestors` from `depth` down.
    fn end_steps(&mut self, ancestors: &mut Vec<usize>, depth: usize, messages: &mut Messages) {
        for step in ancestors.drain(depth..).rev() {
            self.entries[self.step_places[step]].end = self.entries.len();
            self.add_messages(messages.after.remove(&step), self.nodes[step].depth, None);
        }
    }

    pub(crate) fn node(&self, step: usize) -> Node {
        self.nodes.get(step).copied().unwrap_or_default()
    }

    pub(crate) fn place(&self, row: Row) -> Option<usize> {
        match row {
            Row::Step(step) => self.step_places.get(step).copied(),
            Row::Loop(found) => self.loop_places.get(&found).copied(),
            Row::Message(message) => *self.message_places.get(message)?,
        }
    }

    /// The places of a row and of all that folds into it.
    pub(crate) fn extent(&self, place: usize) -> Range<usize> {
        place..self.entries[place].end
    }

    /// How far in a row stands.
    pub(crate) fn indent(&self, place: usize, folds: &Folds) -> usize {
        let Entry { depth, under_loop, .. } = self.entries[place];
        let depth = if folds.shows_plumbing { depth.in_spans } else { depth.in_conversation };
        depth as usize + usize::from(under_loop.is_some())
    }

    /// Whether a row is open; `None` if there is nothing in it to fold.
    pub(crate) fn is_open(&self, row: Row, folds: &Folds) -> Option<bool> {
        match row {
            Row::Loop(found) => Some(folds.open_loops.contains(&found)),
            Row::Step(step) => {
                let node = self.node(step);
                let can_fold =
                    node.holds_more_than_plumbing || (folds.shows_plumbing && node.descendants > 0);
                can_fold.then(|| !folds.closed_steps.contains(&step))
            }
            Row::Message(_) => None,
        }
    }

    /// The places of all the rows that the folds leave in sight.
    pub(crate) fn rows(&self, folds: &Folds) -> Vec<usize> {
        self.rows_within(0..self.entries.len(), folds)
    }

    /// The same within some places, of which the first must not lie beneath a closed step.
    pub(crate) fn rows_within(&self, places: Range<usize>, folds: &Folds) -> Vec<usize> {
        let mut rows = Vec::with_capacity(places.len());
        let mut place = places.start;
        while place < places.end {
            let entry = &self.entries[place];
            let is_shown = (folds.shows_plumbing || !entry.is_plumbing)
                && entry.under_loop.is_none_or(|found| folds.open_loops.contains(&found));
            if is_shown {
                rows.push(place);
            }
            let is_closed = matches!(entry.row, Row::Step(step) if folds.closed_steps.contains(&step));
            place = if is_shown && is_closed { entry.end } else { place + 1 };
        }
        rows
    }
}

#[cfg(test)]
mod tests {
    use reach_schemas::chain::Said;
    use reach_schemas::message::Speaker;
    use reach_schemas::{Loop, Step, StepKind};

    use super::*;

    fn step(kind: StepKind, parent: Option<usize>) -> Step {
        Step { kind, parent, ..Step::default() }
    }

    fn rows(chain: &Chain, folds: &Folds) -> Vec<Row> {
        let outline = Outline::of(chain);
        outline.rows(folds).into_iter().map(|place| outline.entries[place].row).collect()
    }

    #[test]
    fn children_follow_their_parent() {
        let parents = [None, None, Some(0), Some(1), Some(2), Some(99)];
        let chain =
            Chain { steps: parents.map(|parent| step(StepKind::Agent, parent)).into(), ..Chain::default() };
        assert_eq!(rows(&chain, &Folds::default()), [0, 2, 4, 1, 3, 5].map(Row::Step));
        let folds = Folds { closed_steps: [0].into(), ..Folds::default() };
        assert_eq!(rows(&chain, &folds), [0, 1, 3, 5].map(Row::Step));
    }

    #[test]
    fn a_loop_folds_its_turns_but_not_other_calls() {
        use StepKind::{Model, Tool};
        let chain = Chain {
            steps: [Tool, Model, Tool, Tool, Model, Tool, Model].map(|kind| step(kind, None)).into(),
            loops: vec![Loop { steps: vec![0, 2, 5, 99], period: 1, ..Loop::default() }],
            ..Chain::default()
        };
        assert_eq!(rows(&chain, &Folds::default()), [Row::Loop(0), Row::Step(3), Row::Step(6)]);
        assert_eq!(Outline::of(&chain).node(5).lap, Some(Lap { of_loop: 0, round: 2, earlier: Some(2) }));
    }

    #[test]
    fn each_message_has_one_row_and_plumbing_has_none() {
        use Speaker::{Assistant, User};
        let said = |role, step, unanswered| Said { role, step, unanswered, ..Said::default() };
        let chain = Chain {
            steps: vec![step(StepKind::Other, None), step(StepKind::Model, Some(0))],
            conversation: vec![
                said(Assistant, 1, false),
                said(User, 1, false),
                said(Assistant, 1, false),
                said(User, 1, true),
            ],
            ..Chain::default()
        };
        let conversation = [Row::Message(0), Row::Message(1), Row::Step(1), Row::Message(3)];
        assert_eq!(rows(&chain, &Folds::default()), conversation);
        assert_eq!(rows(&chain, &Folds { shows_plumbing: true, ..Folds::default() })[1..], conversation);
    }
}
