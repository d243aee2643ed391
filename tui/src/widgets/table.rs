//! Columns that are as wide as their content, and give way when blank or in a narrow window.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::cursor::Cursor;
use super::paint;
use crate::theme;

const GAP: u16 = 2;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Column<'a> {
    pub(crate) title: &'a str,
    /// How far its content may be cut. `None` for numbers, which stand to the right and are never cut.
    pub(crate) min_width: Option<u16>,
    /// Where not all fit, the columns with the highest numbers are left out. 0 never is.
    pub(crate) expendable: u16,
}

impl<'a> Column<'a> {
    pub(crate) const fn text(title: &'a str, min_width: u16, expendable: u16) -> Self {
        Self { title, min_width: Some(min_width), expendable }
    }

    pub(crate) const fn number(title: &'a str, expendable: u16) -> Self {
        Self { title, min_width: None, expendable }
    }
}

/// The part of a pane that holds a table's rows.
pub(crate) fn body(pane: Rect) -> Rect {
    paint::split_top(paint::inside(pane), 1).1
}

/// Draws the titles, and the rows that the cursor has in sight.
pub(crate) fn draw<Cells: Into<Vec<Line<'static>>>>(
    buffer: &mut Buffer,
    pane: Rect,
    columns: &[Column<'_>],
    cursor: &Cursor,
    cells: impl Fn(usize) -> Cells,
) {
    let heading = paint::split_top(paint::inside(pane), 1).0;
    let titles = columns.iter().map(|column| Line::styled(column.title.to_owned(), theme::FAINT));
    let mut rows = vec![(heading, titles.collect())];
    rows.extend(cursor.visible().map(|(row, area)| (area, cells(row).into())));
    let widths = widths(columns, &rows, paint::padded(heading).width);
    for (area, cells) in &rows {
        let mut rest = paint::padded(*area);
        for ((column, cell), width) in
            columns.iter().zip(cells).zip(widths.iter().copied()).filter(|(_, width)| *width > 0)
        {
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

/// The width of each column, which is 0 for one that is left out. The first of `rows` holds the titles.
fn widths(columns: &[Column<'_>], rows: &[(Rect, Vec<Line<'static>>)], room: u16) -> Vec<u16> {
    let widest = |column: usize| {
        let mut widths = rows.iter().map(|(_, cells)| cells.get(column).map_or(0, paint::width));
        let (title, content) = (widths.next().unwrap_or(0), widths.max().unwrap_or(0));
        if content == 0 { 0 } else { title.max(content).min(room) }
    };
    let mut widths: Vec<u16> = (0..columns.len()).map(widest).collect();
    let least =
        |widths: &[u16], column: usize| widths[column].min(columns[column].min_width.unwrap_or(u16::MAX));
    let excess = |widths: &mut dyn Iterator<Item = u16>| {
        let total: usize =
            widths.filter(|width| *width > 0).map(|width| usize::from(width) + usize::from(GAP)).sum();
        total.saturating_sub(usize::from(room) + usize::from(GAP))
    };
    while excess(&mut (0..columns.len()).map(|column| least(&widths, column))) > 0 {
        let spare =
            (0..columns.len()).filter(|column| widths[*column] > 0 && columns[*column].expendable > 0);
        let Some(column) = spare.max_by_key(|column| columns[*column].expendable) else { break };
        widths[column] = 0;
    }
    for _ in 0..excess(&mut widths.iter().copied()) {
        let slack = |column: &usize| widths[*column] - least(&widths, *column);
        let Some(column) = (0..columns.len()).max_by_key(slack).filter(|column| slack(column) > 0) else {
            break;
        };
        widths[column] -= 1;
    }
    widths
}
