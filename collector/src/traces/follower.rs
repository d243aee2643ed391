//! The task that keeps the list of traces up to date with this collector's stored rows.
//!
//! It saves how far it is only after the summaries are written, and doing a leaf twice changes nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clickhouse::error::Result;
use tokio::time::sleep;

use super::schedule::Schedule;
use super::summarise::{count_leaves, summarise};
use crate::Collector;
use crate::store::LEAVES_PER_BLOCK;

/// Unless a reader waits, rows gather for this long: larger rounds cost less for each event.
const GATHER: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);

pub(crate) fn start(collector: &Arc<Collector>) {
    let (own, stop) = (collector.clone(), collector.stop.clone());
    collector.tasks.spawn(stop.run_until_cancelled_owned(follow(own)));
}

async fn follow(collector: Arc<Collector>) {
    let file = collector.data_dir.join("traces.json");
    // Without the file, every trace is summarised again.
    let saved = tokio::fs::read(&file).await.ok().and_then(|text| serde_json::from_slice(&text).ok());
    let mut saved: BTreeMap<String, u64> = saved.unwrap_or_default();
    let log = &collector.log;
    let inherited =
        log.inherited().iter().map(|inherited| (inherited.id.as_str(), Some(inherited.tree.size())));
    for (id, size) in inherited.chain([(log.id(), None)]) {
        let from = saved.get(id).copied().filter(|&count| count <= size.unwrap_or(log.accepted()));
        let mut follower = Follower {
            collector: &collector,
            log: id,
            next: from.unwrap_or(0),
            schedule: Schedule::default(),
        };
        let mut was_failing = false;
        while size != Some(follower.done()) {
            if size.is_none() {
                collector.traces.summarised.send_replace(follower.done());
                follower.pause().await;
            }
            let round = follower.round(size).await;
            if let Err(error) = &round {
                if !was_failing {
                    tracing::warn!("the list of traces is behind, and will catch up: {error}");
                }
                sleep(RETRY).await;
            }
            was_failing = round.is_err();
            if saved.insert(id.into(), follower.done()) != Some(follower.done())
                && let Err(error) =
                    tokio::fs::write(&file, serde_json::to_vec(&saved).unwrap_or_default()).await
            {
                tracing::warn!("cannot write {}: {error}", file.display());
            }
        }
    }
}

struct Follower<'a> {
    collector: &'a Arc<Collector>,
    log: &'a str,
    /// The first leaf that is not yet counted towards its trace.
    next: u64,
    schedule: Schedule,
}

impl Follower<'_> {
    /// How many leaves the summaries reflect.
    fn done(&self) -> u64 {
        self.schedule.first_waiting().unwrap_or(self.next)
    }

    /// Returns when there is a round's worth of work, or a reader is waiting for some.
    async fn pause(&self) {
        let (mut stored, done) = (self.collector.log.stored(), self.done());
        if *stored.wait_for(|&count| count > done).await.as_deref().unwrap_or(&0)
            >= self.next + LEAVES_PER_BLOCK
        {
            return;
        }
        let mut wanted = self.collector.traces.wanted.subscribe();
        let _ =
            tokio::time::timeout(GATHER, async { drop(wanted.wait_for(|&count| count > done).await) }).await;
        if *stored.borrow() == self.next {
            sleep(SHORTEST_PAUSE).await;
        }
    }

    /// `size` is that of an inherited log, where nothing is gained by letting a trace rest.
    async fn round(&mut self, size: Option<u64>) -> Result<()> {
        let stored = size.unwrap_or_else(|| *self.collector.log.stored().borrow());
        let end = stored.min(self.next + LEAVES_PER_BLOCK);
        if end > self.next {
            for part in count_leaves(&self.collector.store.client(), self.log, self.next..end).await? {
                self.schedule.note(part.trace_id, part.first.0, part.weight);
            }
            self.next = end;
        }
        let is_awaited = *self.collector.traces.wanted.borrow() > self.done();
        let due = self.schedule.due(Instant::now(), is_awaited);
        let mut weights = summarise(self.collector, due.clone()).await?;
        weights.retain(|_| size.is_none());
        self.schedule.analysed(Instant::now(), &due, weights);
        Ok(())
    }
}
