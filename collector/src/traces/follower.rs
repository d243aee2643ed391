//! The task that keeps `actions` and the list of traces up to date with this collector's stored rows.
//!
//! It saves how far it is only after the rows are written, and doing a leaf twice changes nothing. So a collector
//! can also do it for a log whose own collector is gone.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clickhouse::error::Result;
use tokio::time::sleep;

use super::Traces;
use super::arrivals::{Arrivals, MAX_KEPT_WEIGHT};
use super::schedule::Schedule;
use super::summarise::{self, Change, Summariser};
use super::{overview, progress, recompare};
use crate::log;
use crate::store::{LEAVES_PER_BLOCK, insert};

/// Unless a reader waits, rows gather for this long: larger rounds cost less for each event.
const GATHER: Duration = Duration::from_secs(1);
/// The most weight that a round reads. With this many leaves waiting, one begins at once.
const FULL_ROUND: u64 = MAX_KEPT_WEIGHT / 4 * 3;
const READ_BYTES: usize = 512 << 10;
const RETRY: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);

pub(crate) fn start(traces: &Arc<Traces>) {
    traces.tasks.spawn(follow(traces.clone()));
    traces.tasks.spawn(recompare::keep_compared(traces.clone()));
    traces.tasks.spawn(overview::keep_counted(traces.clone()));
}

async fn follow(traces: Arc<Traces>) {
    let mut follower = None;
    let mut was_failing = false;
    loop {
        let round = async {
            let follower = match &mut follower {
                Some(follower) => follower,
                None => follower.insert(Follower::of_own_log(&traces).await?),
            };
            follower.pause().await;
            let stored = *traces.log.stored().borrow();
            follower.round(stored).await
        };
        let round = round.await;
        if let Err(error) = &round {
            if !was_failing {
                tracing::warn!("audit records and the list of traces are behind, and will catch up: {error}");
            }
            sleep(RETRY).await;
        }
        was_failing = round.is_err();
    }
}

/// Catches up with the stored rows of every log but this collector's and the `live_logs` ones, whose collectors run.
pub(super) async fn adopt(traces: &Arc<Traces>, live_logs: &[String]) -> Result<()> {
    let _lock = traces.adopting.lock().await;
    let unfinished = progress::unfinished(traces, live_logs).await?;
    let mut left: u64 = unfinished.iter().map(|(_, leaves)| leaves.end - leaves.start).sum();
    for (log, leaves) in unfinished {
        let mut follower = Follower::new(traces, log, leaves.start).await;
        while follower.done() < leaves.end {
            traces.adopted_backlog.send_replace(Some(left));
            let before = follower.done();
            follower.round(leaves.end).await?;
            left = left.saturating_sub(follower.done() - before);
        }
    }
    traces.adopted_backlog.send_replace(Some(0));
    Ok(())
}

struct Follower<'a> {
    traces: &'a Arc<Traces>,
    log: String,
    /// The first leaf that `actions` does not reflect yet.
    next: u64,
    /// Leaves below this were counted towards their traces before `actions` existed.
    counted: u64,
    saved: u64,
    /// Whether the last round was full before it reached the last stored leaf.
    is_behind: bool,
    /// Where the last round stopped reading.
    journal: Option<log::LogReader>,
    schedule: Schedule,
}

impl<'a> Follower<'a> {
    async fn new(traces: &'a Arc<Traces>, log: String, next: u64) -> Self {
        // Format 1 kept its progress in this file.
        let file = tokio::fs::read(traces.data_dir.join("traces.json")).await.unwrap_or_default();
        let mut counted: BTreeMap<String, u64> = serde_json::from_slice(&file).unwrap_or_default();
        let counted = counted.remove(&log).unwrap_or_default();
        let schedule = Schedule::default();
        Self { traces, log, next, counted, saved: next, is_behind: false, journal: None, schedule }
    }

