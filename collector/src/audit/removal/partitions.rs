//! Expires a month of records by replacing its partition with the few rows that stay, which reads no payload that goes.
//!
//! A row that was written between the copy and the replacement would be lost. So this is done only for a month that
//! has ended, whose rows are all stored, and that no other collector can write to or erase from.

use reach_schemas::Timestamp;

use super::{RemovalError, Remover};
use crate::audit::sql::Params;

const STAGING: &str = "events_kept";

/// Removes the rows for which `is_due` holds from each such partition in which they are most of the rows. Their hashes
/// must be in `expired_leaves` already.
pub(super) async fn drop_due(remover: &Remover, params: &Params, is_due: &str) -> Result<(), RemovalError> {
    let Remover { store, log, peers, .. } = remover;
    if !peers.is_empty() || store.is_clustered() {
        return Ok(());
    }
    // Every later leaf is received after this time, whatever the clock does.
    let (now, leaves) = log.snapshot();
    log.wait_stored(leaves).await;
    let (client, own) =
        (store.client(), Vec::from_iter(log.inherited().iter().map(|old| &*old.id).chain([log.id()])));
    let sql = format!(
        "SELECT _partition_id, 0 FROM events WHERE toYYYYMM(received_at) < {}
         AND _partition_id IN (SELECT DISTINCT _partition_id FROM events WHERE {is_due})
         GROUP BY _partition_id HAVING 2 * countIf({is_due}) > count() AND countIf(NOT has(?, log)) = 0",
        month_of(now)
    );
    for (partition, _) in params.query(&client, &sql).bind(own).fetch_all::<(String, u8)>().await? {
        let partition = crate::store::string_literal(&partition);
        for statement in [
            format!("CREATE OR REPLACE TABLE {STAGING} AS events"),
            format!(
                "INSERT INTO {STAGING} SELECT * FROM events WHERE _partition_id = {partition} AND NOT ({is_due})"
            ),
            format!("ALTER TABLE events REPLACE PARTITION ID {partition} FROM {STAGING}"),
        ] {
            let query =
                params.query(&client, &statement).with_setting("min_insert_block_size_bytes", "33554432");
            // With nothing to keep, the staging table has no such partition.
            query.with_setting("allow_replace_partition_from_empty_source", "1").execute().await?;
        }
    }
    Ok(())
}

/// The staging table has copies of rows, which no erasure would reach. A crash may have left it.
pub(super) async fn drop_staging(remover: &Remover) -> Result<(), RemovalError> {
    Ok(remover.store.client().query(&format!("DROP TABLE IF EXISTS {STAGING} SYNC")).execute().await?)
}

fn month_of(time: Timestamp) -> String {
    time.strftime("%Y%m").to_string()
}
