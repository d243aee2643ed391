//! One collector's answer to a search, from its own index.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering;
use std::time::Duration;

use reach_ledger::Record;
use reach_query::search::{Expression, Tag, snippet};
use reach_schemas::Timestamp;
use reach_schemas::keys::Pins;
use reach_schemas::traces::Hit;
use serde::{Deserialize, Serialize};
use tantivy::Searcher;
use tantivy::query::Query;

use super::Search;
use super::SearchError;
use super::collect::{self, HitFilter, Matches};
use super::compile::{self, OwnerTraces};
use super::layout::RowId;
use super::phrases::CheckedRows;
use super::rows::{self, Wanted, searchable};
use crate::actions::pins;
use crate::store::Row;
use crate::traces::{wait_for_own_summaries, wait_while_idle};

pub(super) const PEER_LEAVES: &str = "/api/peer/search/leaves";

const MAX_QUERY_BYTES: usize = 16 << 10;
/// How many traces the `user:` and `session:` fields of one query may stand for.
const MAX_INHERITED_TRACES: usize = 1_000_000;
/// How long a hit that is indexed may take to be readable in ClickHouse.
const STORE_TIMEOUT: Duration = Duration::from_secs(10);
const INDEX_TIMEOUT: Duration = Duration::from_secs(30);

/// Orders the hits of all collectors: the time in microseconds, the log and the leaf.
pub(super) type Position = (i64, String, u64);

