//! Reads the rows of whole traces.

use std::collections::BTreeSet;

use clickhouse::Client;
use clickhouse::error::Result;
use clickhouse::query::RowCursor;
use foldhash::HashMap;
use reach_ledger::messages::WholeText;
use reach_ledger::{Format1Routers, PartialList, Record};
use reach_schemas::decision::PolicySetRecord;
use reach_schemas::message::is_tool_definition;
use reach_schemas::{Event, EventKind};
use serde::Deserialize;

use super::IDS_PER_QUERY;
use crate::store::Row;

/// Admin events belong to the audit log, and are part of no trace.
pub(super) const NOT_ADMIN: &str = "kind != 'admin'";

/// The rows of some traces that meet a condition, in any order.
pub(super) fn rows_of(client: &Client, trace_ids: &[&str], condition: &str) -> Result<RowCursor<Row>> {
    let sql = format!("SELECT ?fields FROM events WHERE trace_id IN ? AND {NOT_ADMIN} AND {condition}");
    client.query(&sql).bind(trace_ids).fetch()
}

/// Gathers rows by their trace.
#[derive(Default)]
pub(super) struct ByTrace(HashMap<String, Vec<Row>>);

impl ByTrace {
    pub(super) fn push(&mut self, row: Row) {
        match self.0.get_mut(&row.trace_id) {
            Some(rows) => rows.push(row),
            None => drop(self.0.insert(row.trace_id.clone(), vec![row])),
        }
    }

    /// The rows of one trace, in order of arrival.
    pub(super) fn take(&mut self, trace_id: &str) -> Vec<Row> {
        let mut rows = self.0.remove(trace_id).unwrap_or_default();
        Row::sort_by_trace(&mut rows);
        rows
    }
}

/// The events of one trace's rows, in which a model's turn has only the messages that it brought. That gives the same
/// chain but for those turns' arguments, at a cost that does not grow with the square of their number.
pub(super) fn lean_events(rows: Vec<Row>, routers: &Format1Routers) -> Vec<Event> {
    // A copy of a turn may be stored in other pieces, and must still be seen to be a copy.
    let mut first_copies: HashMap<(String, String), usize> = HashMap::default();
    let mut events: Vec<Event> = Vec::with_capacity(rows.len());
    for row in rows {
        let mark = row
            .payload
            .get(..WholeText::MARK_BYTES)
            .filter(|_| row.thread_position > 0 && !row.event_id.is_empty());
        let first =
            mark.map(|mark| *first_copies.entry((row.event_id.clone(), mark.into())).or_insert(events.len()));
        let mut event = read(row, routers, PartialList::Mark);
        if let Some(first) = first.and_then(|first| events.get(first)) {
            event.input_snapshot = first.input_snapshot.clone();
            event.extra.retain(|name, _| !is_tool_definition(name));
            let tools = first.extra.iter().filter(|(name, _)| is_tool_definition(name));
            event.extra.extend(tools.map(|(name, value)| (name.clone(), value.clone())));
        }
        events.push(event);
    }
    events
}

pub(super) fn event_of(row: Row, routers: &Format1Routers) -> Event {
    let mut event = read(row, routers, PartialList::Warn);
    event.put_decision_in_words();
    event
}

/// A row that no collector wrote stays in its trace, as a step that says so.
fn read(row: Row, routers: &Format1Routers, partial: PartialList) -> Event {
    let event = Record::try_from(row).map(|record| record.into_event_with(routers, partial));
    event.unwrap_or_else(|bad_row| Event {
        kind: EventKind::Span,
        error: Some(bad_row.to_string()),
        ..Event::new(bad_row.trace_id, "unreadable row")
    })
}

/// The policy sets that some events cite.
#[derive(Default)]
pub(super) struct CitedSets(BTreeSet<String>);

impl CitedSets {
    pub(super) fn note(&mut self, event: &Event) {
        #[derive(Deserialize)]
        struct Citation {
            policy_set: String,
        }
        let cited = event.decision.as_ref().and_then(|decision| decision.json.decode::<Citation>().ok());
        let trace_id = cited.map(|cited| PolicySetRecord::trace_id(&cited.policy_set));
        let is_possible = |id: &String| id.len() <= reach_schemas::limits::MAX_TRACE_ID_BYTES;
        self.0.extend(trace_id.filter(|id| is_possible(id) && self.0.len() < IDS_PER_QUERY));
    }

    /// The event that first recorded each.
    pub(super) async fn events(&self, client: &Client, routers: &Format1Routers) -> Result<Vec<Event>> {
        if self.0.is_empty() {
            return Ok(Vec::new());
        }
        let sql = "SELECT ?fields FROM events WHERE trace_id IN ? AND kind = 'admin' AND tool = ?
                   ORDER BY received_at, leaf LIMIT 1 BY trace_id";
        let rows = client.query(sql).bind(&self.0).bind(PolicySetRecord::TOOL).fetch_all::<Row>().await?;
        Ok(rows
            .into_iter()
            .map(|row| event_of(row, routers))
            .filter(|event| event.kind == EventKind::Admin)
            .collect())
    }
}
