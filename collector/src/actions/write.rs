//! Writes the rows of new events, and writes rows again after their events were erased or have expired.

use std::ops::Range;

use clickhouse::error::Result;
use reach_schemas::Json;

use super::fold::{ActionRow, Fold, Naming};
use super::read::{RowSink, TraceExtent, Wanted, groups};
use super::{Actions, totals};
use crate::store::{Row, Store, insert, string_literal};

/// Each insert makes a part, so rows are gathered up to this many.
const ROWS_PER_INSERT: usize = 32 << 10;
const TRACES_PER_MUTATION: usize = 16 << 10;

/// A run of leaves that has just been stored, by trace.
pub(crate) struct Arrived {
    pub(crate) log: String,
    pub(crate) leaves: Range<u64>,
    /// The traces that have no other events, each with its weight and its events in order of arrival.
    pub(crate) whole: Vec<(u64, Vec<Row>)>,
    /// The rest, whose events must be read.
    pub(crate) others: Vec<TraceExtent>,
}

struct Writer<'a> {
    store: &'a Store,
    rows: Vec<ActionRow>,
}

impl RowSink for Writer<'_> {
    async fn take(&mut self, mut rows: Vec<ActionRow>) -> Result<()> {
        self.rows.append(&mut rows);
        if self.rows.len() >= ROWS_PER_INSERT { self.flush().await } else { Ok(()) }
    }
}

impl Writer<'_> {
    async fn flush(&mut self) -> Result<()> {
        let rows = std::mem::take(&mut self.rows);
        // Senders choose their times, and an import may span years.
        let client = self.store.client().with_setting("max_partitions_per_insert_block", "0");
        insert(&client, "actions", &rows).await?;
        let ever_shown = rows.iter().filter(|row| row.shown_until != 0);
        totals::note_changes(self.store, ever_shown.map(|row| row.listed_at).collect()).await
    }
}

impl Actions {
    /// Brings the table up to date with a run of leaves, and gives the run back.
    pub(crate) async fn add(&self, arrived: Arrived) -> Result<Arrived> {
        let routers = self.format_1_routers().await?;
        let _writing = self.writing.lock().await;
        let (arrived, rows) = crate::cpu::in_background(move || {
            let mut rows = Vec::new();
            for (weight, events) in &arrived.whole {
                let fold =
                    Fold { routers: &routers, naming: Naming::among(events, &routers), version: *weight };
                fold.rows(events, |_| true, &mut rows);
            }
            (arrived, rows)
        })
        .await;
        let wanted = Wanted::Leaves(arrived.log.clone(), arrived.leaves.clone());
        self.write(rows, arrived.others.clone(), &wanted).await.map(|()| arrived)
    }

    /// Writes every row of these traces again. Their earlier rows stay on disk until they are merged away.
    pub(crate) async fn rewrite(&self, traces: Vec<TraceExtent>) -> Result<()> {
        let _writing = self.writing.lock().await;
        self.write(Vec::new(), traces, &Wanted::All).await
    }

    async fn write(&self, rows: Vec<ActionRow>, traces: Vec<TraceExtent>, wanted: &Wanted) -> Result<()> {
        let mut writer = Writer { store: &self.store, rows };
        for group in groups(traces) {
            self.compute_rows(group, wanted, &mut writer).await?;
        }
        writer.flush().await
    }
}

/// Deletes every row of these traces.
pub(crate) async fn delete_traces(store: &Store, trace_ids: &[String]) -> Result<()> {
    let table = store.local("actions");
    for trace_ids in trace_ids.chunks(TRACES_PER_MUTATION) {
        // One string, since a mutation needs far more memory for as many literals.
        let list = string_literal(Json::of(trace_ids).get());
        let sql = format!(
            "ALTER TABLE {table} DELETE WHERE trace_id IN (SELECT arrayJoin(JSONExtract({list}, 'Array(String)')))"
        );
        for node in store.nodes() {
            node.query(&sql)
                .with_setting("max_query_size", "67108864")
                .with_setting("allow_nondeterministic_mutations", "1")
                .execute()
                .await?;
        }
    }
    totals::forget(store).await
}
