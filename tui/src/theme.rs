//! The styles. Only the terminal's own palette is used, over its own background, so that they suit dark
//! and light themes alike. Whatever a colour says, a symbol says too.

use ratatui::style::Style;
use ratatui::text::Span;
use reach_schemas::{Effect, Status, Step, StepKind};

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const STRONG: Style = Style::new().bold();
pub(crate) const FAINT: Style = Style::new().dim();
pub(crate) const ACCENT: Style = Style::new().cyan();
pub(crate) const GOOD: Style = Style::new().green();
pub(crate) const BAD: Style = Style::new().red();
pub(crate) const WARN: Style = Style::new().yellow();
pub(crate) const USER: Style = Style::new().blue();
pub(crate) const LOOP: Style = Style::new().magenta();
pub(crate) const MATCH: Style = Style::new().yellow().not_dim().bold().underlined();
pub(crate) const KEY: Style = Style::new().cyan();
pub(crate) const STRING: Style = Style::new().green();
pub(crate) const NUMBER: Style = Style::new().magenta();

/// A bar of each height, in eighths of a row.
pub(crate) const BARS: [&str; 9] = [" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];

pub(crate) fn effect(effect: Effect) -> Style {
    match effect {
        Effect::Unchecked => FAINT,
        Effect::Allow => GOOD,
        Effect::Approve => WARN,
        Effect::Deny => BAD,
    }
}

pub(crate) fn status_mark(status: Status) -> Span<'static> {
    match status {
        Status::Success => Span::styled("✓", GOOD),
        Status::Error => Span::styled("✗", BAD),
        Status::Pending => Span::styled("◔", WARN),
    }
}

pub(crate) fn step_mark(step: &Step) -> Span<'static> {
    match (step.kind, step.status) {
        _ if step.decision.effect == Effect::Deny => Span::styled("⊘", BAD),
        (StepKind::Missing, _) => Span::styled("?", WARN),
        (StepKind::Model, Status::Success) => Span::styled("◇", ACCENT),
        (StepKind::Agent, Status::Success) => Span::styled("◆", ACCENT),
        (StepKind::Other, Status::Success) => Span::styled("·", FAINT),
        (_, status) => status_mark(status),
    }
}
