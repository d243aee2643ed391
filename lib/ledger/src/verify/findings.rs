//! Collects what is wrong, in words, up to a limit for each kind.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use reach_schemas::audit::{Finding, FindingKind, LogSummary, Verification};
use reach_schemas::text::one_line;

pub(super) const LISTED_PER_KIND: usize = 50;

#[derive(Default)]
pub(crate) struct Findings {
    by_kind: BTreeMap<FindingKind, Vec<Finding>>,
    unlisted: u64,
    pub(crate) notes: Vec<String>,
}

impl Findings {
    /// `what` completes a sentence about the leaves, or about the log if there are none.
    pub(crate) fn add(
        &mut self,
        kind: FindingKind,
        log: &str,
        leaves: Option<RangeInclusive<u64>>,
        what: &str,
    ) {
        let listed = self.by_kind.entry(kind).or_default();
        if listed.len() == LISTED_PER_KIND {
            self.unlisted += 1;
            return;
        }
        let [owner, one, many] =
            if kind == FindingKind::Gap { ["router", "event", "events"] } else { ["log", "leaf", "leaves"] };
        let place = match leaves.clone().map(RangeInclusive::into_inner) {
            Some((first, last)) if first == last => format!(", {one} {first}"),
            Some((first, last)) => format!(", {many} {first} to {last}"),
            None => String::new(),
        };
        let message = one_line(&format!("{owner} {}{place}: {what}", one_line(log, 80)), 500);
        listed.push(Finding { kind, log: log.into(), leaves, message });
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.by_kind.is_empty()
    }

    pub(crate) fn into_verification(self, logs: Vec<LogSummary>) -> Verification {
        let ok = self.is_empty();
        let mut findings: Vec<_> = self.by_kind.into_values().flatten().collect();
        findings.sort_by_cached_key(|found| {
            (found.log.clone(), found.leaves.clone().map(RangeInclusive::into_inner))
        });
        Verification { ok, logs, findings, unlisted: self.unlisted, notes: self.notes }
    }
}