#[derive(Serialize, Deserialize)]
pub(super) struct PageRequest {
    pub(super) words: String,
    pub(super) times: RangeInclusive<i64>,
    pub(super) below: Option<Position>,
    pub(super) limit: usize,
    pub(super) pins: Pins,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Page {
    /// The log of the collector that answered.
    pub(super) log: String,
    pub(super) total: u64,
    pub(super) behind: u64,
    pub(super) hits: Vec<(Position, Hit)>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct LeavesRequest {
    pub(super) words: String,
    pub(super) limit: usize,
}

/// The leaves of each log; `None` if there are too many.
pub(super) type Leaves = Option<Vec<(String, Vec<u64>)>>;

pub(super) async fn page(search: &Search, request: &PageRequest) -> Result<Page, SearchError> {
    let expression = parse(&request.words)?;
    let (unsummarised, unindexed) =
        tokio::join!(wait_for_own_summaries(&search.traces), wait_for_index(search));
    let resent = row_ids(search, "resends WHERE log = ?").await?;
    let (visible, behind) = match request.pins.is_empty() {
        true => (None, unindexed),
        false => {
            let within_pins = format!("actions FINAL WHERE log = ? AND {}", pins::within(&request.pins));
            (Some(row_ids(search, &within_pins).await?), unindexed.max(unsummarised))
        }
    };
    let logs = &search.logs;
    let below = request.below.as_ref().map(|(time, log, leaf)| match logs.binary_search(log) {
        Ok(own) => (*time, RowId::new(own, *leaf)),
        Err(next) => (*time, RowId::new(next, 0)),
    });
    let (times, limit) = (request.times.clone(), request.limit);
    let matches = run(search, &expression, request.times.clone(), move |splits, query| {
        collect::newest(
            splits,
            query,
            &HitFilter { times, resent: &resent, visible: visible.as_deref(), below, limit },
        )
    });
    let Matches { total, newest } = matches.await?;
    Ok(Page { log: search.log.id().into(), total, behind, hits: hits(search, expression, newest).await? })
}

pub(super) async fn leaves(search: &Search, request: &LeavesRequest) -> Result<Leaves, SearchError> {
    let limit = request.limit;
    // An audit or an erasure must not miss what was acknowledged before it, however busy ingest is.
    let late = |_| SearchError::IndexBehind;
    tokio::time::timeout(INDEX_TIMEOUT, indexed(search, search.log.accepted())).await.map_err(late)?;
    let expression = parse(&request.words)?;
    let every = move |splits: &[Searcher], query: &dyn Query| collect::every(splits, query, limit);
    let row_ids = run(search, &expression, i64::MIN..=i64::MAX, every).await?;
    let of_one_log = |row_ids: &[RowId]| {
        let log = search.log_of(*row_ids.first()?);
        Some((log.into(), row_ids.iter().map(|row_id| row_id.leaf()).collect()))
    };
    Ok(row_ids.map(|row_ids| row_ids.chunk_by(|a, b| a.log() == b.log()).filter_map(of_one_log).collect()))
}

/// Every leaf of every collector that matches, in order and by log, with resends and admin events.
/// It fails rather than leave any out.
pub(crate) async fn matching_leaves(
    search: &Search,
    words: &str,
    limit: usize,
) -> Result<Vec<(String, Vec<u64>)>, SearchError> {
    let request = LeavesRequest { words: words.into(), limit };
    let (own, others) = tokio::join!(leaves(search, &request), search.peers.ask(PEER_LEAVES, &request));
    let too_many = || SearchError::TooManyMatches { limit };
    let mut by_log: BTreeMap<_, _> = own?.ok_or_else(too_many)?.into_iter().collect();
    for (peer, answer) in others {
        let leaves: Leaves = answer.map_err(|cause| SearchError::Peer { peer, cause })?;
        by_log.extend(leaves.ok_or_else(too_many)?);
    }
    if by_log.values().map(Vec::len).sum::<usize>() > limit {
        return Err(too_many());
    }
    Ok(by_log.into_iter().collect())
}

/// Returns how many acknowledged events the index still lacks. Search shows no admin events, so it waits for none.
async fn wait_for_index(search: &Search) -> u64 {
    let accepted = search.log.accepted();
    let needed = search.log.end_of_traces().min(accepted);
    wait_while_idle(&search.traces, accepted, indexed(search, needed)).await;
    needed.saturating_sub(*search.log.indexed().borrow())
}

async fn indexed(search: &Search, leaves: u64) {
    drop(search.log.indexed().wait_for(|&count| count >= leaves).await);
}

fn parse(words: &str) -> Result<Expression, SearchError> {
    if words.len() > MAX_QUERY_BYTES {
        return Err(SearchError::QueryTooLong { length: words.len(), limit: MAX_QUERY_BYTES });
    }
    Ok(Expression::parse(words))
}

/// Collects the matches from the splits that may have events at these `times`.
async fn run<T: Send + 'static>(
    search: &Search,
    expression: &Expression,
    times: RangeInclusive<i64>,
    collect: impl FnOnce(&[Searcher], &dyn Query) -> tantivy::Result<T> + Send + 'static,
) -> Result<T, SearchError> {
    let (catalog, inherited) = (search.catalog().await?, inherited(search, expression).await?);
    let needed = Vec::from_iter(catalog.values().filter(|split| split.may_hold(&times)).cloned());
    let open = move || needed.iter().map(|split| split.searcher()).collect::<tantivy::Result<Vec<_>>>();
    let mut checked = search.recent.recall(expression);
    if !checked.has_phrases() {
        let query = compile::matches(expression, &inherited, &checked);
        return read_index(search, move || collect(&open()?, &*query)).await;
    }

    let (in_doubt, known) = (compile::in_doubt(expression, &inherited), checked.clone());
    let (splits, unchecked) = read_index(search, move || {
        let splits = open()?;
        let is_unchecked = |(time, row_id)| times.contains(&time) && !known.contains(row_id);
        collect::rows(&splits, &*in_doubt, is_unchecked).map(|unchecked| (splits, unchecked))
    })
    .await?;
    wait_until_stored(search, &unchecked).await.ok_or(SearchError::IndexBehind)?;
    let check = |checked: &mut CheckedRows, row_id, row| {
        checked.check(row_id, Record::try_from(row).ok().and_then(searchable).as_ref());
    };
    checked = rows::fold(search, &unchecked, checked, check).await?;
    let query = compile::matches(expression, &inherited, &checked);
    search.recent.keep(checked);
    read_index(search, move || collect(&splits, &*query)).await
}

/// `None` if ClickHouse does not get the rows in time.
async fn wait_until_stored(search: &Search, wanted: &Wanted) -> Option<()> {
    let end = wanted.end_in(search.position(search.log.id())?);
    tokio::time::timeout(STORE_TIMEOUT, search.log.wait_stored(end)).await.ok()
}

async fn read_index<T: Send + 'static>(
    search: &Search,
    read: impl FnOnce() -> tantivy::Result<T> + Send + 'static,
) -> Result<T, SearchError> {
    // tantivy trusts its files, and can panic on damaged ones.
    let cause = match tokio::task::spawn_blocking(read).await {
        Ok(Ok(found)) => return Ok(found),
        Ok(Err(error)) => error.to_string(),
        Err(panic) => panic.to_string(),
    };
    tracing::error!("a search failed: {cause}");
    search.is_suspect.store(true, Ordering::Relaxed);
    Err(SearchError::IndexUnreadable)
}

