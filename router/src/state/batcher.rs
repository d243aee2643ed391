//! Group commit: the changes that arrive while one statement is being synced all go into the next.

use tokio::sync::{mpsc, oneshot};

use super::{Database, StateError};

/// The most changes in one statement. Each size is a prepared statement, and a connection caches 100.
pub(super) const MAX_BATCH: usize = 48;
/// Callers wait their turn beyond this.
const MAX_QUEUED: usize = 4096;

type Job<In, Out> = (In, oneshot::Sender<Result<Out, StateError>>);

pub(super) struct Batcher<In, Out>(mpsc::Sender<Job<In, Out>>);

impl<In: Send + 'static, Out: Send + 'static> Batcher<In, Out> {
    /// `apply` answers each change of a batch, in order. A change that it has stored is never answered with an error.
    pub(super) fn start<Applying>(database: Database, apply: fn(Database, Vec<In>) -> Applying) -> Self
    where
        Applying: Future<Output = Vec<Result<Out, StateError>>> + Send + 'static,
    {
        let (sender, mut receiver) = mpsc::channel::<Job<In, Out>>(MAX_QUEUED);
        tokio::spawn(async move {
            let mut jobs = Vec::new();
            while receiver.recv_many(&mut jobs, MAX_BATCH).await > 0 {
                let (changes, waiters): (Vec<_>, Vec<_>) = jobs.drain(..).unzip();
                let answers = apply(database.clone(), changes).await;
                for (waiter, answer) in waiters.into_iter().zip(answers) {
                    waiter.send(answer).ok();
                }
            }
        });
        Self(sender)
    }

    pub(super) async fn submit(&self, change: In) -> Result<Out, StateError> {
        let stopped = || StateError::Failed("it has shut down".into());
        let (waiter, answer) = oneshot::channel();
        self.0.send((change, waiter)).await.map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?
    }
}
