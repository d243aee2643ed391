//! Reads the rows of whole traces.

use std::collections::BTreeSet;

use clickhouse::Client;
use clickhouse::error::Result;
use reach_ledger::{Format1Routers, Record};
use reach_schemas::decision::PolicySetRecord;
use reach_schemas::{Event, EventKind};
use serde::Deserialize;

use super::IDS_PER_QUERY;
use crate::store::Row;

/// The most that is held in memory to analyse one trace.
pub(super) const MAX_TRACE_BYTES: usize = 512 << 20;
pub(super) const MAX_TRACE_ROWS: usize = 500_000;

/// Admin events belong to the audit log, and are part of no trace.
pub(super) const NOT_ADMIN: &str = "kind != 'admin'";

#[derive(Default)]
pub(super) struct Rows {
    pub(super) rows: Vec<Row>,
    /// The size of their payloads.
    bytes: usize,
    /// Whether payloads or rows were left out to stay within the limits.
    pub(super) is_partial: bool,
}

/// Those that meet `condition`. `received_from`, in nanoseconds, spares ClickHouse the older blocks.
pub(super) async fn rows_of(
    client: &Client,
    trace_ids: &[&str],
    received_from: i64,
    condition: &str,
) -> Result<Rows> {
    let sql = format!(
        "SELECT ?fields FROM events
         WHERE trace_id IN ? AND received_at >= fromUnixTimestamp64Nano(toInt64(?)) AND {NOT_ADMIN}
         AND {condition} LIMIT ?"
    );
    let mut cursor =
        client.query(&sql).bind(trace_ids).bind(received_from).bind(MAX_TRACE_ROWS + 1).fetch::<Row>()?;
    let mut found = Rows::default();
    while let Some(mut row) = cursor.next().await? {
        found.bytes += row.payload.len();
        if found.bytes > MAX_TRACE_BYTES || found.rows.len() == MAX_TRACE_ROWS {
            (row.payload, found.is_partial) = (String::new(), true);
        }
        found.rows.push(row);
    }
    Ok(found)
}

/// A row that no collector wrote stays in its trace, as a step that says so.
pub(super) fn event_of(row: Row, routers: &Format1Routers) -> Event {
    let trace_id = row.trace_id.clone();
    Record::try_from(row).map(|record| record.into_event_among(routers)).unwrap_or_else(|bad_row| Event {
        kind: EventKind::Span,
        error: Some(bad_row.to_string()),
        ..Event::new(trace_id, "unreadable row")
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
