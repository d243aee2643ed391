//! Lists of traces and of hits, as a heading and rows of cells. Ids are whole, so that they can be copied.

use reach_schemas::traces::{Hit, TraceSummary};

use super::utc;
use crate::describe::list;
use crate::format::preview;

/// The request is cut here, so that the causes beside it stay in sight.
const REQUEST_CHARACTERS: usize = 50;

/// The heading, and a row for each trace. A line has room for more than the screen's columns.
pub fn traces(traces: &[TraceSummary]) -> ([&'static str; 12], impl Iterator<Item = [String; 12]>) {
    let rows = traces.iter().map(|trace| {
        let [status, id, started, agent, steps, time, _, cost, request, cause] =
            list::trace(trace, utc).map(|cell| cell.to_string());
        let [scene, user] =
            [&trace.scene, &trace.user_id].map(|name| preview(name.as_deref().unwrap_or(""), 40));
        let tokens = if trace.tokens > 0 { trace.tokens.to_string() } else { String::new() };
        let request = preview(&request, REQUEST_CHARACTERS);
        [status, id, started, agent, scene, user, steps, time, tokens, cost, request, cause]
    });
    let [status, id, started, agent, steps, time, tokens, cost, request, cause] =
        list::TRACE_COLUMNS.map(|(_, column)| column.title);
    ([status, id, started, agent, "SCENE", "USER", steps, time, tokens, cost, request, cause], rows)
}

/// The heading, and a row for each hit.
pub fn hits(hits: &[Hit]) -> ([&'static str; 4], impl Iterator<Item = [String; 4]>) {
    let rows = hits.iter().map(|hit| list::hit(hit, utc).map(|cell| cell.to_string()));
    (list::HIT_COLUMNS.map(|column| column.title), rows)
}
