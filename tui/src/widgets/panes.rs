//! Which of a screen's panes has the keys, and whether it fills the screen.

use ratatui::layout::{Position, Rect};

use super::cursor::seek;
use crate::keymap::Action;

#[derive(Debug, Clone)]
pub(crate) struct Panes<const N: usize> {
    pub(crate) focus: usize,
    is_zoomed: bool,
    /// The panes with nothing to say, which Tab passes over.
    pub(crate) is_idle: [bool; N],
    /// A pane that is out of sight has no area.
    pub(crate) areas: [Rect; N],
}

impl<const N: usize> Default for Panes<N> {
    fn default() -> Self {
        Self { focus: 0, is_zoomed: false, is_idle: [false; N], areas: [Rect::ZERO; N] }
    }
}

impl<const N: usize> Panes<N> {
    /// Gives each pane its area, or the focused one the `whole`.
    pub(crate) fn place(&mut self, whole: Rect, areas: [Rect; N]) {
        let zoomed = std::array::from_fn(|pane| if pane == self.focus { whole } else { Rect::ZERO });
        self.areas = if self.is_zoomed { zoomed } else { areas };
    }

    /// False if the action is not about panes. Going back undoes the zoom, then returns to the first pane.
    pub(crate) fn act(&mut self, action: Action) -> bool {
        let first = self.is_idle.iter().position(|is_idle| !is_idle).unwrap_or(0);
        match action {
            Action::Pane(way) => {
                self.focus = seek(N, self.focus, way, |pane| !self.is_idle[pane]).unwrap_or(self.focus)
            }
            Action::Zoom => self.is_zoomed = !self.is_zoomed,
            Action::Back if self.is_zoomed => self.is_zoomed = false,
            Action::Back if self.focus != first => self.focus = first,
            _ => return false,
        }
        true
    }

    pub(crate) fn point(&mut self, at: Position) {
        self.focus = self.areas.iter().position(|area| area.contains(at)).unwrap_or(self.focus);
    }
}
