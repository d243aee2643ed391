//! The events of the server's own gateway, which come typed and redacted, one at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use reach_ledger::{Draft, GATEWAY_SENDER, Sender};
use reach_schemas::ids::new_source_id;
use reach_schemas::{Event, Timestamp};

use super::Ingest;
use crate::log::{KeyedDraft, LogError};

/// The collector's log, as a router in the same process writes to it.
pub struct RouterLog {
    ingest: Arc<Ingest>,
    source_id: String,
    next_seq: AtomicU64,
}

impl RouterLog {
    pub(crate) fn new(ingest: Arc<Ingest>) -> Self {
        Self { ingest, source_id: new_source_id(), next_seq: AtomicU64::new(0) }
    }

    /// Fails when the journal cannot be written, or is `spare_bytes` beyond its limit.
    pub fn check_room(&self, spare_bytes: u64) -> Result<(), LogError> {
        self.ingest.log.check_room_with(spare_bytes)
    }

    /// Numbers and seals an event that the router has redacted and cut, and returns the leaf after it.
    pub fn append(&self, mut event: Event) -> u64 {
        let Ingest { log, redactor, tombstones, metrics, .. } = &*self.ingest;
        // Only the collector knows the admin key.
        redactor.event_again(&mut event);
        let mut draft = Draft::new(event, Sender::routing(GATEWAY_SENDER));
        let tombstones = tombstones.read();
        tombstones.withhold_erased(&mut draft);
        // This runs under the log's lock, so that a crash leaves no gap among the numbers.
        let numbered = || {
            KeyedDraft::never_resent(
                draft.numbered(&self.source_id, self.next_seq.fetch_add(1, Ordering::Relaxed)),
            )
        };
        metrics.count_accepted();
        log.append(std::iter::once_with(numbered), Timestamp::now()).leaves.end
    }

    /// Returns when the leaves before this one are on disk.
    pub async fn sync(&self, end: u64) -> Result<(), LogError> {
        if self.ingest.log.accepted() < end { self.ingest.log.sync().await } else { Ok(()) }
    }
}
