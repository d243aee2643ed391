//! Lets a query see what was acknowledged just before it, without making queries wait under load.

use std::sync::Arc;
use std::time::Duration;

use reach_schemas::keys::Pins;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use super::TraceError;
use super::Traces;
use super::follower::adopt;

pub(super) const PEER_PATH: &str = "/api/peer/settle";
pub(super) const FOLD_PATH: &str = "/api/peer/actions";
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than `CATCH_UP_TIMEOUT`, which the peer may spend waiting.
const PEER_TIMEOUT: Duration = Duration::from_secs(6);
/// Hurrying a follower makes it write a small part, so that is done only after ingest has paused this long.
const IDLE_BEFORE_HURRY: Duration = Duration::from_millis(30);

/// Waits for a follower to reach `accepted`, but only while nothing newer arrives: under steady ingest
/// no answer is ever complete, and a quick one is worth more.
pub(crate) async fn wait_while_idle(traces: &Traces, accepted: u64, caught_up: impl Future<Output = ()>) {
    tokio::select! {
        biased;
        () = wait_unless_failing(traces, caught_up) => {}
        () = traces.log.wait_for_trace_event(accepted) => {}
    }
}

/// Waits up to `CATCH_UP_TIMEOUT`, and not at all while inserts are failing.
async fn wait_unless_failing(traces: &Traces, caught_up: impl Future<Output = ()>) {
    if traces.log.insert_failure().is_none() {
        let _ = timeout(CATCH_UP_TIMEOUT, caught_up).await;
    }
}

/// Waits until ClickHouse has this many leaves, or fails. It is for replies that have no `behind` field.
pub(super) async fn wait_stored(traces: &Traces, leaves: u64) -> Result<(), TraceError> {
    let log = &traces.log;
    wait_unless_failing(traces, log.wait_stored(leaves)).await;
    refuse_if_behind(traces, leaves, *log.stored().borrow())
}

/// The same for the events of one trace, or of all. What a pinned key sees of them depends on `actions` too.
pub(super) async fn wait_for_events(
    traces: &Arc<Traces>,
    trace_id: Option<&str>,
    pins: &Pins,
) -> Result<(), TraceError> {
    let log = &traces.log;
    let leaves = trace_id.map_or_else(|| log.end_of_traces(), |trace_id| log.end_of_trace(trace_id));
    if pins.is_empty() {
        return wait_stored(traces, leaves).await;
    }
    tokio::join!(wait_for_other_logs(traces), wait_unless_failing(traces, log.wait_folded(leaves))).0?;
    refuse_if_behind(traces, leaves, *log.folded().borrow())
}

fn refuse_if_behind(traces: &Traces, needed: u64, reached: u64) -> Result<(), TraceError> {
    if reached >= needed {
        return Ok(());
    }
    Err(TraceError::NotStoredYet { missing: needed - reached, insert_failure: traces.log.insert_failure() })
}

/// Waits for the summaries of what this collector has accepted, and returns how many events they still lack.
pub(crate) async fn wait_for_own_summaries(traces: &Traces) -> u64 {
    let accepted = traces.log.accepted();
    // The summaries hold no admin events, so there is no need to wait for the records of earlier reads.
    let needed = traces.log.end_of_traces().min(accepted);
    let summarised = async {
        if *traces.summarised.borrow() < needed {
            sleep(IDLE_BEFORE_HURRY).await;
            traces.log.wait_stored(needed).await;
            traces.wanted.send_modify(|wanted| *wanted = needed.max(*wanted));
            drop(traces.summarised.subscribe().wait_for(|&count| count >= needed).await);
        }
        drop(traces.adopted_backlog.subscribe().wait_for(|&left| left == Some(0)).await);
    };
    wait_while_idle(traces, accepted, summarised).await;
    let inherited = || traces.log.inherited().iter().map(|log| log.tree.size()).sum();
    needed.saturating_sub(*traces.summarised.borrow()) + traces.adopted_backlog().unwrap_or_else(inherited)
}

/// How far the summaries are behind what was acknowledged.
pub(crate) struct Lag {
    pub(crate) behind: u64,
    /// The collectors that did not say.
    pub(crate) unanswered: Vec<String>,
}

/// Waits for the summaries of what every collector has accepted.
pub(crate) async fn wait_for_summaries(traces: &Traces) -> Lag {
    let others = traces.peers.ask_within::<(), u64>(PEER_TIMEOUT, PEER_PATH, &());
    let (behind, others) = tokio::join!(wait_for_own_summaries(traces), others);
    let mut lag = Lag { behind, unanswered: Vec::new() };
    for (peer, answer) in others {
        match answer {
            Ok(behind) => lag.behind += behind,
            Err(_) => lag.unanswered.push(peer),
        }
    }
    lag
}

/// A collector's answer to whether `actions` reflects all that it has accepted.
#[derive(Serialize, Deserialize)]
pub(super) struct Folded {
    log: String,
    is_complete: bool,
}

pub(super) async fn wait_for_own_actions(traces: &Traces) -> Folded {
    let log = &traces.log;
    let is_complete = timeout(CATCH_UP_TIMEOUT, log.wait_folded(log.accepted())).await.is_ok();
    Folded { log: log.id().into(), is_complete }
}

/// Asks the other collectors to catch up. Returns the answers, and whether every one of them gave one.
async fn ask_peers(traces: &Traces) -> (Vec<Folded>, bool) {
    let answers = traces.peers.ask_within::<(), Folded>(PEER_TIMEOUT, FOLD_PATH, &()).await;
    let asked = answers.len();
    let answers: Vec<_> = answers.into_iter().filter_map(|(_, answer)| answer.ok()).collect();
    let have_all_answered = answers.len() == asked;
    (answers, have_all_answered)
}

/// Follows, once, the logs that came with a restore or whose collector is gone.
pub(super) fn adopt_in_background(traces: &Arc<Traces>) {
    let own = traces.clone();
    let job = async move {
        while let Err(error) = adopt(&own, &logs_of(ask_peers(&own).await.0)).await {
            tracing::warn!("audit records of other collectors' logs are behind, and will catch up: {error}");
            sleep(CATCH_UP_TIMEOUT).await;
        }
    };
    traces.tasks.spawn(job);
}

fn logs_of(answers: Vec<Folded>) -> Vec<String> {
    answers.into_iter().map(|answer| answer.log).collect()
}

/// Returns when `actions` reflects what the other collectors have accepted, or have stored if they are gone.
pub(crate) async fn wait_for_other_logs(traces: &Arc<Traces>) -> Result<(), TraceError> {
    let (answers, have_all_answered) = ask_peers(traces).await;
    if let Some(Folded { log, .. }) = answers.iter().find(|answer| !answer.is_complete) {
        return Err(TraceError::PeerBehind { log: log.clone() });
    }
    let mut backlog = traces.adopted_backlog.subscribe();
    let adopted = async {
        drop(backlog.wait_for(|left| left.is_some()).await);
        if have_all_answered && *backlog.borrow() == Some(0) {
            return Ok(());
        }
        // It goes on if its reader gives up.
        let own = traces.clone();
        let job = async move { adopt(&own, &logs_of(answers)).await };
        match traces.tasks.spawn(job).await {
            Ok(Some(adopted)) => Ok(adopted?),
            _ => Err(TraceError::ShuttingDown),
        }
    };
    timeout(2 * CATCH_UP_TIMEOUT, adopted).await.unwrap_or(Err(TraceError::AdoptedLogsBehind))
}
