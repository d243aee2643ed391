//! Retention: drops payloads and records that are older than the operator wants them kept.

use std::sync::Arc;
use std::time::{Duration, Instant};

use reach_ledger::{Extent, Removal};
use reach_schemas::ids::new_id;
use reach_schemas::{Event, Timestamp};

use super::{
    RemovalError, Remover, erasure, holds, is_left, is_own, is_policy_set, jobs, named_by, removals_of,
};
use crate::audit::sql::{self, Params};
use crate::settings::{Period, RetentionSettings};
use crate::tombstones::{self, Erased};
use crate::traces;

/// When expiry last ran, by the wall clock.
const CLOCK_FILE: &str = "expiry.json";
const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);
/// After the wall clock jumps forward, expiry waits this long in case the clock is corrected.
const PAUSE_AFTER_JUMP: Duration = Duration::from_secs(6 * 3600);

pub(crate) async fn keep_expiring(remover: Arc<Remover>, retention: RetentionSettings) {
    let rules = [(Extent::Row, &retention.records), (Extent::Payload, &retention.payloads)];
    let rules: Vec<_> = rules.into_iter().filter_map(|(extent, age)| Some((extent, age.as_ref()?))).collect();
    let Some(shortest) = rules.iter().map(|(_, age)| age.roughly()).min() else { return };
    // Each round rewrites the parts that it touches, so long retention is enforced only daily.
    let every = (shortest / 10).clamp(Duration::from_secs(1), DAY);

    // How long the collector was down is not known: a gap of up to two days is not taken for a jump.
    let mut last = (remover.backlog.load(CLOCK_FILE).await.unwrap_or_else(Timestamp::now), 2 * DAY);
    loop {
        let (mut now, mut started) = (Timestamp::now(), Instant::now());
        if has_jumped(last.0, last.1, now) {
            tracing::warn!(
                "the clock went from {} to {now}; expiry pauses for 6 hours in case that is wrong",
                last.0
            );
            tokio::time::sleep(PAUSE_AFTER_JUMP).await;
            (now, started) = (Timestamp::now(), Instant::now());
        }
        let expired = expire(&remover, &rules, now).await;
        if let Err(error) = &expired {
            tracing::warn!("expiry failed, and will be tried again: {error}");
        }
        tokio::time::sleep(if expired.is_ok() { every } else { every.min(HOUR / 12) }).await;
        last = (now, started.elapsed());
    }
}

/// Whether the wall clock has gained on the time that really passed. A clock set back only delays expiry.
fn has_jumped(then: Timestamp, passed: Duration, now: Timestamp) -> bool {
    now > then && now.duration_since(then).unsigned_abs() > passed + HOUR
}

/// A rule that fails does not keep the other from running.
async fn expire(
    remover: &Arc<Remover>,
    rules: &[(Extent, &Period)],
    now: Timestamp,
) -> Result<(), RemovalError> {
    let mut outcome = Ok(());
    for &(extent, age) in rules {
        outcome = outcome.and(enforce(remover, extent, age, now).await);
    }
    outcome?;
    remover.backlog.save(CLOCK_FILE, Some(&now)).await
}

async fn enforce(
    remover: &Arc<Remover>,
    extent: Extent,
    age: &Period,
    now: Timestamp,
) -> Result<(), RemovalError> {
    if let Some(id) = record_due(remover, extent, age, now).await? {
        // A job that fails is logged and retried by itself. A collector that is away runs it when it is back.
        let _ = jobs::finish_everywhere(remover, &id).await;
    }
    // Also when nothing was due: an earlier round's job may have finished only since.
    if extent == Extent::Row {
        traces::expire(&remover.traces, age.before(now)).await?;
    }
    Ok(())
}

/// Records the removal of all that is due under one rule. Returns the job's id, unless nothing is due.
async fn record_due(
    remover: &Arc<Remover>,
    extent: Extent,
    age: &Period,
    now: Timestamp,
) -> Result<Option<String>, RemovalError> {
    let _lock = remover.removing.lock().await;
    let mut params = Params::default();
    // Or a turn that arrives now could be stored as continuing one that is found to be due.
    let nothing = Erased::default();
    remover.peers.ask::<_, ()>(tombstones::PEER_PATH, &nothing).await;
    erasure::remember(remover, nothing).await?;
    let holds = holds::in_force(remover).await?;
    let mut is_held: Vec<_> = holds.iter().map(|hold| holds::keeps(hold, &mut params)).collect();
    if extent.covers(Extent::Approver) {
        is_held.extend(holds.iter().map(|hold| holds::keeps_approver(hold, &mut params)));
    }
    if extent == Extent::Payload {
        // A row that arrived erased has no payload to lose, and its seal is all that tells it from an expired one.
        is_held.push("fingerprint = 0".into());
    }
    let is_due = format!(
        "received_at < {} AND {} AND NOT {} AND NOT {} AND NOT {}",
        sql::instant(age.before(now)),
        is_left(extent),
        is_own(),
        is_policy_set(),
        crate::store::any_of(is_held)
    );
    let (id, mut events) = (new_id(), Vec::new());
    for mut removal in removals_of(remover, &params, &is_due, extent, &format!("older than {age}")).await? {
        if removal.extent == Extent::Row {
            note_numbers(remover, &mut removal).await?;
        }
        events.push(Event { time: Some(now), action_id: Some(id.clone()), ..removal.to_event() });
    }
    if events.is_empty() {
        return Ok(None);
    }
    if holds::in_force(remover).await?.iter().any(|hold| !holds.contains(hold)) {
        return Err(RemovalError::HoldPlacedMeanwhile);
    }
    remover.log.record(events).await?;
    Ok(Some(id))
}

async fn note_numbers(remover: &Remover, removal: &mut Removal) -> Result<(), RemovalError> {
    let mut params = Params::default();
    let sql = format!(
        "SELECT toString(source_id), min(assumeNotNull(seq)), max(assumeNotNull(seq)) FROM events
         WHERE {} AND source_id != '' AND seq IS NOT NULL GROUP BY source_id",
        named_by(&removal.log, &removal.leaves, &mut params)
    );
    let sources: Vec<(String, u64, u64)> = params.query(&remover.store.client(), &sql).fetch_all().await?;
    removal.numbers = sources.into_iter().map(|(source, first, last)| (source, (first, last))).collect();
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clock_that_gains_has_jumped() {
        let at = |text: &str| format!("{text}:00:00Z").parse().unwrap();
        assert!(!has_jumped(at("2027-01-01T00"), DAY, at("2027-01-02T00")));
        assert!(!has_jumped(at("2027-01-01T00"), DAY, at("2020-01-01T00")));
        assert!(has_jumped(at("2027-01-01T00"), DAY, at("2028-01-02T00")));
    }
}
