//! Erasure, expiry, and the legal holds that block both.
//!
//! Data goes in two steps. First a [`reach_ledger::Removal`] that names its leaves is put in the log; then
//! every collector carries it out, and notes that it has. The second step can be repeated, so a job that a
//! crash cut short is finished at the next start.

pub(super) mod apply;
mod derived;
pub(super) mod erasure;
pub(super) mod expiry;
pub(super) mod holds;
mod scope;
mod subject;
pub(super) mod tombstones;

use std::collections::BTreeMap;

use reach_keys::ApiError;
use reach_ledger::{Extent, Ranges, Removal};

use super::sql::Params;
use crate::Collector;
use crate::error::query_failed;

/// It bounds the size of one record, and of the SQL that carries it out.
const MAX_RANGES_PER_REMOVAL: usize = 5_000;

/// The removals that name the rows for which `condition` holds.
async fn removals_of(
    collector: &Collector,
    params: &Params,
    condition: &str,
    extent: Extent,
    reason: &str,
) -> Result<Vec<Removal>, ApiError> {
    let sql = format!("SELECT toString(log) AS id, leaf FROM events WHERE {condition} ORDER BY id, leaf");
    let mut rows =
        params.query(&collector.store.client(), &sql).fetch::<(String, u64)>().map_err(query_failed)?;
    let mut removals: Vec<Removal> = Vec::new();
    while let Some((log, leaf)) = rows.next().await.map_err(query_failed)? {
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

/// Holds for the rows that a removal names.
fn named_by(removal: &Removal, params: &mut Params) -> String {
    format!("log = {} AND {}", params.text(&removal.log), super::sql::leaf_is_in(&removal.leaves))
}

/// Holds for the recorded policy sets, which old decisions cite.
fn is_policy_set() -> String {
    format!("(kind = 'admin' AND tool = '{}')", reach_schemas::decision::PolicySetRecord::TOOL)
}

fn is_own() -> String {
    format!("sender = '{}'", reach_ledger::OWN_SENDER)
}
