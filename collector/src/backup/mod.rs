//! Backups, taken while the collector runs.
//!
//! A backup is a snapshot of the log: every leaf that was acknowledged before it began, and no later one. It is
//! written on the server's own disk and never sent, since it holds the key that signs checkpoints.

mod archive;
mod error;
mod restore;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use reach_schemas::api::Backup;
use reach_schemas::keys::Grant;
use reach_schemas::{Event, Json, Timestamp};

use crate::audit::Audit;
use crate::backup_folder::BackupFolder;
use crate::log::{Inherited, Log};
use crate::store::Store;
use archive::{DATA_FILES, FORMAT, GATEWAY_STATE, KEYS, MANIFEST, Manifest, ROW_FORMAT, TABLES, Writer};
pub use error::BackupError;
use reach_schemas::private_files::create_private_folder;
pub(crate) use restore::check_not_half_restored;
pub use restore::restore;

const PIECE_BYTES: usize = 8 << 20;
const LAG_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct Backups {
    pub(crate) log: Arc<Log>,
    pub(crate) store: Arc<Store>,
    pub(crate) audit: Arc<Audit>,
    pub(crate) folder: BackupFolder,
    pub(crate) data_dir: PathBuf,
    pub(crate) keys_path: PathBuf,
    pub(crate) has_peers: bool,
}

impl Backups {
    /// Writes a backup into the backup folder, with a copy of the gateway's state if one is given.
    pub(crate) async fn back_up(
        &self,
        by: &Grant,
        gateway_state: Option<PathBuf>,
    ) -> Result<Backup, BackupError> {
        // A row that was erased after the snapshot would look tampered with.
        let _no_removals = self.audit.remover.pause().await;
        let asked = Event { agent_id: Some(by.name.clone()), ..Event::admin("reach.backup") };
        self.log.record(vec![asked]).await?;
        let manifest = self.snapshot().await?;
        let (folder, path) = (self.folder.0.clone(), self.folder.file_for(self.log.id(), manifest.taken_at)?);

        let mut copies = Vec::from(DATA_FILES.map(|name| (name, self.data_dir.join(name))));
        copies.push((KEYS, self.keys_path.clone()));
        copies.extend(gateway_state.map(|path| (GATEWAY_STATE, path)));
        let manifest_text = Json::of(&manifest);
        let target = path.clone();
        let begin = move || {
            create_private_folder(&folder)?;
            let mut writer = Writer::create(&target)?;
            writer.add(MANIFEST, manifest_text.get().as_bytes())?;
            copies.iter().try_for_each(|(name, path)| writer.add_file(name, path)).map(|()| writer)
        };
        let mut writer = crate::blocking(begin).await?;
        for table in TABLES {
            writer = self.copy_table(table, &manifest, writer).await?;
        }
        let named = path.clone();
        let bytes =
            crate::blocking(move || writer.finish().and_then(|()| Ok(named.metadata()?.len()))).await?;
        Ok(Backup { path, bytes, events: manifest.logs.iter().map(|log| log.tree.size()).sum() })
    }

    async fn snapshot(&self) -> Result<Manifest, BackupError> {
        let (taken_at, tree) = (Timestamp::now(), self.log.tree().await?);
        let stored = tokio::time::timeout(LAG_TIMEOUT, self.log.wait_stored(tree.size())).await;
        stored.map_err(|_| BackupError::StoreBehind)?;
        let logs = [self.log.inherited(), &[Inherited { id: self.log.id().into(), tree }]].concat();
        let checkpoints = logs
            .iter()
            .map(|log| self.audit.checkpoints.sign(&log.id, &log.tree))
            .collect::<Result<_, _>>()?;
        Ok(Manifest { format: FORMAT, taken_at, logs, checkpoints, has_peers: self.has_peers })
    }

    async fn copy_table(
        &self,
        (table, end_column): (&str, &str),
        manifest: &Manifest,
        mut writer: Writer,
    ) -> Result<Writer, BackupError> {
        let (ids, sizes): (Vec<_>, Vec<_>) =
            manifest.logs.iter().map(|log| (&log.id, log.tree.size())).unzip();
        // With no peers, any other log is one that this collector has left behind, and is copied whole.
        let of_others = if manifest.has_peers { 0 } else { u64::MAX };
        let sql = format!(
            "SELECT * FROM {table} WHERE {end_column} <=
                transform(toString(log), {{ids:Array(String)}}, {{sizes:Array(UInt64)}}, {{others:UInt64}})"
        );
        let query = self
            .store
            .client()
            .query(&sql)
            .param("ids", ids)
            .param("sizes", sizes)
            .param("others", of_others);
        let mut rows = query.fetch_bytes(ROW_FORMAT)?;
        let mut piece = Vec::new();
        for number in 0u64.. {
            while piece.len() < PIECE_BYTES
                && let Some(chunk) = rows.next().await?
            {
                piece.extend_from_slice(&chunk);
            }
            let (name, content) = (format!("{table}/{number:08}"), std::mem::take(&mut piece));
            let is_last = content.len() < PIECE_BYTES;
            writer = crate::blocking(move || writer.add(&name, &content).map(|()| writer)).await?;
            if is_last {
                break;
            }
        }
        Ok(writer)
    }
}
