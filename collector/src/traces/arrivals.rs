//! The rows of a run of leaves, by trace: what they add to `trace_parts`, and the rows themselves, so that a
//! trace that has no others need not be read back from ClickHouse.

use std::ops::Range;

use clickhouse::Client;
use clickhouse::error::Result;
use foldhash::HashMap;
use reach_ledger::{OWN_SENDER, Record};
use serde::Serialize;

use super::summarise::KnownTrace;
use crate::actions::{self, Arrived};
use crate::store::Row;

/// How much is kept in memory, in the unit of [`Part::weight`]. Further rows are only counted.
pub(super) const MAX_KEPT_WEIGHT: u64 = 32 << 10;

/// Ends the `log` of a part that counts verdicts. They are counted apart, since they must not decide where a run is listed.
pub(super) const OF_VERDICTS: &str = "/verdicts";

/// A row of `trace_parts`: what one log holds of one trace. ClickHouse adds such rows up.
#[derive(Debug, clickhouse::Row, Serialize)]
pub(super) struct Part {
    pub(super) trace_id: String,
    log: String,
    /// The leaf, receipt (nanoseconds) and time (microseconds) of its first row.
    pub(super) first: (u64, i64, i64),
    last_leaf: u64,
    last_received: i64,
    /// One for each row, and one more for each whole KiB that it stores. A restart may count some twice.
    pub(super) weight: u64,
}

#[derive(Default)]
pub(super) struct Arrivals {
    /// The part for its steps, the part for its verdicts, and its rows.
    by_trace: HashMap<String, ([Option<Part>; 2], Vec<Row>)>,
    /// Admin events are part of no trace, and have no weight.
    admin: Vec<Row>,
    weight: u64,
}

pub(super) fn weight(row: &Row) -> u64 {
    1 + row.stored_bytes() as u64 / 1024
}

impl Arrivals {
    pub(super) async fn from_store(client: &Client, log: &str, leaves: Range<u64>) -> Result<Self> {
        let sql = "SELECT ?fields FROM events WHERE log = ? AND leaf >= ? AND leaf < ?";
        let mut rows = client.query(sql).bind(log).bind(leaves.start).bind(leaves.end).fetch::<Row>()?;
        let mut arrivals = Self::default();
        while let Some(row) = rows.next().await? {
            arrivals.add(row);
        }
        Ok(arrivals)
    }

    pub(super) fn extend(&mut self, records: Vec<Record>) {
        records.into_iter().for_each(|record| self.add(record.into()));
    }

    pub(super) fn weight(&self) -> u64 {
        self.weight
    }

    fn add(&mut self, row: Row) {
        if row.is_admin() {
            return self.admin.push(Row { payload: String::new(), ..row });
        }
        let first = (row.leaf, row.received_at, row.time / 1000);
        let ([steps, verdicts], rows) = self.by_trace.entry(row.trace_id.clone()).or_default();
        let (part, ending) = if row.is_verdict() { (verdicts, OF_VERDICTS) } else { (steps, "") };
        let part = part.get_or_insert_with(|| {
            let (trace_id, log) = (row.trace_id.clone(), [&row.log, ending].concat());
            Part { trace_id, log, first, last_leaf: 0, last_received: 0, weight: 0 }
        });
        part.first = part.first.min(first);
        part.last_leaf = part.last_leaf.max(row.leaf);
        part.last_received = part.last_received.max(row.received_at);
        part.weight += weight(&row);
        self.weight += weight(&row);
        if self.weight <= MAX_KEPT_WEIGHT {
            rows.push(row);
        }
    }

    pub(super) fn parts(&self) -> impl Iterator<Item = &Part> {
        self.by_trace.values().flat_map(|(parts, _)| parts).flatten()
    }

    pub(super) fn trace_ids(&self) -> Vec<String> {
        self.by_trace.keys().cloned().collect()
    }

    /// Splits the `known` traces into those whose rows are all in memory, which it takes out, and the rest.
    pub(super) fn take_complete(&mut self, known: &[KnownTrace], log: String, leaves: Range<u64>) -> Arrived {
        let mut arrived = Arrived { log, leaves, whole: Vec::new(), others: Vec::new() };
        for trace in known {
            let rows = self.by_trace.get_mut(&trace.trace_id).map(|(_, rows)| std::mem::take(rows));
            match rows.filter(|rows| rows.iter().map(weight).sum::<u64>() == trace.weight && !rows.is_empty())
            {
                Some(mut rows) => {
                    Row::sort_by_trace(&mut rows);
                    arrived.whole.push((trace.weight, rows));
                }
                None => arrived.others.push(trace.into()),
            }
        }
        // The collector never writes a record twice, but a router may send an admin event again.
        let (own, sent): (Vec<_>, Vec<_>) = self.admin.drain(..).partition(|row| row.sender == OWN_SENDER);
        arrived.whole.extend(own.into_iter().map(|row| (0, vec![row])));
        let ids: foldhash::HashSet<_> = sent.into_iter().map(|row| row.trace_id).collect();
        arrived.others.extend(ids.into_iter().map(|id| actions::TraceExtent { id, ..Default::default() }));
        arrived
    }
}
