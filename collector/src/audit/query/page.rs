//! One page of audit records, newest first.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use reach_http::Share;
use reach_query::ParamError;
use reach_schemas::audit::{AuditFilter, AuditPage};
use reach_schemas::{Event, Json, Timestamp};
use serde::{Deserialize, Serialize};

use super::Queries;
use super::Selection;
use super::days::Days;
use super::records::{ActionFields, Location, RecordMaker, rows_at};
use crate::actions::{self, NEWEST_FIRST};
use crate::audit::{AuditError, FilterError};
use crate::store::Row;

const DEFAULT_PAGE: u32 = 100;
const MAX_PAGE: u32 = 10_000;
/// A page ends early at this many bytes of payload.
const MAX_PAGE_BYTES: usize = 64 << 20;
/// Events are read so many at a time, so that a page of large ones ends before much more is read.
const EVENTS_PER_QUERY: usize = 256;
const DEFAULT_BLOCK_ROWS: &str = "65409";
const SMALL_BLOCK_ROWS: &str = "1024";

/// What the first page was frozen at and counted, and the last record of the page before.
#[derive(Serialize, Deserialize)]
struct Cursor(Timestamp, u64, (Timestamp, String, u64));

impl Cursor {
    fn parse(text: &str) -> Result<Self, FilterError> {
        let cursor =
            BASE64_URL_SAFE_NO_PAD.decode(text).ok().and_then(|json| serde_json::from_slice(&json).ok());
        cursor.ok_or(ParamError::Cursor.into())
    }

    fn after(last: Listed, frozen_at: Timestamp, total: u64) -> Option<String> {
        let listed_at = Timestamp::from_nanosecond(last.listed_at.into()).ok()?;
        let cursor = Self(frozen_at, total, (listed_at, last.log, last.leaf));
        Some(BASE64_URL_SAFE_NO_PAD.encode(Json::of(&cursor).get()))
    }
}

/// A selected row of `actions`.
#[derive(clickhouse::Row, Deserialize)]
struct Listed {
    listed_at: i64,
    log: String,
    leaf: u64,
    trace_id: String,
    for_user: String,
    action_status: String,
    action_code: String,
    beside: Vec<(String, u64)>,
    /// How many rows are selected, if they were counted along the way.
    total: u64,
}

pub(crate) async fn page(
    queries: &Arc<Queries>,
    filter: AuditFilter,
    share: &mut Share,
) -> Result<AuditPage, AuditError> {
    let limit = filter.limit.unwrap_or(DEFAULT_PAGE).min(MAX_PAGE) as usize;
    let (selection, known_total) = match filter.cursor.as_deref().map(Cursor::parse).transpose()? {
        Some(Cursor(frozen_at, total, (time, log, leaf))) => {
            let mut whole = Selection::frozen_at(queries, filter, frozen_at).await?;
            let last = format!("({}, {}, -{leaf})", -actions::nanos(time), whole.params.text(log));
            (
                whole.and(&format!("{} AND ({NEWEST_FIRST}) > {last}", actions::listed_until(time))),
                Some(total),
            )
        }
        None => {
            let rest = AuditFilter { since: None, until: None, tz: None, limit: None, ..filter.clone() };
            let selection = Selection::new(queries, filter).await?;
            if rest == AuditFilter::default() {
                let days = Days::of(&selection).await?;
                (selection.and(&days.newest(limit as u64 + 1)), Some(days.total()))
            } else {
                (selection, None)
            }
        }
    };
    let Newest { records, last, total } = newest(&selection, limit, known_total, share).await?;
    let next = last.and_then(|last| Cursor::after(last, selection.frozen_at, total));
    Ok(AuditPage { total, records, next, ..AuditPage::default() })
}

/// The newest records of a selection.
pub(crate) struct Newest {
    pub(crate) records: Vec<Event>,
    pub(crate) total: u64,
    /// The last of them, if more follow.
    last: Option<Listed>,
}

