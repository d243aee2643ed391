//! The help screen: every key, in as many columns as fit.

use ratatui::text::{Line, Span};

use crate::keymap::{GROUPS, Place};
use crate::theme::{self, FAINT};
use crate::widgets::document::Document;

const COLUMN_WIDTH: usize = 38;
const MAX_COLUMNS: usize = 4;
const MARKS: &str = "✓ done  ✗ failed  ○ no fault seen  ⊘ denied  ◔ pending  ↻ loop  » user  ◇ model  ◆ agent  \
    § system prompt  ∥ parallel  ► cause  ! hint  ▲ context grew  ← origin";

/// The keys that do nothing in `place` are faint.
pub(super) fn write(document: &mut Document<'_>, preface: Option<&str>, place: Place) {
    document.lines(preface.into_iter().flat_map(|text| [Line::raw(text.to_owned()), Line::default()]));
    let mut columns = vec![Vec::new(); (usize::from(document.width) / COLUMN_WIDTH).clamp(1, MAX_COLUMNS)];
    for (group, bindings) in GROUPS {
        let Some(column) = columns.iter_mut().min_by_key(|column| column.len()) else { return };
        column.push(Line::from(Span::styled(*group, theme::STRONG)));
        let keys_width =
            bindings.iter().map(|binding| binding.keys.join(" ").chars().count()).max().unwrap_or(0);
        column.extend(bindings.iter().map(|binding| {
            let (keys, help) =
                if binding.works_in(place) { (theme::ACCENT.bold(), theme::PLAIN) } else { (FAINT, FAINT) };
            Line::from(vec![
                Span::styled(format!(" {:keys_width$} ", binding.keys.join(" ")), keys),
                Span::styled(binding.help, help),
            ])
        }));
        column.push(Line::default());
    }
    for row in 0..columns.iter().map(Vec::len).max().unwrap_or(0) {
        let mut line = Line::default();
        for (place, column) in columns.iter().enumerate() {
            line.push_span(" ".repeat((place * COLUMN_WIDTH).saturating_sub(line.width())));
            line.extend(column.get(row).cloned().unwrap_or_default());
        }
        document.line(line);
    }
    document.line(Line::styled("Marks", theme::STRONG));
    document.line(format!(" {MARKS}"));
}
