//! Erases the payloads and identities of a user, a trace, or the events that hold a text.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::http::StatusCode;
use reach_keys::ApiError;
use reach_ledger::{Extent, Ranges, Removal};
use reach_schemas::audit::{ErasureReceipt, ErasureRequest, Hold, Subject};
use reach_schemas::ids::new_id;
use reach_schemas::keys::Grant;
use reach_schemas::{Event, Timestamp};

use super::scope::{Scope, is_read};
use super::subject;
use super::tombstones::{self, Erased};
use super::{apply, holds, is_own, removals_of};
use crate::Collector;
use crate::audit::proof::checkpoints;
use crate::audit::reads::done_by;
use crate::audit::sql::Params;

const MENTIONING_TRACES_SHOWN: usize = 20;
/// The most tombstones that one erasure may leave.
const MAX_TOMBSTONES: usize = 200_000;

pub(crate) async fn erase(
    collector: &Arc<Collector>,
    key: &Grant,
    request: &ErasureRequest,
) -> Result<ErasureReceipt, ApiError> {
    subject::check(Some(&request.subject), (!request.dry_run).then_some(&request.reason))?;
    let _alone = collector.audit.removing.lock().await;
    // Erasing nobody delivers the gateway's spool, so its latest calls count too.
    erase_in_gateway(collector, Vec::new(), Vec::new()).await?;
    let holds = holds::in_force(collector).await?;
    let scope = Scope::new(collector, &request.subject, &holds).await?;
    let mut receipt = scope.preview(holds).await?;
    if request.dry_run {
        return Ok(receipt);
    }
    if let Some(Hold { id, reason, .. }) = receipt.blocked_by.first() {
        let message =
            format!("nothing was erased: the legal hold {id} ({reason}) blocks it; release the hold first");
        return Err(ApiError::new(StatusCode::CONFLICT, "held", message));
    }

    // From here on copies arrive erased, so what is stored once the collectors have settled is all there is.
    let mut unreached = scope.leave_tombstones().await?;
    erase_in_gateway(collector, Vec::from_iter(scope.user()), scope.traces_of_no_one_else().await?).await?;
    checkpoints::heads(collector).await?;
    (receipt.events, receipt.traces) = scope.count(&scope.events).await?;

    let id = new_id();
    let events = scope
        .removals(&request.reason)
        .await?
        .into_iter()
        .map(|removal| Event { action_id: Some(id.clone()), ..done_by(key, removal.to_event()) });
    unreached.extend(apply::record_and_apply(collector, events.collect()).await?);
    receipt.out_of_reach.extend(BTreeMap::from_iter(unreached).into_iter().map(|(peer, cause)| {
        format!("the collector {peer} ({cause}): it clears its index and journal when it is back; then run this again")
    }));
    Ok(ErasureReceipt { erasure_id: Some(id), ..receipt })
}

async fn erase_in_gateway(
    collector: &Collector,
    users: Vec<String>,
    traces: Vec<String>,
) -> Result<(), ApiError> {
    let Some(erase) = collector.audit.gateway_eraser.get() else { return Ok(()) };
    let erased = erase(users, traces).await;
    erased.map_err(|cause| {
        ApiError::unavailable(format!("the gateway cannot erase its copy, so run this again: {cause}"))
    })
}

