//! Makes a bundle: the selected records, each with its inclusion proof.

use std::collections::btree_map::{BTreeMap, Entry};

use clickhouse::query::Query;
use reach_http::Share;
use reach_ledger::{Bundle, Checkpoint, ProvenLog, ProvenRecord, Prover, Record, SignedCheckpoint};

use super::evidence::leaf_hashes;
use crate::audit::query::Selection;
use crate::audit::{Audit, AuditError};
use crate::store::{LEAVES_PER_BLOCK, Row, threads};

const MAX_RECORDS: usize = 50_000;
const MAX_PAYLOAD_BYTES: usize = 128 << 20;
const MAX_EARLIER_CHECKPOINTS: usize = 10_000;

pub(crate) async fn bundle(
    audit: &Audit,
    selection: &Selection,
    earlier: &[Checkpoint],
    share: &mut Share,
) -> Result<Bundle, AuditError> {
    if earlier.len() > MAX_EARLIER_CHECKPOINTS {
        return Err(AuditError::TooManyCheckpoints { limit: MAX_EARLIER_CHECKPOINTS });
    }
    let _permit = audit.heavy_job_permit().await?;
    let records_by_log = selected_records(selection, share).await?;
    let heads = audit.checkpoints.heads().await?;
    let mut logs = Vec::new();
    for (log, records) in records_by_log {
        let head = heads.checkpoints.iter().find(|head| head.log == log);
        let checkpoint = head.and_then(|head| SignedCheckpoint::try_from(head.note.clone()).ok());
        let old_sizes =
            earlier.iter().filter(|old| old.log == log && old.size > 0).map(|old| old.size).collect();
        logs.push(prove(audit, checkpoint.ok_or_else(|| unprovable(&log))?, records, old_sizes).await?);
    }
    Ok(Bundle::new(selection.filter.clone(), selection.frozen_at, logs, &audit.checkpoints.signer)?)
}

/// A record, and whether it is there only as a base of another.
type Carried = (Record, bool);

async fn selected_records(
    selection: &Selection,
    share: &mut Share,
) -> Result<BTreeMap<String, Vec<Carried>>, AuditError> {
    let sql = format!("SELECT ?fields FROM {} LIMIT {}", selection.events(), MAX_RECORDS + 1);
    let mut rows = Rows::default();
    rows.add(selection.query(&sql), false, share).await?;
    let turns = Vec::from_iter(rows.by_place.values().map(|(row, _)| row).filter(|row| row.has_base()));
    if let Some(bases) = threads::bases_of(&selection.queries.store.client(), &turns) {
        rows.add(bases, true, share).await?;
    }
    let mut by_log = BTreeMap::<_, Vec<_>>::new();
    for ((log, _), (row, is_base)) in rows.by_place {
        by_log.entry(log).or_default().push((Record::try_from(row)?, is_base));
    }
    if by_log.is_empty() { Err(AuditError::NothingToProve) } else { Ok(by_log) }
}

#[derive(Default)]
struct Rows {
    by_place: BTreeMap<(String, u64), (Row, bool)>,
    bytes: usize,
}

impl Rows {
    async fn add(&mut self, query: Query, are_bases: bool, share: &mut Share) -> Result<(), AuditError> {
        let mut rows = query.fetch::<Row>()?;
        while let Some(row) = rows.next().await? {
            let Entry::Vacant(place) = self.by_place.entry((row.log.clone(), row.leaf)) else { continue };
            let bytes = place.insert((row, are_bases)).0.stored_bytes();
            self.bytes += bytes;
            if self.by_place.len() > MAX_RECORDS || self.bytes > MAX_PAYLOAD_BYTES {
                return Err(AuditError::BundleTooLarge {
                    records: MAX_RECORDS,
                    mib: MAX_PAYLOAD_BYTES >> 20,
                });
            }
            share.grow(Row::memory_for(bytes)).await?;
        }
        Ok(())
    }
}

async fn prove(
    audit: &Audit,
    checkpoint: SignedCheckpoint,
    records: Vec<Carried>,
    old_sizes: Vec<u64>,
) -> Result<ProvenLog, AuditError> {
    let Checkpoint { log, size, root } = checkpoint.claimed().clone();
    let (leaves, sizes) = (records.iter().map(|(record, _)| record.leaf).collect(), old_sizes.clone());
    let mut prover = audit
        .queries
        .cpu
        .run(move || Prover::new(size, leaves, sizes))
        .await
        .ok_or_else(|| unprovable(&log))?;
    for block in 0..size.div_ceil(LEAVES_PER_BLOCK) {
        let hashes = Some(leaf_hashes(audit, &log, block).await?).filter(|hashes| !hashes.is_empty());
        let hashes = hashes.ok_or_else(|| unprovable(&log))?;
        let push = move || {
            hashes.into_iter().filter(|&(leaf, _)| leaf < size).for_each(|(_, hash)| prover.push(hash));
            prover
        };
        prover = audit.queries.cpu.run(push).await;
    }
    let finish = move || {
        let proofs = prover.finish().filter(|proofs| proofs.root == root)?;
        records.iter().all(|(record, _)| record.leaf_hash() == record.hash).then_some((proofs, records))
    };
    let (proofs, records) = audit.queries.cpu.run(finish).await.ok_or_else(|| unprovable(&log))?;
    let extends = old_sizes.into_iter().zip(proofs.consistency).collect();
    let mut proven = ProvenLog { checkpoint, extends, records: Vec::new(), bases: Vec::new() };
    for ((record, is_base), proof) in records.into_iter().zip(proofs.inclusion) {
        if is_base { &mut proven.bases } else { &mut proven.records }.push(ProvenRecord { record, proof });
    }
    Ok(proven)
}

fn unprovable(log: &str) -> AuditError {
    AuditError::Unprovable(log.into())
}
