//! Lists of traces and of hits, as a heading and rows of cells. Ids are whole, so that they can be copied.

use reach_schemas::traces::{Hit, TraceSummary};

use super::utc;
use crate::describe::list;

/// The heading, and a row for each trace.
pub fn traces(traces: &[TraceSummary]) -> ([&'static str; 10], impl Iterator<Item = [String; 10]>) {
    let rows = traces.iter().map(|trace| list::trace(trace, utc).map(|cell| cell.to_string()));
    (list::TRACE_COLUMNS.map(|column| column.title), rows)
}

/// The heading, and a row for each hit.
pub fn hits(hits: &[Hit]) -> ([&'static str; 4], impl Iterator<Item = [String; 4]>) {
    let rows = hits.iter().map(|hit| list::hit(hit, utc).map(|cell| cell.to_string()));
    (list::HIT_COLUMNS.map(|column| column.title), rows)
}
