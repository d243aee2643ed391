//! Selected rows as audit records: events that also say their effect, their user and their policy's text.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use clickhouse::query::RowCursor;
use reach_keys::ApiError;
use reach_schemas::audit::{AuditFilter, AuditPage, POLICY_TEXT_FIELD};
use reach_schemas::decision::{PolicySetRecord, PolicyTexts};
use reach_schemas::{Code, Event, EventKind, Json, Status, Timestamp};
use serde::{Deserialize, Serialize};

use super::Selection;
use super::selection::NEWEST_FIRST;
use crate::Collector;
use crate::audit::sql::{self, Params};
use crate::error::query_failed;
use crate::store::Row;

const DEFAULT_PAGE: u32 = 100;
const MAX_PAGE: u32 = 10_000;
/// A page ends early at this many bytes of payload.
const MAX_PAGE_BYTES: usize = 64 << 20;
const BATCH_BYTES: usize = 8 << 20;
const BATCH_ROWS: usize = 8192;
/// So many trace ids fit in one parameter, even if every byte needs escaping.
const IDS_PER_QUERY: usize = 128;
const MAX_CACHED_POLICY_SETS: usize = 64;

/// What the first page was frozen at and counted, and the last record of the page before.
#[derive(Serialize, Deserialize)]
struct Cursor(Timestamp, u64, (Timestamp, String, u64));

impl Cursor {
    fn parse(text: &str) -> Result<Self, ApiError> {
        let cursor =
            BASE64_URL_SAFE_NO_PAD.decode(text).ok().and_then(|json| serde_json::from_slice(&json).ok());
        cursor.ok_or_else(crate::traces::bad_cursor)
    }

    fn after(event: &Event, frozen_at: Timestamp, total: u64) -> Option<String> {
        let receipt = event.receipt.clone()?;
        let cursor =
            Self(frozen_at, total, (event.time.unwrap_or(receipt.received_at), receipt.log, receipt.leaf));
        Some(BASE64_URL_SAFE_NO_PAD.encode(Json::of(&cursor).get()))
    }
}

/// One page, newest first.
pub(crate) async fn page(collector: &Arc<Collector>, filter: AuditFilter) -> Result<AuditPage, ApiError> {
    let limit = filter.limit.unwrap_or(DEFAULT_PAGE).min(MAX_PAGE) as usize;
    let (selection, known_total) = match filter.cursor.as_deref().map(Cursor::parse).transpose()? {
        Some(Cursor(frozen_at, total, (time, log, leaf))) => {
            let mut whole = Selection::frozen_at(collector, filter, frozen_at).await?;
            let (time, log) = (sql::instant(time), whole.params.text(log));
            let is_older =
                format!("time <= {time} AND (time, toString(log), leaf) < ({time}, {log}, {leaf})");
            (whole.and_envelope(is_older), Some(total))
        }
        None => (Selection::new(collector, filter).await?, None),
    };
    let (counted, narrower) = selection.count_and_narrow(limit + 1).await?.unzip();
    let (records, has_more) = newest(narrower.as_ref().unwrap_or(&selection), limit).await?;
    let total = match known_total.or(counted) {
        Some(total) => total,
        None if has_more => selection.count().await?,
        None => records.len() as u64,
    };
    let next =
        records.last().filter(|_| has_more).and_then(|last| Cursor::after(last, selection.frozen_at, total));
    Ok(AuditPage { total, records, next, ..AuditPage::default() })
}

/// Up to `limit` records, newest first, and whether there are more.
pub(crate) async fn newest(selection: &Selection, limit: usize) -> Result<(Vec<Event>, bool), ApiError> {
    if let Some(stretch) = selection.newest_stretch(limit).await?
        && let full_page @ (_, true) = newest_of_all(&stretch, limit).await?
    {
        return Ok(full_page);
    }
    newest_of_all(selection, limit).await
}

async fn newest_of_all(selection: &Selection, limit: usize) -> Result<(Vec<Event>, bool), ApiError> {
    let mut records = Records::ordered(selection, &format!("{NEWEST_FIRST} LIMIT {}", limit + 1))?;
    let events = records.take(limit, MAX_PAGE_BYTES).await?;
    Ok((events, records.rows.next().await.map_err(query_failed)?.is_some()))
}

/// A stream of records.
pub(crate) struct Records<'a> {
    selection: &'a Selection,
    rows: RowCursor<Row>,
    policy_sets: HashMap<String, PolicyTexts>,
}

impl<'a> Records<'a> {
    pub(crate) fn oldest_first(selection: &'a Selection) -> Result<Self, ApiError> {
        Self::ordered(selection, "time, log, leaf")
    }

    fn ordered(selection: &'a Selection, order: &str) -> Result<Self, ApiError> {
        let sql = format!("SELECT ?fields FROM events WHERE {} ORDER BY {order}", selection.predicate());
        Ok(Self {
            selection,
            rows: selection.query(&sql).fetch().map_err(query_failed)?,
            policy_sets: HashMap::new(),
        })
    }

    /// The next records; none at the end.
    pub(crate) async fn next_batch(&mut self) -> Result<Vec<Event>, ApiError> {
        self.take(BATCH_ROWS, BATCH_BYTES).await
    }

