//! The columns of the lists of traces and of hits.

use ratatui::text::{Line, Span};
use reach_schemas::Timestamp;
use reach_schemas::traces::{Hit, SortBy, TraceSummary};

use crate::format::{count, dollars, duration, preview, thousands};
use crate::theme::{self, FAINT};
use crate::widgets::paint;
use crate::widgets::table::Column;

/// How much of a snippet comes before its match, which a narrow window must still show.
const LEAD_CHARACTERS: usize = 20;
const DATED_AHEAD: &str = "dated ahead";
const PREVIEW_CHARACTERS: usize = 160;

/// Each with the order that sorts by it.
pub(crate) const TRACE_COLUMNS: [(SortBy, Column); 10] = [
    (SortBy::Status, Column::text("STATUS", 15, 0)),
    (SortBy::Id, Column::text("TRACE", 16, 0)),
    (SortBy::Time, Column::number("STARTED", 2)),
    (SortBy::Agent, Column::text("AGENT", 14, 3)),
    (SortBy::Steps, Column::number("STEPS", 4)),
    (SortBy::Duration, Column::number("TIME", 5)),
    (SortBy::Tokens, Column::number("TOKENS", 1)),
    (SortBy::Cost, Column::number("COST", 1)),
    (SortBy::Request, Column::text("REQUEST", 19, 0)),
    (SortBy::Cause, Column::text("CAUSE", 19, 0)),
];

pub(crate) const HIT_COLUMNS: [Column; 4] = [
    Column::text("TRACE", 14, 0),
    Column::number("TIME", 2),
    Column::text("TOOL", 14, 1),
    Column::text("MATCH", 30, 0),
];

pub(crate) fn trace(trace: &TraceSummary, time: impl Fn(Timestamp) -> String) -> [Line<'static>; 10] {
    let text = |text: &Option<String>| preview(text.as_deref().unwrap_or_default(), PREVIEW_CHARACTERS);
    let marks = [
        trace.looping.then(|| Span::styled("↻ loop", theme::LOOP)),
        (trace.denials > 0).then(|| Span::styled(format!("⊘ {}", trace.denials), theme::BAD)),
        trace.dated_ahead.then(|| Span::styled(DATED_AHEAD, theme::WARN)),
    ];
    let cause =
        trace.cause.as_ref().or(trace.failure.as_ref()).map(|cause| preview(cause, PREVIEW_CHARACTERS));
    let marked_cause = marks.into_iter().flatten().chain(cause.map(Span::raw));
    [
        super::run_status(trace.status, trace.passed).into(),
        Line::raw(trace.trace_id.clone()),
        Line::styled(trace.started_at.map(time).unwrap_or_default(), FAINT),
        Line::raw(preview(&text(&trace.agent_id), 40)),
        Line::raw(trace.steps.to_string()),
        Line::raw(trace.duration_ms.map(duration).unwrap_or_default()),
        Line::raw(if trace.tokens > 0 { thousands(trace.tokens) } else { String::new() }),
        Line::raw(trace.cost_usd.map(dollars).unwrap_or_default()),
        Line::raw(text(&trace.request)),
        marked_cause.flat_map(|part| [Span::raw(" "), part]).skip(1).collect(),
    ]
}

pub(crate) fn hit(hit: &Hit, time: impl Fn(Timestamp) -> String) -> [Line<'static>; 4] {
    // A space is as long as each of these, so the highlights stay in place.
    let snippet = Span::raw(hit.snippet.replace(['\n', '\r', '\t'], " "));
    let mut pieces = paint::mark(&snippet, hit.highlights.iter().map(|(start, end)| *start..*end));
    if let [before, _, ..] = pieces.as_mut_slice()
        && let Some((start, _)) = before.content.char_indices().rev().nth(LEAD_CHARACTERS)
    {
        before.content = format!("…{}", before.content.get(start..).unwrap_or_default()).into();
    }
    if hit.dated_ahead {
        pieces.insert(0, Span::styled(format!("({DATED_AHEAD}) "), theme::WARN));
    }
    [
        Line::raw(hit.trace_id.clone()),
        Line::styled(hit.time.map(time).unwrap_or_default(), FAINT),
        Line::styled(preview(&hit.tool, 40), theme::STRONG),
        Line::from(pieces),
    ]
}

/// Says what a list, a search or the overview lacks, if anything.
pub fn lag(behind: u64, unanswered: &[String]) -> Option<String> {
    let behind = (behind > 0).then(|| format!("up to {} behind", count(behind, "event")));
    let unanswered =
        (!unanswered.is_empty()).then(|| format!("no answer from {}", preview(&unanswered.join(", "), 200)));
    behind.into_iter().chain(unanswered).reduce(|first, second| format!("{first}; {second}"))
}