async fn inherited(search: &Search, expression: &Expression) -> Result<Vec<OwnerTraces>, SearchError> {
    let mut fields = Vec::new();
    expression.visit(true, &mut |part, _| match part {
        Expression::Field(Tag::User, value) => fields.push((Tag::User, "user_id", value)),
        Expression::Field(Tag::Session, value) => fields.push((Tag::Session, "session_id", value)),
        _ => {}
    });
    let (mut inherited, mut room) = (Vec::new(), MAX_INHERITED_TRACES);
    for (tag, column, value) in fields {
        let (test, wanted) = match value.strip_suffix('*') {
            Some(start) => (format!("{column} != '' AND startsWith({column}, ?)"), start),
            None => (format!("{column} = ?"), value.as_str()),
        };
        let sql = format!("SELECT DISTINCT trace_id, 0 FROM events WHERE {test} LIMIT ?");
        let traces: Vec<(String, u8)> =
            search.store.client().query(&sql).bind(wanted).bind(room + 1).fetch_all().await?;
        room = room
            .checked_sub(traces.len())
            .ok_or(SearchError::TooManyTraces { limit: MAX_INHERITED_TRACES, column })?;
        inherited.push(OwnerTraces {
            tag,
            value: value.clone(),
            traces: traces.into_iter().map(|(id, _)| id).collect(),
        });
    }
    Ok(inherited)
}

/// The row ids of some rows, in order. `rows` follows `FROM`, and takes the log as its parameter.
async fn row_ids(search: &Search, rows: &str) -> Result<Vec<RowId>, SearchError> {
    let (mut row_ids, sql) = (Vec::new(), format!("SELECT leaf FROM {rows} ORDER BY leaf"));
    for (position, log) in search.logs.iter().enumerate() {
        let query = search.store.client_for_few_rows().query(&sql).bind(log);
        row_ids.extend(query.fetch_all::<u64>().await?.into_iter().map(|leaf| RowId::new(position, leaf)));
    }
    Ok(row_ids)
}

/// Reads the matches' rows for their snippets.
async fn hits(
    search: &Search,
    expression: Expression,
    matches: Vec<(collect::Rank, String)>,
) -> Result<Vec<(Position, Hit)>, SearchError> {
    let bare = |((time, row_id), trace_id): &(collect::Rank, String)| {
        let hit = Hit {
            trace_id: trace_id.clone(),
            time: Timestamp::from_microsecond(*time).ok(),
            ..Hit::default()
        };
        (*row_id, (*time, hit))
    };
    let hits: HashMap<RowId, (i64, Hit)> = matches.iter().map(bare).collect();
    let wanted = Wanted::Few(matches.into_iter().map(|((_, row_id), trace_id)| (row_id, trace_id)).collect());
    // Hits without snippets are worth more than none.
    let _ = wait_until_stored(search, &wanted).await;
    let (hits, _) = rows::fold(search, &wanted, (hits, expression), |(hits, expression), row_id, row| {
        if let Some((_, hit)) = hits.get_mut(&row_id) {
            *hit = filled(std::mem::take(hit), row, expression);
        }
    })
    .await?;
    let placed = |(row_id, (time, hit))| ((time, search.log_of(row_id).into(), RowId::leaf(row_id)), hit);
    Ok(hits.into_iter().map(placed).collect())
}

fn filled(hit: Hit, row: Row, expression: &Expression) -> Hit {
    let event = match Record::try_from(row).map(rows::brought_by) {
        Ok(event) => event,
        Err(bad_row) => return Hit { snippet: bad_row.to_string(), ..hit },
    };
    let (snippet, highlights) = snippet(&event, expression);
    let (time, dated_ahead) = (event.listed_at(), event.receipt.is_some_and(|receipt| receipt.dated_ahead));
    let event_id = event.event_id.unwrap_or_default();
    Hit { trace_id: hit.trace_id, event_id, tool: event.tool, time, dated_ahead, snippet, highlights }
}
