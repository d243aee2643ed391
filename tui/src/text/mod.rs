//! What the debugger shows, as plain text for a pipe, a ticket or a coding agent.
//!
//! Every line leaves through `plain`, which makes control characters visible.

mod diff;
mod failures;
mod lists;
mod story;

use ratatui::text::{Line, Span};
use reach_schemas::decision::PolicyTexts;
use reach_schemas::text::visible;
use reach_schemas::{Decision, Timestamp};

use crate::describe;
use crate::format::count;
pub use describe::list::lag;
pub use diff::diff;
pub use failures::failures;
pub use lists::{hits, traces};
pub use story::{story, what_if};

/// Explains a decision: the winner and its conditions, the policies that it beat, and the nearest misses,
/// each with the value wanted and the value seen. With `policies`, it quotes the one that matters most.
pub fn decision(decision: &Decision, policies: Option<&PolicyTexts>) -> String {
    plain(&describe::decision::explanation(decision, policies))
}

fn indented(lines: Vec<Line<'static>>, columns: usize) -> impl Iterator<Item = Line<'static>> {
    lines.into_iter().map(move |line| [Span::raw(" ".repeat(columns))].into_iter().chain(line).collect())
}

fn left_out(rows: usize) -> Option<Line<'static>> {
    (rows > 0).then(|| Line::raw(format!("… {} left out; --json has them all", count(rows, "row"))))
}

fn utc(time: Timestamp) -> String {
    time.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

/// Lines without their styles, each ending in a newline.
fn plain(lines: &[Line<'_>]) -> String {
    lines.iter().map(|line| format!("{}\n", visible(&line.to_string()).trim_end())).collect()
}
