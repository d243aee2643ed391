//! A call's latest event stays in its row until a spool has it on disk, so that a crash cannot lose it.
//!
//! The row changes first and the event is spooled second. After a crash between the two, or before the spool was
//! synced, any router sends the event again. It may then be recorded twice, and is never missing.

use std::time::Duration;

use reach_schemas::{Event, Json, Timestamp};

use super::{Param, State, StateError, placeholders};

const MAX_CONFIRMED: usize = 256;
const MAX_TAKEN: usize = 64;

/// An event to keep in a row.
#[derive(Clone, Default)]
pub(crate) struct KeptEvent {
    pub(super) text: String,
    /// In microseconds. It tells this event from a later one of the same call.
    pub(crate) stored_at: i64,
}

impl KeptEvent {
    pub(crate) fn new(event: &Event) -> Self {
        Self { text: Json::of(event).get().into(), stored_at: Timestamp::now().as_microsecond() }
    }
}

impl State {
    /// Drops these events, each given by its action's id and its `stored_at`.
    pub(crate) async fn confirm_events(&self, events: &mut [(&str, i64)]) -> Result<(), StateError> {
        // In the order of all other changes, so that PostgreSQL's row locks never cross.
        events.sort_unstable();
        for events in events.chunks(MAX_CONFIRMED) {
            // Each size is a prepared statement, so there are only a few sizes.
            let size = events.len().next_power_of_two();
            let sql = format!(
                "WITH synced (id, stored_at) AS (VALUES {}) UPDATE reach_calls SET ending = '', ending_at = 0 \
                 FROM synced WHERE reach_calls.action_id = synced.id AND reach_calls.ending_at = synced.stored_at",
                placeholders(size, 2)
            );
            let padded = events.iter().cycle().take(size);
            let params = padded.flat_map(|(id, stored_at)| [Param::from(*id), Param::Number(*stored_at)]);
            self.database.run(&sql, params.collect()).await?;
        }
        Ok(())
    }

    /// Takes over some events that have waited this long. Each comes with its action's id and its new `stored_at`.
    pub(crate) async fn take_lost_events(
        &self,
        age: Duration,
    ) -> Result<Vec<(String, i64, Event)>, StateError> {
        let now = Timestamp::now().as_microsecond();
        let is_lost = "ending_at > 0 AND ending_at <= $1";
        let before = || Param::Number(now.saturating_sub(age.as_micros() as i64));
        // Looking first keeps an idle router from taking the write lock.
        let look = format!("SELECT ending_at FROM reach_calls WHERE {is_lost} LIMIT 1");
        if self.database.run(&look, vec![before()]).await?.is_empty() {
            return Ok(Vec::new());
        }
        let take = format!(
            "UPDATE reach_calls SET ending_at = $2 WHERE {is_lost} AND key_hash IN \
             (SELECT key_hash FROM reach_calls WHERE {is_lost} LIMIT {MAX_TAKEN}) RETURNING action_id, ending"
        );
        let mut events = Vec::new();
        for row in self.database.run(&take, vec![before(), Param::Number(now)]).await? {
            let unreadable = |error| StateError::Failed(format!("a row's event is unreadable: {error}"));
            events.push((row.text(0)?, now, Event::parse(&row.text(1)?).map_err(unreadable)?));
        }
        Ok(events)
    }
}
