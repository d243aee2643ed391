//! The task that keeps the list of traces up to date with this collector's stored rows.
//!
//! It saves how far it is only after the summaries are written, and doing a leaf twice changes nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clickhouse::error::Result;
use tokio::time::sleep;

use super::arrivals::{Arrivals, MAX_KEPT_WEIGHT};
use super::schedule::Schedule;
use super::summarise::{insert, summarise};
use crate::store::LEAVES_PER_BLOCK;
use crate::{Collector, log};

/// Unless a reader waits, rows gather for this long: larger rounds cost less for each event.
const GATHER: Duration = Duration::from_secs(1);
/// With this many leaves waiting, a round begins at once.
const FULL_ROUND: u64 = MAX_KEPT_WEIGHT / 2;
const READ_BYTES: usize = 4 << 20;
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
            journal: None,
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
    /// Where the last round stopped reading.
    journal: Option<log::Follower>,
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
        if *stored.wait_for(|&count| count > done).await.as_deref().unwrap_or(&0) >= self.next + FULL_ROUND {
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
        let Collector { log, store, .. } = &**self.collector;
        let stored = size.unwrap_or_else(|| *log.stored().borrow());
        let is_recent = size.is_none() && self.next >= log.accepted_at_start();
        let (arrivals, end) = if stored <= self.next {
            (Arrivals::default(), self.next)
        } else if is_recent && let Some(read) = self.read_journal(stored).await {
            read
        } else {
            let end = stored.min((self.next + 1).next_multiple_of(LEAVES_PER_BLOCK));
            (Arrivals::from_store(&store.client(), self.log, self.next..end).await?, end)
        };
        insert(&store.client(), "trace_parts", arrivals.parts().collect::<Vec<_>>()).await?;
        for part in arrivals.parts() {
            self.schedule.note(part.trace_id.clone(), part.first.0, part.weight);
        }
        self.next = end;
        let is_awaited = *self.collector.traces.wanted.borrow() > self.done();
        let due = self.schedule.due(Instant::now(), is_awaited);
        let mut weights = summarise(self.collector, due.clone(), arrivals).await?;
        weights.retain(|_| size.is_none());
        self.schedule.analysed(Instant::now(), &due, weights);
        Ok(())
    }

    /// The next stored rows and the leaf after them, unless the journal has let them go. It is cheaper to
    /// read than ClickHouse.
    async fn read_journal(&mut self, stored: u64) -> Option<(Arrivals, u64)> {
        let log = &self.collector.log;
        let kept = self.journal.take().filter(|journal| journal.leaf() == self.next);
        let mut journal = kept.unwrap_or_else(|| log.follow(self.next));
        let (journal, arrivals) = crate::blocking(move || {
            let mut arrivals = Arrivals::default();
            while journal.leaf() < stored && arrivals.weight() < FULL_ROUND {
                arrivals.extend(journal.read(READ_BYTES).ok()?);
            }
            Some((journal, arrivals))
        })
        .await?;
        // The last read may have gone further, and a row is counted only once it can be read back.
        let end = self.journal.insert(journal).leaf();
        drop(log.stored().wait_for(|&count| count >= end).await);
        Some((arrivals, end))
    }
}
