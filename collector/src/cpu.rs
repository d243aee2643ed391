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
