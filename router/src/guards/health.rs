//! What one process has seen of one tool: its breaker, and how long it usually takes.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::settings::BreakerSettings;

/// A time that no call has confirmed for this long is forgotten, or refusals would keep it for ever.
const USUAL_TIME_LASTS: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Health(Mutex<History>);

#[derive(Default)]
struct History {
    failures: VecDeque<Instant>,
    /// While the breaker is open: when the next probe may go.
    next_probe: Option<Instant>,
    usual: Option<(Duration, Instant)>,
}

/// What a call says about its upstream.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sign {
    /// It worked, in this time.
    Worked(Duration),
    /// It refused the input or reported an error of its own, which a healthy upstream does.
    Answered,
    /// It broke, or did not answer.
    Failed,
    /// The caller gave up before the tool's own time was over.
    Nothing,
}

/// How the breaker let a call through.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Passage {
    Closed,
    Probe,
}

impl Health {
    /// Lets a call through, or says how long the tool is still resting.
    pub(crate) fn enter(&self, settings: &BreakerSettings, now: Instant) -> Result<Passage, Duration> {
        match &mut self.0.lock().next_probe {
            None => Ok(Passage::Closed),
            Some(next) if now < *next => Err(*next - now),
            // A probe that never reports is simply followed by another, after one more rest.
            Some(next) => {
                *next = now + settings.rest.0;
                Ok(Passage::Probe)
            }
        }
    }

    /// Returns true if this opened the breaker.
    pub(crate) fn observe(
        &self,
        passage: Passage,
        sign: Sign,
        settings: &BreakerSettings,
        now: Instant,
    ) -> bool {
        let mut record = self.0.lock();
        if let Sign::Worked(took) = sign {
            let usual = record.usual.filter(|(_, at)| now - *at < USUAL_TIME_LASTS);
            record.usual = Some((usual.map_or(took, |(usual, _)| (usual * 3 + took) / 4), now));
        }
        match (passage, sign) {
            (Passage::Probe, Sign::Worked(_) | Sign::Answered) => record.next_probe = None,
            (Passage::Probe, Sign::Failed) => record.next_probe = Some(now + settings.rest.0),
            (Passage::Probe, Sign::Nothing) => record.next_probe = record.next_probe.and(Some(now)),
            (Passage::Closed, Sign::Failed) if record.next_probe.is_none() => {
                while record.failures.pop_front_if(|at| now - *at > settings.within.0).is_some() {}
                record.failures.push_back(now);
                if record.failures.len() > usize::from(settings.failures) {
                    record.failures.clear();
                    record.next_probe = Some(now + settings.rest.0);
                    return true;
                }
            }
            (Passage::Closed, _) => {}
        }
        false
    }

    /// A moving average of the calls that worked.
    pub(crate) fn usual_time(&self, now: Instant) -> Option<Duration> {
        self.0.lock().usual.filter(|(_, at)| now - *at < USUAL_TIME_LASTS).map(|(usual, _)| usual)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn six_failures_open_it_and_one_good_probe_closes_it() {
        let (health, settings, start) = (Health::default(), BreakerSettings::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        let fail = |passage, seconds| health.observe(passage, Sign::Failed, &settings, at(seconds));
        assert!(!(0..20).any(|step| fail(Passage::Closed, step * 3)), "four in ten seconds are tolerated");
        assert_eq!((0..6).position(|_| fail(Passage::Closed, 100)), Some(5));
        assert_eq!(health.enter(&settings, at(101)), Err(settings.rest.0 - Duration::from_secs(1)));

        assert_eq!(health.enter(&settings, at(110)), Ok(Passage::Probe));
        assert!(health.enter(&settings, at(110)).is_err(), "one probe at a time");
        fail(Passage::Probe, 111);
        assert!(health.enter(&settings, at(112)).is_err());

        assert_eq!(health.enter(&settings, at(130)), Ok(Passage::Probe));
        health.observe(Passage::Probe, Sign::Answered, &settings, at(130));
        assert_eq!(health.enter(&settings, at(130)), Ok(Passage::Closed));
    }
}
