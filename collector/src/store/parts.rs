//! A merge or a mutation writes new parts, and ClickHouse deletes the ones they replace a few seconds later.

use std::time::Duration;

use clickhouse::error::Result;

use super::Store;

const POLL_PERIOD: Duration = Duration::from_millis(200);

impl Store {
    /// Returns when the parts of these tables that have been replaced by now, and have at least `min_bytes`, are
    /// gone from the disk.
    pub(crate) async fn wait_for_replaced_parts(&self, tables: &[&str], min_bytes: u64) -> Result<()> {
        let tables: Vec<_> = tables.iter().map(|table| self.local(table)).collect();
        for node in self.nodes() {
            let replaced = || {
                let sql =
                    "SELECT concat(table, '/', name) FROM system.parts WHERE database = currentDatabase()
                           AND table IN ? AND _state != 'Active' AND bytes_on_disk >= ?";
                node.query(sql).bind(&tables).bind(min_bytes).fetch_all::<String>()
            };
            let mut lingering = replaced().await?;
            while !lingering.is_empty() {
                tokio::time::sleep(POLL_PERIOD).await;
                let still_there = replaced().await?;
                lingering.retain(|part| still_there.contains(part));
            }
        }
        Ok(())
    }
}
