//! Draws the list of traces or of hits.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use reach_schemas::traces::{SortBy, TraceSummary};

use super::Traces;
use crate::describe::{self, list};
use crate::format::{count, duration, preview, recent_time, short_id};
use crate::screens::{Context, TimeRange, draw_absence};
use crate::theme;
use crate::widgets::table::Column;
use crate::widgets::wrap::wrap_within;
use crate::widgets::{paint, table};

/// In a narrower window a run's status is only its mark.
const STATUS_WORDS_WIDTH: u16 = 130;
/// The selected run is spelt out beneath the list, in a window of at least this height.
const SELECTED_NEEDS_HEIGHT: u16 = 16;
const SELECTED_ROWS: u16 = 4;
const NO_TRACES: &str = "No traces yet. They appear here as they arrive.\n\n  \
    reach import FILE    loads events, OpenTelemetry spans or chat transcripts\n  \
    reach demo           runs sample agents";

pub(super) fn layout(screen: &mut Traces, area: Rect) {
    screen.cursor.fit(screen.len(), table::body(areas(screen, area).0));
}

/// The list, and the selected run.
fn areas(screen: &Traces, area: Rect) -> (Rect, Rect) {
    let has_selected = area.height >= SELECTED_NEEDS_HEIGHT && !screen.traces.is_empty();
    paint::split_top(area, area.height - if has_selected { SELECTED_ROWS } else { 0 })
}

pub(super) fn draw(screen: &Traces, buffer: &mut Buffer, area: Rect, context: &Context) {
    let (area, beneath) = areas(screen, area);
    let is_search = !screen.words.is_empty();
    let (name, narrowing) = match is_search {
        true => ("Search", format!("{} {}", screen.words, TimeRange::of(&screen.filter.now))),
        false => ("Traces", screen.filter.to_string()),
    };
    let mut title = Line::from(name);
    title.extend(
        (!narrowing.is_empty()).then(|| Span::styled(format!(" {}", narrowing.trim_end()), theme::WARN)),
    );
    title.extend(screen.is_frozen.then(|| Span::styled(" ‖ frozen", theme::WARN)));
    title.extend(screen.lag.as_ref().map(|lag| Span::styled(format!(" ({lag})"), theme::WARN)));
    let note = match (&screen.feed.failure, screen.len()) {
        (_, 0) => String::new(),
        (Some(_), _) => "✗ not up to date".into(),
        (None, _) => {
            let hits =
                if is_search { format!(" · {}", count(screen.total_hits, "hit")) } else { String::new() };
            format!("{}{}{hits}", screen.cursor.progress(), if screen.next_page.is_some() { "+" } else { "" })
        }
    };
    paint::border(buffer, area, title, &note, true);

    if screen.len() == 0 {
        let if_empty = match screen.lag {
            Some(_) => "Nothing so far, but the server has events that it cannot show yet.",
            None if narrowing.is_empty() => NO_TRACES,
            None => "Nothing matches. Press esc to go back, or t to change the time.",
        };
        return draw_absence(buffer, paint::inside(area), &screen.feed, if_empty);
    }
    let time = |time| recent_time(time, context.now, &context.zone);
    let id = |trace_id: &str| {
        let mark =
            (context.marked.as_deref() == Some(trace_id)).then(|| Span::styled("* ", theme::WARN.bold()));
        mark.into_iter().chain([Span::raw(short_id(trace_id, screen.id_characters))]).collect()
    };
    if is_search {
        table::draw(buffer, area, &list::HIT_COLUMNS, &screen.cursor, |row| {
            let [_, time, tool, found] = list::hit(&screen.hits[row], time);
            [id(&screen.hits[row].trace_id), time, tool, found]
        });
    } else {
        let is_narrow = area.width < STATUS_WORDS_WIDTH;
        let titles = titles(screen, is_narrow);
        let columns = list::TRACE_COLUMNS.iter().zip(&titles).map(|((order, column), title)| Column {
            title,
            expendable: if screen.filter.now.sort == Some(*order) { 0 } else { column.expendable },
            ..*column
        });
        table::draw(buffer, area, &columns.collect::<Vec<_>>(), &screen.cursor, |row| {
            let trace = &screen.traces[row];
            let mut cells = list::trace(trace, time);
            if is_narrow {
                let status = describe::run_status(trace.status, trace.passed);
                cells[0] = Line::styled(status.content.chars().take(1).collect::<String>(), status.style);
            }
            cells[1] = id(&trace.trace_id);
            cells
        });
    }
    screen.cursor.draw(buffer, true);
    if let Some(trace) = screen.traces.get(screen.cursor.selected) {
        let beneath = paint::padded(beneath);
        for (line, row) in selected(trace, beneath.width, context).iter().zip(beneath.rows()) {
            paint::line(buffer, row, line);
        }
    }
}

/// The column that the list is sorted by has an arrow.
fn titles(screen: &Traces, is_narrow: bool) -> [String; 10] {
    let filter = &screen.filter.now;
    list::TRACE_COLUMNS.map(|(order, column)| {
        let title = if is_narrow && order == SortBy::Status { "" } else { column.title };
        let is_descending = column.min_width.is_none() != (filter.reverse == Some(true));
        match order == filter.sort.unwrap_or_default() {
            true => format!("{title}{}", if is_descending { "↓" } else { "↑" }),
            false => title.to_owned(),
        }
    })
}

/// What the columns have no room for.
fn selected(trace: &TraceSummary, width: u16, context: &Context) -> Vec<Line<'static>> {
    let facts = [
        ("", trace.started_at.map(|time| recent_time(time, context.now, &context.zone))),
        ("", Some(count(trace.steps, "step"))),
        ("", trace.duration_ms.map(duration)),
        ("agent ", trace.agent_id.clone()),
        ("version ", trace.version.clone()),
        ("task ", trace.task.clone()),
        ("scene ", trace.scene.clone()),
        ("user ", trace.user_id.clone()),
        ("environment ", trace.environment.clone()),
        ("tags ", Some(trace.tags.join(", ")).filter(|tags| !tags.is_empty())),
    ];
    let mut lines =
        vec![Line::from(describe::facts(describe::run_status(trace.status, trace.passed), facts))];
    let cause = trace.cause.as_ref().or(trace.failure.as_ref());
    let request_rows = if cause.is_some() { 1 } else { 3 };
    for (mark, style, text, rows) in
        [("» ", theme::USER, trace.request.as_ref(), request_rows), ("► ", theme::BAD, cause, 3)]
    {
        let Some(text) = text else { continue };
        let line = Line::from(vec![Span::styled(mark, style.bold()), Span::raw(preview(text, 600))]);
        lines.extend(wrap_within(&line, width, rows.min(usize::from(SELECTED_ROWS) - lines.len())));
    }
    lines
}
