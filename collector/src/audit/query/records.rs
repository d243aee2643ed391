//! Selected rows as audit records: events that also say their effect, their user, their action's state, their
//! policy's text, and what other senders claim.

use std::collections::HashMap;

use clickhouse::query::{Query, RowCursor};
use reach_ledger::{Format1Routers, Record};
use reach_schemas::audit::{CLAIMED_APPROVAL_FIELD, CLAIMS_FIELD, POLICY_TEXT_FIELD};
use reach_schemas::decision::{PolicySetRecord, PolicyTexts};
use reach_schemas::keys::Pins;
use reach_schemas::{Event, Json, Status};
use serde::Deserialize;

use super::Queries;
use super::Selection;
use crate::actions::pins;
use crate::audit::AuditError;
use crate::audit::sql::Params;
use crate::store::Row;
use crate::store::threads::Threads;

const BATCH_BYTES: usize = 8 << 20;
const BATCH_ROWS: usize = 8192;
const MAX_CACHED_POLICY_SETS: usize = 64;

/// The fields of a record that speak for the collector, whatever a sender put under their names.
const COLLECTORS_FIELDS: [&str; 4] = [POLICY_TEXT_FIELD, CLAIMS_FIELD, CLAIMED_APPROVAL_FIELD, "receipt"];

/// What `actions` adds to an event.
pub(super) struct ActionFields {
    pub(super) user: String,
    pub(super) status: String,
    pub(super) code: String,
    /// The log and leaf of the router's event that holds its approval, and of other senders' claims.
    pub(super) beside: Vec<(String, u64)>,
}

/// Where an event is.
pub(super) struct Location<'a> {
    pub(super) log: &'a str,
    pub(super) leaf: u64,
    pub(super) trace_id: &'a str,
}

/// The rows of `events` at these locations and within the pins, in any order. `None` if there are no locations.
pub(super) fn rows_at<'a>(
    queries: &Queries,
    locations: impl Iterator<Item = Location<'a>>,
    pins: &Pins,
) -> Option<Query> {
    let mut places = locations.map(|Location { log, leaf, trace_id }| (log, leaf, trace_id)).peekable();
    places.peek()?;
    Some(queries.store.rows_at(places, &pins::events_within(pins, "leaf IN leaves")))
}

/// A stream of records.
pub(crate) struct Records<'a> {
    maker: RecordMaker<'a>,
    /// Each row comes with the fields of [`ActionFields`], the last as JSON.
    rows: RowCursor<(Row, String, String, String, String)>,
}

impl<'a> Records<'a> {
    pub(crate) fn oldest_first(selection: &'a Selection) -> Result<Self, AuditError> {
        let sql = format!(
            "SELECT ?fields, for_user, toString(action_status), toString(action_code), toJSONString(beside)
             FROM {} ORDER BY listed_at, log, leaf",
            selection.events()
        );
        // The client cannot check a row that has further columns after it.
        let client = selection.queries.store.client_for_actions().with_validation(false);
        let query = selection
            .params
            .query(&client, &sql)
            .with_setting("output_format_json_quote_64bit_integers", "0");
        Ok(Self { maker: RecordMaker::new(selection), rows: query.fetch()? })
    }

    /// The next records; none at the end.
    pub(crate) async fn next_batch(&mut self) -> Result<Vec<Event>, AuditError> {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while rows.len() < BATCH_ROWS
            && bytes < BATCH_BYTES
            && let Some((row, user, status, code, beside)) = self.rows.next().await?
        {
            bytes += row.sent_bytes();
            let beside = serde_json::from_str(&beside).map_err(AuditError::BadColumn)?;
            rows.push((row, ActionFields { user, status, code, beside }));
        }
        self.maker.records(rows).await
    }
}

/// Turns the rows of one selection into records.
pub(super) struct RecordMaker<'a> {
    selection: &'a Selection,
    policy_sets: HashMap<String, PolicyTexts>,
}

impl<'a> RecordMaker<'a> {
    pub(super) fn new(selection: &'a Selection) -> Self {
        Self { selection, policy_sets: HashMap::new() }
    }

