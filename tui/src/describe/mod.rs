//! The words for traces, steps and decisions, as styled lines. The screens and the plain text share them.

pub(crate) mod decision;
pub(crate) mod diff;
pub(crate) mod failures;
pub(crate) mod list;
pub(crate) mod step;

use jiff::tz::TimeZone;
use ratatui::text::Span;
use reach_schemas::{Chain, Loop, Status};

use crate::{format, theme};

/// `✗ error`.
pub(crate) fn status(status: Status) -> Span<'static> {
    let mark = theme::status_mark(status);
    Span::styled(format!("{} {status}", mark.content), mark.style)
}

/// Its status, and who ran the trace, when and for how long.
pub(crate) fn trace(chain: &Chain, zone: &TimeZone) -> Vec<Span<'static>> {
    let mut spans = vec![status(chain.status)];
    let named = |label, name: &Option<String>| name.as_deref().map(|name| (label, format::preview(name, 60)));
    let facts = [
        named("agent ", &chain.agent_id),
        named("scene ", &chain.scene),
        named("user ", &chain.user_id),
        Some(("", format::count(chain.steps.len(), "step"))),
        chain.duration_ms.map(|ms| ("", format::duration(ms))),
        (chain.tokens > 0).then(|| ("", format::count(chain.tokens, "token"))),
        chain.started_at.map(|time| {
            ("", time.to_zoned_datetime(zone.clone()).strftime("%Y-%m-%d %H:%M:%S %Z").to_string())
        }),
        named("session ", &chain.session_id),
    ];
    for (label, value) in facts.into_iter().flatten() {
        spans.extend([Span::styled(format!(" · {label}"), theme::FAINT), Span::raw(value)]);
    }
    spans
}

/// What a loop cost, and what the guard makes of it.
pub(crate) fn loop_cost(found: &Loop) -> String {
    let time = (found.wasted_ms > 0.0).then(|| format::duration(found.wasted_ms));
    let tokens = (found.wasted_tokens > 0).then(|| format::count(found.wasted_tokens, "token"));
    let wasted: Vec<String> = [time, tokens].into_iter().flatten().collect();
    let guard = match found.stop_at {
        Some(step) => format!("the loop guard refuses step {step}"),
        None => "the loop guard only warns".into(),
    };
    if wasted.is_empty() { guard } else { format!("wasted {}; {guard}", wasted.join(" and ")) }
}
