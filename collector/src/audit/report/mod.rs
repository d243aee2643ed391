//! The report: what happened in a period, as one page that needs nothing else, or as JSON.

mod cells;
mod html;
mod rules;

use std::sync::Arc;

use jiff::tz::TimeZone;
use reach_schemas::audit::{AuditFilter, Hint, SETTLEMENT_FIELD, Verification};
use reach_schemas::event::RecordedBy;
use reach_schemas::keys::Grant;
use reach_schemas::{Event, Timestamp};
use serde::Serialize;

use super::query::{Fields, Newest, Selection, newest, recorded_policy_set, wait_for_all};
use super::reads::{self, READ_PREFIX};
use super::sql::{self, Params};
use super::{checks, hints};
use crate::audit::{Audit, AuditError};
use crate::traces;

/// The most rows of a table. The page says how many more there are.
const MAX_ROWS: usize = 200;

/// Some actions, each of which is in exactly one of the last five counts.
#[derive(Default, Serialize)]
struct Counts {
    actions: u64,
    replayed: u64,
    denied: u64,
    failed: u64,
    pending: u64,
    succeeded: u64,
}

/// The actions of one period, agent, tool, policy or trace.
#[derive(Serialize)]
struct Tally {
    name: String,
    #[serde(flatten)]
    counts: Counts,
}

