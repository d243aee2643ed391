//! Records with their proofs, which anyone can check offline with the public key alone.

use std::collections::BTreeSet;

use reach_schemas::audit::{AuditFilter, FindingKind, LogSummary, Verification};
use reach_schemas::{Json, Timestamp};
use serde::{Deserialize, Serialize};

use crate::checkpoint::signed_text;
use crate::verify::findings::Findings;
use crate::{
    Checkpoint, Hash, NoteError, PublicKey, Record, Seal, SignedCheckpoint, Signer, Tree, is_consistent,
    is_included,
};

/// The answer to a query, with proof that each record is in a signed log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bundle {
    /// What was asked.
    pub query: AuditFilter,
    /// When.
    pub made_at: Timestamp,
    /// The records, by log.
    pub logs: Vec<ProvenLog>,
    /// The collector's signed note that this was its whole answer, so that nobody can pass on a part of it.
    pub signature: String,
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
    /// The records that the query did not select, and that hold earlier messages of those that it did.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bases: Vec<ProvenRecord>,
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
    /// Signs an answer.
    pub fn new(
        query: AuditFilter,
        made_at: Timestamp,
        logs: Vec<ProvenLog>,
        signer: &Signer,
    ) -> Result<Self, NoteError> {
        let unsigned = Self { query, made_at, logs, signature: String::new() };
        Ok(Self { signature: signer.note(&unsigned.statement())?, ..unsigned })
    }

    /// Its first line is not the origin of any log, so it can never pass for a checkpoint.
    fn statement(&self) -> String {
        let tree_of = |list: fn(&ProvenLog) -> &Vec<ProvenRecord>| {
            let mut tree = Tree::default();
            for ProvenRecord { record, .. } in self.logs.iter().flat_map(list) {
                let messages_seal = record.messages.as_ref().map(|messages| messages.seal);
                let seals = [
                    Some(record.identity_seal),
                    Some(record.payload_seal),
                    record.approver_seal,
                    messages_seal,
                ];
                let seals = seals.iter().flatten().flat_map(Seal::as_bytes);
                tree.push(Hash::of_leaf(&Vec::from_iter(record.hash.0.iter().chain(seals).copied())));
            }
            tree
        };
        let (records, bases) = (tree_of(|log| &log.records), tree_of(|log| &log.bases));
        let bases = if bases.size() == 0 { String::new() } else { format!("{}\n", bases.root()) };
        let query = Hash::of(&[Json::of(&self.query).get().as_bytes()]);
        format!(
            "agent-reach bundle\n{}\n{query}\n{}\n{}\n{bases}",
            self.made_at,
            records.size(),
            records.root()
        )
    }

    /// Checks every record against `keys`, and that each log extends the checkpoints saved earlier.
    pub fn verify(&self, keys: &[PublicKey], saved: &[SignedCheckpoint]) -> Verification {
        let mut findings = Findings::default();
        let logs: Vec<_> = self.logs.iter().map(|log| log.verify(keys, &mut findings)).collect();
        if findings.is_empty() && signed_text(&self.signature, keys) != Some(self.statement().into_bytes()) {
            let what = "the bundle is not as the collector signed it: records were dropped or blanked, or the query edited";
            findings.add(FindingKind::Changed, "(all)", None, what);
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
            .push("A bundle proves that its records are in the log. That no others match rests on the server's word.".into());
        let bases: usize = self.logs.iter().map(|log| log.bases.len()).sum();
        findings.notes.extend((bases > 0).then(|| {
            format!("It also carries {bases} of their bases: earlier turns of a model, whose messages they repeat.")
        }));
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
        for ProvenRecord { record, proof } in self.records.iter().chain(&self.bases) {
            let leaves = Some(record.leaf..=record.leaf);
            if record.leaf_hash() != record.hash
                || !is_included(record.hash, record.leaf, *size, *root, proof)
            {
                findings.add(FindingKind::Changed, log, leaves, "changed; the log holds no such record");
            } else if !seen.insert(record.leaf) {
                findings.add(FindingKind::Doubled, log, leaves, "doubled; the bundle has it more than once");
            }
        }
        let without_payload = self.records.iter().filter(|proven| proven.record.payload.is_empty()).count();
        LogSummary {
            awaiting_removal: 0,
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
