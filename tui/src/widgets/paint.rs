//! Puts text on the screen. All recorded text passes through [`line`], which makes control characters
//! visible and cuts by display width.

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Widget};
use reach_schemas::text::visible;
use unicode_width::UnicodeWidthStr;

use super::wrap::wrap;
use crate::needle::Needle;
use crate::theme;

pub(crate) fn width(line: &Line<'_>) -> u16 {
    line.iter().map(|span| visible(&span.content).width()).sum::<usize>().try_into().unwrap_or(u16::MAX)
}

/// Draws one line, with an ellipsis if it does not fit.
pub(crate) fn line(buffer: &mut Buffer, area: Rect, line: &Line<'_>) {
    let area = area.intersection(buffer.area);
    if area.is_empty() {
        return;
    }
    let overflows = width(line) > area.width;
    let end = area.right() - u16::from(overflows);
    let mut x = area.x;
    for span in line {
        let (text, style) = (visible(&span.content), line.style.patch(span.style));
        let room = usize::from(end - x);
        x = buffer.set_stringn(x, area.y, &text, room, style).0;
        if text.width() > room {
            buffer.set_stringn(x, area.y, "…", 1, style);
            return;
        }
    }
}

/// Draws a line against the right edge, and returns the room left of it.
pub(crate) fn right(buffer: &mut Buffer, area: Rect, text: &Line<'_>) -> Rect {
    let (rest, own) = split_right(area, width(text));
    line(buffer, own, text);
    rest
}

/// An area without its last `width` columns, and those columns.
pub(crate) fn split_right(area: Rect, width: u16) -> (Rect, Rect) {
    let rest = area.width.saturating_sub(width);
    (Rect { width: rest, ..area }, Rect { x: area.x + rest, width: area.width - rest, ..area })
}

/// An area's first `height` rows, and the rest.
pub(crate) fn split_top(area: Rect, height: u16) -> (Rect, Rect) {
    let height = height.min(area.height);
    (Rect { height, ..area }, Rect { y: area.y + height, height: area.height - height, ..area })
}

/// An area without a column at each side.
pub(crate) fn padded(area: Rect) -> Rect {
    area.inner(Margin::new(1, 0))
}

/// What lies within a pane's border.
pub(crate) fn inside(pane: Rect) -> Rect {
    pane.inner(Margin::new(1, 1))
}

/// Draws a pane's border, with its title at the top and a note at the bottom.
pub(crate) fn border(buffer: &mut Buffer, pane: Rect, title: Line<'_>, note: &str, is_focused: bool) {
    if pane.is_empty() {
        return;
    }
    let (border, heading) =
        if is_focused { (theme::ACCENT, theme::ACCENT.bold()) } else { (theme::FAINT, theme::STRONG) };
    Block::bordered().border_type(BorderType::Rounded).border_style(border).render(pane, buffer);
    let edge = pane.inner(Margin::new(2, 0));
    let title: Line<'_> = [Span::raw(" ")].into_iter().chain(title).chain([Span::raw(" ")]).collect();
    line(buffer, edge, &title.style(heading.not_dim()));
    if !note.is_empty() {
        right(
            buffer,
            Rect { y: pane.bottom() - 1, height: 1, ..edge },
            &Line::styled(format!(" {note} "), border),
        );
    }
}

/// Draws a few words in place of a pane's rows: that it is loading, empty, or failed.
pub(crate) fn message(buffer: &mut Buffer, area: Rect, text: &str, style: Style) {
    let area = area.inner(Margin::new(2, u16::from(area.height > 4)));
    let rows = text.lines().flat_map(|text| wrap(&Line::styled(text, style), area.width, 0));
    for (text, row) in rows.zip(area.rows()) {
        line(buffer, row, &text);
    }
}

/// The line with each match of the search standing out.
pub(crate) fn highlighted<'a>(line: Line<'a>, needle: Option<&Needle>) -> Line<'a> {
    let Some(needle) = needle else { return line };
    let spans = line.iter().flat_map(|span| mark(span, needle.find_all(&span.content).into_iter()));
    spans.collect::<Line<'_>>().style(line.style)
}

/// A span in pieces, with these byte ranges standing out. A range that is out of order is passed over.
pub(crate) fn mark(
    span: &Span<'_>,
    ranges: impl Iterator<Item = std::ops::Range<usize>>,
) -> Vec<Span<'static>> {
    let mut pieces = Vec::new();
    let mut done = 0;
    for range in ranges {
        if let (Some(before), Some(found)) =
            (span.content.get(done..range.start), span.content.get(range.clone()))
        {
            pieces.extend([
                Span::styled(before.to_owned(), span.style),
                Span::styled(found.to_owned(), theme::MATCH),
            ]);
            done = range.end;
        }
    }
    pieces.push(Span::styled(span.content.get(done..).unwrap_or_default().to_owned(), span.style));
    pieces
}
