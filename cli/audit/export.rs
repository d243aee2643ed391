//! `reach audit export`.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use futures_util::TryStreamExt;
use reach_schemas::audit::ExportFormat;
use sha2::{Digest, Sha256};

use super::{Destination, Filter, notes};
use crate::shared::output::counted;
use crate::shared::{self, output, progress};

pub(super) async fn run(
    filter: Filter,
    format: Option<ExportFormat>,
    path: Option<PathBuf>,
    json: bool,
) -> anyhow::Result<()> {
    let ending = path.as_ref().and_then(|path| path.extension()).map(|ending| ending.to_string_lossy());
    let format = match (format, ending) {
        (Some(format), _) => format,
        (None, Some(ending)) => ending.parse().ok().with_context(|| {
            format!("no export format ends in .{ending}; end the name in .csv, .jsonl, .xlsx or .parquet, or give --format")
        })?,
        (None, None) if json && path.is_none() => ExportFormat::Jsonl,
        (None, None) => ExportFormat::Csv,
    };
    let mut destination = Destination::open(path.as_deref())?;
    let file = destination.path();
    if file.is_none() && io::stdout().is_terminal() {
        bail!(
            "an export is for a file or a pipe; give --output FILE, or read records with `reach audit query`"
        );
    }

    let (client, filter) = (shared::client()?, filter.into());
    // The server finishes the file before it sends any of it.
    let waiting = progress::spinner("The server is writing the export");
    let (manifest, chunks) = client.audit_export(&filter, format).await?;
    drop(waiting);
    let bar = progress::bytes(manifest.bytes);
    let mut chunks = std::pin::pin!(chunks);
    let mut hash = Sha256::new();
    while let Some(chunk) = chunks.try_next().await.context("the export is incomplete")? {
        hash.update(&chunk);
        destination.write(chunk.as_ref())?;
        bar.inc(chunk.as_ref().len() as u64);
    }
    drop(bar);
    ensure!(
        hex::encode(hash.finalize()) == manifest.sha256,
        "the export was damaged on its way; run it again"
    );
    destination.finish()?;

    let text = serde_json::to_string_pretty(&manifest)? + "\n";
    // With a pipe, standard error holds the manifest alone, and that states the period.
    let Some(file) = file else { return Ok(io::stderr().write_all(text.as_bytes())?) };
    let manifest_file = file.with_added_extension("manifest.json");
    Destination::write_whole(Some(&manifest_file), text.as_bytes())?;
    output::period(manifest.period.as_deref());
    note!(
        "Wrote {} to {}, and {}",
        counted(manifest.count, "record", "records"),
        file.display(),
        manifest_file.display()
    );
    if manifest.count == 0 {
        notes::why_empty(&client, &filter).await;
    }
    if json {
        output::json(&manifest)?;
    }
    Ok(())
}
