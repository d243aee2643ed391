//! Breaks a styled line into rows, by display width.

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use reach_schemas::text::visible;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

/// Breaks at a space where there is one. Later rows start under the first one's text, `hang` columns in.
pub(crate) fn wrap(line: &Line<'_>, width: u16, hang: usize) -> Vec<Line<'static>> {
    let width = usize::from(width).max(4);
    let spans: Vec<_> =
        line.iter().map(|span| (visible(&span.content), line.style.patch(span.style))).collect();
    if spans.iter().map(|(text, _)| text.width()).sum::<usize>() <= width {
        return vec![spans.into_iter().map(|(text, style)| Span::styled(text.into_owned(), style)).collect()];
    }
    let cells: Vec<(&str, Style)> = spans
        .iter()
        .flat_map(|(text, style)| text.graphemes(true).map(|grapheme| (grapheme, *style)))
        .collect();
    let leading = cells.iter().take_while(|(grapheme, _)| *grapheme == " ").count();
    let later_indent = (leading + hang).min(width / 2);

    let mut rows = Vec::new();
    let mut rest = cells.as_slice();
    while !rest.is_empty() {
        let indent = if rows.is_empty() { 0 } else { later_indent };
        let mut used = indent;
        let overflow = rest.iter().position(|(grapheme, _)| {
            used += grapheme.width();
            used > width
        });
        let length = overflow.map_or(rest.len(), |fitting| {
            let space = rest[..=fitting].iter().rposition(|(grapheme, _)| *grapheme == " ");
            space.filter(|space| *space > fitting / 2).unwrap_or(fitting).max(1)
        });
        let runs = rest[..length].chunk_by(|left, right| left.1 == right.1);
        let runs = runs.map(|run| Span::styled(run.iter().map(|cell| cell.0).collect::<String>(), run[0].1));
        rows.push([Span::raw(" ".repeat(indent))].into_iter().chain(runs).collect());
        let broke_at_space = rest.get(length).is_some_and(|(grapheme, _)| *grapheme == " ");
        rest = &rest[length + usize::from(broke_at_space)..];
    }
    rows
}

/// The first `rows` rows. The last takes the rest of the text, so that it ends in an ellipsis when it is drawn.
pub(crate) fn wrap_within(line: &Line<'_>, width: u16, rows: usize) -> Vec<Line<'static>> {
    let mut lines = wrap(line, width, 2);
    let rest = lines.split_off(rows.min(lines.len()));
    if let (Some(last), Some(next)) = (lines.last_mut(), rest.into_iter().next()) {
        last.push_span(" ");
        last.extend(next.into_iter().skip(1));
    }
    lines
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn breaks_at_spaces_and_hangs() {
        let rows = wrap(&Line::raw("  one two three four"), 12, 2);
        assert_eq!(
            rows.iter().map(Line::to_string).collect::<Vec<_>>(),
            ["  one two", "    three", "    four"]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]

        #[test]
        fn rows_fit_and_lose_nothing(text in "[a-c 退款🙂]{0,80}", width in 4_u16..30) {
            let rows = wrap(&Line::raw(text.as_str()), width, 2);
            prop_assert!(rows.iter().all(|row| row.width() <= usize::from(width)));
            let joined: String = rows.iter().map(Line::to_string).collect();
            prop_assert_eq!(joined.replace(' ', ""), text.replace(' ', ""));
        }
    }
}
