//! Erasure, expiry, and the legal holds that block both.
//!
//! Data goes in two steps. First a [`reach_ledger::Removal`] that names its leaves is put in the log; then
//! every collector carries it out, and notes that it has. The second step can be repeated, so a job that a
//! crash cut short is finished at the next start.

mod apply;
pub(super) mod backlog;
mod derived;
pub(super) mod erasure;
mod error;
pub(super) mod expiry;
mod gateway;
pub(super) mod holds;
pub(super) mod jobs;
mod partitions;
mod preview;
mod scope;
mod subject;

use std::sync::Arc;

use clickhouse::Client;
use reach_ledger::{Extent, Ranges, Removal};
use reach_schemas::Redactor;
use tokio::sync::{Mutex, SetOnce};

pub(crate) use error::RemovalError;
pub use gateway::{GatewayError, LocalGateway};

use self::backlog::Backlog;
use super::checkpoints::Checkpoints;
use super::sql::Params;
use crate::backup_folder::BackupFolder;
use crate::log::Log;
use crate::peers::Peers;
use crate::search::Search;
use crate::store::threads::{HAS_MESSAGES, is_base_of};
use crate::store::{Store, leaf_is_in, query_failure};
use crate::tombstones::Tombstones;
use crate::traces::Traces;

/// It bounds the size of one record.
const MAX_RANGES_PER_REMOVAL: usize = 5_000;

/// What erasure, expiry and legal holds work on: every copy of an event that a collector can reach.
pub(crate) struct Remover {
    pub(super) log: Arc<Log>,
    pub(super) store: Arc<Store>,
    pub(super) peers: Arc<Peers>,
    pub(super) traces: Arc<Traces>,
    pub(super) search: Arc<Search>,
    pub(super) checkpoints: Arc<Checkpoints>,
    pub(super) redactor: Arc<Redactor>,
    pub(crate) tombstones: Arc<Tombstones>,
    pub(crate) backlog: Arc<Backlog>,
    pub(super) backups: BackupFolder,
    pub(super) has_external_clickhouse: bool,
    /// Whether this server runs a gateway, which starts after the collector and then sets `gateway`.
    pub(super) expects_gateway: bool,
    pub(crate) gateway: SetOnce<Box<dyn LocalGateway>>,
    /// Held from reading the legal holds until the removals are recorded, so that no hold comes between.
    pub(super) removing: Mutex<()>,
    /// Held while recorded removals are carried out.
    pub(super) applying: Mutex<()>,
}

impl Remover {
    /// Keeps erasure and expiry from changing any row until the result is dropped.
    pub(crate) async fn pause(&self) -> impl Send {
        (self.removing.lock().await, self.applying.lock().await)
    }
}

/// The removals that take this much of the rows for which `condition` holds, but no message that another row repeats.
async fn removals_of(
    remover: &Remover,
    params: &Params,
    condition: &str,
    extent: Extent,
    reason: &str,
) -> Result<Vec<Removal>, RemovalError> {
    let (log, leaves, numbers) = Default::default();
    let blank = Removal { extent, keeps_messages: false, log, leaves, numbers, reason: reason.into() };
    if extent == Extent::Approver {
        return name_rows(remover, params, condition, blank).await;
    }
    let is_needed = is_base_of(&format!("fingerprint != 0 AND NOT ({condition})"));
    let mut removals =
        name_rows(remover, params, &format!("({condition}) AND NOT {is_needed}"), blank.clone()).await?;
    if extent != Extent::Row {
        let bases = Removal { keeps_messages: true, ..blank.clone() };
        removals.extend(name_rows(remover, params, &format!("({condition}) AND {is_needed}"), bases).await?);
    }
    // These kept their messages for rows that have lost their payloads since, or lose them now.
    let is_spare = format!("{HAS_MESSAGES} AND fingerprint = 0 AND NOT ({condition}) AND NOT {is_needed}");
    let spare = Removal {
        extent: Extent::Payload,
        reason: "no record repeats these messages any more".into(),
        ..blank
    };
    removals.extend(name_rows(remover, params, &is_spare, spare).await?);
    Ok(removals)
}

/// Copies of a removal that between them name the rows for which `condition` holds.
async fn name_rows(
    remover: &Remover,
    params: &Params,
    condition: &str,
    blank: Removal,
) -> Result<Vec<Removal>, RemovalError> {
    let sql = format!("SELECT toString(log) AS id, leaf FROM events WHERE {condition} ORDER BY id, leaf");
    let mut rows = params.query(&remover.store.client(), &sql).fetch::<(String, u64)>()?;
    let mut removals: Vec<Removal> = Vec::new();
    while let Some((log, leaf)) = rows.next().await? {
        match removals.last_mut() {
            Some(last) if last.log == log && last.leaves.iter().len() < MAX_RANGES_PER_REMOVAL => {
                last.leaves.push(leaf..=leaf);
            }
            _ => removals.push(Removal { log, leaves: Ranges::from_iter([leaf]), ..blank.clone() }),
        }
    }
    Ok(removals)
}

/// Makes a change to rows of `log` in one node's table, and returns when it is made.
async fn mutate(
    node: &Client,
    table: &str,
    change: &str,
    params: &Params,
    log: &str,
) -> Result<(), RemovalError> {
    // A replicated table takes any subquery for nondeterministic, also one that only lists leaves.
    let mutation = params.query(node, &format!("ALTER TABLE {table} {change}"));
    let Err(error) = mutation.with_setting("allow_nondeterministic_mutations", "1").execute().await else {
        return Ok(());
    };
    // ClickHouse would retry it for ever, and run no later mutation of the same parts meanwhile.
    let cancel = "KILL MUTATION WHERE database = currentDatabase() AND table = ?
        AND latest_fail_reason != '' AND position(command, ?) > 0";
    if let Err(error) = node.query(cancel).bind(table).bind(log).execute().await {
        tracing::warn!("cannot cancel a failed mutation: {}", query_failure(&error));
    }
    Err(error.into())
}

/// A SQL predicate for the rows with these leaves.
fn named_by(log: &str, leaves: &Ranges, params: &mut Params) -> String {
    format!("(log = {} AND {})", params.text(log), leaf_is_in(leaves))
}

/// A SQL predicate for the rows that still have what a removal of this extent takes. A seal is a salt of 16 bytes until then.
fn is_left(extent: Extent) -> &'static str {
    match extent {
        Extent::Payload => "length(payload_seal) = 16",
        Extent::PayloadAndIdentity => "length(identity_seal) = 16",
        Extent::Approver => "length(approver_seal) = 16",
        Extent::Row => "1",
    }
}

/// A SQL predicate for the recorded policy sets, which old decisions cite.
fn is_policy_set() -> String {
    format!("(kind = 'admin' AND tool = '{}')", reach_schemas::decision::PolicySetRecord::TOOL)
}

fn is_own() -> String {
    format!("sender = '{}'", reach_ledger::OWN_SENDER)
}