/// The first rows of a table, and how many it has in all.
#[derive(Serialize)]
struct Listing<Row> {
    total: u64,
    rows: Vec<Row>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Verdict {
    Reached(Verification),
    NotReached { error: String },
}

#[derive(Serialize)]
pub(super) struct Report {
    filter: AuditFilter,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    /// `since` and `until` in words.
    period: Option<String>,
    made_at: Timestamp,
    #[serde(skip)]
    zone: TimeZone,
    total: Counts,
    /// How many of the actions no router recorded.
    only_claimed: u64,
    /// If there is no action, the likely causes.
    hints: Vec<Hint>,
    /// The events that the filter's `kind` asks for. All the rest is about actions.
    events: Option<Listing<Event>>,
    over_time: Listing<Tally>,
    by_agent: Listing<Tally>,
    by_tool: Listing<Tally>,
    /// Only what routers decided, since any sender can name a policy.
    by_policy: Listing<Tally>,
    denials: Listing<Event>,
    dangerous: Listing<Event>,
    changes: Listing<Event>,
    rule_changes: rules::RuleChanges,
    /// `None` if no policy set was recorded.
    unused_grants: Option<Vec<reach_policy::UnusedGrant>>,
    /// The actions of the traces that have a loop, by trace.
    loops: Listing<Tally>,
    verification: Verdict,
    checkpoint: String,
}

impl Report {
    pub(super) fn to_html(&self) -> String {
        html::page(self).into_string()
    }
}

/// Makes the report, and records that as a read.
pub(super) async fn recorded_report(
    audit: &Arc<Audit>,
    key: &Grant,
    filter: AuditFilter,
) -> Result<Report, AuditError> {
    // A report also lists the changes and the grants of its period, whatever its filter.
    let now = wait_for_all(&audit.queries).await?;
    let events = match filter.kind {
        Some(_) => Some(listing(&Selection::frozen_at(&audit.queries, filter.clone(), now).await?).await?),
        None => None,
    };
    let of_actions = AuditFilter { kind: None, ..filter.clone() };
    let report =
        report(audit, &Selection::frozen_at(&audit.queries, of_actions.clone(), now).await?, key).await?;
    let actions = report.total.actions;
    let hints = if actions == 0 { hints::why_empty(&audit.queries, &of_actions).await } else { Vec::new() };
    let report = Report { filter: filter.clone(), hints, events, ..report };
    reads::record(audit, key, "report", &filter, actions, serde_json::json!({"actions": actions})).await?;
    Ok(report)
}

async fn report(audit: &Arc<Audit>, selection: &Selection, key: &Grant) -> Result<Report, AuditError> {
    let AuditFilter { since, until, tz, pinned_to, .. } = selection.filter.clone();
    // What is said of the whole log is not for a pinned key.
    let is_pinned = !pinned_to.is_empty();
    let period = AuditFilter { since, until, tz, pinned_to, ..AuditFilter::default() };
    let admin = AuditFilter { kind: Some("admin".into()), ..period.clone() };
    let admin = Selection::frozen_at(&audit.queries, admin, selection.frozen_at).await?;
    let mut risky = Fields::of(selection);
    let is_settled = format!(r#"position(payload, '"{SETTLEMENT_FIELD}":{{"by":') > 0 AND source_id != ''"#);
    let is_risky = format!("{} IN ('dangerous', 'system') OR ({is_settled})", risky.get("risk")?);
    let risky = risky.selection;
    traces::wait_for_summaries(&audit.queries.traces).await;
    let is_looping = "trace_id GLOBAL IN (SELECT trace_id FROM traces FINAL WHERE looping AND NOT hidden)";

    let mut over_time = tallies(selection, "day", "name").await?;
    if over_time.total == 1 {
        over_time = tallies(selection, "hour", "name").await?;
    } else if over_time.total > 100 {
        over_time = tallies(selection, "month", "name").await?;
    }
    Ok(Report {
        filter: selection.filter.clone(),
        since: selection.since,
        until: selection.until,
        period: selection.filter.period(selection.frozen_at),
        made_at: selection.frozen_at,
        only_claimed: only_claimed(selection).await?,
        hints: Vec::new(),
        events: None,
        rule_changes: rules::changes(&admin).await?,
        zone: selection.zone.clone(),
        total: tally(&Fields::of(selection), "''", "name")
            .await?
            .rows
            .pop()
            .map(|all| all.counts)
            .unwrap_or_default(),
        over_time,
        by_agent: tallies(selection, "agent", BUSIEST).await?,
        by_tool: tallies(selection, "tool", BUSIEST).await?,
        by_policy: tallies(&selection.and("recorded_by = 'router'"), "policy", BUSIEST).await?,
        denials: listing(&selection.and("effect = 'deny'")).await?,
        dangerous: listing(
            &risky.and(&format!(
                "effect = 'approve' OR approval_state != '' OR {}",
                risky.in_events(&is_risky)
            )),
        )
        .await?,
        changes: listing(&admin.and(&format!("NOT startsWith(tool, '{READ_PREFIX}')"))).await?,
        unused_grants: match is_pinned {
            true => None,
            false => {
                unused_grants(&Selection::frozen_at(&audit.queries, period, selection.frozen_at).await?)
                    .await?
            }
        },
        loops: tallies(&selection.and(is_looping), "trace", BUSIEST).await?,
        verification: match is_pinned {
            true => Verdict::NotReached { error: "that takes a key with no pins".into() },
            false => checks::verify(audit, key)
                .await
                .map_or_else(|error| Verdict::NotReached { error: error.to_string() }, Verdict::Reached),
        },
        checkpoint: audit.checkpoints.heads().await?.notes(),
    })
}

async fn only_claimed(selection: &Selection) -> Result<u64, AuditError> {
    if selection.filter.recorded_by.is_some_and(|who| who != RecordedBy::Sender) {
        return Ok(0);
    }
    let claims = AuditFilter { recorded_by: Some(RecordedBy::Sender), ..selection.filter.clone() };
    Selection::frozen_at(&selection.queries, claims, selection.frozen_at).await?.count().await
}

const BUSIEST: &str = "actions DESC, name";

async fn tallies(selection: &Selection, name: &str, order: &str) -> Result<Listing<Tally>, AuditError> {
    let mut fields = Fields::of(selection);
    let column = fields.get(name)?;
    tally(&fields, &column, order).await
}

async fn tally(fields: &Fields, column: &str, order: &str) -> Result<Listing<Tally>, AuditError> {
    let selection = &fields.selection;
    let sql = format!(
        "WITH multiIf(replay_of != '', 'replay', effect = 'deny', 'deny', toString({})) AS fate
         SELECT CAST({column}, 'String') AS name, count() OVER (), count() AS actions,
            countIf(fate = 'replay'), countIf(fate = 'deny'), countIf(fate = 'error'),
            countIf(fate = 'pending'), countIf(fate = 'success')
         FROM {} GROUP BY name ORDER BY {order} LIMIT {MAX_ROWS}",
        selection.status(),
        fields.rows()
    );
    let rows = selection.query(&sql).fetch_all::<(String, u64, u64, u64, u64, u64, u64, u64)>().await?;
    let total = rows.first().map_or(0, |&(_, tallies, ..)| tallies);
    let rows = rows.into_iter().map(|(name, _, actions, replayed, denied, failed, pending, succeeded)| {
        Tally { name, counts: Counts { actions, replayed, denied, failed, pending, succeeded } }
    });
    Ok(Listing { total, rows: rows.collect() })
}

async fn listing(selection: &Selection) -> Result<Listing<Event>, AuditError> {
    let Newest { records, total, .. } =
        newest(selection, MAX_ROWS, None, &mut selection.queries.memory.share()).await?;
    Ok(Listing { rows: records, total })
}

/// The grants of the last policy set of the period that decided nothing in it.
async fn unused_grants(period: &Selection) -> Result<Option<Vec<reach_policy::UnusedGrant>>, AuditError> {
    let in_time = format!("time <= {}", sql::instant(period.until.unwrap_or(period.frozen_at)));
    let Some(set) = recorded_policy_set(&period.queries, &Params::default(), &in_time, "DESC").await? else {
        return Ok(None);
    };
    let sql = format!(
        "SELECT toString(policy), toString(tool), count() FROM {} GROUP BY policy, tool",
        period.and("effect IN ('allow', 'approve') AND recorded_by = 'router'").actions()
    );
    let mut usage = reach_policy::Usage::default();
    for (policy, tool, calls) in period.query(&sql).fetch_all::<(String, String, u64)>().await? {
        usage.add(&policy, &tool, calls);
    }
    Ok(Some(reach_policy::review(&set, &usage).unused))
}
