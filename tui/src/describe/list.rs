//! The columns of the lists of traces and of hits.

use ratatui::text::{Line, Span};
use reach_schemas::Timestamp;
use reach_schemas::traces::{Hit, TraceSummary};

use crate::format::{count, duration, preview};
use crate::theme::{self, FAINT};
use crate::widgets::paint;
use crate::widgets::table::Column;

/// How much of a snippet comes before its match, which a narrow window must still show.
const LEAD_CHARACTERS: usize = 20;
const DATED_AHEAD: &str = "dated ahead";

pub(crate) const TRACE_COLUMNS: [Column; 10] = [
    Column::text("STATUS", 9, 0),
    Column::text("TRACE", 10, 0),
    Column::number("STARTED", 60),
    Column::text("AGENT", 8, 40),
    Column::text("SCENE", 8, 70),
    Column::text("USER", 6, 90),
    Column::number("STEPS", 50),
    Column::number("TIME", 90),
    Column::number("TOKENS", 100),
    Column::text("MARKS", 20, 30),
];

pub(crate) const HIT_COLUMNS: [Column; 4] = [
    Column::text("TRACE", 10, 0),
    Column::number("TIME", 70),
    Column::text("TOOL", 14, 50),
    Column::text("MATCH", 50, 0),
];

pub(crate) fn trace(trace: &TraceSummary, time: impl Fn(Timestamp) -> String) -> [Line<'static>; 10] {
    let name = |name: &Option<String>| Line::raw(preview(name.as_deref().unwrap_or_default(), 40));
    let marks = [
        trace.looping.then(|| Span::styled("↻ loop", theme::LOOP)),
        (trace.denials > 0).then(|| Span::styled(format!("⊘ {}", trace.denials), theme::BAD)),
        trace.dated_ahead.then(|| Span::styled(DATED_AHEAD, theme::WARN)),
    ];
    let marks = Line::from_iter(marks.into_iter().flatten().flat_map(|mark| [Span::raw(" "), mark]).skip(1));
    [
        super::status(trace.status).into(),
        Line::raw(trace.trace_id.clone()),
        Line::styled(trace.started_at.map(time).unwrap_or_default(), FAINT),
        name(&trace.agent_id),
        name(&trace.scene),
        name(&trace.user_id),
        Line::raw(trace.steps.to_string()),
        Line::raw(trace.duration_ms.map(duration).unwrap_or_default()),
        Line::raw(if trace.tokens > 0 { trace.tokens.to_string() } else { String::new() }),
        marks,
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
