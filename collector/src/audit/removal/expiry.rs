//! Retention: drops payloads and records that are older than the operator wants them kept.

use std::sync::Arc;
use std::time::{Duration, Instant};

use reach_keys::ApiError;
use reach_ledger::{Extent, Removal};
use reach_schemas::{Event, Timestamp};

use super::{apply, holds, is_own, is_policy_set, named_by, removals_of};
use crate::Collector;
use crate::audit::settings::Period;
use crate::audit::sql::{self, Params};
use crate::error::query_failed;
use crate::traces;

/// When expiry last ran, by the wall clock.
const CLOCK_FILE: &str = "expiry.json";
const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);
/// How long a clock that jumped has to be put right before it is believed.
const PAUSE_AFTER_JUMP: Duration = Duration::from_secs(6 * 3600);

pub(crate) async fn keep_expiring(collector: Arc<Collector>) {
    let retention = &collector.settings.retention;
    let rules = [(Extent::Row, &retention.records), (Extent::Payload, &retention.payloads)];
    let rules: Vec<_> = rules.into_iter().filter_map(|(extent, age)| Some((extent, age.as_ref()?))).collect();
    let Some(shortest) = rules.iter().map(|(_, age)| age.roughly()).min() else { return };
    // Each round rewrites the parts that it touches, so long retention is enforced only daily.
    let every = (shortest / 10).clamp(Duration::from_secs(1), DAY);

    // How long the collector was down is not known: up to two days between rounds pass for normal.
    let mut last = (collector.audit.load(CLOCK_FILE).await.unwrap_or_else(Timestamp::now), 2 * DAY);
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
        let expired = expire(&collector, &rules, now).await;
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

async fn expire(
    collector: &Arc<Collector>,
    rules: &[(Extent, &Period)],
    now: Timestamp,
) -> Result<(), ApiError> {
    let _alone = collector.audit.removing.lock().await;
    let mut params = Params::default();
    let holds = holds::in_force(collector).await?;
    let is_held = sql::any_of(holds.iter().map(|hold| holds::keeps(hold, &mut params)));
    for &(extent, age) in rules {
        let cutoff = age.before(now);
        let is_left = if extent == Extent::Payload { "length(payload_seal) = 16" } else { "1" };
        let is_due = format!(
            "received_at < {} AND {is_left} AND NOT {} AND NOT {} AND NOT {is_held}",
            sql::instant(cutoff),
            is_own(),
            is_policy_set()
        );
        let mut events = Vec::new();
        for mut removal in
            removals_of(collector, &params, &is_due, extent, &format!("older than {age}")).await?
        {
            if extent == Extent::Row {
                note_numbers(collector, &mut removal).await?;
            }
            events.push(Event { time: Some(now), ..removal.to_event() });
        }
        if !events.is_empty() {
            // A collector that is away carries the removal out when it is back.
            apply::record_and_apply(collector, events).await?;
            if extent == Extent::Row {
                traces::expire(collector, cutoff).await?;
            }
        }
    }
    collector.audit.save(CLOCK_FILE, &now).await
}

async fn note_numbers(collector: &Collector, removal: &mut Removal) -> Result<(), ApiError> {
    let mut params = Params::default();
    let sql = format!(
        "SELECT toString(source_id), min(assumeNotNull(seq)), max(assumeNotNull(seq)) FROM events
         WHERE {} AND source_id != '' AND seq IS NOT NULL GROUP BY source_id",
        named_by(removal, &mut params)
    );
    let sources: Vec<(String, u64, u64)> =
        params.query(&collector.store.client(), &sql).fetch_all().await.map_err(query_failed)?;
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
