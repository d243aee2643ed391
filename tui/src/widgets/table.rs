//! Columns that are as wide as their content, and give way when blank or in a narrow window.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::cursor::Cursor;
use super::paint;
use crate::theme;

const GAP: u16 = 2;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Column {
    pub(crate) title: &'static str,
    /// How far its content may be cut. `None` for numbers, which stand to the right and are never cut.
    pub(crate) min_width: Option<u16>,
    /// The narrowest table that has room for it.
    pub(crate) needs: u16,
}

impl Column {
    pub(crate) const fn text(title: &'static str, min_width: u16, needs: u16) -> Self {
        Self { title, min_width: Some(min_width), needs }
    }

    pub(crate) const fn number(title: &'static str, needs: u16) -> Self {
        Self { title, min_width: None, needs }
    }
}

/// The part of a pane that holds a table's rows.
pub(crate) fn body(pane: Rect) -> Rect {
    paint::split_top(paint::inside(pane), 1).1
}

/// Draws the titles, and the rows that the cursor has in sight.
pub(crate) fn draw<const N: usize>(
    buffer: &mut Buffer,
    pane: Rect,
    columns: &[Column; N],
    cursor: &Cursor,
    cells: impl Fn(usize) -> [Line<'static>; N],
) {
    let heading = paint::split_top(paint::inside(pane), 1).0;
    let mut rows = vec![(heading, columns.map(|column| Line::styled(column.title, theme::FAINT)))];
    rows.extend(cursor.visible().map(|(row, area)| (area, cells(row))));
    let room = paint::padded(heading).width;
    let mut widths: [u16; N] = std::array::from_fn(|column| {
        let widest = rows.iter().map(|(_, cells)| paint::width(&cells[column])).max().unwrap_or(0);
        let is_blank = rows.iter().skip(1).all(|(_, cells)| cells[column].width() == 0);
        if room < columns[column].needs || is_blank { 0 } else { widest.min(room) }
    });
    let total: u32 = widths.iter().filter(|width| **width > 0).map(|width| u32::from(*width + GAP)).sum();
    for _ in u32::from(room + GAP)..total {
        let slack =
            |column: &usize| columns[*column].min_width.map_or(0, |min| widths[*column].saturating_sub(min));
        let Some(column) = (0..N).max_by_key(slack).filter(|column| slack(column) > 0) else { break };
        widths[column] -= 1;
    }
    for (area, cells) in &rows {
        let mut rest = paint::padded(*area);
        for ((column, cell), width) in columns.iter().zip(cells).zip(widths).filter(|(_, width)| *width > 0) {
            let place = Rect { width: width.min(rest.width), ..rest };
            if column.min_width.is_some() {
                paint::line(buffer, place, cell);
            } else {
                paint::right(buffer, place, cell);
            }
            rest = paint::split_right(rest, rest.width.saturating_sub(width + GAP)).1;
        }
    }
}
