//! Exports, in constant memory.
//!
//! The file is written whole to an unnamed temporary file before its first byte is sent. So a failure is an
//! error and not a short file, and the manifest, with its length and hash, can go ahead of it.

mod parquet;
mod sheet;

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};

use reach_schemas::Event;
use reach_schemas::audit::{AuditFilter, ExportFormat, Manifest};
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;

use super::query::{Records, Selection};
use super::{Audit, AuditError};

/// The file, at its start, and its manifest.
pub(super) async fn export(
    audit: &Audit,
    selection: &Selection,
    format: ExportFormat,
) -> Result<(File, Manifest), AuditError> {
    let _permit = audit.heavy_job_permit().await?;
    let file = tempfile::tempfile_in(&audit.folder).map_err(AuditError::Export)?;
    let (zone, folder) = (selection.zone.clone(), audit.folder.clone());
    let (mut file, count) = match format {
        ExportFormat::Parquet => parquet::write(selection, file).await?,
        ExportFormat::Jsonl => write_records(selection, file, write_json_lines).await?,
        ExportFormat::Csv => {
            write_records(selection, file, move |file, records| sheet::write_csv(file, records, &zone))
                .await?
        }
        ExportFormat::Xlsx => {
            write_records(selection, file, move |file, records| {
                sheet::write_xlsx(file, records, &zone, &folder)
            })
            .await?
        }
    };
    let hashed = audit.queries.cpu.run(move || digest(&mut file).map(|digest| (file, digest))).await;
    let (file, (bytes, sha256)) = hashed.map_err(AuditError::Export)?;
    let checkpoint = audit.checkpoints.heads().await?.notes();
    let query = AuditFilter { limit: None, cursor: None, ..selection.filter.clone() };
    let (exported_at, period) = (selection.frozen_at, query.period(selection.frozen_at));
    Ok((file, Manifest { query, format, count, bytes, sha256, exported_at, period, checkpoint }))
}

/// Feeds a blocking writer from ClickHouse, a batch at a time.
async fn write_records(
    selection: &Selection,
    mut file: File,
    write: impl FnOnce(&mut File, &mut dyn Iterator<Item = Event>) -> io::Result<()> + Send + 'static,
) -> Result<(File, u64), AuditError> {
    let (batches, mut received) = mpsc::channel::<Vec<Event>>(1);
    let writer = tokio::task::spawn_blocking(move || {
        write(&mut file, &mut std::iter::from_fn(|| received.blocking_recv()).flatten()).map(|()| file)
    });
    let (mut records, mut count) = (Records::oldest_first(selection)?, 0);
    loop {
        let batch = records.next_batch().await?;
        count += batch.len() as u64;
        // A writer that stops early has an error to give.
        if batch.is_empty() || batches.send(batch).await.is_err() {
            break;
        }
    }
    drop(batches);
    Ok((writer.await?.map_err(AuditError::Export)?, count))
}

fn write_json_lines(file: &mut File, records: &mut dyn Iterator<Item = Event>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(256 << 10, file);
    for record in records {
        serde_json::to_writer(&mut out, &record)?;
        out.write_all(b"\n")?;
    }
    out.flush()
}

/// The file's length and SHA-256. Leaves it at its start.
fn digest(file: &mut File) -> io::Result<(u64, String)> {
    let (mut hash, mut buffer) = (Sha256::new(), vec![0; 256 << 10]);
    file.rewind()?;
    while let length @ 1.. = file.read(&mut buffer)? {
        hash.update(&buffer[..length]);
    }
    file.rewind()?;
    Ok((file.metadata()?.len(), hex::encode(hash.finalize())))
}
