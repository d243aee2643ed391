//! The tree of steps: its rows, its folds and its cursor.

use std::sync::Arc;

use reach_schemas::{Chain, Effect, Step};

use super::waterfall::Waterfall;
use crate::keymap::Way;
use crate::outline::{Folds, Outline, Row};
use crate::widgets::cursor::{Cursor, seek};

#[derive(Default)]
pub(super) struct Tree {
    pub(super) chain: Arc<Chain>,
    pub(super) outline: Outline,
    pub(super) waterfall: Waterfall,
    pub(super) rows: Vec<Row>,
    pub(super) cursor: Cursor,
    /// Whether any policy saw any step.
    pub(super) has_decisions: bool,
    folds: Folds,
}

impl Tree {
    /// Takes a trace, or a newer state of it. The cursor keeps to its step, or follows the end if it is there.
    pub(super) fn show(&mut self, chain: Arc<Chain>) {
        let was_on_loop = matches!(self.row(), Some(Row::Loop(_)));
        let was_at_end = self.cursor.selected + 1 == self.rows.len() && self.step_index() != self.cause();
        let kept = self.step().map(|step| {
            let by_id = chain.steps.iter().position(|other| step.id.is_some() && other.id == step.id);
            by_id.unwrap_or(step.index)
        });
        let has_grown = chain.steps.len() > self.chain.steps.len();
        (self.outline, self.waterfall) = (Outline::of(&chain), Waterfall::of(&chain));
        self.has_decisions = chain.steps.iter().any(|step| step.decision.effect != Effect::Unchecked);
        self.chain = chain;
        self.rows = self.outline.rows(&self.folds);
        match kept {
            Some(_) if was_at_end && has_grown => self.cursor.selected = self.rows.len().saturating_sub(1),
            Some(step) if was_on_loop => self.select_folded(step),
            Some(step) => self.select(step),
            None => {}
        }
    }

    pub(super) fn cause(&self) -> Option<usize> {
        self.chain.cause.as_ref().map(|cause| cause.step)
    }

    pub(super) fn row(&self) -> Option<Row> {
        self.rows.get(self.cursor.selected).copied()
    }

    /// The selected step. A loop's heading stands for the cause if that is in it, or else for its first step.
    pub(super) fn step_index(&self) -> Option<usize> {
        match self.row()? {
            Row::Step(step) => Some(step),
            Row::Loop(found) => {
                let cause = self.cause().filter(|cause| self.outline.node(*cause).under_loop == Some(found));
                cause.or_else(|| self.chain.loops.get(found)?.steps.first().copied())
            }
        }
    }

    pub(super) fn step(&self) -> Option<&Step> {
        self.chain.steps.get(self.step_index()?)
    }

    /// Whether a row is open; `None` if there is nothing in it to fold.
    pub(super) fn is_open(&self, row: Row) -> Option<bool> {
        match row {
            Row::Loop(found) => Some(self.folds.open_loops.contains(&found)),
            Row::Step(step) => {
                (self.outline.node(step).descendants > 0).then(|| !self.folds.closed_steps.contains(&step))
            }
        }
    }

    /// Opens or closes the selected row. False if it was so already, or cannot fold.
    pub(super) fn set_open(&mut self, open: bool) -> bool {
        let Some(row) = self.row().filter(|row| self.is_open(*row) == Some(!open)) else { return false };
        match row {
            Row::Loop(found) if open => self.folds.open_loops.insert(found),
            Row::Loop(found) => self.folds.open_loops.remove(&found),
            Row::Step(step) if open => self.folds.closed_steps.remove(&step),
            Row::Step(step) => self.folds.closed_steps.insert(step),
        };
        self.rows = self.outline.rows(&self.folds);
        true
    }

    /// Moves to the row that the selected one stands under.
    pub(super) fn select_parent(&mut self) {
        let Some(Row::Step(step)) = self.row() else { return };
        let node = self.outline.node(step);
        let parent = node.parent.filter(|parent| self.outline.node(*parent).under_loop == node.under_loop);
        let above = parent.map(Row::Step).or(node.under_loop.map(Row::Loop)).or(node.parent.map(Row::Step));
        above.into_iter().for_each(|row| self.select_row(row));
    }

    /// Moves to a step, and opens whatever hides it.
    pub(super) fn select(&mut self, step: usize) {
        let opened =
            self.outline.node(step).under_loop.is_some_and(|found| self.folds.open_loops.insert(found));
        self.open_ancestors(step, opened);
        self.select_row(Row::Step(step));
    }

    /// Moves to a step, or to the heading of its loop.
    pub(super) fn select_folded(&mut self, step: usize) {
        self.open_ancestors(step, false);
        self.select_row(self.outline.node(step).under_loop.map_or(Row::Step(step), Row::Loop));
    }

    /// The nearest step that fits, in reading order and going round at the ends.
    pub(super) fn seek(&self, way: Way, fits: impl Fn(usize) -> bool) -> Option<usize> {
        let order = &self.outline.order;
        let place = match self.row()? {
            Row::Step(step) => order.iter().position(|other| *other == step)?,
            // A heading stands just before its first step.
            Row::Loop(found) => {
                let first =
                    order.iter().position(|step| self.outline.node(*step).under_loop == Some(found))?;
                if way == Way::Next { (first + order.len() - 1) % order.len() } else { first }
            }
        };
        seek(order.len(), place, way, |place| fits(order[place])).map(|place| order[place])
    }

    /// Whether there is no step beyond the selected row.
    pub(super) fn is_at_end(&self, way: Way) -> bool {
        match way {
            Way::Previous => {
                self.cursor.selected == 0 || self.row() == self.outline.order.first().copied().map(Row::Step)
            }
            Way::Next => self.row() == self.outline.order.last().copied().map(Row::Step),
        }
    }

    fn open_ancestors(&mut self, step: usize, mut changed: bool) {
        let parent = |step: &usize| self.outline.node(*step).parent;
        for ancestor in std::iter::successors(parent(&step), parent) {
            changed |= self.folds.closed_steps.remove(&ancestor);
        }
        if changed {
            self.rows = self.outline.rows(&self.folds);
        }
    }

    fn select_row(&mut self, row: Row) {
        self.cursor.selected =
            self.rows.iter().position(|other| *other == row).unwrap_or(self.cursor.selected);
    }
}
