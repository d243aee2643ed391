//! The selected row of a list, and the window that keeps it in sight.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;

use crate::keymap::{Motion, Way};
use crate::theme;

/// Rows kept in sight beyond the selected one.
const MARGIN: usize = 2;

#[derive(Debug, Clone, Default)]
pub(crate) struct Cursor {
    pub(crate) selected: usize,
    offset: usize,
    len: usize,
    area: Rect,
}

impl Cursor {
    /// Takes the list's length and place, and scrolls as little as it must. A far jump lands in the middle.
    pub(crate) fn fit(&mut self, len: usize, area: Rect) {
        (self.len, self.area) = (len, area);
        self.selected = self.selected.min(len.saturating_sub(1));
        let height = usize::from(area.height);
        if height == 0 {
            return;
        }
        let margin = MARGIN.min((height - 1) / 2);
        if self.selected + 1 < self.offset || self.selected > self.offset + height {
            self.offset = self.selected.saturating_sub(height / 2);
        }
        let lowest = (self.selected + margin + 1).saturating_sub(height);
        self.offset =
            self.offset.max(lowest).min(self.selected.saturating_sub(margin)).min(len.saturating_sub(height));
    }

    pub(crate) fn go(&mut self, motion: Motion) {
        let height = usize::from(self.area.height);
        let (rows, way, scrolls) = match motion {
            Motion::Row(way) => (1, way, false),
            Motion::HalfPage(way) => (height.div_ceil(2), way, true),
            Motion::Page(way) => (height, way, true),
            Motion::End(way) => (self.len, way, true),
        };
        let moved = |row: usize| match way {
            Way::Next => (row + rows).min(self.len.saturating_sub(1)),
            Way::Previous => row.saturating_sub(rows),
        };
        (self.selected, self.offset) =
            (moved(self.selected), if scrolls { moved(self.offset) } else { self.offset });
    }

    /// Selects the row under the pointer. True if it was selected already, which makes a click open it.
    pub(crate) fn click(&mut self, at: Position) -> bool {
        let Some((row, _)) = self.visible().find(|(_, line)| line.contains(at)) else { return false };
        std::mem::replace(&mut self.selected, row) == row
    }

    /// The rows in sight, each with its line of the screen.
    pub(crate) fn visible(&self) -> impl Iterator<Item = (usize, Rect)> + use<> {
        (self.offset..self.len).zip(self.area.rows())
    }

    /// `3/120`.
    pub(crate) fn progress(&self) -> String {
        format!("{}/{}", (self.selected + 1).min(self.len), self.len)
    }

    /// `↑ 18 ↓ 2`: how many rows lie above and below the window.
    pub(crate) fn out_of_sight(&self) -> String {
        let below = self.len.saturating_sub(self.offset + usize::from(self.area.height));
        let sides = [("↑", self.offset), ("↓", below)].into_iter().filter(|(_, rows)| *rows > 0);
        sides.map(|(arrow, rows)| format!("{arrow} {rows}")).collect::<Vec<_>>().join(" ")
    }

    /// Marks the selected row, once the rows are drawn: a bar in the focused pane, a tick at the edge elsewhere.
    pub(crate) fn draw(&self, buffer: &mut Buffer, is_focused: bool) {
        let Some((_, line)) = self.visible().find(|(row, line)| *row == self.selected && line.width > 0)
        else {
            return;
        };
        if is_focused {
            buffer.set_style(line, Style::new().cyan().not_dim().reversed());
        } else {
            buffer.set_stringn(line.x, line.y, "▌", 1, theme::ACCENT.not_dim());
        }
    }
}

/// The first of `0..len` beyond `from` that fits, going round at the ends and ending on `from` itself.
pub(crate) fn seek(len: usize, from: usize, way: Way, fits: impl Fn(usize) -> bool) -> Option<usize> {
    let place = |distance| if way == Way::Next { from + distance } else { from + len - distance };
    (1..=len).map(|distance| place(distance) % len).find(|place| fits(*place))
}
