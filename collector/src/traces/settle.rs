//! Lets a query see what was acknowledged just before it, without making queries wait under load.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use reach_keys::ApiError;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use super::follower::adopt;
use crate::Collector;
use crate::error::query_failed;

pub(super) const PEER_PATH: &str = "/api/peer/settle";
pub(super) const FOLD_PATH: &str = "/api/peer/actions";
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

/// A collector's answer to whether `actions` reflects all that it has accepted.
#[derive(Serialize, Deserialize)]
pub(super) struct Folded {
    log: String,
    is_complete: bool,
}

pub(super) async fn fold_for_peer(State(collector): State<Arc<Collector>>) -> Json<Folded> {
    let log = &collector.log;
    let is_complete = timeout(PATIENCE, log.wait_folded(log.accepted())).await.is_ok();
    Json(Folded { log: log.id().into(), is_complete })
}

/// Asks the other collectors to catch up. Returns the answers, and whether every one of them gave one.
async fn ask_peers(collector: &Collector) -> (Vec<Folded>, bool) {
    let answers =
        collector.peers.ask_within::<(), Folded>(PATIENCE + Duration::from_secs(1), FOLD_PATH, &()).await;
    let asked = answers.len();
    let answers: Vec<_> = answers.into_iter().filter_map(|(_, answer)| answer.ok()).collect();
    let have_all_answered = answers.len() == asked;
    (answers, have_all_answered)
}

/// Follows, once, the logs that came with a restore or whose collector is gone.
pub(super) fn adopt_in_background(collector: &Arc<Collector>) {
    let own = collector.clone();
    let job = async move {
        while let Err(error) = adopt(&own, &logs_of(ask_peers(&own).await.0)).await {
            tracing::warn!("audit records of other collectors' logs are behind, and will catch up: {error}");
            sleep(PATIENCE).await;
        }
    };
    collector.tasks.spawn(collector.stop.clone().run_until_cancelled_owned(job));
}

fn logs_of(answers: Vec<Folded>) -> Vec<String> {
    answers.into_iter().map(|answer| answer.log).collect()
}

/// Returns when `actions` reflects what the other collectors have accepted, or have stored if they are gone.
pub(crate) async fn settle_other_logs(collector: &Arc<Collector>) -> Result<(), ApiError> {
    let behind = |whose: &str| {
        ApiError::unavailable(format!(
            "the audit records of {whose} are still being worked out, so the answer would be incomplete; try again"
        ))
    };
    let (answers, have_all_answered) = ask_peers(collector).await;
    if let Some(Folded { log, .. }) = answers.iter().find(|answer| !answer.is_complete) {
        return Err(behind(&format!("the collector of log {log}")));
    }
    let mut backlog = collector.traces.adopted_backlog.subscribe();
    let adopted = async {
        drop(backlog.wait_for(|left| left.is_some()).await);
        if have_all_answered && *backlog.borrow() == Some(0) {
            return Ok(());
        }
        // It goes on if its reader gives up.
        let own = collector.clone();
        let job = async move { adopt(&own, &logs_of(answers)).await };
        match collector.tasks.spawn(collector.stop.clone().run_until_cancelled_owned(job)).await {
            Ok(Some(adopted)) => adopted.map_err(query_failed),
            _ => Err(ApiError::unavailable("the collector is shutting down")),
        }
    };
    timeout(2 * PATIENCE, adopted)
        .await
        .unwrap_or_else(|_| Err(behind("restored logs and stopped collectors")))
}
