//! Checks one log: its rows against their leaf hashes, and the hashes against its checkpoints.

use std::hash::{BuildHasher, RandomState};

use reach_schemas::audit::{FindingKind, LogSummary};

use super::findings::{Findings, LISTED_PER_KIND};
use crate::messages::Messages;
use crate::ranges::Bits;
use crate::record::Commitments;
use crate::{Checkpoint, Extent, Hash, Ranges, Record, Removal, Seal, Tree};

#[derive(Default)]
pub(super) struct LogCheck {
    /// Leaves below this were stored before the rows were read, so their rows must be there.
    pub(super) required: u64,
    /// The size of the newest checkpoint, if the log has one.
    pub(super) signed: Option<u64>,
    /// Whether a checkpoint of it was already reported as untrusted.
    pub(super) distrusted: bool,
    pub(super) seen: Bits,
    without_payload: Bits,
    without_identity: Bits,
    without_approver: Bits,
    without_messages: Bits,
    with_messages: Bits,
    doubled: Bits,
    /// Rows that do not match their hash, less their payloads, kept to see whether they only moved.
    changed: Vec<Record>,
    more_changed: Bits,

    /// The checkpoints that the tree has yet to reach, smallest last, each with where it came from.
    checkpoints: Vec<(Checkpoint, &'static str)>,
    tree: Tree,
    /// How many leaves the last checkpoint that matched covers.
    matched: u64,
    /// Whether a missing or wrong hash has made every later root meaningless.
    broken: bool,
    next_leaf: u64,
    /// Rows and hashes come apart. Each adds or takes a digest under a key that the server does not know,
    /// so the sum is zero only if both told of the same leaves.
    balance: u64,
    balance_key: RandomState,
}

impl LogCheck {
    /// Whether the row is intact and the first of its leaf.
    pub(super) fn take_row(&mut self, record: &Record, fingerprint: u64) -> bool {
        let is_first = self.seen.insert(record.leaf);
        if is_first {
            self.balance = self.balance.wrapping_add(self.balance_key.hash_one((record.leaf, record.hash)));
        } else {
            self.doubled.insert(record.leaf);
        }
        let commitments = record.commitments();
        if record.leaf_hash_with(commitments) != record.hash || record.fingerprint() != fingerprint {
            self.keep_changed(record, commitments);
            return false;
        }
        let messages_seal = record.messages.as_ref().map(|messages| messages.seal);
        if messages_seal.is_some_and(|seal| !seal.is_gone()) {
            self.with_messages.insert(record.leaf);
        }
        for (seal, gone) in [
            (Some(record.payload_seal), &mut self.without_payload),
            (Some(record.identity_seal), &mut self.without_identity),
            (record.approver_seal, &mut self.without_approver),
            (messages_seal, &mut self.without_messages),
        ] {
            if seal.is_some_and(|seal| seal.is_gone()) {
                gone.insert(record.leaf);
            }
        }
        is_first
    }

    fn keep_changed(&mut self, record: &Record, commitments: Commitments) {
        if self.changed.len() < LISTED_PER_KIND {
            let without_text = |(messages, hash): (&Messages, _)| Messages {
                text: String::new(),
                seal: Seal::Gone(hash),
                ..*messages
            };
            self.changed.push(Record {
                payload: String::new(),
                payload_seal: Seal::Gone(commitments.payload),
                messages: record.messages.as_ref().zip(commitments.messages).map(without_text),
                ..record.clone()
            });
        } else {
            self.more_changed.insert(record.leaf);
        }
    }

    pub(super) fn take_unreadable(&mut self, leaf: u64) {
        self.seen.insert(leaf);
        self.more_changed.insert(leaf);
    }

    pub(super) fn expect(&mut self, checkpoint: Checkpoint, source: &'static str) {
        let index = self.checkpoints.partition_point(|(other, _)| other.size > checkpoint.size);
        self.checkpoints.insert(index, (checkpoint, source));
    }