/// Up to `limit` records. They are counted unless their total is known.
pub(crate) async fn newest(
    selection: &Selection,
    limit: usize,
    total: Option<u64>,
    share: &mut Share,
) -> Result<Newest, AuditError> {
    // A query that must visit every selected row anyway counts them too. Any other stops at its limit.
    let visits_all = selection.is_of_few_traces() || selection.filter.conditions.is_some();
    let counted = if visits_all && total.is_none() { "count() OVER ()" } else { "toUInt64(0)" };
    let sql = format!(
        "SELECT ?fields FROM (SELECT *, {counted} AS total FROM {} ORDER BY {NEWEST_FIRST} LIMIT {})
         ORDER BY {NEWEST_FIRST}",
        selection.actions(),
        limit + 1
    );
    let page = async {
        // Each part is read a block at a time, so small blocks let the query stop soon.
        let block_rows = if visits_all || total.is_none() { DEFAULT_BLOCK_ROWS } else { SMALL_BLOCK_ROWS };
        let listed: Vec<Listed> =
            selection.query(&sql).with_setting("max_block_size", block_rows).fetch_all().await?;
        read(selection, listed, limit, share).await
    };
    let count =
        async { if total.is_none() && !visits_all { selection.count().await.map(Some) } else { Ok(total) } };
    let (page, total) = tokio::try_join!(page, count)?;
    Ok(Newest { total: total.unwrap_or(page.total), ..page })
}

/// The records of the first `limit` rows, or of as many as fit a page.
async fn read(
    selection: &Selection,
    mut listed: Vec<Listed>,
    limit: usize,
    share: &mut Share,
) -> Result<Newest, AuditError> {
    let (total, found) = (listed.first().map_or(0, |row| row.total), listed.len());
    listed.truncate(limit);
    let mut page = PageRows { by_position: BTreeMap::new(), length: listed.len(), bytes: 0 };
    for (start, chunk) in (0..).step_by(EVENTS_PER_QUERY).zip(listed.chunks(EVENTS_PER_QUERY)) {
        let locations =
            chunk.iter().map(|row| Location { log: &row.log, leaf: row.leaf, trace_id: &row.trace_id });
        // They were selected within the pins.
        let query = rows_at(&selection.queries, locations, &Default::default());
        let Some(query) = query.filter(|_| start < page.length) else { break };
        let positions: HashMap<_, usize> =
            chunk.iter().map(|row| (row.log.as_str(), row.leaf)).zip(start..).collect();
        let mut rows = query.fetch::<Row>()?;
        while let Some(row) = rows.next().await? {
            if let Some(position) = positions.get(&(row.log.as_str(), row.leaf)).copied() {
                page.add(position, row);
                share
                    .grow_to(page.by_position.len() * Row::memory_for(0) + Row::memory_for(page.bytes))
                    .await?;
            }
        }
    }
    listed.truncate(page.length);
    // An event may have expired just now.
    let with_fields = |(position, row)| {
        let Listed { for_user, action_status, action_code, beside, .. } = listed.get::<usize>(position)?;
        let (user, status, code) = (for_user.clone(), action_status.clone(), action_code.clone());
        Some((row, ActionFields { user, status, code, beside: beside.clone() }))
    };
    let rows = page.by_position.into_iter().filter_map(with_fields).collect();
    let records = RecordMaker::new(selection).records(rows).await?;
    Ok(Newest { records, total, last: listed.pop().filter(|_| page.length < found) })
}

/// The rows of a page, which come in any order. It ends with the first that takes it to [`MAX_PAGE_BYTES`].
struct PageRows {
    by_position: BTreeMap<usize, Row>,
    length: usize,
    bytes: usize,
}

impl PageRows {
    fn add(&mut self, position: usize, row: Row) {
        if position >= self.length {
            return;
        }
        self.bytes += row.sent_bytes();
        self.by_position.insert(position, row);
        while self.bytes >= MAX_PAGE_BYTES
            && let Some(last) = self.by_position.last_entry()
        {
            self.length = last.key() + 1;
            if self.bytes - last.get().sent_bytes() < MAX_PAGE_BYTES {
                break;
            }
            self.bytes -= last.remove().sent_bytes();
        }
    }
}
