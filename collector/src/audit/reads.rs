//! Reads of the audit log are audited too: a reply is sent only once the record of its read is on disk.

use std::time::Duration;

use reach_schemas::audit::AuditFilter;
use reach_schemas::ids::new_id;
use reach_schemas::keys::Grant;
use reach_schemas::{Event, EventKind, Json, Timestamp};
use serde::Serialize;

use crate::audit::{Audit, AuditError};
use crate::log::Log;

/// How the `tool` of every recorded read begins.
pub(super) const READ_PREFIX: &str = "reach.audit.";

/// How long ClickHouse may be behind the journal before a read is refused.
const LAG_TIMEOUT: Duration = Duration::from_secs(30);
/// The same, while inserts are failing.
const OUTAGE_TIMEOUT: Duration = Duration::from_secs(5);

/// Something that the holder of a key did, now.
pub(super) fn done_by(key: &Grant, event: Event) -> Event {
    Event {
        kind: EventKind::Admin,
        event_id: Some(new_id()),
        time: Some(Timestamp::now()),
        agent_id: Some(key.name.clone()),
        ..event
    }
}

/// Records a read that found `count` records, with what else is worth keeping of its reply.
pub(super) async fn record(
    audit: &Audit,
    key: &Grant,
    verb: &str,
    filter: &AuditFilter,
    count: u64,
    reply: impl Serialize,
) -> Result<(), AuditError> {
    let mut filter = AuditFilter { cursor: None, pinned_to: Default::default(), ..filter.clone() };
    // Looking for someone who was erased must not write their name back.
    let is_erased = filter.user.as_ref().is_some_and(|user| audit.remover.tombstones.has_user(user));
    let AuditFilter { user, session, q, conditions, .. } = &mut filter;
    for (text, is_dropped) in
        [(user, is_erased), (session, count == 0), (q, count == 0), (conditions, count == 0)]
    {
        if is_dropped && text.is_some() {
            *text = Some("[not kept]".into());
        }
    }
    let mut event = Event {
        input_snapshot: Some(Json::of(&filter)),
        output_snapshot: Some(Json::of(&reply)),
        agent_id: Some(key.name.clone()),
        ..Event::admin(format!("{READ_PREFIX}{verb}"))
    };
    audit.redactor.event(&mut event);
    audit.queries.log.record(vec![event]).await?;
    Ok(())
}

pub(super) async fn wait_stored(log: &Log, leaves: u64) -> Result<(), AuditError> {
    let mut failure = None;
    for _ in 0..LAG_TIMEOUT.div_duration_f32(OUTAGE_TIMEOUT) as u32 {
        if tokio::time::timeout(OUTAGE_TIMEOUT, log.wait_stored(leaves)).await.is_ok() {
            return Ok(());
        }
        failure = log.insert_failure();
        if failure.is_some() {
            break;
        }
    }
    Err(AuditError::StoreBehind { insert_failure: failure })
}
