//! Two traces, and where they part.

use jiff::tz::TimeZone;
use ratatui::text::Line;
use reach_schemas::Chain;
use reach_schemas::chain::Diff;

use super::{indented, left_out, plain};
use crate::describe;
use crate::format::count;

const MAX_ROWS: usize = 200;
const MAX_EXPLAINED: usize = 5;
/// The rows shown before the first difference that matters.
const CONTEXT_ROWS: usize = 5;

/// The calls of two traces from just before they part, with the first few differences spelt out.
pub fn diff(left: &Chain, right: &Chain, diff: &Diff) -> String {
    let mut lines = Vec::new();
    for (sign, chain) in [("-", left), ("+", right)] {
        let mut line = Line::raw(format!("{sign} {}  ", chain.trace_id));
        line.extend(describe::trace(chain, &TimeZone::UTC));
        lines.push(line);
    }
    lines.push(Line::raw(diff.summary.clone()));
    let Some(first) = diff.first else { return plain(&lines) };

    lines.push(Line::default());
    let rows = describe::diff::shown_rows(diff, left, right);
    let skipped = rows.partition_point(|row| *row < first).saturating_sub(CONTEXT_ROWS);
    lines.extend((skipped > 0).then(|| Line::raw(format!("… {} before", count(skipped, "row")))));
    let digits = left.steps.len().max(right.steps.len()).to_string().len();
    let mut explained = 0;
    for &index in rows.iter().skip(skipped).take(MAX_ROWS) {
        let row = &diff.rows[index];
        let sides = describe::diff::sides(row, left, right);
        let [own, other] =
            [row.left, row.right].map(|step| step.map(|step| step.to_string()).unwrap_or_default());
        let mut line =
            Line::from(vec![describe::diff::sign(row), format!(" {own:>digits$} {other:>digits$} ").into()]);
        line.extend(sides.into_iter().flatten().take(1).flat_map(|step| describe::step::headline(step, 120)));
        lines.push(line);
        if index >= first
            && sides.iter().all(Option::is_some)
            && !row.differs.is_empty()
            && explained < MAX_EXPLAINED
        {
            explained += 1;
            lines.extend(indented(describe::diff::differences(row, sides), 2 * digits + 6));
        }
    }
    lines.extend(left_out(rows.len().saturating_sub(skipped + MAX_ROWS)));
    plain(&lines)
}
