//! The screens. Each takes actions and replies, lays itself out, and draws; none does I/O.

mod approvals;
mod context;
mod diff;
mod failures;
mod feed;
mod filter;
mod overview;
mod replay;
mod time_range;
mod trace_actions;
mod traces;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use reach_schemas::UnknownName;
use reach_schemas::time::TimeError;

use crate::keymap::{Action, Place};
use crate::request::{Answer, Ticket};
use crate::theme;
use crate::widgets::paint;
pub(crate) use approvals::Approvals;
pub(crate) use context::{Context, Prompt, Purpose};
pub(crate) use diff::Diff;
pub(crate) use failures::Failures;
use feed::Feed;
pub(crate) use overview::Overview;
pub(crate) use replay::{Landing, Replay};
pub(crate) use time_range::TimeRange;
pub(crate) use trace_actions::parse_verdict;
pub(crate) use traces::Traces;

/// What is wrong with the text typed at a prompt.
#[derive(Debug, thiserror::Error)]
pub(crate) enum PromptError {
    #[error("Name a file.")]
    NoFileName,
    #[error("Write {}.", trace_actions::VERDICT_HINT)]
    NotAVerdict,
    #[error("{:?} is not a field. Write {}.", .0, filter::hint())]
    UnknownField(String),
    #[error("status: {0}")]
    Status(UnknownName),
    #[error("verdict: {0}")]
    Verdict(UnknownName),
    #[error("looping is true or false.")]
    Looping,
    #[error("A quote is not closed.")]
    UnclosedQuote,
    #[error(transparent)]
    Time(#[from] TimeError),
}

pub(crate) trait Screen: Send {
    fn place(&self) -> Place;

    /// What the footer offers, most useful first.
    fn hints(&self) -> Vec<Action>;

    fn act(&mut self, action: Action, context: &mut Context);

    /// Undoes a zoom, a search or the like. False if there is nothing to undo, and the screen should close.
    fn back(&mut self, context: &mut Context) -> bool;

    /// Takes the text of a prompt, or says what is wrong with it.
    fn submit(&mut self, _purpose: &Purpose, _text: &str, _context: &mut Context) -> Result<(), PromptError> {
        Ok(())
    }

    /// Takes a filter as far as it is typed, or `None` if its prompt was cancelled.
    fn typed(&mut self, _text: Option<&str>, _context: &mut Context) {}

    fn range_changed(&mut self, _context: &mut Context) {}

    /// Every open screen sees every answer, and takes its own.
    fn receive(&mut self, ticket: Ticket, answer: &Answer, context: &mut Context);

    /// A trace has grown; with no id, any may have.
    fn changed(&mut self, _trace_id: Option<&str>, _context: &Context) {}

    fn rules_changed(&mut self, _context: &mut Context) {}

    /// Time has passed for the screen in sight. True if it looks different.
    fn tick(&mut self, context: &mut Context) -> bool;

    /// Focuses the pane under the pointer.
    fn point(&mut self, _at: Position) {}

    /// Selects the row under the pointer. True if it was selected already.
    fn click(&mut self, at: Position, context: &mut Context) -> bool;

    /// Runs after every change, so that `draw` has only to copy rows out.
    fn layout(&mut self, area: Rect, context: &Context);

    fn draw(&self, buffer: &mut Buffer, area: Rect, context: &Context);
}

/// Fills a pane that has no rows: why they did not come, that they are on their way, or `if_empty`.
fn draw_absence(buffer: &mut Buffer, area: Rect, feed: &Feed, if_empty: &str) {
    match &feed.failure {
        Some(failure) => paint::message(buffer, area, &format!("✗ {failure}"), theme::BAD),
        None if feed.is_first_load() => paint::message(buffer, area, "Loading…", theme::FAINT),
        None => paint::message(buffer, area, if_empty, theme::PLAIN),
    }
}
