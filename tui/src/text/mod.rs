//! What the debugger shows, as plain text for a pipe, a ticket or a coding agent.
//!
//! Every line leaves through [`plain`], which makes control characters visible.

mod story;

use ratatui::text::Line;
use reach_schemas::Decision;
use reach_schemas::decision::PolicyTexts;
use reach_schemas::text::visible;

use crate::describe;
pub use story::story;

/// Explains a decision: the winner and its conditions, the policies that it beat, and the nearest misses,
/// each with the value wanted and the value seen. With `policies`, it quotes the one that matters most.
pub fn decision(decision: &Decision, policies: Option<&PolicyTexts>) -> String {
    plain(&describe::decision::explanation(decision, policies))
}

/// Lines without their styles, each ending in a newline.
fn plain(lines: &[Line<'_>]) -> String {
    lines.iter().map(|line| format!("{}\n", visible(&line.to_string()).trim_end())).collect()
}
