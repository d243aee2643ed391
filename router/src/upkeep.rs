//! The router's background work: reloading the configuration, and handling calls whose time has come.

use std::sync::Arc;
use std::time::Duration;

use reach_schemas::approval::ApprovalState;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use crate::core::Core;
use crate::pipeline::{self, Failure, LEASE, ROUTER_DIED, Resumed};
use crate::registry::{Loader, Registry, Stamps};
use crate::state::{CallRow, Phase, StateError};

const FILE_PERIOD: Duration = Duration::from_millis(100);
/// How long a reload waits for files that keep changing.
const MAX_SETTLING: Duration = Duration::from_millis(400);
const STATE_PERIOD: Duration = Duration::from_millis(250);
const ACCEPTANCE_PERIOD: Duration = Duration::from_millis(750);
const PRUNE_PERIOD: Duration = Duration::from_secs(60);
const MAX_FOLLOW_UPS: usize = 256;

/// Puts a registry in force. Its policies are recorded first, so no decision cites a set that is not in the log.
pub(crate) async fn install(core: &Core, registry: Registry) {
    core.withhold_changed_tools(&registry).await;
    let citable =
        |registry: &Registry| registry.catalogue.tools().next().map(|_| registry.policies.hash().to_owned());
    if citable(&registry).is_some_and(|hash| Some(hash) != citable(&core.registry.load())) {
        core.record(registry.policies.record().to_event());
    }
    core.registry.store(Arc::new(registry));
    core.config_error.store(None);
    core.announce_change();
}

/// Reloads once the files have changed and then stood still for a moment, so that a save in several writes,
/// or of several files, counts as one edit. Files that never stand still are reloaded all the same.
pub(crate) async fn follow_files(core: Arc<Core>, loader: Arc<Loader>, mut loaded: Stamps) {
    let (mut seen, mut stale_since) = (loaded.clone(), None);
    loop {
        sleep(FILE_PERIOD).await;
        let before = seen;
        seen = loaded.refreshed();
        let is_stale = seen != loaded;
        stale_since = is_stale.then(|| stale_since.unwrap_or_else(Instant::now));
        let has_settled = seen == before || stale_since.is_some_and(|since| since.elapsed() >= MAX_SETTLING);
        if has_settled && (loader.connectors.take_tools_changed() || is_stale) {
            (loaded, stale_since) = (reload(&core, &loader).await, None);
        }
    }
}

async fn reload(core: &Core, loader: &Arc<Loader>) -> Stamps {
    let previous = core.registry.load_full();
    let (loaded, stamps) = loader.load(previous.clone()).await;
    match loaded {
        Ok(registry) => {
            let (tools, policies) = (registry.catalogue.tools().count(), registry.policies.len());
            let what = json!({"tools": tools, "policies": policies, "policy_set": registry.policies.hash()});
            install(core, registry).await;
            core.record_admin("reach.config_reloaded", None, &what, None);
            tracing::info!("reloaded the configuration: {tools} tools, {policies} policies");
        }
        Err(error) => {
            let error = previous.redactor.text(&error.to_string()).into_owned();
            tracing::error!("the edit is refused, and the earlier configuration stays in force\n{error}");
            core.config_error.store(Some(Arc::new(error.clone())));
            let what = json!({"policy_set": previous.policies.hash()});
            core.record_admin("reach.config_refused", None, &what, Some(error));
        }
    }
    stamps
}

/// Drops events from their rows once they are on disk.
pub(crate) async fn follow_spool(core: Arc<Core>) {
    loop {
        sleep(STATE_PERIOD).await;
        // The spool and the sweep each log their own failures, and the events wait for the next round.
        core.confirm_events().await.ok();
    }
}

/// Notices that another process has accepted a changed tool.
pub(crate) async fn follow_acceptances(core: Arc<Core>) {
    loop {
        sleep(ACCEPTANCE_PERIOD).await;
        core.review_withheld_tools().await;
    }
}

pub(crate) async fn follow_state(core: Arc<Core>) {
    let room = Arc::new(Semaphore::new(MAX_FOLLOW_UPS));
    let (mut next_prune, mut was_failing) = (Instant::now() + STATE_PERIOD * 8, false);
    loop {
        sleep(STATE_PERIOD).await;
        let swept = sweep(&core, &room, &mut next_prune).await;
        if let (Err(error), false) = (&swept, was_failing) {
            tracing::error!("{error}; writes are refused until it is back");
        }
        was_failing = swept.is_err();
    }
}

async fn sweep(core: &Arc<Core>, room: &Arc<Semaphore>, next_prune: &mut Instant) -> Result<(), StateError> {
    core.refresh_disabled().await?;
    core.state()?.answer_key_requests().await?;
    core.resend_lost_events(LEASE).await?;
    for row in core.state()?.calls_due().await? {
        let Ok(place) = room.clone().try_acquire_owned() else { break };
        let handling = handle_due_call(core.clone(), row);
        core.tasks.spawn(async move {
            if let Err(error) = handling.await {
                tracing::warn!("a waiting call was not handled, and will be later: {error}");
            }
            drop(place);
        });
    }
    if *next_prune <= Instant::now() && !pipeline::seal_old_rows(core.state()?).await? {
        pipeline::expire_payloads(core.state()?).await?;
        if !core.state()?.prune().await? {
            *next_prune = Instant::now() + PRUNE_PERIOD;
        }
    }
    Ok(())
}

async fn handle_due_call(core: Arc<Core>, row: CallRow) -> Result<(), StateError> {
    let Some(call) = Resumed::of(&core, &row)? else { return Ok(()) };
    match row.phase {
        Phase::Awaiting => {
            let message = "Nobody approved this call before its request expired. It did not run.";
            call.end_request(Some(ApprovalState::Expired), Failure::not_approved(message.into()))
                .await
                .map(drop)
        }
        // The postponement fails if the lease was renewed after it was read.
        Phase::Running if core.state()?.postpone(&row.action_id, row.due_at, row.due_at - 1).await? => {
            call.conclude(Failure::unknown(ROUTER_DIED.into()), &[Phase::Running]).await.map(drop)
        }
        Phase::Pending => call.follow_up(row).await,
        _ => Ok(()),
    }
}
