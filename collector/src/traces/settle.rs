//! Lets a query see what was acknowledged just before it, without making queries wait under load.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use tokio::time::{sleep, timeout};

use crate::Collector;

pub(super) const PEER_PATH: &str = "/api/peer/settle";
const PATIENCE: Duration = Duration::from_secs(5);
/// Hurrying a follower makes it write a small part, so that is done only after ingest has paused this long.
const PAUSE: Duration = Duration::from_millis(30);

/// Waits for a follower to reach `accepted`, but only while nothing newer arrives: under steady ingest
/// no answer is ever complete, and a quick one is worth more.
pub(crate) async fn patiently(collector: &Collector, accepted: u64, caught_up: impl Future<Output = ()>) {
    tokio::select! {
        biased;
        () = within_reason(collector, caught_up) => {}
        () = collector.log.wait_for(accepted) => {}
    }
}

async fn within_reason(collector: &Collector, caught_up: impl Future<Output = ()>) {
    if collector.log.store_trouble().is_none() {
        let _ = timeout(PATIENCE, caught_up).await;
    }
}

/// Waits for the rows that this collector has accepted.
pub(super) async fn settle_rows(collector: &Collector) {
    within_reason(collector, collector.log.wait_stored(collector.log.accepted())).await;
}

/// Waits for the rows of one trace that this collector has accepted.
pub(super) async fn settle_trace(collector: &Collector, trace_id: &str) {
    within_reason(collector, collector.log.wait_stored(collector.log.end_of_trace(trace_id))).await;
}

/// Waits for the summaries of what this collector has accepted.
pub(crate) async fn settle_here(collector: &Collector) {
    let (traces, accepted) = (&collector.traces, collector.log.accepted());
    let summarised = async {
        if *traces.summarised.borrow() < accepted {
            sleep(PAUSE).await;
        }
        collector.log.wait_stored(accepted).await;
        traces.wanted.send_modify(|wanted| *wanted = accepted.max(*wanted));
        drop(traces.summarised.subscribe().wait_for(|&count| count >= accepted).await);
    };
    patiently(collector, accepted, summarised).await;
}

/// Waits for the summaries of what every collector has accepted.
pub(crate) async fn settle(collector: &Collector) {
    tokio::join!(settle_here(collector), collector.peers.ask_within::<(), ()>(PATIENCE, PEER_PATH, &()));
}

pub(super) async fn for_peer(State(collector): State<Arc<Collector>>) -> Json<()> {
    settle_here(&collector).await;
    Json(())
}
