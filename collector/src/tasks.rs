//! Background work, and the signals that end it.

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// Clones share the tasks and the signals.
#[derive(Clone, Default)]
pub(crate) struct Tasks {
    /// Cancelled when shutdown begins: endless replies must end, so that connections can close.
    pub(crate) closing: CancellationToken,
    /// Cancelled once accepted events are stored: background work must end.
    pub(crate) stop: CancellationToken,
    /// Awaited at shutdown, while ClickHouse is still up.
    pub(crate) tracker: TaskTracker,
}

impl Tasks {
    /// Runs a job that may be dropped at any `await`, and drops it at `stop`, which gives `None`.
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        job: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<Option<T>> {
        self.tracker.spawn(self.stop.clone().run_until_cancelled_owned(job))
    }
}
