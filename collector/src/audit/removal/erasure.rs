//! Erases the payloads and identities of a user, a trace, or the events that hold a text.
//!
//! An erasure is put in the backlog before it changes anything, and stays there until the log has its removals.
//! So once it has begun it is finished, whatever happens to its caller or to the collector.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use reach_ledger::{Extent, Ranges, Removal};
use reach_schemas::audit::{ErasureReceipt, ErasureRequest, Hold, RemovalStage, Subject};
use reach_schemas::ids::new_id;
use reach_schemas::keys::Grant;
use reach_schemas::{Event, Timestamp};

use super::backlog::{AcceptedErasure, Plan};
use super::scope::Scope;
use super::{RemovalError, Remover, jobs, removals_of, subject};
use crate::audit::reads::done_by;
use crate::peers::PeerError;
use crate::tombstones::{self, Erased};

const PREVIEW_TIMEOUT: Duration = Duration::from_secs(5);

/// By the URL of each collector that could not be reached, why.
type Unreached = BTreeMap<String, PeerError>;

pub(crate) async fn erase(
    remover: &Arc<Remover>,
    key: &Grant,
    request: &ErasureRequest,
) -> Result<ErasureReceipt, RemovalError> {
    let ErasureRequest { subject, reason, dry_run } = request;
    subject::check(Some(subject), (!dry_run).then_some(reason))?;
    let scope = current_scope(remover, subject).await?;
    let mut receipt = scope.preview().await?;
    if *dry_run {
        return Ok(ErasureReceipt { blocked_by: scope.blocking_holds().await?, ..receipt });
    }

    let lock = remover.removing.lock().await;
    scope.check_holds("nothing was erased").await?;
    let plan = Plan::Find { subject: subject.clone(), reason: reason.clone() };
    let has_gateway = remover.gateway.initialized();
    let erasure = AcceptedErasure { id: new_id(), by: key.name.clone(), has_gateway, plan, failure: None };
    let accept = |accepted: &mut Vec<AcceptedErasure>| {
        // An earlier try would keep the name on disk after this one has finished.
        accepted.retain(|old| !matches!(&old.plan, Plan::Find { subject: same, .. } if same == subject));
        accepted.push(erasure.clone());
    };
    remover.backlog.change_accepted(accept).await?;
    let recorded = scope.find_and_record(&erasure, reason, &mut receipt).await;
    let mut unreached = update_backlog(remover, &erasure.id, recorded).await?;
    drop(lock);

    unreached.extend(jobs::finish_everywhere(remover, &erasure.id).await?);
    receipt.out_of_reach.extend(unreached.into_iter().map(|(peer, cause)| {
        format!("the collector {peer} ({cause}): it clears its index and journal when it is back; then run this again")
    }));
    receipt.out_of_reach.extend(
        remover
            .backlog
            .status()
            .failures
            .into_iter()
            .map(|cause| format!("what another erasure or expiry has failed to remove so far: {cause}")),
    );
    Ok(ErasureReceipt { erasure_id: Some(erasure.id), ..receipt })
}

/// Records the removals of the erasures that a crash or a failure left in the backlog.
pub(super) async fn resume(remover: &Arc<Remover>) {
    let needs_gateway = remover.backlog.accepted().iter().any(|erasure| erasure.has_gateway);
    // The gateway starts after the collector.
    if needs_gateway && remover.expects_gateway {
        remover.gateway.wait().await;
    }
    let _lock = remover.removing.lock().await;
    for erasure in remover.backlog.accepted() {
        let recorded = async {
            match &erasure.plan {
                Plan::Record(removals) => record(remover, &erasure, removals).await,
                Plan::Find { subject, reason } => {
                    let scope = current_scope(remover, subject).await?;
                    scope.check_holds("the erasure was stopped").await?;
                    scope.find_and_record(&erasure, reason, &mut ErasureReceipt::default()).await.map(drop)
                }
            }
        };
        // Only the code is logged: the message may quote a query, and so the subject.
        if let Err(error) = update_backlog(remover, &erasure.id, recorded.await).await {
            tracing::error!(
                id = erasure.id,
                code = error.code().as_str(),
                "an erasure that was cut short cannot go on; see `reach doctor`"
            );
        }
    }
}

/// Takes an erasure out of the backlog if it is recorded or a hold has stopped it, and otherwise notes its failure.
async fn update_backlog<T>(
    remover: &Remover,
    id: &str,
    recorded: Result<T, RemovalError>,
) -> Result<T, RemovalError> {
    let backlog = &remover.backlog;
    match recorded {
        Err(error) if !matches!(error, RemovalError::Held { .. }) => {
            let note = |accepted: &mut Vec<AcceptedErasure>| {
                for erasure in accepted.iter_mut().filter(|erasure| erasure.id == id) {
                    erasure.failure = Some(error.to_string());
                }
            };
            backlog.change_accepted(note).await?;
            Err(RemovalError::NotRecorded(Box::new(error)))
        }
        ended => {
            backlog.change_accepted(|accepted| accepted.retain(|erasure| erasure.id != id)).await.and(ended)
        }
    }
}

async fn record(
    remover: &Remover,
    erasure: &AcceptedErasure,
    removals: &[Removal],
) -> Result<(), RemovalError> {
    let key = Grant { name: erasure.by.clone(), ..Grant::default() };
    let event = |removal: &Removal| Event {
        action_id: Some(erasure.id.clone()),
        ..done_by(&key, removal.to_event())
    };
    remover.log.record(removals.iter().map(event).collect()).await?;
    Ok(())
}

