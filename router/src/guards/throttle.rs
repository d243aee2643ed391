//! Rates and concurrency, within one process.
//!
//! A call takes from all its limits or from none, so a caller that is over its own rate drains nobody else's.

use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Recent;

const MAX_BUCKETS: usize = 100_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Measure {
    /// A token bucket that holds a minute's worth.
    PerMinute,
    /// Calls that are running.
    AtOnce,
}

/// One limit that a call must pass.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Limit<'a> {
    pub(crate) measure: Measure,
    /// The calls that share it have the same key.
    pub(crate) key: u64,
    pub(crate) max: u32,
    /// Its name in the event.
    pub(crate) name: &'static str,
    pub(crate) policy: Option<&'a str>,
    /// Set by [`Throttle::take`]: how much is used, this call included.
    pub(crate) used: f64,
}

impl Limit<'_> {
    pub(crate) fn is_exceeded(&self) -> bool {
        self.used > f64::from(self.max)
    }

    /// How long until an exceeded rate has room.
    pub(crate) fn wait(&self) -> Duration {
        let max = f64::from(self.max);
        Duration::try_from_secs_f64((self.used - max) * 60.0 / max).unwrap_or(Duration::from_secs(60))
    }
}

struct Bucket {
    used: f64,
    at: Instant,
}

struct Counts {
    buckets: Recent<Bucket>,
    running: HashMap<u64, u32>,
}

pub(crate) struct Throttle(Arc<Mutex<Counts>>);

/// A call's slot under its concurrency limits, given up when dropped.
pub(crate) struct Slots {
    counts: Arc<Mutex<Counts>>,
    keys: Vec<u64>,
}

impl Default for Throttle {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Counts { buckets: Recent::new(MAX_BUCKETS), running: HashMap::default() })))
    }
}

impl Counts {
    /// Sets how much of each limit would be used, and says whether all have room.
    fn measure(&mut self, limits: &mut [Limit<'_>], now: Instant) -> bool {
        for limit in limits.iter_mut() {
            let before = match limit.measure {
                Measure::AtOnce => self.running.get(&limit.key).copied().map_or(0.0, f64::from),
                Measure::PerMinute => {
                    let bucket = self.buckets.entry(limit.key, || Bucket { used: 0.0, at: now });
                    let refill = now.duration_since(bucket.at).as_secs_f64() * f64::from(limit.max) / 60.0;
                    *bucket = Bucket { used: (bucket.used - refill).max(0.0), at: now.max(bucket.at) };
                    bucket.used
                }
            };
            limit.used = before + 1.0;
        }
        !limits.iter().any(Limit::is_exceeded)
    }
}

impl Throttle {
    /// Whether [`take`](Self::take) would succeed now. It takes nothing.
    pub(crate) fn has_room(&self, limits: &mut [Limit<'_>], now: Instant) -> bool {
        self.0.lock().measure(limits, now)
    }

    /// `None` if any limit is exceeded.
    pub(crate) fn take(&self, limits: &mut [Limit<'_>], now: Instant) -> Option<Slots> {
        let mut counts = self.0.lock();
        if !counts.measure(limits, now) {
            return None;
        }
        let empty = || Bucket { used: 0.0, at: now };
        let mut keys = Vec::new();
        for limit in limits {
            match limit.measure {
                Measure::PerMinute => counts.buckets.entry(limit.key, empty).used = limit.used,
                Measure::AtOnce => {
                    *counts.running.entry(limit.key).or_default() += 1;
                    keys.push(limit.key);
                }
            }
        }
        Some(Slots { counts: self.0.clone(), keys })
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        let mut counts = self.counts.lock();
        for key in &self.keys {
            match counts.running.entry(*key) {
                Entry::Occupied(mut running) if *running.get() > 1 => *running.get_mut() -= 1,
                Entry::Occupied(running) => drop(running.remove()),
                Entry::Vacant(_) => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(measure: Measure, key: u64, max: u32) -> Limit<'static> {
        Limit { measure, key, max, name: "", policy: None, used: 0.0 }
    }

    #[test]
    fn a_bucket_refills_and_a_refusal_takes_nothing() {
        let (throttle, start) = (Throttle::default(), Instant::now());
        let (own, shared) = (limit(Measure::PerMinute, 1, 2), limit(Measure::PerMinute, 2, 3));
        let passed = (0..50).filter(|_| throttle.take(&mut [own, shared], start).is_some()).count();
        assert_eq!(passed, 2);
        assert!(throttle.take(&mut [shared], start).is_some());

        let mut refused = [own];
        assert!(throttle.take(&mut refused, start + Duration::from_secs(15)).is_none());
        assert_eq!(refused[0].wait(), Duration::from_secs(15));
        assert!(throttle.take(&mut [own], start + Duration::from_secs(30)).is_some());
    }

    #[test]
    fn a_slot_is_free_once_dropped() {
        let (throttle, one) = (Throttle::default(), limit(Measure::AtOnce, 1, 1));
        let place = throttle.take(&mut [one], Instant::now());
        assert!(place.is_some() && throttle.take(&mut [one], Instant::now()).is_none());
        drop(place);
        assert!(throttle.take(&mut [one], Instant::now()).is_some());
        assert!(throttle.0.lock().running.is_empty());
    }
}
