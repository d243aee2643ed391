//! The conversation as a tree: its rows, its folds and its cursor.

use std::sync::Arc;

use reach_schemas::chain::Said;
use reach_schemas::message::Speaker;
use reach_schemas::{Chain, Effect, Step};

use super::waterfall::Waterfall;
use crate::keymap::Way;
use crate::outline::{Entry, Folds, Outline, Row};
use crate::widgets::cursor::{Cursor, seek};

#[derive(Default)]
pub(super) struct Tree {
    pub(super) chain: Arc<Chain>,
    pub(super) outline: Outline,
    pub(super) waterfall: Waterfall,
    /// The places in the outline of the rows that are shown, in order.
    pub(super) rows: Vec<usize>,
    pub(super) cursor: Cursor,
    pub(super) folds: Folds,
    /// Steps that are shown alone, in place of the tree.
    pub(super) listed: Option<Vec<usize>>,
    /// Whether any policy saw any step.
    pub(super) has_decisions: bool,
    /// The indexes in the conversation of the user's first words and the assistant's last.
    request: Option<usize>,
    answer: Option<usize>,
}

impl Tree {
    /// Takes a trace, or a newer state of it. The cursor keeps to its row, or follows the end if it is there.
    pub(super) fn show(&mut self, chain: Arc<Chain>) {
        let was_at_end = self.listed.is_none()
            && self.cursor.selected + 1 == self.rows.len()
            && (self.cause().is_none() || self.step_index() != self.cause());
        let (row, step) = (self.row(), self.step());
        let step = step.map(|step| {
            let by_id = chain.steps.iter().position(|other| step.id.is_some() && other.id == step.id);
            by_id.unwrap_or(step.index)
        });
        let has_grown = chain.steps.len() > self.chain.steps.len();
        (self.outline, self.waterfall) = (Outline::of(&chain), Waterfall::of(&chain));
        self.has_decisions = self.outline.entries.iter().any(|entry| entry.effect != Effect::Unchecked);
        self.request = chain.conversation.iter().position(|said| said.role == Speaker::User && !said.relayed);
        self.answer = chain.conversation.iter().rposition(|said| said.role == Speaker::Assistant);
        self.chain = chain;
        self.relist();
        match (row, step) {
            (Some(_), _) if was_at_end && has_grown => {
                self.cursor.selected = self.rows.len().saturating_sub(1)
            }
            (Some(Row::Loop(_)), Some(step)) => self.select_folded(step),
            (_, Some(step)) => self.select(Row::Step(step)),
            (Some(row), None) => self.select(row),
            (None, None) => {}
        }
    }

    pub(super) fn cause(&self) -> Option<usize> {
        self.chain.cause.as_ref().map(|cause| cause.step)
    }

    pub(super) fn answer(&self) -> Option<&Said> {
        self.chain.conversation.get(self.answer?)
    }

    pub(super) fn place(&self) -> Option<usize> {
        self.rows.get(self.cursor.selected).copied()
    }

    pub(super) fn row(&self) -> Option<Row> {
        Some(self.outline.entries[self.place()?].row)
    }

    /// The selected step. A loop's heading stands for the cause if that is in it, or else for its first step.
    pub(super) fn step_index(&self) -> Option<usize> {
        match self.row()? {
            Row::Step(step) => Some(step),
            Row::Loop(found) => {
                let cause = self.cause().filter(|cause| self.outline.node(*cause).under_loop == Some(found));
                cause.or_else(|| self.chain.loops.get(found)?.steps.first().copied())
            }
            Row::Message(_) => None,
        }
    }

    pub(super) fn step(&self) -> Option<&Step> {
        self.chain.steps.get(self.step_index()?)
    }

    pub(super) fn message(&self) -> Option<&Said> {
        let Row::Message(message) = self.row()? else { return None };
        self.chain.conversation.get(message)
    }

    /// Whether a row is open; `None` if there is nothing in it to fold.
    pub(super) fn is_open(&self, row: Row) -> Option<bool> {
        self.outline.is_open(row, &self.folds).filter(|_| self.listed.is_none())
    }

    /// Opens or closes the selected row. False if it was so already, or cannot fold.
    pub(super) fn set_open(&mut self, open: bool) -> bool {
        let Some(row) = self.row().filter(|row| self.is_open(*row) == Some(!open)) else { return false };
        match row {
            Row::Loop(found) if open => self.folds.open_loops.insert(found),
            Row::Loop(found) => self.folds.open_loops.remove(&found),
            Row::Step(step) if open => self.folds.closed_steps.remove(&step),
            Row::Step(step) => self.folds.closed_steps.insert(step),
            Row::Message(_) => false,
        };
        self.relist_beneath(row);
        true
    }

    /// The cursor keeps to its row, or goes to the next if that is hidden now.
    pub(super) fn toggle_plumbing(&mut self) {
        let place = self.place().unwrap_or(0);
        (self.folds.shows_plumbing, self.listed) = (!self.folds.shows_plumbing, None);
        self.relist();
        self.select_place(place);
    }