impl Scope<'_> {
    async fn preview(&self, holds: Vec<Hold>) -> Result<ErasureReceipt, ApiError> {
        let (events, traces) = self.count(&self.events).await?;
        let audit_reads = self.count(&self.reads).await?.0;
        let mut receipt = ErasureReceipt { events, traces, audit_reads, ..ErasureReceipt::default() };
        for hold in holds {
            let mut params = self.params.clone();
            let is_kept = format!("{} AND {}", self.events, holds::keeps(&hold, &mut params));
            let names_it = hold.subject.as_ref().is_none_or(|held| held == self.subject);
            if names_it || self.count_with(&params, &is_kept).await?.0 > 0 {
                receipt.blocked_by.push(hold);
            }
        }

        let mut params = self.params.clone();
        let mentions = subject::mentions(self.subject.text(), &mut params);
        let elsewhere =
            format!("{mentions} AND NOT {} AND NOT ({} AND {})", self.events, is_own(), is_read());
        let elsewhere = format!("{elsewhere} AND NOT {}", self.reads);
        receipt.mentions = self.count_with(&params, &elsewhere).await?.0;
        if receipt.mentions > 0 {
            let sql = format!(
                "SELECT DISTINCT trace_id FROM events WHERE {elsewhere} LIMIT {MENTIONING_TRACES_SHOWN}"
            );
            receipt.mentioned_in = self.texts(&params, &sql).await?;
        }

        receipt.out_of_reach = self.out_of_reach().await?;
        Ok(receipt)
    }

    async fn out_of_reach(&self) -> Result<Vec<String>, ApiError> {
        let mut places = vec![
            "backups, exports, bundles and reports made earlier".to_owned(),
            "the agents, tools, models and alert receivers that handled the data".into(),
            match self.collector.audit.gateway_eraser.get() {
                Some(_) => "the state and spool of routers other than this server's gateway".into(),
                None => "the state and spool of every router; none runs in this server".into(),
            },
        ];
        if let Some(folder) = self.collector.folder_with_backups().await {
            places.push(format!("the backups in {}; take a new one, and delete those", folder.display()));
        }
        if self.collector.settings.clickhouse.is_some() {
            places.push("the query logs, caches and backups of your own ClickHouse".into());
        }
        if !matches!(self.subject, Subject::Trace(_)) {
            let mut params = Params::default();
            let envelope = "concatWithSeparator(' ', trace_id, event_id, action_id, parent_id, agent_id, sender, scene, tool)";
            let names_it = format!("position({envelope}, {}) > 0", params.text(self.subject.text()));
            let (events, _) = self.count_with(&params, &names_it).await?;
            places.extend((events > 0).then(|| {
                format!(
                    "the ids or names of {events} events, which hold this text and are part of the signed log"
                )
            }));
        }
        Ok(places)
    }

    /// Returns the collectors that could not be told.
    async fn leave_tombstones(&self) -> Result<Vec<(String, String)>, ApiError> {
        let distinct = |column| {
            format!("SELECT DISTINCT {column} FROM events WHERE {} LIMIT {}", self.events, MAX_TOMBSTONES + 1)
        };
        let mut erased = Erased { at: Timestamp::now(), user: self.user(), ..Erased::default() };
        match self.subject {
            Subject::User(_) => erased.traces = self.texts(&self.params, &distinct("trace_id")).await?,
            Subject::Trace(trace) => erased.traces.push(trace.clone()),
            Subject::Match(_) => erased.events = self.fetch(&self.params, &distinct("fingerprint")).await?,
        }
        if erased.traces.len() + erased.events.len() > MAX_TOMBSTONES {
            let limit = format!("{MAX_TOMBSTONES} traces of a user, or events that match");
            return Err(ApiError::bad_request(format!(
                "one erasure covers at most {limit}; narrow it with --match"
            )));
        }
        let answers = self.collector.peers.ask::<_, ()>(tombstones::PEER_PATH, &erased).await;
        remember(self.collector, erased).await?;
        Ok(answers.into_iter().filter_map(|(peer, answer)| Some((peer, answer.err()?))).collect())
    }

    /// The gateway erases whole traces, so a user's erasure leaves it those that they share.
    async fn traces_of_no_one_else(&self) -> Result<Vec<String>, ApiError> {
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
    async fn removals(&self, reason: &str) -> Result<Vec<Removal>, ApiError> {
        let (collector, extent) = (self.collector, Extent::PayloadAndIdentity);
        let reason = match self.subject {
            Subject::Trace(_) => reason.into(),
            named => regex::RegexBuilder::new(&regex::escape(named.text()))
                .case_insensitive(true)
                .build()
                .map_err(ApiError::bad_request)?
                .replace_all(reason, "[erased]"),
        };
        let reason = collector.redactor.text(&reason).into_owned();
        let covered = format!("{} OR {}", self.events, self.reads);
        let mut removals = removals_of(collector, &self.params, &covered, extent, &reason).await?;
        if removals.is_empty() {
            let log = collector.log.id().into();
            removals.push(Removal {
                extent,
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
pub(crate) async fn remember(collector: &Arc<Collector>, erased: Erased) -> Result<(), ApiError> {
    let shared = collector.clone();
    let added = crate::blocking(move || shared.audit.tombstones.add(&erased)).await;
    added.map_err(|cause| ApiError::unavailable(format!("cannot save the tombstones: {cause}")))
}
