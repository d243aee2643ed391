//! A trace for clients that name none: the calls of one client, until it pauses.
//!
//! This is a guess, good for display and the loop guard. Grants and extended approvals never rest on it.

use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use reach_schemas::ids::new_id;
use tokio::time::Instant;

/// A pause this long ends a trace.
const PAUSE: Duration = Duration::from_secs(10 * 60);
/// A client that never pauses still gets traces that a person can open.
const MAX_CALLS: u32 = 10_000;
const MAX_CLIENTS: usize = 10_000;

struct Run {
    trace_id: String,
    last_call: Instant,
    calls: u32,
}

#[derive(Default)]
pub(super) struct InferredTraces(Mutex<HashMap<u128, Run>>);

impl InferredTraces {
    /// The trace for the next call of the client that these marks tell from the others.
    pub(super) fn next(&self, marks: &[Option<&str>]) -> String {
        let client = xxhash_rust::xxh3::xxh3_128(reach_schemas::Json::of(marks).get().as_bytes());
        let now = Instant::now();
        let mut runs = self.0.lock();
        if runs.len() >= MAX_CLIENTS && !runs.contains_key(&client) {
            let mut times: Vec<Instant> = runs.values().map(|run| run.last_call).collect();
            let median = *times.select_nth_unstable(MAX_CLIENTS / 2).1;
            runs.retain(|_, run| run.last_call > median);
        }
        let fresh = || Run { trace_id: new_id(), last_call: now, calls: 0 };
        let run = runs.entry(client).or_insert_with(fresh);
        if now - run.last_call > PAUSE || run.calls == MAX_CALLS {
            *run = fresh();
        }
        run.last_call = now;
        run.calls += 1;
        run.trace_id.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_trace_is_one_client_until_it_pauses() {
        let traces = InferredTraces::default();
        let first = traces.next(&[Some("bot"), Some("ann")]);
        tokio::time::advance(PAUSE / 2).await;
        assert_eq!(traces.next(&[Some("bot"), Some("ann")]), first);
        assert_ne!(traces.next(&[Some("bot"), Some("bo")]), first);
        tokio::time::advance(PAUSE * 2).await;
        assert_ne!(traces.next(&[Some("bot"), Some("ann")]), first);
    }
}
