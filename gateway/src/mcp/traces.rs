//! A trace for clients that name none: the calls of one client, until it pauses.
//!
//! This is a guess, good for display and the loop guard. Grants and extended approvals never rest on it.

use std::time::Duration;

use parking_lot::Mutex;
use reach_schemas::ids::new_id;
use reach_schemas::recent::{Recent, key_of};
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

pub(super) struct InferredTraces(Mutex<Recent<Run>>);

impl Default for InferredTraces {
    fn default() -> Self {
        Self(Recent::new(MAX_CLIENTS).into())
    }
}

impl InferredTraces {
    /// The trace for the next call of the client that these marks tell from the others.
    pub(super) fn next(&self, marks: &[Option<&str>]) -> String {
        let (now, mut runs) = (Instant::now(), self.0.lock());
        let fresh = || Run { trace_id: new_id(), last_call: now, calls: 0 };
        let run = runs.entry(key_of(marks), fresh);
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
