//! Tells a frozen engine from a busy one. Either may leave a ping unanswered, but only a busy one computes.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;

use crate::store::Health;

/// How long a silent engine is watched before it is judged.
const WATCHED_FOR: Duration = Duration::from_secs(20);
/// Less processor time than this in that period, in hundredths of a second, is only the ticking of timers.
const IDLE_TICKS: u64 = 40;

/// Returns when the process has been silent and idle for a while.
pub(super) async fn wait_until_frozen(pid: Option<u32>, mut health: watch::Receiver<Health>) {
    while health.wait_for(|&health| health == Health::Silent).await.is_ok() {
        let before = processor_ticks(pid);
        let stayed_silent =
            timeout(WATCHED_FOR, health.wait_for(|&health| health != Health::Silent)).await.is_err();
        // Where the system does not say, silence alone decides.
        let used = processor_ticks(pid).zip(before).map_or(0, |(now, before)| now.saturating_sub(before));
        if stayed_silent && used < IDLE_TICKS {
            return;
        }
    }
    std::future::pending().await
}

fn processor_ticks(pid: Option<u32>) -> Option<u64> {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid?)).ok()?;
    // The program's name may hold spaces. After it, `utime` and `stime` are the 12th and 13th fields.
    let (_, fields) = stat.rsplit_once(") ")?;
    fields.split(' ').skip(11).take(2).map(|ticks| ticks.parse::<u64>().ok()).sum()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    #[test]
    fn work_shows_as_processor_time() {
        let ticks = || super::processor_ticks(Some(std::process::id())).unwrap();
        let (before, started) = (ticks(), std::time::Instant::now());
        while ticks() == before {
            assert!(started.elapsed().as_secs() < 60);
        }
    }
}