/// The scope, once ClickHouse has the gateway's latest calls and all that any collector has accepted.
async fn current_scope<'a>(
    remover: &'a Arc<Remover>,
    subject: &'a Subject,
) -> Result<Scope<'a>, RemovalError> {
    if let Some(gateway) = remover.gateway.get() {
        gateway.flush().await.map_err(RemovalError::GatewayFlush)?;
    }
    remover.checkpoints.heads().await?;
    // The preview reads `actions` too, but an erasure must not depend on that table.
    tokio::time::timeout(PREVIEW_TIMEOUT, remover.log.wait_folded(remover.log.accepted())).await.ok();
    Scope::new(remover, subject).await
}

impl Scope<'_> {
    async fn check_holds(&self, outcome: &'static str) -> Result<(), RemovalError> {
        let Some(Hold { id, reason, .. }) = self.blocking_holds().await?.into_iter().next() else {
            return Ok(());
        };
        Err(RemovalError::Held { outcome, id, reason })
    }

    /// The caller holds `Remover::removing`. This brings the receipt's counts up to date.
    async fn find_and_record(
        &self,
        erasure: &AcceptedErasure,
        reason: &str,
        receipt: &mut ErasureReceipt,
    ) -> Result<Unreached, RemovalError> {
        let (remover, backlog) = (self.remover, &self.remover.backlog);
        let _running = backlog.begin(RemovalStage::Finding, 0);
        // From here on copies arrive erased, so what is stored once the collectors have caught up is all there is.
        let unreached = self.leave_tombstones().await?;
        if let Some(gateway) = remover.gateway.get() {
            let erased =
                gateway.erase(Vec::from_iter(self.user()), self.traces_of_no_one_else().await?).await;
            erased.map_err(RemovalError::GatewayErase)?;
        }
        remover.checkpoints.heads().await?;
        self.count_losses(receipt).await?;
        let removals = self.removals(reason).await?;
        // For a large subject the steps above take minutes, in which another collector may have taken a hold.
        self.check_holds("the erasure was stopped before any record changed").await?;

        let keep_removals = |accepted: &mut Vec<AcceptedErasure>| {
            for same in accepted.iter_mut().filter(|other| other.id == erasure.id) {
                same.plan = Plan::Record(removals.clone());
            }
        };
        backlog.change_accepted(keep_removals).await?;
        record(remover, erasure, &removals).await?;
        Ok(unreached)
    }

    async fn leave_tombstones(&self) -> Result<Unreached, RemovalError> {
        let distinct =
            |columns, condition| format!("SELECT DISTINCT {columns} FROM events WHERE {condition}");
        let mut erased = Erased { at: Timestamp::now(), user: self.user(), ..Erased::default() };
        match self.subject {
            Subject::User(_) => {
                erased.traces = self.texts(&self.params, &distinct("trace_id", &self.events)).await?
            }
            Subject::Trace(trace) => erased.traces.push(trace.clone()),
            Subject::Match(_) => {
                erased.events = self.fetch(&self.params, &distinct("fingerprint", &self.events)).await?;
            }
        }
        erased.approvers = self.fetch(&self.params, &distinct("trace_id, approver", &self.approvers)).await?;
        let mut unreached = Unreached::new();
        for piece in erased.pieces() {
            let answers = self.remover.peers.ask::<_, ()>(tombstones::PEER_PATH, &piece).await;
            unreached.extend(answers.into_iter().filter_map(|(peer, answer)| Some((peer, answer.err()?))));
        }
        remember(self.remover, erased).await?;
        Ok(unreached)
    }

    /// The traces for the gateway to erase. It erases whole traces, so one that names another user too is left out.
    async fn traces_of_no_one_else(&self) -> Result<Vec<String>, RemovalError> {
        let mut params = self.params.clone();
        let is_alone = match self.subject {
            Subject::User(user) => format!("countIf(user_id NOT IN ('', {})) = 0", params.text(user)),
            Subject::Trace(trace) => return Ok(vec![trace.clone()]),
            Subject::Match(_) => "1".into(),
        };
        let traces = format!("SELECT trace_id FROM events WHERE {}", self.events);
        let sql = format!(
            "SELECT trace_id FROM events WHERE trace_id GLOBAL IN ({traces}) GROUP BY trace_id HAVING {is_alone}"
        );
        self.texts(&params, &sql).await
    }

    /// At least one, so that an erasure that finds nothing is recorded too.
    async fn removals(&self, reason: &str) -> Result<Vec<Removal>, RemovalError> {
        let (remover, extent) = (self.remover, Extent::PayloadAndIdentity);
        let reason = match self.subject {
            Subject::Trace(_) => reason.into(),
            named => regex::RegexBuilder::new(&regex::escape(named.text()))
                .case_insensitive(true)
                .build()?
                .replace_all(reason, "[erased]"),
        };
        let reason = remover.redactor.text(&reason).into_owned();
        let covered = format!("{} OR {}", self.events, self.reads);
        let mut removals = removals_of(remover, &self.params, &covered, extent, &reason).await?;
        removals
            .extend(removals_of(remover, &self.params, &self.approvers, Extent::Approver, &reason).await?);
        if removals.is_empty() {
            let log = remover.log.id().into();
            removals.push(Removal {
                extent,
                keeps_messages: false,
                log,
                leaves: Ranges::default(),
                numbers: BTreeMap::new(),
                reason,
            });
        }
        Ok(removals)
    }
}

/// Puts tombstones on this collector's disk.
pub(crate) async fn remember(remover: &Arc<Remover>, erased: Erased) -> Result<(), RemovalError> {
    let shared = remover.clone();
    let added = crate::blocking(move || shared.tombstones.add(&erased)).await;
    added.map_err(RemovalError::SaveTombstones)
}
