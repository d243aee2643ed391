//! Recomputes every log from the rows that queries read.
//!
//! The verifier trusts nothing that the collector sends but what a trusted key has signed. It takes one pass,
//! and a few bits of memory for each leaf.

mod evidence;
pub(crate) mod findings;
mod log;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use reach_schemas::Timestamp;
use reach_schemas::audit::{FindingKind, LogHeads, Verification};

use crate::ranges::Bits;
use crate::{Checkpoint, PublicKey, Ranges, Record, Removal, SignedCheckpoint};
pub use evidence::{Evidence, TableCheck};
use findings::Findings;
use log::LogCheck;

const SAVED: &str = "the saved checkpoint";
const STORED: &str = "the server's checkpoint";
/// A removal that is younger than this is taken to be in progress.
const REMOVAL_DEADLINE: Duration = Duration::from_secs(3600);

/// Why verification came to no verdict. This is never a sign of tampering.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Inconclusive {
    /// The collector gave up.
    #[error("the collector could not read the log: {0}")]
    Failed(String),
    /// The evidence is not in the format, or not in its order.
    #[error("the collector's reply is not evidence that this release can read; use the server's release")]
    Garbled,
    /// The evidence ended early.
    #[error("the collector's reply ended early; try again")]
    CutShort,
    /// Rows lie beyond the last checkpoint of a collector that could not be asked for a newer one.
    #[error(
        "log {log} has rows that no checkpoint signs yet, and {peers} did not answer; start it and try again"
    )]
    Unanswered {
        /// The log.
        log: String,
        /// The collectors that did not answer.
        peers: String,
    },
}

#[derive(Debug, Clone, Default, PartialEq)]
enum Stage {
    #[default]
    Start,
    Rows,
    /// With the log whose hashes are arriving.
    Hashes(Option<String>),
    Done,
}

/// The numbers that one router gave its events.
#[derive(Default)]
struct Numbering {
    seen: Bits,
    /// The greatest that was stored before verification began.
    greatest: Option<u64>,
    /// The key that sent that one.
    sender: String,
}

/// A removal, with where and when it was recorded.
struct RecordedRemoval {
    log: String,
    leaf: u64,
    at: Timestamp,
    removal: Removal,
}

/// Takes the bytes of a stream of [`Evidence`], in pieces of any size.
#[derive(Default)]
pub struct Verifier {
    keys: Vec<PublicKey>,
    trusts_server: bool,
    saved: Vec<SignedCheckpoint>,
    unread: Vec<u8>,
    stage: Stage,
    logs: BTreeMap<String, LogCheck>,
    removals: Vec<RecordedRemoval>,
    /// The verifier's only clock. A verification is recorded before it begins, so this is about now.
    latest_receipt: Timestamp,
    /// By `source_id`.
    numbers: BTreeMap<String, Numbering>,
    rows: u64,
    misshown: Option<TableCheck>,
    findings: Findings,
}

impl Verifier {
    /// Checks against `keys`, or with none against the server's own, and against checkpoints saved earlier.
    pub fn new(keys: Vec<PublicKey>, saved: Vec<SignedCheckpoint>) -> Self {
        Self { trusts_server: keys.is_empty(), keys, saved, ..Self::default() }
    }

