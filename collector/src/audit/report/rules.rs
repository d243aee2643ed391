//! Which rules changed in a period and how, from the policy sets that routers record.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use reach_schemas::Timestamp;
use reach_schemas::audit::AuditFilter;
use reach_schemas::decision::{PolicySetRecord, PolicyTexts};
use serde::Serialize;
use similar::{ChangeTag, TextDiff};

use super::{MAX_ROWS, listing};
use crate::audit::AuditError;
use crate::audit::query::Selection;

/// After this long, a comparison of two texts settles for a coarser result.
const DIFF_TIMEOUT: Duration = Duration::from_millis(50);

#[derive(Serialize)]
pub(super) struct RuleChanges {
    pub(super) total: u64,
    /// Newest first.
    pub(super) rows: Vec<RuleChange>,
    /// If the period has more policy sets than were compared, the time of the oldest that was.
    pub(super) compared_since: Option<Timestamp>,
}

#[derive(Serialize)]
pub(super) struct RuleChange {
    pub(super) time: Timestamp,
    /// The key of the router that loaded it.
    pub(super) sender: String,
    pub(super) policy: String,
    pub(super) before: Option<String>,
    pub(super) after: Option<String>,
    /// Whether it is of the first set that this router recorded, so that nothing is known of before.
    pub(super) first: bool,
}

impl RuleChange {
    pub(super) fn verb(&self) -> &'static str {
        match (&self.before, &self.after) {
            _ if self.first => "first recorded",
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        }
    }

    /// The lines of both texts, in the order of a diff.
    pub(super) fn lines(&self) -> Vec<(ChangeTag, &str)> {
        let [before, after] =
            [&self.before, &self.after].map(|text| text.iter().flat_map(|text| text.lines()));
        let (before, after): (Vec<_>, Vec<_>) = (before.collect(), after.collect());
        let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_slices(&before, &after);
        let changes = diff.ops().iter().flat_map(|op| op.iter_changes(&before, &after));
        changes.map(|change| (change.tag(), change.value())).collect()
    }
}

/// Compares each set with the one before it from the same router. `admin` selects the period's admin events.
pub(super) async fn changes(admin: &Selection) -> Result<RuleChanges, AuditError> {
    // The set that was in force when the period began is older than the period.
    let filter =
        AuditFilter { tool: Some(PolicySetRecord::TOOL.into()), since: None, ..admin.filter.clone() };
    let sets = listing(&Selection::frozen_at(&admin.queries, filter, admin.frozen_at).await?).await?;
    let has_every_set = sets.total == sets.rows.len() as u64;
    let is_in_period = |time: &Timestamp| admin.since.is_none_or(|since| *time >= since);

    let (mut in_force, mut rows) = (HashMap::<&str, PolicyTexts>::new(), Vec::new());
    for event in sets.rows.iter().rev() {
        let (Some(set), Some(time), Some(receipt)) =
            (PolicySetRecord::from_event(event), event.listed_at(), &event.receipt)
        else {
            continue;
        };
        let previous = in_force.insert(&receipt.sender, set.policies.clone());
        let first = previous.is_none();
        if !is_in_period(&time) || (first && !has_every_set) {
            continue;
        }
        let previous = previous.unwrap_or_default();
        let names: BTreeSet<_> = previous.keys().chain(set.policies.keys()).collect();
        for name in names.into_iter().rev() {
            let (before, after) = (previous.get(name).cloned(), set.policies.get(name).cloned());
            if before != after {
                rows.push(RuleChange {
                    time,
                    sender: receipt.sender.clone(),
                    policy: name.clone(),
                    before,
                    after,
                    first,
                });
            }
        }
    }
    let oldest = sets.rows.last().and_then(|event| event.listed_at());
    Ok(RuleChanges {
        total: rows.len() as u64,
        rows: rows.into_iter().rev().take(MAX_ROWS).collect(),
        compared_since: oldest.filter(|time| !has_every_set && is_in_period(time)),
    })
}
