//! Carries out the removals of one job: in the rows, in the tables made from them, and in the search index.
//!
//! Every step can be repeated, and passes over rows that are done, so a job resumes where it was cut short.

use std::sync::Arc;

use reach_ledger::{Extent, Ranges, Removal};
use reach_schemas::audit::RemovalStage;

use super::{RemovalError, Remover, derived, erasure, is_left, mutate, named_by, partitions};
use crate::audit::sql::Params;
use crate::store::LONG_RANGE;
use crate::store::threads::HAS_MESSAGES;

/// How many leaves one mutation lists. A mutation rewrites each part that it touches, so batches are large, and
/// go in the order of leaves, as parts do.
const LEAVES_PER_BATCH: u64 = 1 << 18;
/// A replicated table keeps each mutation in one node of Keeper, which should stay under 1 MiB.
const LEAVES_PER_REPLICATED_BATCH: u64 = 1 << 16;

/// Each seal becomes the hash that the leaf commits to. A seal that is a hash already stays. The way
/// through hex is needed: a cast to `String` drops the zero bytes that end one hash in 256.
const DROP_PAYLOAD: &str = "payload = '', fingerprint = 0,
    payload_seal = if(length(payload_seal) = 16, unhex(hex(SHA256(concat(payload_seal, payload)))), payload_seal)";
const DROP_MESSAGES: &str = "messages = '', messages_seal = if(length(messages_seal) = 16,
    unhex(hex(SHA256(concat(messages_seal, messages)))), messages_seal)";
const DROP_APPROVER: &str = "approver = '', approver_seal = if(length(approver_seal) = 16,
    unhex(hex(SHA256(concat(approver_seal, approver)))), approver_seal)";

fn drop_identity() -> String {
    // As the ledger writes a text: LEB128 length first. Names are too short to need a third byte.
    let [user, session] = ["user_id", "session_id"].map(|text| {
        let length = format!("length({text})");
        format!(
            "if({length} < 128, char({length}), char({length} % 128 + 128, intDiv({length}, 128))), {text}"
        )
    });
    let identity = format!("if(user_id = '' AND session_id = '', '', concat({user}, {session}))");
    format!(
        "user_id = '', session_id = '', identity_seal = if(length(identity_seal) = 16,
            unhex(hex(SHA256(concat(identity_seal, {identity})))), identity_seal)"
    )
}

pub(super) async fn apply(remover: &Arc<Remover>, removals: &[Removal]) -> Result<(), RemovalError> {
    let Remover { store, backlog, log: own, .. } = &**remover;
    let batch_size = if store.is_replicated() { LEAVES_PER_REPLICATED_BATCH } else { LEAVES_PER_BATCH };
    // This collector may have been away when the removals were recorded.
    erasure::remember(remover, Default::default()).await?;
    let kind = |removal: &Removal| (removal.extent, removal.keeps_messages);
    for alike in removals.chunk_by(|a, b| a.log == b.log && kind(a) == kind(b)) {
        let Some(first @ &Removal { ref log, extent, .. }) = alike.first() else { continue };
        let ranges = alike.iter().flat_map(|removal| removal.leaves.iter().map(|range| range.into_inner()));
        let leaves = Ranges::from(ranges.collect::<Vec<_>>());
        let batches = batches(&leaves, batch_size);

        let mut running = backlog.begin(RemovalStage::Rows, leaves.count());
        for batch in &batches {
            change_rows(remover, first, batch).await?;
            running.advance(batch.count());
        }
        drop(running);

        let is_own_log = log == own.id() || own.inherited().iter().any(|old| old.id == *log);
        // The index holds no approver's name.
        if is_own_log && extent != Extent::Approver {
            let _running = backlog.begin(RemovalStage::Index, 0);
            remover.search.purge(log, leaves.iter().collect()).await?;
        }
        for batch in &batches {
            derived::refresh(remover, log, batch, extent).await?;
        }
    }
    Ok(())
}

/// Splits leaves into batches whose SQL is of bounded size. A long range counts as much as the shortest of its kind.
fn batches(leaves: &Ranges, size: u64) -> Vec<Ranges> {
    let (mut batches, mut batch, mut listed) = (Vec::new(), Ranges::default(), 0);
    for range in leaves.iter() {
        listed += (range.end() - range.start()).saturating_add(1).min(LONG_RANGE);
        batch.push(range);
        if listed >= size {
            batches.push(std::mem::take(&mut batch));
            listed = 0;
        }
    }
    batches.extend((listed > 0).then_some(batch));
    batches
}

/// The mutation names leaves and never a person, since ClickHouse keeps its text in a file.
async fn change_rows(remover: &Remover, removal: &Removal, leaves: &Ranges) -> Result<(), RemovalError> {
    let store = &remover.store;
    let &Removal { ref log, extent, .. } = removal;
    let (mut params, table) = (Params::default(), store.local("events"));
    let (or_messages, and_messages) = match removal.takes_messages() {
        true => (format!(" OR {HAS_MESSAGES}"), format!(", {DROP_MESSAGES}")),
        false => Default::default(),
    };
    let is_due = format!("{} AND ({}{or_messages})", named_by(log, leaves, &mut params), is_left(extent));
    let change = match extent {
        Extent::Payload => format!("UPDATE {DROP_PAYLOAD}{and_messages}"),
        Extent::PayloadAndIdentity => format!("UPDATE {DROP_PAYLOAD}, {}{and_messages}", drop_identity()),
        Extent::Approver => format!("UPDATE {DROP_APPROVER}"),
        Extent::Row => "DELETE".into(),
    };
    for node in store.nodes() {
        // A mutation is costly, and another collector, another replica or an earlier try may have made it.
        let due = params.query(&node, &format!("SELECT 1 FROM {table} WHERE {is_due} LIMIT 1"));
        if due.clone().fetch_all::<u8>().await?.is_empty() {
            continue;
        }
        if extent == Extent::Row {
            let keep =
                format!("INSERT INTO expired_leaves SELECT log, leaf, hash FROM {table} WHERE {is_due}");
            params.query(&node, &keep).execute().await?;
            partitions::drop_due(remover, &params, &is_due).await?;
            if due.fetch_all::<u8>().await?.is_empty() {
                continue;
            }
        }
        mutate(&node, &table, &format!("{change} WHERE {is_due}"), &params, log).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::store::leaf_is_in;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn batches_are_small_and_hold_each_leaf_once(starts in prop::collection::vec((0..900_000_u64, 0..900_u64), 0..300)) {
            let leaves = Ranges::from(starts.iter().map(|&(first, more)| (first, first + more)).collect::<Vec<_>>());
            let batches = batches(&leaves, 2000);
            prop_assert!(batches.iter().flat_map(Ranges::iter).eq(leaves.iter()));
            prop_assert!(batches.iter().all(|batch| leaf_is_in(batch).len() < 8 * (2000 + LONG_RANGE as usize)));
        }
    }
}
