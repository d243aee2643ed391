//! Reads the rows that the index points at.

use reach_ledger::{PartialList, Record};
use reach_schemas::Event;
use roaring::RoaringTreemap;

use super::layout::RowId;
use super::{Search, SearchError};
use crate::store::{LEAVES_PER_BLOCK, Row, leaf_is_in};
use crate::traces::IDS_PER_QUERY;

/// Rows are handed to the work in batches of about this size.
const BATCH_BYTES: usize = 256 << 10;
/// Less than this costs less to work on than to hand to another thread.
const INLINE_BYTES: usize = 32 << 10;
/// Enough for a list of a whole block's leaves.
const MAX_QUERY_BYTES: &str = "8388608";

/// Which rows to read.
pub(super) enum Wanted {
    /// With their trace ids, by which ClickHouse finds each at once.
    Few(Vec<(RowId, String)>),
    /// ClickHouse looks through each block that holds any.
    Many(RoaringTreemap),
}

impl Wanted {
    /// How many leaves of a log must be stored before its wanted rows can be read.
    pub(super) fn end_in(&self, log: usize) -> u64 {
        let of_log = RowId::new(log, 0)..RowId::new(log + 1, 0);
        let last = match self {
            Self::Few(rows) => rows.iter().map(|&(row_id, _)| row_id).filter(|it| of_log.contains(it)).max(),
            Self::Many(all) => {
                all.rank(of_log.end.0 - 1).checked_sub(1).and_then(|it| all.select(it)).map(RowId)
            }
        };
        last.filter(|it| of_log.contains(it)).map_or(0, |last| last.leaf() + 1)
    }
}

/// What is searched of a record. `None` if all of that was erased or has expired.
pub(super) fn searchable(mut record: Record) -> Option<Event> {
    // The index can only drop whole events, and an approver is erased while the rest of the event stays.
    record.approver.clear();
    // A message is found in the turn that brought it, for as long as any turn shows it.
    let has_messages = record.messages.as_ref().is_some_and(|messages| !messages.text.is_empty());
    (!record.payload.is_empty() || has_messages).then(|| brought_by(record))
}

/// The event with only those messages that are new in it.
pub(super) fn brought_by(record: Record) -> Event {
    record.into_event_with(&Default::default(), PartialList::Silent)
}

/// Passes each wanted row that is stored to `work`, off the async runtime, and gives its `state` back.
pub(super) async fn fold<S: Send + 'static>(
    search: &Search,
    wanted: &Wanted,
    mut state: S,
    work: fn(&mut S, RowId, Row),
) -> Result<S, SearchError> {
    for query in queries(search, wanted) {
        let (mut rows, mut batch, mut bytes) = (query.fetch::<Row>()?, Vec::new(), 0);
        let mut has_ended = false;
        while !has_ended {
            let row = rows.next().await?;
            has_ended = row.is_none();
            bytes += row.as_ref().map_or(0, Row::stored_bytes);
            batch.extend(row.and_then(|row| Some((RowId::new(search.position(&row.log)?, row.leaf), row))));
            if has_ended || bytes >= BATCH_BYTES {
                let (batch, bytes) = (std::mem::take(&mut batch), std::mem::take(&mut bytes));
                let work_on_batch = move || {
                    batch.into_iter().for_each(|(row_id, row)| work(&mut state, row_id, row));
                    state
                };
                state = if bytes <= INLINE_BYTES {
                    work_on_batch()
                } else {
                    crate::blocking(work_on_batch).await
                };
            }
        }
    }
    Ok(state)
}

fn queries<'a>(
    search: &'a Search,
    wanted: &'a Wanted,
) -> Box<dyn Iterator<Item = clickhouse::query::Query> + Send + 'a> {
    match wanted {
        Wanted::Few(rows) => Box::new(rows.chunks(IDS_PER_QUERY).map(|rows| {
            let places = rows.iter().map(|(id, trace)| (search.log_of(*id), id.leaf(), trace.as_str()));
            search.store.rows_at(places, "1")
        })),
        Wanted::Many(all) => {
            let mut row_ids = all.iter().peekable();
            Box::new(std::iter::from_fn(move || {
                let first = RowId(*row_ids.peek()?);
                let block = first.0 / LEAVES_PER_BLOCK;
                let in_block = std::iter::from_fn(|| row_ids.next_if(|id| id / LEAVES_PER_BLOCK == block));
                let leaves = leaf_is_in(&in_block.map(|id| RowId(id).leaf()).collect());
                let sql = format!(
                    "SELECT ?fields FROM events WHERE log = ? AND intDiv(leaf, {LEAVES_PER_BLOCK}) = ? AND {leaves}"
                );
                let query = search.store.client().query(&sql).with_setting("max_query_size", MAX_QUERY_BYTES);
                Some(query.bind(search.log_of(first)).bind(first.leaf() / LEAVES_PER_BLOCK))
            }))
        }
    }
}
