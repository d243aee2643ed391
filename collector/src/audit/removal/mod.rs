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
pub(super) mod holds;
pub(super) mod jobs;
mod preview;
mod scope;
mod subject;
pub(super) mod tombstones;

use std::collections::BTreeMap;

use clickhouse::Client;
use reach_ledger::{Extent, Ranges, Removal};

pub(crate) use error::RemovalError;

use super::sql::Params;
use crate::Collector;
use crate::store::query_failure;

/// It bounds the size of one record.
const MAX_RANGES_PER_REMOVAL: usize = 5_000;

/// The removals that name the rows for which `condition` holds.
async fn removals_of(
    collector: &Collector,
    params: &Params,
    condition: &str,
    extent: Extent,
    reason: &str,
) -> Result<Vec<Removal>, RemovalError> {
    let sql = format!("SELECT toString(log) AS id, leaf FROM events WHERE {condition} ORDER BY id, leaf");
    let mut rows = params.query(&collector.store.client(), &sql).fetch::<(String, u64)>()?;
    let mut removals: Vec<Removal> = Vec::new();
    while let Some((log, leaf)) = rows.next().await? {
        match removals.last_mut() {
            Some(last) if last.log == log && last.leaves.iter().len() < MAX_RANGES_PER_REMOVAL => {
                last.leaves.push(leaf..=leaf);
            }
            _ => {
                let leaves = Ranges::from_iter([leaf]);
                removals.push(Removal {
                    extent,
                    log,
                    leaves,
                    numbers: BTreeMap::new(),
                    reason: reason.into(),
                });
            }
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

/// Holds for the rows with these leaves.
fn named_by(log: &str, leaves: &Ranges, params: &mut Params) -> String {
    format!("(log = {} AND {})", params.text(log), super::sql::leaf_is_in(leaves))
}

/// Holds for the rows that still have what a removal of this extent takes. A seal is a salt of 16 bytes until then.
fn is_left(extent: Extent) -> &'static str {
    match extent {
        Extent::Payload => "length(payload_seal) = 16",
        Extent::PayloadAndIdentity => "length(identity_seal) = 16",
        Extent::Approver => "length(approver_seal) = 16",
        Extent::Row => "1",
    }
}

/// Holds for the recorded policy sets, which old decisions cite.
fn is_policy_set() -> String {
    format!("(kind = 'admin' AND tool = '{}')", reach_schemas::decision::PolicySetRecord::TOOL)
}

fn is_own() -> String {
    format!("sender = '{}'", reach_ledger::OWN_SENDER)
}
