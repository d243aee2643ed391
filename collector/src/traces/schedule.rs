//! When to analyse a trace again.
//!
//! Analysis reads the whole trace, so doing it for each new event would cost the square of its length.
//! A large trace is therefore analysed when it has grown by a quarter, or after a rest in proportion to
//! its size. Either way the cost of an event does not rise with the trace.

use std::collections::HashMap;
use std::time::{Duration, Instant};

/// Below this weight (about a row, or a KiB) a trace is analysed whenever it changes.
const SMALL: u64 = 128;
/// The rest for each unit of weight, which takes about 5 µs to analyse.
const REST: Duration = Duration::from_millis(1);
const REST_WHEN_AWAITED: Duration = Duration::from_micros(25);

#[derive(Default)]
pub(super) struct Schedule {
    changed: HashMap<String, Change>,
    /// Large traces, with when they were last analysed and their weight then.
    resting: HashMap<String, (Instant, u64)>,
}

struct Change {
    first_leaf: u64,
    weight: u64,
}

impl Schedule {
    pub(super) fn note(&mut self, trace_id: String, first_leaf: u64, weight: u64) {
        let change = self.changed.entry(trace_id).or_insert(Change { first_leaf, weight: 0 });
        (change.first_leaf, change.weight) = (change.first_leaf.min(first_leaf), change.weight + weight);
    }

    /// The traces to analyse now. `is_awaited` says that a reader is waiting for them.
    pub(super) fn due(&self, now: Instant, is_awaited: bool) -> Vec<String> {
        let rest = if is_awaited { REST_WHEN_AWAITED } else { REST };
        let is_due = |trace_id: &str, change: &Change| {
            self.resting.get(trace_id).is_none_or(|&(since, weight)| {
                change.weight >= weight / 4 || has_rested(now - since, weight, rest)
            })
        };
        self.changed.iter().filter(|(id, change)| is_due(id, change)).map(|(id, _)| id.clone()).collect()
    }

    pub(super) fn analysed(&mut self, now: Instant, trace_ids: &[String], weights: Vec<(String, u64)>) {
        for trace_id in trace_ids {
            self.changed.remove(trace_id);
        }
        self.resting.retain(|_, &mut (since, weight)| !has_rested(now - since, weight, REST));
        let large = weights.into_iter().filter(|&(_, weight)| weight >= SMALL);
        self.resting.extend(large.map(|(trace_id, weight)| (trace_id, (now, weight))));
    }

    /// The first leaf that no summary reflects yet.
    pub(super) fn first_waiting(&self) -> Option<u64> {
        self.changed.values().map(|change| change.first_leaf).min()
    }
}

fn has_rested(elapsed: Duration, weight: u64, rest: Duration) -> bool {
    elapsed.as_micros() >= rest.as_micros() * u128::from(weight)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_running_trace_costs_no_more_for_each_event_as_it_grows() {
        let (mut schedule, mut now, mut work) = (Schedule::default(), Instant::now(), 0);
        for length in (100..=200_000).step_by(100) {
            now += Duration::from_secs(1);
            schedule.note("long".into(), length - 100, 100);
            let due = schedule.due(now, false);
            work += length * due.len() as u64;
            schedule.analysed(now, &due, due.iter().map(|id| (id.clone(), length)).collect());
        }
        assert!(work < 12 * 200_000, "{work} rows read, against 200 million if it were read every time");
        assert!(schedule.first_waiting().is_some());
        assert_eq!(schedule.due(now + Duration::from_secs(5), true), ["long"]);
        assert_eq!(schedule.due(now + Duration::from_secs(200), false), ["long"]);
    }
}
