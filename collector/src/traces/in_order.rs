//! Reads a trace of any size in order of arrival.
//!
//! ClickHouse sorts only the rows' places: to sort large rows it would hold them all in memory, even when it spills.

use std::collections::BTreeSet;
use std::sync::Arc;

use clickhouse::error::Result;
use clickhouse::query::RowCursor;
use serde::Deserialize;

use super::read::NOT_ADMIN;
use crate::store::{Row, Store, spilling};

/// A batch ends with the row that takes this much memory.
const BATCH_BYTES: usize = 24 << 20;

#[derive(clickhouse::Row, Deserialize)]
struct Place {
    log: String,
    leaf: u64,
    bytes: u64,
}

pub(super) struct RowsInOrder {
    store: Arc<Store>,
    trace_id: String,
    /// `None` after the last.
    places: Option<RowCursor<Place>>,
    /// Those that are read already, with the next one last.
    rows: Vec<Row>,
}

impl RowsInOrder {
    /// The rows of a trace that meet a condition.
    pub(super) fn of(store: &Arc<Store>, trace_id: &str, condition: &str) -> Result<Self> {
        let sql = format!(
            "SELECT log, leaf, length(payload) + length(messages) AS bytes FROM events
             WHERE trace_id = ? AND {NOT_ADMIN} AND {condition} ORDER BY received_at, log, leaf"
        );
        let places = Some(spilling(store.client().query(&sql)).bind(trace_id).fetch()?);
        Ok(Self { store: store.clone(), trace_id: trace_id.into(), places, rows: Vec::new() })
    }

    pub(super) async fn next(&mut self) -> Result<Option<Row>> {
        while self.rows.is_empty() && self.places.is_some() {
            self.read_batch().await?;
        }
        Ok(self.rows.pop())
    }

    async fn read_batch(&mut self) -> Result<()> {
        let (mut places, mut bytes) = (BTreeSet::new(), 0);
        while let Some(cursor) = self.places.as_mut().filter(|_| bytes < BATCH_BYTES) {
            let Some(place) = cursor.next().await? else {
                self.places = None;
                break;
            };
            bytes += Row::memory_for(place.bytes as usize);
            places.insert((place.log, place.leaf));
        }
        if places.is_empty() {
            return Ok(());
        }
        let wanted = places.iter().map(|(log, leaf)| (log.as_str(), *leaf, &*self.trace_id));
        self.rows = self.store.rows_at(wanted, "1").fetch_all().await?;
        // Another log may have a row with the same leaf.
        self.rows.retain(|row| places.contains(&(row.log.clone(), row.leaf)));
        Row::sort_by_trace(&mut self.rows);
        self.rows.reverse();
        Ok(())
    }
}
