//! Signs this collector's logs, and gathers the newest checkpoint of every log.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use reach_ledger::{NoteError, Signer, Tree};
use reach_schemas::audit::{LogHead, LogHeads};
use reach_schemas::private_files::write_private;

use crate::audit::AuditError;
use crate::audit::reads::wait_stored;
use crate::log::Log;
use crate::peers::Peers;
use crate::store::Store;

pub(crate) const PEER_PATH: &str = "/api/peer/audit/heads";

/// A collector that is lost for good leaves this much of its log unsigned.
const STORE_EVERY: Duration = Duration::from_secs(5);

/// The key in this file, made on first use.
pub(crate) fn signer_at(path: &Path) -> io::Result<Signer> {
    if !path.try_exists()? {
        write_private(path, Signer::generate().secret().as_bytes())?;
    }
    Signer::from_secret(&fs::read_to_string(path)?).map_err(io::Error::other)
}

pub(crate) struct Checkpoints {
    pub(super) log: Arc<Log>,
    pub(super) store: Arc<Store>,
    pub(super) peers: Arc<Peers>,
    pub(super) signer: Signer,
}

impl Checkpoints {
    /// The signed checkpoint of a log of this collector.
    pub(crate) fn sign(&self, log: &str, tree: &Tree) -> Result<String, NoteError> {
        Ok(self.signer.sign(log, tree)?.into())
    }

    /// Checkpoints of this collector's logs, once ClickHouse has all that they cover.
    pub(crate) async fn own_heads(&self) -> Result<Vec<LogHead>, AuditError> {
        let (log, signer) = (&self.log, &self.signer);
        let tree = log.tree().await?;
        wait_stored(log, tree.size()).await?;
        let trees = log.inherited().iter().map(|old| (old.id.as_str(), &old.tree)).chain([(log.id(), &tree)]);
        let sign = |(log, tree): (&str, &Tree)| {
            let note = self.sign(log, tree)?;
            Ok(LogHead {
                log: log.into(),
                size: tree.size(),
                note,
                public_key: signer.public_key().into(),
                live: true,
            })
        };
        trees.map(sign).collect()
    }

    /// Fresh from every collector that answers, and from ClickHouse for the other logs.
    pub(crate) async fn heads(&self) -> Result<LogHeads, AuditError> {
        let (own, from_peers) =
            tokio::join!(self.own_heads(), self.peers.ask::<_, Vec<LogHead>>(PEER_PATH, &()));
        let sql = "SELECT toValidUTF8(log), toValidUTF8(argMax(note, size)), toValidUTF8(argMax(public_key, size)), max(size)
               FROM checkpoints GROUP BY log";
        let stored: Vec<(String, String, String, u64)> = self.store.client().query(sql).fetch_all().await?;
        let mut all: Vec<_> = stored
            .into_iter()
            .map(|(log, note, public_key, size)| LogHead { log, size, note, public_key, live: false })
            .collect();
        let mut unanswered = Vec::new();
        for (peer, answer) in from_peers {
            match answer {
                Ok(heads) => all.extend(heads),
                Err(_) => unanswered.push(peer),
            }
        }
        let by_log: BTreeMap<_, _> =
            all.into_iter().chain(own?).map(|head| (head.log.clone(), head)).collect();
        Ok(LogHeads { checkpoints: by_log.into_values().collect(), unanswered })
    }

    /// Puts this collector's checkpoints in ClickHouse, where they outlive it, and returns its log's size.
    pub(crate) async fn store(&self) -> Result<u64, AuditError> {
        let mut size = 0;
        for head in self.own_heads().await? {
            let sql = "INSERT INTO checkpoints (log, size, note, public_key, signed_at) SELECT ?, ?, ?, ?, now64(9)";
            let insert = self.store.client().query(sql).bind(head.log).bind(head.size);
            insert.bind(head.note).bind(head.public_key).execute().await?;
            size = head.size;
        }
        Ok(size)
    }

    /// Stores a checkpoint whenever the log has grown.
    pub(crate) async fn keep_stored(self: Arc<Self>) {
        let mut stored = None;
        loop {
            if stored != Some(self.log.accepted()) {
                // The store reports an outage itself, and the next round tries again.
                stored = self.store().await.ok();
            }
            tokio::time::sleep(STORE_EVERY).await;
        }
    }
}
