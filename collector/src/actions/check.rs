//! Works the table out again from `events`, and compares.
//!
//! Each side adds a keyed digest of each of its rows to the bucket of that row's trace, one with a plus and one
//! with a minus. So the comparison takes one pass over each table, in fixed memory.

use std::hash::{BuildHasher, RandomState};

use clickhouse::error::Result;
use reach_ledger::Format1Routers;
use reach_schemas::Timestamp;

use super::fold::{ActionRow, Fold, Naming};
use super::read::{RowSink, TraceExtent, WEIGHT_PER_QUERY, Wanted};
use super::{Actions, nanos};
use crate::store::{Row, spilling};

const BUCKETS: usize = 1 << 20;
const ROWS_PER_BATCH: usize = 8192;

struct Balance {
    key: RandomState,
    sums: Vec<u64>,
    /// The buckets of traces that grew while they were being compared, which says nothing either way.
    grown: Vec<bool>,
    /// In nanoseconds. Later events are left out.
    as_of: i64,
}

impl Balance {
    fn bucket(&self, trace_id: &str) -> usize {
        self.key.hash_one(trace_id) as usize % BUCKETS
    }

    fn enter(&mut self, rows: Vec<ActionRow>, sign: u64) {
        for mut row in rows {
            let bucket = self.bucket(&row.trace_id);
            if row.received_at > self.as_of {
                self.grown[bucket] = true;
            }
            row.version = 0;
            let digest = self.key.hash_one(row);
            self.sums[bucket] = self.sums[bucket].wrapping_add(digest.wrapping_mul(sign));
        }
    }

    /// `events` are those of whole traces, one trace after another.
    fn enter_events(&mut self, mut events: Vec<Row>, routers: &Format1Routers) {
        let (mut rows, as_of) = (Vec::with_capacity(events.len()), self.as_of);
        for events in events.chunk_by_mut(|a, b| a.trace_id == b.trace_id) {
            Row::sort_by_trace(events);
            if events[0].received_at <= as_of {
                Fold { routers, naming: Naming::among(events, routers), version: 0 }.rows(
                    events,
                    |_| true,
                    &mut rows,
                );
            }
        }
        self.enter(rows, 1);
    }

    fn differs(&self, bucket: usize) -> bool {
        self.sums[bucket] != 0 && !self.grown[bucket]
    }
}

impl RowSink for Balance {
    async fn take(&mut self, rows: Vec<ActionRow>) -> Result<()> {
        self.enter(rows, 1);
        Ok(())
    }
}

impl Actions {
    /// The traces whose rows are not what their events give, with now and then one that shares a bucket with such
    /// a trace. The table must reflect all that was received up to `as_of`, and no removal may be under way.
    pub(crate) async fn differing_traces(&self, as_of: Timestamp) -> Result<Vec<String>> {
        let (sums, grown) = (vec![0; BUCKETS], vec![false; BUCKETS]);
        let balance = Balance { key: RandomState::new(), sums, grown, as_of: nanos(as_of) };
        // The table comes first, so that any event which has changed it is seen below.
        let balance = self.enter_expected(self.enter_stored(balance).await?).await?;
        let mut differing = Vec::new();
        if (0..BUCKETS).any(|bucket| balance.differs(bucket)) {
            let sql = "SELECT toValidUTF8(trace_id), 0 FROM (SELECT trace_id FROM events UNION ALL
                       SELECT trace_id FROM actions) GROUP BY trace_id";
            let mut traces = spilling(self.store.client().query(sql)).fetch::<(String, u8)>()?;
            while let Some((trace_id, _)) = traces.next().await? {
                differing.extend(balance.differs(balance.bucket(&trace_id)).then_some(trace_id));
            }
        }
        differing.sort_unstable();
        Ok(differing)
    }

    async fn enter_stored(&self, mut balance: Balance) -> Result<Balance> {
        // A row that claims a later receipt, and yet shows already, is compared too.
        let sql = "SELECT ?fields FROM actions FINAL WHERE received_at <= fromUnixTimestamp64Nano(toInt64(?))
                   OR (shown_until != 0 AND shown_from <= ?)";
        let query = self.store.client_for_actions().query(sql).bind(balance.as_of).bind(balance.as_of);
        let (mut rows, mut batch) = (query.fetch::<ActionRow>()?, Vec::new());
        loop {
            let row = rows.next().await?;
            let is_last = row.is_none();
            if let Some(mut row) = row {
                row.received_at = row.received_at.min(balance.as_of);
                batch.push(row);
            }
            if is_last || batch.len() == ROWS_PER_BATCH {
                let rows = std::mem::take(&mut batch);
                balance = crate::blocking(move || {
                    balance.enter(rows, 1_u64.wrapping_neg());
                    balance
                })
                .await;
            }
            if is_last {
                return Ok(balance);
            }
        }
    }

    async fn enter_expected(&self, mut balance: Balance) -> Result<Balance> {
        let mut events = spilling(self.envelopes("1", "ORDER BY trace_id").await?).fetch::<Row>()?;
        // The events of the trace being read begin at `start`. A trace that is too long to hold is read later.
        let (mut batch, mut start, mut long) = (Vec::<Row>::new(), 0, Vec::<TraceExtent>::new());
        loop {
            let event = events.next().await?;
            let trace_id = event.as_ref().map(|event| &event.trace_id);
            if let Some(trace) = long.last_mut().filter(|trace| Some(&trace.id) == trace_id) {
                trace.weight += 1;
                continue;
            }
            if batch.last().map(|last| &last.trace_id) != trace_id || event.is_none() {
                if event.is_none() || batch.len() >= ROWS_PER_BATCH {
                    let (events, routers) = (std::mem::take(&mut batch), self.format_1_routers().await?);
                    balance = crate::blocking(move || {
                        balance.enter_events(events, &routers);
                        balance
                    })
                    .await;
                }
                start = batch.len();
            }
            let Some(event) = event else { break };
            if (batch.len() - start) as u64 == WEIGHT_PER_QUERY {
                batch.truncate(start);
                long.push(TraceExtent {
                    id: event.trace_id,
                    weight: WEIGHT_PER_QUERY + 1,
                    ..TraceExtent::default()
                });
            } else {
                batch.push(event);
            }
        }
        for trace in long {
            self.compute_rows(vec![trace], &Wanted::All, &mut balance).await?;
        }
        Ok(balance)
    }
}
