//! Records with their proofs, which anyone can check offline with the public key alone.

use std::collections::BTreeSet;

use reach_schemas::Timestamp;
use reach_schemas::audit::{AuditFilter, FindingKind, LogSummary, Verification};
use serde::{Deserialize, Serialize};

use crate::verify::findings::Findings;
use crate::{Checkpoint, Hash, PublicKey, Record, SignedCheckpoint, is_consistent, is_included};

/// The answer to a query, with proof that each record is in a signed log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bundle {
    /// What was asked. No signature covers it.
    pub query: AuditFilter,
    /// When. No signature covers it.
    pub made_at: Timestamp,
    /// The records, by log.
    pub logs: Vec<ProvenLog>,
}

/// The records of a bundle that are in one log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProvenLog {
    /// The checkpoint that the proofs lead to.
    pub checkpoint: SignedCheckpoint,
    /// For each older size that was asked for, the RFC 6962 proof that the log has only grown since.
    pub extends: Vec<(u64, Vec<Hash>)>,
    /// The records.
    pub records: Vec<ProvenRecord>,
}

/// A record, and its RFC 6962 inclusion proof.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProvenRecord {
    /// The record, with its salts.
    pub record: Record,
    /// The path from its leaf to the root.
    pub proof: Vec<Hash>,
}

impl Bundle {
    /// Checks every record against `keys`, and that each log extends the checkpoints saved earlier.
    pub fn verify(&self, keys: &[PublicKey], saved: &[SignedCheckpoint]) -> Verification {
        let mut findings = Findings::default();
        let logs: Vec<_> = self.logs.iter().map(|log| log.verify(keys, &mut findings)).collect();
        if logs.iter().all(|log| log.records == 0) {
            findings.add(
                FindingKind::Deleted,
                "(none)",
                None,
                "the bundle holds no records, so it proves nothing",
            );
        }
        for note in saved {
            let old = note.claimed();
            if note.open(keys).is_err() {
                findings.add(
                    FindingKind::Untrusted,
                    &old.log,
                    None,
                    "the saved checkpoint is not signed by a trusted key",
                );
            }
            let mut same_log = self.logs.iter().filter(|log| log.checkpoint.claimed().log == old.log);
            if same_log.any(|log| !log.extends(old)) {
                let what = "nothing proves that it extends the saved checkpoint; `prove --checkpoint` adds that proof";
                findings.add(FindingKind::Rewritten, &old.log, None, what);
            }
        }
        findings
            .notes
            .push("A bundle proves that its records are in the log, not that the log has no others.".into());
        findings.into_verification(logs)
    }
}

impl ProvenLog {
    fn verify(&self, keys: &[PublicKey], findings: &mut Findings) -> LogSummary {
        let Checkpoint { log, size, root } = self.checkpoint.claimed();
        if self.checkpoint.open(keys).is_err() {
            findings.add(FindingKind::Untrusted, log, None, "its checkpoint is not signed by a trusted key");
        }
        let mut seen = BTreeSet::new();
        for ProvenRecord { record, proof } in &self.records {
            let place = Some(record.leaf..=record.leaf);
            if record.leaf_hash() != record.hash
                || !is_included(record.hash, record.leaf, *size, *root, proof)
            {
                findings.add(FindingKind::Changed, log, place, "changed; the log holds no such record");
            } else if !seen.insert(record.leaf) {
                findings.add(FindingKind::Doubled, log, place, "doubled; the bundle has it more than once");
            }
        }
        let without_payload = self.records.iter().filter(|proven| proven.record.payload.is_empty()).count();
        LogSummary {
            log: log.clone(),
            size: *size,
            records: self.records.len() as u64,
            without_payload: without_payload as u64,
        }
    }

    fn extends(&self, old: &Checkpoint) -> bool {
        let new = self.checkpoint.claimed();
        let proves =
            |(_, proof): &(u64, Vec<Hash>)| is_consistent(old.size, old.root, new.size, new.root, proof);
        old.size == 0 || old == new || self.extends.iter().filter(|(size, _)| *size == old.size).any(proves)
    }
}
