//! Makes a new data folder from a backup. The old logs are closed, and a new one cites their checkpoints.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use clickhouse::insert_formatted::InsertFormatted;
use reach_ledger::{Draft, Sender};
use reach_schemas::api::Restored;
use reach_schemas::private_files::{PrivateFile, create_private_folder, write_private};
use reach_schemas::{Event, Json};
use tokio::sync::mpsc;

use super::archive::{self, DATA_FILES, FORMAT, GATEWAY_STATE, KEYS, MANIFEST, Manifest, ROW_FORMAT, TABLES};
use crate::connect::connect;
use crate::log::{Log, SavedState};
use crate::store::{Store, StoreError};
use crate::{Settings, StartError};

/// There from the first change until the last.
const UNFINISHED: &str = "restore.unfinished";

pub(crate) fn check_not_half_restored(data_dir: &Path) -> Result<(), StartError> {
    if data_dir.join(UNFINISHED).exists() {
        return Err(StartError::Restore(format!(
            "a restore into {} did not finish; delete that folder, and any rows it put in your own ClickHouse, \
             and restore again",
            data_dir.display()
        )));
    }
    Ok(())
}

/// Restores a backup into a data folder that has no log, and into the ClickHouse that the settings name.
pub async fn restore(file: &Path, data_dir: &Path, settings: &Settings) -> Result<Restored, StartError> {
    check_not_half_restored(data_dir)?;
    if data_dir.join("log").exists() {
        let message =
            format!("{} is not empty; restore into a new folder with --data-dir", data_dir.display());
        return Err(StartError::Restore(message));
    }
    let checked = file.to_owned();
    let manifest = crate::blocking(move || check_whole(&checked)).await?;
    let (store, engine) = connect(settings, data_dir).await?;
    store.migrate().await?;
    check_no_overlap(&store, &manifest).await?;

    let marker = data_dir.join(UNFINISHED);
    write_private(&marker, b"").map_err(StartError::at(&marker))?;
    let (pieces, to_insert) = mpsc::channel(2);
    let (source, folder, keys_path) = (file.to_owned(), data_dir.to_owned(), settings.keys_path(data_dir));
    let unpacking = crate::blocking(move || unpack(&source, &folder, &keys_path, &pieces));
    let (inserted, unpacked) = tokio::join!(insert(&store, to_insert), unpacking);
    inserted?;
    unpacked.map_err(StartError::at(data_dir))?;
    drop(store);
    if let Some(engine) = engine {
        engine.stop().await;
    }

    let Manifest { taken_at, logs, checkpoints, .. } = manifest;
    let events = logs.iter().map(|log| log.tree.size()).sum();
    SavedState::begin(&data_dir.join("log"), logs)?;
    let log = Log::open(data_dir, settings.journal_limit())?;
    let restored = Restored { taken_at, events, checkpoints, log: log.id().into() };
    let citation = Event { input_snapshot: Some(Json::of(&restored)), ..Event::admin("reach.restore") };
    log.append([Draft::new(citation, Sender::COLLECTOR).into()], reach_schemas::Timestamp::now());
    log.sync().await?;
    fs::remove_file(&marker).map_err(StartError::at(&marker))?;
    Ok(restored)
}

/// Reads the whole file once before anything is changed.
fn check_whole(file: &Path) -> Result<Manifest, StartError> {
    File::open(file).map_err(StartError::at(file))?;
    let mut text = Vec::new();
    let read = archive::read(file, |name, content| match name {
        MANIFEST => content.take(1 << 20).read_to_end(&mut text).map(drop),
        _ => Ok(()),
    });
    let manifest = read.and_then(|()| Ok(serde_json::from_slice::<Manifest>(&text)?));
    match manifest {
        Ok(manifest) if manifest.format <= FORMAT => Ok(manifest),
        Ok(_) => Err(StartError::Restore(format!("a newer release wrote {}; upgrade reach", file.display()))),
        Err(cause) => Err(StartError::Restore(format!(
            "{} is not a whole backup ({cause}); nothing was changed. Use a file as `reach backup` wrote it",
            file.display()
        ))),
    }
}

async fn check_no_overlap(store: &Store, manifest: &Manifest) -> Result<(), StartError> {
    let ids = Vec::from_iter(manifest.logs.iter().map(|log| &log.id));
    let query = store.client().query("SELECT toString(log) FROM events WHERE ? OR log IN ? LIMIT 1");
    let held: Vec<String> =
        query.bind(!manifest.has_peers).bind(ids).fetch_all().await.map_err(StoreError::from)?;
    match held.first() {
        None => Ok(()),
        Some(log) => Err(StartError::Restore(format!(
            "{} already holds events of log {log}; name an empty database at the end of the ClickHouse URL",
            store.describe()
        ))),
    }
}

type Piece = (&'static str, Bytes);

/// Only names that a backup can have are written, whatever the file holds.
fn unpack(file: &Path, data_dir: &Path, keys_path: &Path, pieces: &mpsc::Sender<Piece>) -> io::Result<()> {
    archive::read(file, |name, content| {
        let folder = name.split_once('/').map(|(folder, _)| folder);
        if let Some((table, _)) = TABLES.into_iter().find(|(table, _)| folder == Some(table)) {
            let mut piece = Vec::new();
            content.read_to_end(&mut piece)?;
            return pieces.blocking_send((table, piece.into())).map_err(io::Error::other);
        }
        let path: PathBuf = match name {
            // A file that other servers share is newer than this copy.
            KEYS if !keys_path.exists() => keys_path.into(),
            _ if name == GATEWAY_STATE || DATA_FILES.contains(&name) => data_dir.join(name),
            _ => return Ok(()),
        };
        create_private_folder(&path.with_file_name(""))?;
        let mut copy = PrivateFile::new(&path)?;
        io::copy(content, &mut copy)?;
        copy.persist()
    })
}

/// The pieces of a table follow one another, and make one insert.
async fn insert(store: &Store, mut pieces: mpsc::Receiver<Piece>) -> Result<(), StoreError> {
    let mut next = pieces.recv().await;
    while let Some((table, _)) = next {
        let client = store.client().with_setting("max_partitions_per_insert_block", "0");
        let mut insert: InsertFormatted =
            client.insert_formatted_with(format!("INSERT INTO {table} FORMAT {ROW_FORMAT}"));
        while let Some((_, piece)) = next.take_if(|(of, _)| *of == table) {
            insert.send(piece).await?;
            next = pieces.recv().await;
        }
        insert.end().await?;
    }
    Ok(())
}