    async fn of_own_log(traces: &'a Arc<Traces>) -> Result<Self> {
        let next = progress::of_own_log(traces).await?.min(traces.log.accepted());
        traces.log.set_folded(next);
        traces.summarised.send_replace(next);
        super::freshness::adopt_in_background(traces);
        Ok(Self::new(traces, traces.log.id().into(), next).await)
    }

    fn is_own(&self) -> bool {
        self.log == self.traces.log.id()
    }

    /// How many leaves the summaries reflect.
    fn done(&self) -> u64 {
        self.schedule.first_waiting().unwrap_or(self.next)
    }

    /// Returns when there is a round's worth of work, or a reader is waiting for some.
    async fn pause(&self) {
        let Traces { log, wanted, .. } = &**self.traces;
        let (mut stored, done) = (log.stored(), self.done());
        let count = *stored.wait_for(|&count| count > done).await.as_deref().unwrap_or(&0);
        if self.is_behind || count >= self.next + FULL_ROUND {
            return;
        }
        let mut wanted = wanted.subscribe();
        tokio::select! {
            () = sleep(GATHER) => {}
            () = async { drop(wanted.wait_for(|&count| count > done).await) } => {}
            () = log.fold_wanted_beyond(self.next) => {}
        }
        if *stored.borrow() == self.next {
            sleep(SHORTEST_PAUSE).await;
        }
    }

    /// Takes the next leaves of those below `stored`.
    async fn round(&mut self, stored: u64) -> Result<()> {
        let Traces { log, store, actions, wanted, summarised, .. } = &**self.traces;
        let summariser = Summariser::wait_for_turn(self.traces).await;
        let is_recent = self.is_own() && self.next >= log.accepted_at_start();
        let (mut arrivals, end) = if stored <= self.next {
            (Arrivals::default(), self.next)
        } else if is_recent && let Some(read) = self.read_journal(stored).await {
            read
        } else {
            let limit = if self.next < self.counted { self.counted.min(stored) } else { stored };
            let end = limit.min((self.next + 1).next_multiple_of(LEAVES_PER_BLOCK));
            (Arrivals::from_store(&store.client(), &self.log, self.next..end).await?, end)
        };
        if self.next >= self.counted {
            insert(&store.client(), "trace_parts", arrivals.parts().collect::<Vec<_>>()).await?;
        }
        let known = summarise::look_up(self.traces, arrivals.trace_ids()).await?;
        let arrived = actions.add(arrivals.take_complete(&known, self.log.clone(), self.next..end)).await?;
        (self.next, self.is_behind) = (end, end < stored);
        if self.is_own() {
            log.set_folded(end);
        }

        for part in arrivals.parts() {
            self.schedule.note(part.trace_id.clone(), part.first.0, part.weight);
        }
        let is_awaited = *wanted.borrow() > self.done();
        let due = self.schedule.due(Instant::now(), is_awaited);
        let in_memory = arrived.whole.into_iter().map(|(_, rows)| rows).collect();
        let mut weights = summariser.summarise(&due, known, in_memory, Change::Arrival).await?;
        // What fails here is tried again, and reported, in the background. It must not hold up the list.
        let _ = recompare::one_batch(&summariser).await;
        drop(summariser);
        // In a log that has stopped growing, nothing is gained by delaying the analysis of a large trace.
        weights.retain(|_| self.is_own());
        self.schedule.analysed(Instant::now(), &due, weights);
        if self.is_own() {
            summarised.send_replace(self.done());
        }
        if self.saved != self.done() {
            progress::save(self.traces, &self.log, self.done()).await?;
            self.saved = self.done();
        }
        Ok(())
    }

    /// The next stored rows and the leaf after them, unless the journal has let them go. It is cheaper to
    /// read than ClickHouse.
    async fn read_journal(&mut self, stored: u64) -> Option<(Arrivals, u64)> {
        let log = &self.traces.log;
        let kept = self.journal.take().filter(|journal| journal.leaf() == self.next);
        let mut journal = kept.unwrap_or_else(|| log.follow(self.next));
        let (journal, arrivals) = crate::cpu::in_background(move || {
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