    async fn take(&mut self, max_rows: usize, max_bytes: usize) -> Result<Vec<Event>, ApiError> {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while rows.len() < max_rows
            && bytes < max_bytes
            && let Some(row) = self.rows.next().await.map_err(query_failed)?
        {
            bytes += row.payload.len();
            rows.push(row);
        }
        fill_in_users(self.selection, &mut rows).await?;
        let is_by_action = self.selection.is_by_action();
        let read = move || rows.into_iter().map(|row| read(row, is_by_action)).collect::<Result<Vec<_>, _>>();
        let mut events = Vec::new();
        for (mut event, policy_set) in self.selection.collector.compute(read).await? {
            if let (Some(hash), Some(policy)) = (policy_set, &event.reach_policy)
                && let Some(text) = self.policy_set(hash).await?.get(policy)
            {
                event.extra.insert(POLICY_TEXT_FIELD.into(), Json::of(text));
            }
            events.push(event);
        }
        Ok(events)
    }

    async fn policy_set(&mut self, hash: String) -> Result<&PolicyTexts, ApiError> {
        if !self.policy_sets.contains_key(&hash) {
            let mut params = Params::default();
            let is_its_trace = format!("trace_id = {}", params.text(PolicySetRecord::trace_id(&hash)));
            let set = recorded_policy_set(&self.selection.collector, &params, &is_its_trace, "ASC").await?;
            if self.policy_sets.len() == MAX_CACHED_POLICY_SETS {
                self.policy_sets.clear();
            }
            self.policy_sets.insert(hash.clone(), set.unwrap_or_default().policies);
        }
        Ok(self.policy_sets.entry(hash).or_default())
    }
}

/// Gives a row that names no user the user of its trace.
async fn fill_in_users(selection: &Selection, rows: &mut [Row]) -> Result<(), ApiError> {
    let names_none = |row: &Row| row.user_id.is_empty() && row.identity_seal.len() == 16;
    let traces: BTreeSet<_> =
        rows.iter().filter(|row| names_none(row)).map(|row| row.trace_id.clone()).collect();
    let mut owners = HashMap::new();
    if let Some(user) = &selection.filter.user {
        owners.extend(traces.into_iter().map(|trace| (trace, user.clone())));
    } else if !traces.is_empty() {
        let mut params = Params::default();
        let traces = Vec::from_iter(traces);
        let is_wanted =
            sql::any_of(traces.chunks(IDS_PER_QUERY).map(|ids| format!("trace_id IN {}", params.list(ids))));
        let sql = format!(
            "SELECT trace_id, min(user_id), 0 FROM events WHERE {is_wanted} AND user_id != '' GROUP BY trace_id"
        );
        let found = params.query(&selection.collector.store.client(), &sql);
        let found = found.fetch_all::<(String, String, u8)>().await.map_err(query_failed)?;
        owners.extend(found.into_iter().map(|(trace, user, _)| (trace, user)));
    }
    for row in rows.iter_mut().filter(|row| names_none(row)) {
        row.user_id = owners.get(&row.trace_id).cloned().unwrap_or_default();
    }
    Ok(())
}

/// The first policy set that meets `condition`, in this `order` of receipt.
pub(crate) async fn recorded_policy_set(
    collector: &Collector,
    params: &Params,
    condition: &str,
    order: &str,
) -> Result<Option<PolicySetRecord>, ApiError> {
    let sql = format!(
        "SELECT ?fields FROM events WHERE kind = 'admin' AND tool = '{}' AND {condition}
         ORDER BY received_at {order}, leaf {order} LIMIT 1",
        PolicySetRecord::TOOL
    );
    let row =
        params.query(&collector.store.client(), &sql).fetch_all::<Row>().await.map_err(query_failed)?.pop();
    Ok(row.and_then(|row| PolicySetRecord::from_event(&row.into_event().ok()?)))
}

/// The record, and the hash of the policy set that decided it.
fn read(row: Row, is_by_action: bool) -> Result<(Event, Option<String>), ApiError> {
    #[derive(Deserialize)]
    struct Cited {
        policy_set: Option<String>,
    }
    let record = reach_ledger::Record::try_from(row)?;
    let (effect, status, policy) = (record.effect, record.status, record.policy.clone());
    let mut event = record.into_event();
    event.status = Some(status);
    event.reach_policy = Some(policy).filter(|policy| !policy.is_empty());
    if is_by_action && event.kind == EventKind::Started {
        (event.status, event.code) = (Some(Status::Error), Some(Code::OutcomeUnknown.to_string()));
    }
    // These fields speak for the collector, whatever a sender put under their names.
    event.extra.retain(|name, _| name != POLICY_TEXT_FIELD && name != "receipt");
    event.extra.insert("effect".into(), Json::of(&effect));
    let cited = event.decision.as_ref().and_then(|decision| decision.json.decode::<Cited>().ok()?.policy_set);
    Ok((event, cited.filter(|hash| hash.len() <= reach_schemas::limits::MAX_TRACE_ID_BYTES)))
}
