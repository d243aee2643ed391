//! Carries a removal through to the tables that are made from `events`. Every collector does this for every
//! removal, whatever its log and extent, since each may have just written a row from the events as they were.

use reach_ledger::{Extent, Ranges};
use reach_schemas::audit::RemovalStage;

use super::{RemovalError, Remover, mutate, named_by};
use crate::actions::totals;
use crate::audit::sql::Params;
use crate::traces;

/// The tables made from `events` that name people or quote them.
pub(super) const PERSONAL_TABLES: [&str; 2] = ["actions", "traces"];
/// How many traces are worked out again at a time.
const TRACES_PER_REFRESH: usize = 64 << 10;

/// Follows a change to the rows with these leaves. It can be repeated.
pub(super) async fn refresh(
    remover: &Remover,
    log: &str,
    leaves: &Ranges,
    extent: Extent,
) -> Result<(), RemovalError> {
    let (store, mut params) = (&remover.store, Params::default());
    let named = named_by(log, leaves, &mut params);
    // Or the follower could yet write rows from the journal's copy, which is as it was.
    remover.log.wait_folded(remover.log.accepted()).await;
    // Rows that have expired are gone from `events`, but still in `actions`.
    let table = if extent == Extent::Row { "actions" } else { "events" };
    let sql =
        format!("SELECT trace_id, 0 FROM {table} WHERE {named} GROUP BY trace_id ORDER BY min(received_at)");
    let found: Vec<(String, u8)> = params.query(&store.client(), &sql).fetch_all().await?;
    let mut running = remover.backlog.begin(RemovalStage::Traces, found.len() as u64);
    for batch in found.chunks(TRACES_PER_REFRESH) {
        traces::refresh(&remover.traces, batch.iter().map(|(trace_id, _)| trace_id.clone()).collect())
            .await?;
        running.advance(batch.len() as u64);
    }
    if extent == Extent::Row {
        for node in store.nodes().iter().filter(|_| !found.is_empty()) {
            mutate(node, &store.local("actions"), &format!("DELETE WHERE {named}"), &params, log).await?;
        }
        totals::forget(store).await?;
    }
    Ok(())
}

/// Has ClickHouse merge away the rows that [`refresh`] replaced. Call it once after all of those, and then wait for the
/// old parts of these tables to go, as for those of `events`.
pub(super) async fn finish(remover: &Remover) -> Result<(), RemovalError> {
    for node in remover.store.nodes() {
        for table in PERSONAL_TABLES {
            let merge = node.query_raw(&format!("OPTIMIZE TABLE {} FINAL", remover.store.local(table)));
            merge
                .with_setting("optimize_skip_merged_partitions", "1")
                .with_setting("alter_sync", "2")
                .execute()
                .await?;
        }
    }
    Ok(())
}
