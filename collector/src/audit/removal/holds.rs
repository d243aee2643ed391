//! Legal holds. The log is their only record: a hold is in force if it was placed and not released.

use std::sync::Arc;

use reach_schemas::audit::{Hold, HoldRequest};
use reach_schemas::keys::Grant;
use reach_schemas::{Event, Json};

use super::{RemovalError, Remover, is_own, subject};
use crate::audit::reads::{done_by, wait_stored};
use crate::audit::sql::Params;
use crate::store::Row;

pub(crate) const PEER_PATH: &str = "/api/peer/audit/holds";

const TRACE_ID: &str = "reach:holds";
const PLACED: &str = "reach.hold";
const RELEASED: &str = "reach.hold_released";
const MAX_HOLDS: usize = 500;

pub(crate) async fn in_force(remover: &Remover) -> Result<Vec<Hold>, RemovalError> {
    // Whichever collector took a hold, this makes it readable.
    remover.checkpoints.heads().await?;
    let sql = format!(
        "SELECT ?fields FROM events WHERE {} AND tool = '{PLACED}' AND NOT {} ORDER BY received_at, leaf",
        is_hold(),
        is_released()
    );
    let read = |row: Row| {
        let event = row.into_event().ok()?;
        let HoldRequest { subject, reason } = event.input_snapshot?.decode().ok()?;
        Some(Hold {
            id: event.action_id?,
            subject,
            reason,
            placed_by: event.agent_id?,
            placed_at: event.time?,
        })
    };
    let rows: Vec<Row> = remover.store.client().query(&sql).fetch_all().await?;
    let holds: Option<_> = rows.into_iter().map(read).collect();
    holds.ok_or(RemovalError::UnreadableHold)
}

fn is_hold() -> String {
    format!("trace_id = '{TRACE_ID}' AND {}", is_own())
}

/// A SQL predicate for the records of the holds that have ended.
pub(super) fn is_released() -> String {
    let is_hold = is_hold();
    format!(
        "({is_hold} AND action_id GLOBAL IN (SELECT action_id FROM events WHERE {is_hold} AND tool = '{RELEASED}'))"
    )
}

/// A SQL predicate for the rows that a hold keeps whole.
pub(super) fn keeps(hold: &Hold, params: &mut Params) -> String {
    hold.subject.as_ref().map_or("1".into(), |subject| subject::is_about(subject, params))
}

/// A SQL predicate for the rows whose approver's name a hold keeps, whoever their user is.
pub(super) fn keeps_approver(hold: &Hold, params: &mut Params) -> String {
    hold.subject.as_ref().map_or("1".into(), |subject| subject::is_approver(subject, params))
}

/// Returns when no erasure or expiry here is between reading the holds and recording its removals.
pub(crate) async fn wait_for_removals(remover: &Remover) {
    drop(remover.removing.lock().await);
}

pub(crate) async fn place(
    remover: &Arc<Remover>,
    key: &Grant,
    request: HoldRequest,
) -> Result<Hold, RemovalError> {
    subject::check(request.subject.as_ref(), Some(&request.reason))?;
    let lock = remover.removing.lock().await;
    if in_force(remover).await?.len() >= MAX_HOLDS {
        return Err(RemovalError::TooManyHolds { limit: MAX_HOLDS });
    }
    let request = HoldRequest { reason: remover.redactor.text(&request.reason).into(), ..request };
    let id = format!("hold-{}", hex::encode(rand::random::<[u8; 6]>()));
    let event = Event { input_snapshot: Some(Json::of(&request)), ..event_of(&id, PLACED, key) };
    let placed_at = event.time.unwrap_or_default();
    wait_stored(&remover.log, remover.log.record(vec![event]).await?).await?;
    drop(lock);
    // Another collector may have read the holds just before. Whatever it records after this has seen the new one.
    remover.peers.ask::<_, ()>(PEER_PATH, &()).await;
    Ok(Hold { id, subject: request.subject, reason: request.reason, placed_by: key.name.clone(), placed_at })
}

pub(crate) async fn release(remover: &Arc<Remover>, key: &Grant, id: &str) -> Result<Hold, RemovalError> {
    let hold = in_force(remover).await?.into_iter().find(|hold| hold.id == id);
    let hold = hold.ok_or(RemovalError::UnknownHold)?;
    remover.log.record(vec![event_of(id, RELEASED, key)]).await?;
    Ok(hold)
}

fn event_of(id: &str, operation: &str, key: &Grant) -> Event {
    Event { action_id: Some(id.into()), ..done_by(key, Event::new(TRACE_ID, operation)) }
}
