//! An audit query answers from all that was acknowledged before it, or not at all. It waits for the events that
//! could change its answer, and for no others.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use reach_schemas::Timestamp;

use super::Queries;
use super::Selection;
use crate::actions::{listed_within, nanos};
use crate::audit::AuditError;
use crate::audit::reads::wait_stored;
use crate::audit::sql::Params;
use crate::traces;

/// How long `actions` may be behind ClickHouse's rows before a read is refused.
const FOLD_TIMEOUT: Duration = Duration::from_secs(12);
/// With more leaves than this to go, as after an upgrade, waiting is of no use.
const MAX_AWAITED_BACKLOG: u64 = 2_000_000;
/// Past this many traces, finding out which of them matter costs more than waiting for all.
const MAX_TRACES_ASKED_ABOUT: usize = 500;
const MAX_TRACES_OF_ONE_OWNER: usize = 100_000;

/// Waits until `actions` reflects every event so far, and returns when that was.
pub(crate) async fn wait_for_all(queries: &Arc<Queries>) -> Result<Timestamp, AuditError> {
    let (now, leaves) = queries.log.snapshot();
    let other_logs = async { Ok(traces::wait_for_other_logs(&queries.traces).await?) };
    tokio::try_join!(other_logs, wait_folded(queries, leaves)).map(|_| now)
}

/// Waits for those of the first `leaves` that the selection could be changed by.
pub(super) async fn wait_for(selection: &Selection, leaves: u64) -> Result<(), AuditError> {
    let Selection { queries, filter, .. } = selection;
    traces::wait_for_other_logs(&queries.traces).await?;
    let needed = match (&filter.trace, &filter.user, &filter.session) {
        _ if matches!(filter.kind.as_deref(), Some("all" | "admin")) => leaves,
        (Some(trace), ..) => queries.log.end_of_trace(trace),
        (_, Some(user), _) => end_for_owner(selection, "for_user", user).await?,
        (.., Some(session)) => end_for_owner(selection, "in_session", session).await?,
        _ => queries.log.end_of_traces(),
    };
    wait_folded(queries, needed.min(leaves)).await
}

/// A count of leaves that covers the pending events that matter to one user's or session's records.
async fn end_for_owner(selection: &Selection, column: &str, name: &str) -> clickhouse::error::Result<u64> {
    let Queries { log, store, .. } = &*selection.queries;
    let (pending, unknown) = log.pending_traces();
    let naming: Vec<_> = pending.iter().filter(|(_, trace)| trace.may_name(name)).collect();
    if pending.is_empty() || naming.len() > MAX_TRACES_ASKED_ABOUT {
        return Ok(log.end_of_traces());
    }
    // Any event can change a trace that is theirs already, and one that names them can make an old trace theirs.
    let (since, until) =
        (selection.since.unwrap_or(Timestamp::MIN), selection.until.unwrap_or(Timestamp::MAX));
    let is_in_period = |times: &RangeInclusive<Timestamp>| *times.end() >= since && *times.start() <= until;
    // Events outside the period can change only the traces that have rows within it.
    let of_interest = match pending.iter().any(|(_, trace)| is_in_period(&trace.times)) {
        true => 0..=i64::MAX,
        false => nanos(since)..=nanos(until),
    };
    let mut params = Params::default();
    let ids: Vec<_> = naming.iter().map(|(id, _)| id.clone()).collect();
    let sql = format!(
        "SELECT DISTINCT trace_id, 0 FROM actions WHERE {} AND {column} = {} LIMIT {MAX_TRACES_OF_ONE_OWNER}
         UNION ALL SELECT DISTINCT trace_id, 0 FROM trace_parts WHERE trace_id IN {}",
        listed_within(&of_interest),
        params.text(name),
        params.list(&ids)
    );
    let old: Vec<(String, u8)> = params.query(&store.client_for_few_rows(), &sql).fetch_all().await?;
    if old.len() >= MAX_TRACES_OF_ONE_OWNER {
        return Ok(log.end_of_traces());
    }
    let old: HashSet<_> = old.into_iter().map(|(id, _)| id).collect();
    // A new trace that names them matters only if it has an event in the period.
    let matters = pending
        .iter()
        .filter(|(id, trace)| old.contains(id) || (is_in_period(&trace.times) && trace.may_name(name)));
    Ok(matters.map(|(_, trace)| trace.end).fold(unknown, u64::max))
}

async fn wait_folded(queries: &Queries, leaves: u64) -> Result<(), AuditError> {
    let log = &queries.log;
    wait_stored(&queries.log, leaves).await?;
    let backlog = || leaves.saturating_sub(*log.folded().borrow());
    // Until the follower has read how far it is, the backlog only looks large.
    let is_too_far_behind = *log.folded().borrow() > 0 && backlog() > MAX_AWAITED_BACKLOG;
    if !is_too_far_behind && tokio::time::timeout(FOLD_TIMEOUT, log.wait_folded(leaves)).await.is_ok() {
        return Ok(());
    }
    Err(AuditError::ActionsBehind { events: backlog() })
}
