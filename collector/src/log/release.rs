//! Saves the tree, and deletes the segments that nothing needs any more.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{Log, LogError, SavedState};

const PERIOD: Duration = Duration::from_millis(500);

impl Log {
    pub(crate) async fn keep_releasing(self: Arc<Self>, stop: CancellationToken) {
        let mut was_failing = false;
        while stop.run_until_cancelled(sleep(PERIOD)).await.is_some() {
            let released = self.save_and_release().await;
            if let Err(error) = &released
                && !was_failing
            {
                tracing::error!("cannot release the journal: {error}");
            }
            was_failing = released.is_err();
        }
    }

    async fn save_and_release(self: &Arc<Self>) -> Result<(), LogError> {
        let has_room = self.journal.bytes() < self.max_journal_bytes / 4;
        let followed = (*self.indexed.borrow()).min(*self.folded.borrow());
        self.release_below(if has_room { followed } else { u64::MAX }).await
    }

    /// Saves first and deletes after, so that the journal always reaches back to the saved tree.
    async fn release_below(self: &Arc<Self>, limit: u64) -> Result<(), LogError> {
        let (tree, last_receipt) = {
            let head = self.head.lock();
            (head.tree.clone(), head.last_receipt)
        };
        // With the disk full, the journal fails; releasing what was saved before is what makes room.
        let is_on_disk = self.sync().await.is_ok();
        let log = self.clone();
        crate::blocking(move || {
            let stored = *log.stored.borrow();
            let saved = log.update_state(|state| {
                state.stored = stored;
                if is_on_disk && tree.size() > state.tree.size() {
                    (state.tree, state.last_receipt) = (tree, last_receipt);
                }
            });
            let in_saved_tree = log.saved.lock().tree.size();
            log.journal.release(limit.min(stored).min(in_saved_tree))?;
            saved
        })
        .await
    }

    /// Returns when no event accepted so far is left in the journal's files, which waits for ClickHouse.
    pub(crate) async fn purge(self: &Arc<Self>) -> Result<(), LogError> {
        let end = self.journal.end();
        self.journal.roll().await?;
        self.wait_stored(end).await;
        while self.journal.oldest_on_disk() < end {
            self.sync().await?;
            self.release_below(end).await?;
        }
        Ok(())
    }

    /// Releases what it can when the collector stops, from the segment that was being written too.
    pub(crate) async fn close(self: &Arc<Self>) -> Result<(), LogError> {
        let rolled = self.journal.roll().await;
        let indexed = *self.indexed.borrow();
        self.release_below(indexed).await?;
        Ok(rolled?)
    }

    /// Whether this is the ClickHouse that the log was last checked against.
    pub(crate) fn knows_store(&self, address: &str) -> bool {
        self.saved.lock().store_address.as_deref() == Some(address)
    }

    pub(crate) fn set_store_address(&self, address: String) -> Result<(), LogError> {
        self.update_state(|state| state.store_address = Some(address))
    }

    fn update_state(&self, change: impl FnOnce(&mut SavedState)) -> Result<(), LogError> {
        let mut saved = self.saved.lock();
        let mut state = saved.clone();
        change(&mut state);
        if state != *saved {
            state.save(&self.folder)?;
            *saved = state;
        }
        Ok(())
    }
}
