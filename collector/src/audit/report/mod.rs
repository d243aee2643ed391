//! The report: what happened in a period, as one page that needs nothing else.

mod html;

use reach_keys::ApiError;
use reach_schemas::Event;
use reach_schemas::audit::{AuditFilter, Verification};
use serde::Deserialize;

use super::proof::{checkpoints, evidence};
use super::query::{Selection, field, newest, recorded_policy_set};
use super::reads::READ_PREFIX;
use super::sql::{self, Params};
use crate::error::query_failed;
use crate::traces;

/// The most rows of a table. The page says how many more there are.
const MAX_ROWS: usize = 200;

/// Actions counted together. Each is in exactly one of the last five counts.
#[derive(Default, clickhouse::Row, Deserialize)]
struct Tally {
    name: String,
    /// How many tallies there are, listed or not.
    tallies: u64,
    actions: u64,
    replayed: u64,
    denied: u64,
    failed: u64,
    waiting: u64,
    succeeded: u64,
}

/// The newest of some records.
struct Listing {
    total: u64,
    records: Vec<Event>,
}

struct Report<'a> {
    selection: &'a Selection,
    total: Tally,
    over_time: Vec<Tally>,
    by_agent: Vec<Tally>,
    by_tool: Vec<Tally>,
    by_policy: Vec<Tally>,
    denials: Listing,
    dangerous: Listing,
    changes: Listing,
    /// `None` if no policy set was recorded.
    unused_grants: Option<Vec<reach_policy::UnusedGrant>>,
    /// The actions of the traces that have a loop, by trace.
    loops: Vec<Tally>,
    /// Or why there is none.
    verification: Result<Verification, String>,
    checkpoint: String,
}

/// The page, and how many actions it covers.
pub(super) async fn report(selection: &Selection) -> Result<(String, u64), ApiError> {
    let collector = &selection.collector;
    let AuditFilter { since, until, tz, .. } = selection.filter.clone();
    let period = AuditFilter { since, until, tz, ..AuditFilter::default() };
    let admin = AuditFilter { kind: Some("admin".into()), ..period.clone() };
    let admin = Selection::frozen_at(collector, admin, selection.frozen_at).await?;
    let mut risky = selection.clone();
    let (risk, approver) = (field(&mut risky, "risk")?, field(&mut risky, "approver")?);
    traces::settle(collector).await;
    let is_looping = "trace_id GLOBAL IN (SELECT trace_id FROM traces FINAL WHERE looping AND NOT hidden)";

    let mut over_time = tallies(selection, "day", "name").await?;
    if over_time.len() == 1 {
        over_time = tallies(selection, "hour", "name").await?;
    } else if over_time.len() > 100 {
        over_time = tallies(selection, "month", "name").await?;
    }
    let report = Report {
        selection,
        total: tally(selection, "''", "name").await?.pop().unwrap_or_default(),
        over_time,
        by_agent: tallies(selection, "agent", BUSIEST).await?,
        by_tool: tallies(selection, "tool", BUSIEST).await?,
        by_policy: tallies(selection, "policy", BUSIEST).await?,
        denials: listing(&selection.and_envelope("effect = 'deny'".into())).await?,
        dangerous: listing(&risky.and_payload(format!(
            "effect = 'approve' OR {risk} IN ('dangerous', 'system') OR {approver} != ''"
        )))
        .await?,
        changes: listing(&admin.and_envelope(format!("NOT startsWith(tool, '{READ_PREFIX}')"))).await?,
        unused_grants: unused_grants(&Selection::frozen_at(collector, period, selection.frozen_at).await?)
            .await?,
        loops: tallies(&selection.and_envelope(is_looping.into()), "trace", BUSIEST).await?,
        verification: evidence::verify(collector).await.map_err(|error| error.message),
        checkpoint: checkpoints::heads(collector).await?.notes(),
    };
    Ok((html::page(&report).into_string(), report.total.actions))
}

const BUSIEST: &str = "actions DESC, name";

async fn tallies(selection: &Selection, name: &str, order: &str) -> Result<Vec<Tally>, ApiError> {
    let mut selection = selection.clone();
    let column = field(&mut selection, name)?;
    tally(&selection, &column, order).await
}

async fn tally(selection: &Selection, column: &str, order: &str) -> Result<Vec<Tally>, ApiError> {
    let sql = format!(
        "WITH multiIf(replay_of != '', 'replay', effect = 'deny', 'deny', toString({})) AS fate
         SELECT CAST({column}, 'String') AS name, count() OVER () AS tallies, count() AS actions,
            countIf(fate = 'replay') AS replayed, countIf(fate = 'deny') AS denied, countIf(fate = 'error') AS failed,
            countIf(fate = 'pending') AS waiting, countIf(fate = 'success') AS succeeded
         FROM events WHERE {} GROUP BY name ORDER BY {order} LIMIT {MAX_ROWS}",
        selection.status(),
        selection.predicate()
    );
    selection.query(&sql).fetch_all().await.map_err(query_failed)
}

async fn listing(selection: &Selection) -> Result<Listing, ApiError> {
    Ok(Listing { records: newest(selection, MAX_ROWS).await?.0, total: selection.count().await? })
}

/// The grants of the last policy set of the period that decided nothing in it.
async fn unused_grants(period: &Selection) -> Result<Option<Vec<reach_policy::UnusedGrant>>, ApiError> {
    let in_time = format!("time <= {}", sql::instant(period.until.unwrap_or(period.frozen_at)));
    let Some(set) = recorded_policy_set(&period.collector, &Params::default(), &in_time, "DESC").await?
    else {
        return Ok(None);
    };
    let sql = format!(
        "SELECT toString(policy), toString(tool), count() FROM events
         WHERE {} AND effect IN ('allow', 'approve') GROUP BY policy, tool",
        period.predicate()
    );
    let mut usage = reach_policy::Usage::default();
    for (policy, tool, calls) in
        period.query(&sql).fetch_all::<(String, String, u64)>().await.map_err(query_failed)?
    {
        usage.add(&policy, &tool, calls);
    }
    Ok(Some(reach_policy::review(&set, &usage).unused))
}
