//! The `actions` table: one narrow row for each event, which says whether, and in what state, that event is the
//! record of an action, and whose it is. Audit queries, the overview and the BI view select from it.
//!
//! - It is derived. A row is a function of its trace's events alone ([`fold`]), so writing it twice changes
//!   nothing, any collector may write it, and [`check`] can work it out again.
//! - A row says from when until when it was the record. So a query that is frozen at a time of receipt selects
//!   the same rows whatever arrives later.
//! - Of the rows for one leaf, the one with the highest version counts, so queries say `FINAL`. The version is
//!   the trace's weight in `trace_parts` before its events were read.

pub(crate) mod check;
mod fold;
pub(crate) mod pins;
mod read;
pub(crate) mod totals;
mod write;

use std::ops::RangeInclusive;
use std::sync::Arc;

use clickhouse::error::Result;
use reach_ledger::Format1Routers;
use reach_schemas::Timestamp;
use tokio::sync::{Mutex, OnceCell};

pub(crate) use fold::{Naming, Owners};
pub(crate) use read::TraceExtent;
pub(crate) use write::{Arrived, delete_traces};

use crate::log::Log;
use crate::store::Store;

/// The table's sorting key. ClickHouse reads a `FINAL` table in order only forwards, so the newest come first.
pub(crate) const NEWEST_FIRST: &str = "-toUnixTimestamp64Nano(listed_at), log, -leaf";

/// A SQL predicate for the rows that are an action's record now.
pub(crate) const IS_CURRENT: &str = "shown_until = 9223372036854775807";

/// A SQL predicate for the rows listed at or after this time, written so that the sorting key serves it.
pub(crate) fn listed_since(time: Timestamp) -> String {
    format!("-toUnixTimestamp64Nano(listed_at) <= {}", -nanos(time))
}

/// A SQL predicate for the rows listed at or before this time.
pub(crate) fn listed_until(time: Timestamp) -> String {
    format!("-toUnixTimestamp64Nano(listed_at) >= {}", -nanos(time))
}

/// Holds for the rows listed within these nanoseconds since 1970.
pub(crate) fn listed_within(range: &RangeInclusive<i64>) -> String {
    format!("-toUnixTimestamp64Nano(listed_at) BETWEEN {} AND {}", -range.end(), -range.start())
}

/// Nanoseconds since 1970, held within what the columns can store. No row is listed at -1.
pub(crate) fn nanos(time: Timestamp) -> i64 {
    time.as_nanosecond().clamp(-1, i64::MAX.into()) as i64
}

pub(crate) struct Actions {
    log: Arc<Log>,
    store: Arc<Store>,
    /// Held from reading events until their rows are written, so that no erasure comes between.
    writing: Mutex<()>,
    format_1: OnceCell<Format1>,
}

/// What the store holds in format 1. No more of it is written, so this is read once.
#[derive(Clone)]
struct Format1 {
    has_rows: bool,
    routers: Arc<Format1Routers>,
}

impl Actions {
    pub(crate) fn new(log: Arc<Log>, store: Arc<Store>) -> Self {
        Self { log, store, writing: Mutex::new(()), format_1: OnceCell::new() }
    }

    /// The senders of format-1 records that were routers.
    pub(crate) async fn format_1_routers(&self) -> Result<Arc<Format1Routers>> {
        Ok(self.format_1().await?.routers.clone())
    }

    async fn format_1(&self) -> Result<&Format1> {
        let read = async || {
            // The journal of an upgraded folder may hold the last of them.
            self.log.wait_stored(self.log.accepted_at_start()).await;
            let sql = "SELECT toString(sender), max(kind IN ('started', 'approval', 'admin')) FROM events
                       WHERE format = 1 GROUP BY sender";
            let senders: Vec<(String, u8)> = self.store.client().query(sql).fetch_all().await?;
            let has_rows = !senders.is_empty();
            let routers = senders.into_iter().filter(|&(_, is_router)| is_router == 1).map(|(name, _)| name);
            Ok(Format1 { has_rows, routers: Arc::new(Format1Routers(routers.collect())) })
        };
        self.format_1.get_or_try_init(read).await
    }
}