    /// Shows only these steps or, with `None`, the tree again.
    pub(super) fn list(&mut self, steps: Option<Vec<usize>>) {
        if self.listed != steps {
            (self.listed, self.cursor.selected) = (steps, 0);
            self.relist();
        }
    }

    /// Shows the tree in place of any list, with the cursor on the same row.
    pub(super) fn show_all(&mut self) {
        let row = self.row();
        self.list(None);
        row.into_iter().for_each(|row| self.select(row));
    }

    /// Moves to the row that the selected one stands under.
    pub(super) fn select_parent(&mut self) {
        let Some(place) = self.place() else { return };
        let stands_under = |above: &usize| self.outline.extent(*above).contains(&place);
        let parent = self.rows[..self.cursor.selected].iter().rposition(stands_under);
        self.cursor.selected = parent.unwrap_or(self.cursor.selected);
    }

    /// Moves to the cause or, in a run that failed without one, to its first hint; or else to the request.
    pub(super) fn select_opening(&mut self) {
        let hint = self.chain.findings.first().filter(|_| self.chain.passed() == Some(false));
        match (self.cause().or(hint.map(|hint| hint.step)), self.request) {
            (Some(step), _) => self.select_folded(step),
            (None, Some(request)) => self.select(Row::Message(request)),
            (None, None) => self.cursor.selected = 0,
        }
    }

    /// Moves to a row, and opens whatever hides it.
    pub(super) fn select(&mut self, row: Row) {
        let Some(place) = self.outline.place(row) else { return };
        if self.rows.binary_search(&place).is_err() {
            self.reveal(place);
        }
        self.select_place(place);
    }

    /// Moves to a step, or to the heading of its loop.
    pub(super) fn select_folded(&mut self, step: usize) {
        self.select(self.outline.node(step).under_loop.map_or(Row::Step(step), Row::Loop));
    }

    /// The nearest row that fits, in reading order and going round at the ends. Hidden plumbing comes last.
    pub(super) fn seek(&self, way: Way, fits: impl Fn(&Entry) -> bool) -> Option<Row> {
        let (entries, from) = (&self.outline.entries, self.place()?);
        let shown =
            seek(entries.len(), from, way, |place| self.is_stop(&entries[place]) && fits(&entries[place]));
        let hidden =
            || seek(entries.len(), from, way, |place| entries[place].is_plumbing && fits(&entries[place]));
        let found = if self.outline.plumbing == 0 { shown } else { shown.or_else(hidden) };
        found.map(|place| entries[place].row)
    }

    /// The step or message beside the selected row, if there is one.
    pub(super) fn neighbour(&self, way: Way) -> Option<Row> {
        let (before, from) = self.outline.entries.split_at(self.place()?);
        let found = match way {
            Way::Next => from.iter().skip(1).find(|entry| self.is_stop(entry)),
            Way::Previous => before.iter().rfind(|entry| self.is_stop(entry)),
        };
        found.map(|entry| entry.row)
    }

    fn is_stop(&self, entry: &Entry) -> bool {
        !matches!(entry.row, Row::Loop(_)) && (self.folds.shows_plumbing || !entry.is_plumbing)
    }

    fn reveal(&mut self, place: usize) {
        let (outline, folds) = (&self.outline, &mut self.folds);
        let entry = outline.entries[place];
        let closed = folds.closed_steps.len();
        folds.closed_steps.retain(|step| {
            let above = outline.place(Row::Step(*step)).filter(|above| *above != place);
            above.is_none_or(|above| !outline.extent(above).contains(&place))
        });
        let only_loop_hides_it = self.listed.take().is_none()
            && folds.closed_steps.len() == closed
            && (folds.shows_plumbing || !entry.is_plumbing);
        folds.shows_plumbing |= entry.is_plumbing;
        folds.open_loops.extend(entry.under_loop);
        match entry.under_loop {
            Some(found) if only_loop_hides_it => self.relist_beneath(Row::Loop(found)),
            _ => self.relist(),
        }
    }

    fn relist(&mut self) {
        self.rows = match &self.listed {
            Some(steps) => steps.iter().filter_map(|step| self.outline.place(Row::Step(*step))).collect(),
            None => self.outline.rows(&self.folds),
        };
        if self.listed.is_some() {
            self.rows.sort_unstable();
        }
    }

    /// Lists again only what folds into a row.
    fn relist_beneath(&mut self, row: Row) {
        let Some(Ok(start)) = self.outline.place(row).map(|place| self.rows.binary_search(&place)) else {
            return self.relist();
        };
        let extent = self.outline.extent(self.rows[start]);
        let end = self.rows.partition_point(|place| *place < extent.end);
        self.rows.splice(start..end, self.outline.rows_within(extent, &self.folds));
    }

    fn select_place(&mut self, place: usize) {
        let row = self.rows.partition_point(|other| *other < place);
        self.cursor.selected = row.min(self.rows.len().saturating_sub(1));
    }
}
