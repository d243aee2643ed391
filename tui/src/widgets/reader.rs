//! A pane that shows a [`Document`], and remembers what was folded in it.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::Line;

use super::cursor::Cursor;
use super::document::{Document, Field, Folds, Handle, Row};
use super::paint;
use crate::keymap::Action;
use crate::needle::Needle;
use crate::theme;

#[derive(Debug, Default)]
pub(crate) struct Reader {
    rows: Vec<Row>,
    cursor: Cursor,
    folds: Folds,
    /// Where the cursor starts.
    sought: Option<Field>,
    pane: Rect,
    /// The width that the rows were laid out for; `None` when they are out of date.
    width: Option<u16>,
}

impl Reader {
    /// A reader that opens on this value, or on the first match within it.
    pub(crate) fn at(field: Field) -> Self {
        Self { sought: Some(field), ..Self::default() }
    }

    /// There is other content; the reader goes back to where it started.
    pub(crate) fn restart(&mut self) {
        *self = Self { sought: self.sought.take(), ..Self::default() };
    }

    /// The content has changed; the reader keeps its place.
    pub(crate) fn refresh(&mut self) {
        self.width = None;
    }

    /// Takes its place on the screen, and calls `write` if the rows are out of date.
    pub(crate) fn layout(
        &mut self,
        pane: Rect,
        needle: Option<&Needle>,
        write: impl FnOnce(&mut Document<'_>),
    ) {
        self.pane = pane;
        let width = paint::padded(paint::inside(pane)).width;
        if !pane.is_empty() && self.width != Some(width) {
            let mut document = Document::new(width, &self.folds, needle, self.sought.as_ref());
            write(&mut document);
            if self.rows.is_empty() {
                self.cursor.selected = first_row(&document.rows, self.sought.as_ref());
            }
            (self.rows, self.width) = (document.rows, Some(width));
        }
        self.cursor.fit(self.rows.len(), paint::inside(pane));
    }

    /// The whole of the selected value, however little of it is shown; or else the selected row.
    pub(crate) fn selected_value(
        &self,
        needle: Option<&Needle>,
        write: impl FnOnce(&mut Document<'_>),
    ) -> Option<String> {
        let row = self.rows.get(self.cursor.selected)?;
        let Some(node) = row.node else { return Some(row.line.to_string().trim().to_owned()) };
        let mut document = Document::new(self.width?, &self.folds, needle, self.sought.as_ref());
        document.wanted = Some((node, String::new()));
        write(&mut document);
        document.wanted.map(|(_, text)| text)
    }

    pub(crate) fn selected_field(&self) -> Option<&Field> {
        self.rows.get(self.cursor.selected)?.field.as_deref()
    }

    pub(crate) fn act(&mut self, action: Action) {
        let Some(&Row { node, handle, depth, .. }) = self.rows.get(self.cursor.selected) else { return };
        match (action, handle, node) {
            (Action::Move(motion), ..) => return self.cursor.go(motion),
            (Action::Open | Action::Fold, Handle::Open, Some(node)) => {
                self.folds.open.insert(node, false);
            }
            (Action::Open | Action::Unfold, Handle::Closed, Some(node)) => {
                self.folds.open.insert(node, true);
            }
            (Action::Open | Action::Unfold, Handle::More, Some(node)) => {
                *self.folds.more.entry(node).or_default() += 1
            }
            (Action::Fold, ..) => {
                let parent = self.rows[..self.cursor.selected].iter().rposition(|row| row.depth < depth);
                self.cursor.selected = parent.unwrap_or(self.cursor.selected);
                return;
            }
            _ => return,
        }
        self.refresh();
    }

    pub(crate) fn click(&mut self, at: Position) -> bool {
        self.cursor.click(at)
    }

    pub(crate) fn draw(&self, buffer: &mut Buffer, title: Line<'_>, is_focused: bool) {
        paint::border(buffer, self.pane, title, &self.cursor.out_of_sight(), is_focused);
        for (row, area) in self.cursor.visible() {
            paint::line(buffer, paint::padded(area), &self.rows[row].line);
        }
        if is_focused {
            self.cursor.draw(buffer, true);
        }
    }
}

/// The first match within the value that is sought; or else that value, or any match, or the top.
fn first_row(rows: &[Row], sought: Option<&Field>) -> usize {
    let rank = |row: &Row| {
        let is_sought = sought.zip(row.field.as_deref()).is_some_and(|(sought, field)| sought.holds(field));
        (is_sought, row.line.iter().any(|span| span.style.patch(theme::MATCH) == span.style))
    };
    (0..rows.len()).rev().max_by_key(|row| rank(&rows[*row])).unwrap_or(0)
}