    pub(super) async fn records(&mut self, rows: Vec<(Row, ActionFields)>) -> Result<Vec<Event>, AuditError> {
        let Selection { queries, filter, frozen_at, .. } = self.selection;
        let is_by_action = self.selection.is_by_action();
        let locations = rows.iter().filter(|_| is_by_action).flat_map(|(row, action_fields)| {
            action_fields.beside.iter().map(|(log, leaf)| Location {
                log,
                leaf: *leaf,
                trace_id: &row.trace_id,
            })
        });
        let mut others = match rows_at(queries, Vec::from_iter(locations).into_iter(), &filter.pinned_to) {
            Some(query) => query.fetch_all::<Row>().await?,
            None => Vec::new(),
        };
        others.retain(|row| row.received_at <= crate::actions::nanos(*frozen_at));
        let others: HashMap<_, _> =
            others.into_iter().map(|row| ((row.log.clone(), row.leaf), row)).collect();
        let routers = queries.actions.format_1_routers().await?;
        let threads =
            Threads::of(&queries.store.client(), Vec::from_iter(rows.iter().map(|(row, _)| row))).await?;
        let read = move || {
            let record = |(row, action_fields): (Row, ActionFields)| {
                let beside = action_fields.beside.iter().filter_map(|location| others.get(location));
                let beside: Result<_, _> = beside.map(|row| event_of(row.clone(), &routers)).collect();
                let mut record = event_of(threads.complete(row), &routers)?;
                record.user_id = Some(action_fields.user.clone()).filter(|user| !user.is_empty());
                if is_by_action {
                    show_state(&mut record, action_fields, beside?);
                }
                Ok((cited_policy_set(&record), record))
            };
            rows.into_iter().map(record).collect::<Result<Vec<_>, AuditError>>()
        };
        let mut records = Vec::new();
        for (policy_set, mut record) in queries.cpu.run(read).await? {
            if let (Some(hash), Some(policy)) = (policy_set, &record.reach_policy)
                && let Some(text) = self.policy_set(hash).await?.get(policy)
            {
                record.extra.insert(POLICY_TEXT_FIELD.into(), Json::of(text));
            }
            records.push(record);
        }
        Ok(records)
    }

    async fn policy_set(&mut self, hash: String) -> Result<&PolicyTexts, AuditError> {
        if !self.policy_sets.contains_key(&hash) {
            let mut params = Params::default();
            let is_its_trace = format!("trace_id = {}", params.text(PolicySetRecord::trace_id(&hash)));
            let set = recorded_policy_set(&self.selection.queries, &params, &is_its_trace, "ASC").await?;
            if self.policy_sets.len() == MAX_CACHED_POLICY_SETS {
                self.policy_sets.clear();
            }
            self.policy_sets.insert(hash.clone(), set.unwrap_or_default().policies);
        }
        Ok(self.policy_sets.entry(hash).or_default())
    }
}

/// The first policy set that meets `condition`, in this `order` of receipt.
pub(crate) async fn recorded_policy_set(
    queries: &Queries,
    params: &Params,
    condition: &str,
    order: &str,
) -> Result<Option<PolicySetRecord>, AuditError> {
    let sql = format!(
        "SELECT ?fields FROM events WHERE kind = 'admin' AND tool = '{}' AND {condition}
         ORDER BY received_at {order}, leaf {order} LIMIT 1",
        PolicySetRecord::TOOL
    );
    let row = params.query(&queries.store.client(), &sql).fetch_all::<Row>().await?.pop();
    Ok(row.and_then(|row| PolicySetRecord::from_event(&row.into_event().ok()?)))
}

/// An event, with what its envelope says of it.
fn event_of(row: Row, routers: &Format1Routers) -> Result<Event, AuditError> {
    let record = Record::try_from(row)?;
    let (effect, status, policy) = (record.effect, record.status, record.policy.clone());
    let mut event = record.into_event_among(routers);
    event.status = Some(status);
    event.reach_policy = Some(policy).filter(|policy| !policy.is_empty());
    event.extra.retain(|name, _| !COLLECTORS_FIELDS.contains(&name.as_str()));
    event.extra.insert("effect".into(), Json::of(&effect));
    event.set_claimed_approval_apart();
    Ok(event)
}

/// Makes an event its action's record.
fn show_state(record: &mut Event, ActionFields { status, code, .. }: ActionFields, beside: Vec<Event>) {
    record.status = Status::named(&status);
    if !code.is_empty() {
        record.code = Some(code);
    }
    let (claims, mut of_router): (Vec<_>, Vec<_>) = beside.into_iter().partition(Event::is_claim);
    if let Some(approval) = of_router.pop().and_then(|event| event.approval) {
        record.approval = Some(approval);
    }
    if !claims.is_empty() {
        record.extra.insert(CLAIMS_FIELD.into(), Json::of(&claims));
    }
}

/// The hash of the policy set that decided it.
fn cited_policy_set(record: &Event) -> Option<String> {
    #[derive(Deserialize)]
    struct Cited {
        policy_set: Option<String>,
    }
    let cited = record.decision.as_ref()?.json.decode::<Cited>().ok()?.policy_set;
    cited.filter(|hash| hash.len() <= reach_schemas::limits::MAX_TRACE_ID_BYTES)
}
