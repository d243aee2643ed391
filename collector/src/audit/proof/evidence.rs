//! Streams what a verifier needs, from the table that queries read.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use reach_ledger::{Evidence, Hash, Record, TableCheck, Verifier};
use reach_schemas::audit::Verification;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::actions::misshown_traces;
use crate::audit::{Audit, AuditError};
use crate::store::{LEAVES_PER_BLOCK, Row};

const CHUNK_BYTES: usize = 256 << 10;
/// How many older checkpoints of a log are sent. They narrow down where a rewrite lies.
const OLDER_CHECKPOINTS: u64 = 1000;
const MISSHOWN_EXAMPLES: usize = 5;
/// A verifier that hears nothing for long gives up, so an empty frame is sent this often.
const KEEP_ALIVE: Duration = Duration::from_secs(5);

/// Bytes that are not UTF-8 can only come from tampering. They must reach the verifier, not fail the query.
#[rustfmt::skip]
const TEXT_COLUMNS: [&str; 24] = [
    "log", "sender", "trace_id", "event_id", "action_id", "parent_id", "replay_of", "source_id", "kind", "agent_id",
    "role", "scene", "tool", "policy", "effect", "status", "code", "user_id", "session_id", "payload",
    "approval", "extended_from", "approver", "messages",
];

struct Frames {
    pending: Vec<u8>,
    out: mpsc::Sender<Bytes>,
}

impl Frames {
    async fn send(&mut self, evidence: Evidence) -> Result<(), AuditError> {
        evidence.encode(&mut self.pending);
        if self.pending.len() < CHUNK_BYTES && matches!(evidence, Evidence::Row(..)) {
            return Ok(());
        }
        let chunk = std::mem::replace(&mut self.pending, Vec::with_capacity(CHUNK_BYTES + (16 << 10)));
        self.out.send(chunk.into()).await.map_err(|_| AuditError::VerifierGone)
    }
}

/// The bytes of the evidence. It is read only as fast as they are taken.
pub(crate) fn stream(audit: Arc<Audit>) -> mpsc::Receiver<Bytes> {
    let (out, chunks) = mpsc::channel(8);
    tokio::spawn(async move {
        let mut frames = Frames { pending: Vec::new(), out };
        let written = async { audit.queries.store.unless_silent(write(&audit, &mut frames)).await? };
        let last = match audit.tasks.stop.run_until_cancelled(written).await {
            Some(Ok(())) => Evidence::End,
            Some(Err(error)) => Evidence::Failed(error.to_string()),
            None => Evidence::Failed("it is shutting down".into()),
        };
        let _ = frames.send(last).await;
    });
    chunks
}

/// Verifies here, against the server's own keys, for those who have no client to do it.
pub(crate) async fn verify(audit: &Arc<Audit>) -> Result<Verification, AuditError> {
    let _permit = audit.heavy_job_permit().await?;
    let (mut chunks, mut verifier) = (stream(audit.clone()), Verifier::new(Vec::new(), Vec::new()));
    while let Some(chunk) = chunks.recv().await {
        let fed = audit.queries.cpu.run(move || verifier.feed(&chunk).map(|()| verifier)).await;
        verifier = fed?;
    }
    Ok(audit.queries.cpu.run(move || verifier.finish()).await?)
}

/// Checks the `actions` table while the logs are sent.
async fn write(audit: &Arc<Audit>, frames: &mut Frames) -> Result<(), AuditError> {
    let own = audit.clone();
    let mut check = AbortOnDropHandle::new(tokio::spawn(async move { misshown_traces(&own).await }));
    write_logs(audit, frames).await?;
    let checked = loop {
        match tokio::time::timeout(KEEP_ALIVE, &mut check).await {
            Ok(checked) => break checked?,
            Err(_) => frames.send(Evidence::Hashes(Vec::new())).await?,
        }
    };
    let check = match checked {
        Ok(traces) => {
            TableCheck::Compared(traces.len() as u64, traces.into_iter().take(MISSHOWN_EXAMPLES).collect())
        }
        Err(error) => TableCheck::Failed(error.to_string()),
    };
    frames.send(Evidence::Misshown(check)).await
}

async fn write_logs(audit: &Audit, frames: &mut Frames) -> Result<(), AuditError> {
    let first = audit.checkpoints.heads().await?;
    // Read before the last heads are signed, so that none of these can be newer than they.
    let mut older = BTreeMap::new();
    for head in &first.checkpoints {
        let sql = "SELECT toValidUTF8(note), size FROM checkpoints WHERE log = ? ORDER BY size DESC
                   LIMIT 1 BY intDiv(size, ?) LIMIT ?";
        let query =
            audit.queries.store.client().query(sql).bind(&head.log).bind(head.size / OLDER_CHECKPOINTS + 1);
        let notes: Vec<(String, u64)> = query.bind(2 * OLDER_CHECKPOINTS).fetch_all().await?;
        older.insert(head.log.clone(), notes.into_iter().map(|(note, _)| note).collect());
    }
    frames.send(Evidence::Heads(first)).await?;

    let repaired = TEXT_COLUMNS.map(|column| format!("toValidUTF8({column}) AS {column}")).join(", ");
    let sql = format!("SELECT ?fields FROM (SELECT * REPLACE ({repaired}) FROM events)");
    let mut rows = audit.queries.store.client().query(&sql).fetch::<Row>()?;
    while let Some(row) = rows.next().await? {
        let fingerprint = row.fingerprint;
        let evidence = match Record::try_from(row) {
            Ok(record) => Evidence::Row(Box::new(record), fingerprint),
            Err(bad) => Evidence::Unreadable(bad.log, bad.leaf),
        };
        frames.send(evidence).await?;
    }

    let last = audit.checkpoints.heads().await?;
    frames.send(Evidence::Heads(last.clone())).await?;
    for head in last.checkpoints {
        frames.send(Evidence::Log(head.log.clone(), older.remove(&head.log).unwrap_or_default())).await?;
        for block in 0..head.size.div_ceil(LEAVES_PER_BLOCK) {
            let hashes = leaf_hashes(audit, &head.log, block).await?;
            if hashes.is_empty() {
                break;
            }
            frames.send(Evidence::Hashes(hashes)).await?;
        }
    }
    Ok(())
}

/// The stored hash of each leaf of one block, in order, whether its row is there or has expired.
pub(super) async fn leaf_hashes(
    audit: &Audit,
    log: &str,
    block: u64,
) -> Result<Vec<(u64, Hash)>, AuditError> {
    #[derive(clickhouse::Row, serde::Deserialize)]
    struct Leaf {
        leaf: u64,
        hash: [u8; 32],
    }
    let first = block * LEAVES_PER_BLOCK;
    let in_block = format!(
        "log = {{log:String}} AND intDiv(leaf, {LEAVES_PER_BLOCK}) = {block} AND leaf BETWEEN {first} AND {}",
        first.saturating_add(LEAVES_PER_BLOCK - 1)
    );
    let sql = format!(
        "SELECT leaf, hash FROM (SELECT leaf, hash FROM events WHERE {in_block}
         UNION ALL SELECT leaf, hash FROM expired_leaves WHERE {in_block}) ORDER BY leaf"
    );
    let mut leaves: Vec<Leaf> =
        audit.queries.store.client().query(&sql).param("log", log).fetch_all().await?;
    leaves.dedup_by_key(|row| row.leaf);
    Ok(leaves.into_iter().map(|row| (row.leaf, Hash(row.hash))).collect())
}
