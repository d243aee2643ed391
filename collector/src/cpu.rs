//! Runs work that blocks, or that takes long, off the async runtime.

use std::num::NonZero;
use std::sync::Arc;

use tokio::sync::Semaphore;

/// Runs work that blocks off the async runtime. A panic in it goes on in the caller.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller too.
        Err(Err(_cancelled)) => std::future::pending().await,
    }
}

/// When cores are short, calls, acknowledgements and queries go before the work of a thread that has called this, and
/// the journal holds what it has yet to do. Only Linux sets this by thread. Threads that it starts inherit it.
pub(crate) fn yield_to_requests(niceness: i32) {
    if cfg!(target_os = "linux") {
        let _ = rustix::process::nice(niceness);
    }
}

/// As [`blocking`], for derived tables, which can catch up after a burst.
pub(crate) async fn in_background<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    blocking(move || {
        // A thread cannot regain its priority, so none of the runtime's is used.
        let thread = std::thread::spawn(move || {
            yield_to_requests(8);
            work()
        });
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
    .await
}

/// Runs heavy work one job a core, so that waiting jobs hold little memory. Clones share the cores.
#[derive(Clone)]
pub(crate) struct CpuPool(Arc<Semaphore>);

impl Default for CpuPool {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(std::thread::available_parallelism().map_or(1, NonZero::get))))
    }
}

impl CpuPool {
    pub(crate) async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let permit = self.0.clone().acquire_owned().await;
        blocking(move || {
            let _permit = permit;
            work()
        })
        .await
    }
}