    pub(super) fn take_hash(&mut self, leaf: u64, hash: Hash, findings: &mut Findings) {
        // A row that is expiring has its hash in two places for a moment.
        if leaf < self.next_leaf || Some(leaf) >= self.signed {
            return;
        }
        self.broken |= leaf > self.next_leaf;
        self.next_leaf = leaf + 1;
        if self.seen.contains(leaf) {
            self.balance = self.balance.wrapping_sub(self.balance_key.hash_one((leaf, hash)));
        }
        if !self.broken {
            self.tree.push(hash);
            self.compare_roots(findings);
        }
    }

    fn compare_roots(&mut self, findings: &mut Findings) {
        let size = self.tree.size();
        while let Some((checkpoint, source)) = self.checkpoints.pop_if(|(next, _)| next.size <= size) {
            // An empty log's checkpoint says nothing.
            if checkpoint.size == 0 || self.broken {
                continue;
            }
            if checkpoint.root == self.tree.root() {
                self.matched = size;
                continue;
            }
            self.broken = true;
            // Whoever holds the key can sign any past, so only the server's own notes narrow the search.
            let first = if source == super::SAVED || self.matched == size { 0 } else { self.matched };
            let what = format!("they are not the leaves that {source} signs; at least one was replaced");
            findings.add(FindingKind::Rewritten, &checkpoint.log, Some(first..=size - 1), &what);
        }
    }

    /// The intact rows that still hold some of what these removals take.
    fn awaiting(&self, removals: &[&Removal]) -> Ranges {
        if removals.is_empty() {
            return Ranges::default();
        }
        let parts = [
            (Extent::Payload, Some(&self.without_payload)),
            (Extent::PayloadAndIdentity, Some(&self.without_identity)),
            (Extent::Approver, Some(&self.without_approver)),
            (Extent::Row, None),
        ]
        .map(|(part, gone)| (leaves_of(removals, |removal| removal.extent == part), gone));
        let lose_messages = leaves_of(removals, Removal::takes_messages);
        let is_left = |&leaf: &u64| {
            parts
                .iter()
                .any(|(named, gone)| named.contains(leaf) && !gone.is_some_and(|gone| gone.contains(leaf)))
                || (self.with_messages.contains(leaf) && lose_messages.contains(leaf))
        };
        let is_intact = |&leaf: &u64| {
            !self.more_changed.contains(leaf) && self.changed.iter().all(|record| record.leaf != leaf)
        };
        self.seen.iter().filter(is_left).filter(is_intact).collect()
    }

