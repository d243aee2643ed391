//! Carries out the removals in the log that this collector has not carried out yet.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use reach_keys::ApiError;
use reach_ledger::{Extent, Record, Removal};
use reach_schemas::Event;

use super::{derived, is_own, named_by};
use crate::Collector;
use crate::audit::proof::checkpoints;
use crate::audit::sql::Params;
use crate::error::query_failed;
use crate::store::Row;

pub(crate) const PEER_PATH: &str = "/api/peer/audit/removals";

/// By log, the leaf after the last removal that was carried out.
const PROGRESS_FILE: &str = "removals.json";
const LOOK_EVERY: Duration = Duration::from_secs(60);
const OLD_PARTS_PATIENCE: Duration = Duration::from_secs(120);

/// Each seal becomes the hash that the leaf commits to. A seal that is a hash already stays. The way
/// through hex is needed: a cast to `String` drops the zero bytes that end one hash in 256.
const DROP_PAYLOAD: &str = "payload = '', fingerprint = 0,
    payload_seal = if(length(payload_seal) = 16, unhex(hex(SHA256(concat(payload_seal, payload)))), payload_seal)";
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

/// Records removals and has every collector carry them out. Returns those that could not, with why.
///
/// The caller holds `audit.removing`.
pub(super) async fn record_and_apply(
    collector: &Arc<Collector>,
    removals: Vec<Event>,
) -> Result<Vec<(String, String)>, ApiError> {
    collector.record(removals).await?;
    // The record must be signed where every verifier finds it before any data goes.
    checkpoints::store(collector).await?;
    catch_up(collector).await?;
    let answers = collector.peers.ask::<_, ()>(PEER_PATH, &()).await;
    Ok(answers.into_iter().filter_map(|(peer, answer)| Some((peer, answer.err()?))).collect())
}

/// Finishes what a crash cut short, and what another collector recorded while this one was away.
pub(crate) async fn keep_up(collector: Arc<Collector>) {
    loop {
        let caught_up = async {
            crate::audit::reads::wait_stored(&collector, collector.log.accepted()).await?;
            catch_up(&collector).await
        };
        if let Err(error) = caught_up.await {
            tracing::warn!("cannot check for unfinished erasures and expiries, and will try again: {error}");
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}

pub(crate) async fn catch_up(collector: &Arc<Collector>) -> Result<(), ApiError> {
    let _alone = collector.audit.applying.lock().await;
    let mut progress: BTreeMap<String, u64> = collector.audit.load(PROGRESS_FILE).await.unwrap_or_default();
    let mut params = Params::default();
    let done: String = progress
        .iter()
        .map(|(log, next)| format!(" AND (log != {} OR leaf >= {next})", params.text(log)))
        .collect();
    let sql = format!(
        "SELECT ?fields FROM events WHERE trace_id = '{}' AND {}{done} ORDER BY log, leaf",
        Removal::TRACE_ID,
        is_own()
    );
    let rows: Vec<Row> =
        params.query(&collector.store.client(), &sql).fetch_all().await.map_err(query_failed)?;
    let records: Vec<_> = rows.into_iter().filter_map(|row| Record::try_from(row).ok()).collect();
    if records.is_empty() {
        return Ok(());
    }
    for record in records {
        if let Some(removal) = Removal::from_record(&record) {
            apply(collector, &removal).await?;
            progress.insert(record.log, record.leaf.saturating_add(1));
        }
    }
    derived::finish(collector).await?;
    let (journal, parts) = tokio::join!(collector.log.purge(), wait_for_old_parts(collector));
    journal?;
    parts?;
    collector.audit.save(PROGRESS_FILE, &progress).await
}

async fn apply(collector: &Arc<Collector>, removal: &Removal) -> Result<(), ApiError> {
    let (store, mut params) = (&collector.store, Params::default());
    let named = named_by(removal, &mut params);
    let (change, is_left) = match removal.extent {
        Extent::Payload => (format!("UPDATE {DROP_PAYLOAD}"), "length(payload_seal) = 16"),
        Extent::PayloadAndIdentity => {
            (format!("UPDATE {DROP_PAYLOAD}, {}", drop_identity()), "length(identity_seal) = 16")
        }
        Extent::Approver => (format!("UPDATE {DROP_APPROVER}"), "length(approver_seal) = 16"),
        Extent::Row => ("DELETE".into(), "1"),
    };
    // A mutation is costly, and another collector may have made it.
    let left =
        params.query(&store.client(), &format!("SELECT 1 FROM events WHERE {named} AND {is_left} LIMIT 1"));
    if !left.fetch_all::<u8>().await.map_err(query_failed)?.is_empty() {
        if removal.extent == Extent::Row {
            let keep = format!("INSERT INTO expired_leaves SELECT log, leaf, hash FROM events WHERE {named}");
            params.query(&store.client(), &keep).execute().await.map_err(query_failed)?;
        }
        for node in store.nodes() {
            let sql = format!("ALTER TABLE {} {change} WHERE {named}", store.local("events"));
            params.query(&node, &sql).execute().await.map_err(query_failed)?;
        }
    }

    let log = &collector.log;
    let is_own_log = removal.log == log.id() || log.inherited().iter().any(|old| old.id == removal.log);
    // The index holds no approver's name.
    if is_own_log && removal.extent != Extent::Approver {
        collector.search.purge(&removal.log, removal.leaves.iter().collect()).await?;
    }
    derived::refresh(collector, &params, &named, removal.extent).await
}

/// A mutation writes new parts. The data is gone only when ClickHouse has deleted the ones they replace.
async fn wait_for_old_parts(collector: &Collector) -> Result<(), ApiError> {
    let started = Instant::now();
    for node in collector.store.nodes() {
        let old_parts = || {
            let sql = "SELECT concat(table, '/', name) FROM system.parts
                       WHERE database = currentDatabase() AND table IN ? AND _state != 'Active'";
            node.query(sql)
                .bind(["events", "actions"].map(|table| collector.store.local(table)).as_slice())
                .fetch_all::<String>()
        };
        let mut lingering = old_parts().await.map_err(query_failed)?;
        while !lingering.is_empty() {
            if started.elapsed() > OLD_PARTS_PATIENCE {
                return Err(ApiError::unavailable(
                    "the data is out of view, but ClickHouse has not deleted its old files yet; a long query may \
                     hold them. The collector keeps checking; run the erasure again to be told when they are gone",
                ));
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
            let still_there = old_parts().await.map_err(query_failed)?;
            lingering.retain(|part| still_there.contains(part));
        }
    }
    Ok(())
}
