//! Draws the list of traces or of hits.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::{Traces, filter};
use crate::describe::list;
use crate::format::count;
use crate::screens::Context;
use crate::screens::draw_absence;
use crate::theme;
use crate::widgets::{paint, table};

const NO_TRACES: &str = "No traces yet. They appear here as they arrive.\n\n  \
    reach import FILE    loads events, OpenTelemetry spans or chat transcripts\n  \
    reach demo           runs sample agents";

pub(super) fn draw(screen: &Traces, buffer: &mut Buffer, area: Rect, context: &Context) {
    let is_search = !screen.words.is_empty();
    let (name, narrowing) = match is_search {
        true => (
            "Search",
            format!("{} {}", screen.words, filter::show_range(&screen.filter.since, &screen.filter.until)),
        ),
        false => ("Traces", filter::show(&screen.filter)),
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
        (None, _) if is_search => {
            format!("{} of {}", screen.cursor.selected + 1, count(screen.total_hits, "hit"))
        }
        (None, _) => screen.cursor.progress() + if screen.next_page.is_some() { "+" } else { "" },
    };
    paint::border(buffer, area, title, &note, true);

    if screen.len() == 0 {
        let if_empty = match screen.lag {
            Some(_) => "Nothing so far, but the server has events that it cannot show yet.",
            None if narrowing.is_empty() => NO_TRACES,
            None => "Nothing matches. Press esc to go back.",
        };
        return draw_absence(buffer, paint::inside(area), &screen.feed, if_empty);
    }
    let time = |time| crate::format::recent_time(time, context.now, &context.zone);
    if is_search {
        table::draw(buffer, area, &list::HIT_COLUMNS, &screen.cursor, |row| {
            list::hit(&screen.hits[row], time)
        });
    } else {
        table::draw(buffer, area, &list::TRACE_COLUMNS, &screen.cursor, |row| {
            let trace = &screen.traces[row];
            let mut cells = list::trace(trace, time);
            if context.marked.as_ref() == Some(&trace.trace_id) {
                cells[1].spans.insert(0, Span::styled("* ", theme::WARN.bold()));
            }
            cells
        });
    }
    screen.cursor.draw(buffer, true);
}