    /// Reports all that is left to report. `removals` are the valid records that name this log, and `overdue`
    /// those of them that should have been carried out by now.
    pub(super) fn finish(
        self,
        log: &str,
        removals: &[&Removal],
        overdue: &[&Removal],
        findings: &mut Findings,
    ) -> LogSummary {
        let size = self.signed.unwrap_or(0);
        let allowed = |part| leaves_of(removals, |removal| removal.extent.covers(part));
        let outside = |leaves: &Bits, allowed: Ranges| -> Ranges {
            leaves.iter().filter(|&leaf| !allowed.contains(leaf)).collect()
        };
        let mut present: Vec<_> = allowed(Extent::Row).iter().map(|range| range.into_inner()).collect();
        present.extend(self.seen.iter().collect::<Ranges>().iter().map(|range| range.into_inner()));
        present.push((self.required, u64::MAX));
        let deleted: Vec<_> = Ranges::from(present).gaps_from(0).map(|range| range.into_inner()).collect();
        let deleted = Ranges::from(deleted);
        let lost_rows = deleted.count() > 0;

        self.report_changed(log, &deleted, findings);
        let added = self.seen.iter().filter(|&leaf| leaf >= size).collect();
        let unexplained = "with no record of erasure or expiry";
        for (kind, leaves, what) in [
            (FindingKind::Changed, self.more_changed.iter().collect(), "changed since it was stored".into()),
            (FindingKind::Deleted, deleted, "deleted, with no record of expiry".into()),
            (FindingKind::Added, added, "added; no checkpoint signs it".into()),
            (
                FindingKind::Doubled,
                self.doubled.iter().collect(),
                "doubled; it is stored more than once".into(),
            ),
            (
                FindingKind::Removed,
                outside(&self.without_payload, allowed(Extent::Payload)),
                format!("payload removed, {unexplained}"),
            ),
            (
                FindingKind::Removed,
                outside(&self.without_identity, allowed(Extent::PayloadAndIdentity)),
                format!("user and session removed, {unexplained}"),
            ),
            (
                FindingKind::Removed,
                outside(&self.without_approver, allowed(Extent::Approver)),
                format!("approver removed, {unexplained}"),
            ),
            (
                FindingKind::Removed,
                outside(&self.without_messages, leaves_of(removals, Removal::takes_messages)),
                format!("messages removed, {unexplained}"),
            ),
        ] {
            Ranges::iter(&leaves).for_each(|range| findings.add(kind, log, Some(range), &what));
        }

        for (checkpoint, source) in self.checkpoints.iter().filter(|(claim, _)| claim.size > size).take(1) {
            let what = match self.signed {
                Some(_) => {
                    format!("rolled back; {source} signs {} leaves, and it now has {size}", checkpoint.size)
                }
                None => format!("missing; {source} signs {} leaves of it", checkpoint.size),
            };
            findings.add(FindingKind::RolledBack, log, Some(size..=checkpoint.size - 1), &what);
        }
        // What is named above explains these two; alone, each must still fail.
        if self.tree.size() < size && !lost_rows && findings.is_empty() {
            let what = "deleted; its leaf hash, which never expires, is gone";
            findings.add(FindingKind::Deleted, log, Some(self.tree.size()..=self.tree.size()), what);
        }
        if self.balance != 0 && findings.is_empty() {
            findings.add(
                FindingKind::Changed,
                log,
                None,
                "its rows do not have the leaf hashes that are listed",
            );
        }
        let late = self.awaiting(overdue);
        if let Some((first, last)) = late.iter().next().zip(late.iter().last()) {
            let what = format!(
                "{} of these still hold data whose erasure or expiry was recorded over an hour ago; \
                 `reach doctor` on the server says why",
                late.count()
            );
            findings.add(FindingKind::Unfinished, log, Some(*first.start()..=*last.end()), &what);
        }
        LogSummary {
            awaiting_removal: self.awaiting(removals).count(),
            log: log.into(),
            size,
            records: self.seen.iter().count() as u64,
            without_payload: self.without_payload.iter().count() as u64,
        }
    }

    /// A row that matches its hash under another suspect leaf's number was moved, not edited.
    fn report_changed(&self, log: &str, deleted: &Ranges, findings: &mut Findings) {
        let suspects = self.changed.iter().map(|record| record.leaf);
        let suspects: Vec<_> = suspects.chain(deleted.iter().flatten().take(LISTED_PER_KIND)).collect();
        for record in &self.changed {
            let fits =
                |leaf| leaf != record.leaf && Record { leaf, ..record.clone() }.leaf_hash() == record.hash;
            let (kind, what) = match suspects.iter().find(|&&leaf| fits(leaf)) {
                Some(origin) => (FindingKind::Reordered, format!("reordered; this row was leaf {origin}")),
                None => (FindingKind::Changed, "changed since it was stored".into()),
            };
            let what = format!("{what} (now {} in trace {})", record.tool, record.trace_id);
            findings.add(kind, log, Some(record.leaf..=record.leaf), &what);
        }
    }
}

/// The leaves that some of the removals name.
fn leaves_of(removals: &[&Removal], is_wanted: impl Fn(&Removal) -> bool) -> Ranges {
    let wanted = removals.iter().filter(|removal| is_wanted(removal));
    Ranges::from(
        wanted.flat_map(|removal| removal.leaves.iter().map(|range| range.into_inner())).collect::<Vec<_>>(),
    )
}