    /// Takes the next bytes.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<(), Inconclusive> {
        let mut buffer = std::mem::take(&mut self.unread);
        buffer.extend_from_slice(bytes);
        let mut rest = buffer.as_slice();
        while let Some(evidence) = Evidence::decode(&mut rest)? {
            self.take(evidence)?;
        }
        buffer.drain(..buffer.len() - rest.len());
        self.unread = buffer;
        Ok(())
    }

    /// How many rows have been checked, and how many leaves the server's checkpoints sign.
    pub fn progress(&self) -> (u64, u64) {
        (self.rows, self.logs.values().fold(0, |sum, check| check.required.saturating_add(sum)))
    }

    fn take(&mut self, evidence: Evidence) -> Result<(), Inconclusive> {
        match (&self.stage, evidence) {
            (_, Evidence::Failed(why)) => return Err(Inconclusive::Failed(why)),
            (Stage::Start, Evidence::Heads(heads)) => {
                for checkpoint in self.open_heads(&heads) {
                    let check = self.log(&checkpoint.log);
                    check.required = checkpoint.size;
                    check.expect(checkpoint, STORED);
                }
                self.stage = Stage::Rows;
            }
            (Stage::Rows, Evidence::Row(record, fingerprint)) => self.take_row(&record, fingerprint),
            (Stage::Rows, Evidence::Unreadable(log, leaf)) => self.log(&log).take_unreadable(leaf),
            (Stage::Rows, Evidence::Heads(heads)) => {
                self.take_last_heads(&heads)?;
                self.stage = Stage::Hashes(None);
            }
            (Stage::Hashes(_), Evidence::Log(log, notes)) => {
                for note in notes {
                    if let Some(checkpoint) = self.open(&log, note).filter(|older| older.log == log) {
                        self.log(&log).expect(checkpoint, STORED);
                    }
                }
                self.stage = Stage::Hashes(Some(log));
            }
            (Stage::Hashes(Some(log)), Evidence::Hashes(hashes)) => {
                let check = self.logs.get_mut(log).ok_or(Inconclusive::Garbled)?;
                hashes.into_iter().for_each(|(leaf, hash)| check.take_hash(leaf, hash, &mut self.findings));
            }
            (Stage::Hashes(_), Evidence::Misshown(checked)) => self.misshown = Some(checked),
            (Stage::Hashes(_), Evidence::End) => self.stage = Stage::Done,
            _ => return Err(Inconclusive::Garbled),
        }
        Ok(())
    }

    fn log(&mut self, log: &str) -> &mut LogCheck {
        self.logs.entry(log.into()).or_default()
    }

    fn take_row(&mut self, record: &Record, fingerprint: u64) {
        self.rows += 1;
        let check = self.log(&record.log);
        let is_settled = record.leaf < check.required;
        if check.take_row(record, fingerprint) {
            let (leaf, at) = (record.leaf, record.received_at);
            self.latest_receipt = self.latest_receipt.max(at);
            let recorded = |removal| RecordedRemoval { log: record.log.clone(), leaf, at, removal };
            self.removals.extend(Removal::from_record(record).map(recorded));
        }
        if let Some(seq) = record.seq.filter(|_| !record.source_id.is_empty()) {
            let numbering = self.numbers.entry(record.source_id.clone()).or_default();
            numbering.seen.insert(seq);
            if is_settled && Some(seq) > numbering.greatest {
                numbering.greatest = Some(seq);
                numbering.sender.clone_from(&record.sender);
            }
        }
    }

    fn take_last_heads(&mut self, heads: &LogHeads) -> Result<(), Inconclusive> {
        for checkpoint in self.open_heads(heads) {
            let check = self.log(&checkpoint.log);
            check.signed = Some(checkpoint.size);
            check.expect(checkpoint, STORED);
        }
        for note in std::mem::take(&mut self.saved) {
            if note.open(&self.keys).is_err() {
                let what = "the saved checkpoint is not signed by a trusted key; it was edited, or the key was replaced";
                self.findings.add(FindingKind::Untrusted, &note.claimed().log, None, what);
            }
            self.log(&note.claimed().log).expect(note.claimed().clone(), SAVED);
        }
        for (log, check) in &self.logs {
            if heads.checkpoints.iter().any(|head| head.log == *log && head.live) {
                continue;
            }
            if !heads.unanswered.is_empty() && check.seen.iter().last() >= check.signed.or(Some(0)) {
                return Err(Inconclusive::Unanswered {
                    log: log.clone(),
                    peers: heads.unanswered.join(", "),
                });
            }
            if check.signed.is_some() {
                let note = format!(
                    "No running collector answered for log {log}; its last stored checkpoint was used."
                );
                self.findings.notes.push(note);
            }
        }
        Ok(())
    }

    fn open_heads(&mut self, heads: &LogHeads) -> Vec<Checkpoint> {
        for key in heads.checkpoints.iter().filter_map(|head| head.public_key.parse().ok()) {
            if self.trusts_server && !self.keys.contains(&key) {
                self.keys.push(key);
            }
        }
        heads.checkpoints.iter().filter_map(|head| self.open(&head.log, head.note.clone())).collect()
    }

    /// A note that no trusted key signed is reported once, and then taken at its word, so that its rows are
    /// not all reported as added too.
    fn open(&mut self, log: &str, note: String) -> Option<Checkpoint> {
        let note = SignedCheckpoint::try_from(note).ok();
        if note.as_ref().is_none_or(|note| note.open(&self.keys).is_err())
            && !std::mem::replace(&mut self.log(log).distrusted, true)
        {
            let what = "a checkpoint on the server is damaged, or not signed by a trusted key";
            self.findings.add(FindingKind::Untrusted, log, None, what);
        }
        note.map(|note| note.claimed().clone())
    }

    /// The verdict.
    pub fn finish(mut self) -> Result<Verification, Inconclusive> {
        if self.stage != Stage::Done {
            return Err(Inconclusive::CutShort);
        }
        self.removals.retain(|RecordedRemoval { log, leaf, .. }| {
            self.logs.get(log).is_some_and(|check| Some(*leaf) < check.signed)
        });
        self.report_gaps();
        if self.trusts_server {
            self.findings.notes.push(
                "Signatures were checked against the server's own keys. To rule out a replaced key, give the \
                 public key that you saved."
                    .into(),
            );
        }
        let logs = self.logs.into_iter().map(|(log, check)| {
            let (mut all, mut overdue) = (Vec::new(), Vec::new());
            for RecordedRemoval { at, removal, .. } in self.removals.iter().filter(|of| of.removal.log == log)
            {
                all.push(removal);
                if self.latest_receipt.duration_since(*at).unsigned_abs() > REMOVAL_DEADLINE {
                    overdue.push(removal);
                }
            }
            check.finish(&log, &all, &overdue, &mut self.findings)
        });
        let logs = logs.collect();
        // A damaged log explains a table that differs from it, and may keep it from being checked at all.
        match self.misshown.filter(|_| self.findings.is_empty()) {
            Some(TableCheck::Failed(cause)) => return Err(Inconclusive::Failed(cause)),
            None | Some(TableCheck::Compared(0, _)) => {}
            Some(TableCheck::Compared(count, examples)) => {
                let what = format!(
                    "the log is intact, but `actions`, the table that audit queries select from, differs from it; \
                 `reach audit rebuild` mends that. Traces: {count}, such as {}",
                    examples.join(", ")
                );
                self.findings.add(FindingKind::Misshown, "(all)", None, &what);
            }
        }
        Ok(self.findings.into_verification(logs))
    }

    fn report_gaps(&mut self) {
        let mut expired = BTreeMap::<&str, Vec<_>>::new();
        for (source, range) in self.removals.iter().flat_map(|recorded| &recorded.removal.numbers) {
            expired.entry(source).or_default().push(*range);
        }
        for (source, Numbering { seen, greatest, sender }) in &self.numbers {
            let mut known = expired.remove(source.as_str()).unwrap_or_default();
            known.extend(seen.iter().collect::<Ranges>().iter().map(RangeInclusive::into_inner));
            for gap in Ranges::from(known).gaps_from(0).filter(|gap| Some(*gap.start()) < *greatest) {
                if gap == (0..=0) {
                    self.findings
                        .notes
                        .push(format!("Source {source:?} has no event 0; it may count from 1."));
                } else {
                    self.findings.add(
                        FindingKind::Gap,
                        source,
                        Some(gap),
                        &format!("missing from every log: a gap in its numbering, whose last event the key {sender} sent"),
                    );
                }
            }
        }
    }
}
