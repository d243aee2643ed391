//! Notices when ClickHouse stops answering, and fails the requests that are waiting for it.
//!
//! It asks for `SELECT 1`, which even a very busy server answers. So no query needs a timeout of its own, and
//! an export or a mutation may take as long as it takes.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::{ANSWER_TIMEOUT, Store, StoreError, select_one};

const PING_EVERY: Duration = Duration::from_secs(1);
/// How long a request may run while ClickHouse is silent, so that one that needs no query is still answered.
const GRACE: Duration = Duration::from_secs(1);

/// How the last ping went, from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Health {
    Up,
    /// It was refused. Queries fail by themselves.
    Failing,
    /// Nothing came back, as from a frozen process or through a dead network. Queries would hang.
    Silent,
}

impl Store {
    pub(crate) fn health(&self) -> watch::Receiver<Health> {
        self.health.subscribe()
    }

    /// Pings for ever.
    pub(crate) async fn watch(self: Arc<Self>) {
        loop {
            let mut servers = vec![self.client()];
            // Every query needs every shard, but any one replica will do.
            if self.cluster.as_ref().is_some_and(|cluster| !cluster.replicated) {
                servers.extend(self.nodes());
            }
            let pings = servers.into_iter().map(async |server| {
                match timeout(ANSWER_TIMEOUT, select_one(&server)).await {
                    Ok(Ok(())) => Health::Up,
                    Ok(Err(_)) => Health::Failing,
                    Err(_) => Health::Silent,
                }
            });
            let health = join_all(Vec::from_iter(pings)).await.into_iter().max().unwrap_or(Health::Up);
            let has_changed = self.health.send_if_modified(|last| std::mem::replace(last, health) != health);
            if has_changed && health == Health::Silent {
                tracing::error!("{}", self.silence());
            }
            sleep(PING_EVERY).await;
        }
    }

    /// Runs `work`, and drops it if ClickHouse falls silent.
    pub(crate) async fn unless_silent<T>(&self, work: impl Future<Output = T>) -> Result<T, StoreError> {
        let mut health = self.health();
        let silence = async {
            loop {
                drop(health.wait_for(|&health| health == Health::Silent).await);
                sleep(GRACE).await;
                if *health.borrow() == Health::Silent {
                    return self.silence();
                }
            }
        };
        tokio::select! {
            biased;
            done = work => Ok(done),
            error = silence => Err(error),
        }
    }

    fn silence(&self) -> StoreError {
        StoreError::Silent { address: self.address.borrow().url.clone() }
    }
}
