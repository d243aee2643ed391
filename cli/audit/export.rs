//! `reach audit export`, and files that appear whole or not at all.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use futures_util::TryStreamExt;
use reach_schemas::audit::ExportFormat;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::Filter;
use crate::shared::{self, output};

/// Standard output, or a file that gets its name only once it is complete.
pub(super) struct Destination<'a>(Option<(NamedTempFile, &'a Path)>);

impl<'a> Destination<'a> {
    fn open(path: Option<&'a Path>) -> anyhow::Result<Self> {
        // A device or a pipe cannot be renamed into.
        let Some(path) = path.filter(|path| !matches!(path.to_str(), Some("-" | "/dev/stdout"))) else {
            return Ok(Self(None));
        };
        ensure!(path.is_file() || !path.exists(), "{} is not a plain file; name one", path.display());
        let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let file = tempfile::Builder::new().suffix(".incomplete").tempfile_in(folder);
        Ok(Self(Some((file.with_context(|| format!("cannot write {}", path.display()))?, path))))
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match &mut self.0 {
            Some((file, _)) => file.write_all(bytes),
            None => io::stdout().write_all(bytes),
        }
    }

    fn finish(self) -> anyhow::Result<()> {
        let Some((file, path)) = self.0 else { return Ok(io::stdout().flush()?) };
        file.as_file().sync_all()?;
        file.persist(path).map(drop).with_context(|| format!("cannot write {}", path.display()))
    }

    pub(super) fn write_whole(path: Option<&'a Path>, bytes: &[u8]) -> anyhow::Result<()> {
        let mut destination = Self::open(path)?;
        destination.write(bytes)?;
        destination.finish()
    }
}

pub(super) async fn run(
    filter: Filter,
    format: Option<ExportFormat>,
    path: Option<PathBuf>,
    json: bool,
) -> anyhow::Result<()> {
    let by_name = || path.as_ref()?.extension()?.to_str()?.parse().ok();
    let format = format.or_else(by_name).unwrap_or(if json && path.is_none() {
        ExportFormat::Jsonl
    } else {
        ExportFormat::Csv
    });
    let mut destination = Destination::open(path.as_deref())?;
    let file = destination.0.as_ref().map(|&(_, path)| path);
    if file.is_none() && io::stdout().is_terminal() {
        bail!(
            "an export is for a file or a pipe; give --output FILE, or read records with `reach audit query`"
        );
    }

    let (manifest, chunks) = shared::client()?.audit_export(&filter.into(), format).await?;
    let mut chunks = std::pin::pin!(chunks);
    let mut hash = Sha256::new();
    while let Some(chunk) = chunks.try_next().await.context("the export is incomplete")? {
        hash.update(&chunk);
        destination.write(chunk.as_ref())?;
    }
    ensure!(
        hex::encode(hash.finalize()) == manifest.sha256,
        "the export was damaged on its way; run it again"
    );
    destination.finish()?;

    let text = serde_json::to_string_pretty(&manifest)? + "\n";
    let Some(file) = file else { return Ok(io::stderr().write_all(text.as_bytes())?) };
    let manifest_file = file.with_added_extension("manifest.json");
    Destination::write_whole(Some(&manifest_file), text.as_bytes())?;
    eprintln!("Wrote {} records to {}, and {}", manifest.count, file.display(), manifest_file.display());
    if json {
        output::json(&manifest)?;
    }
    Ok(())
}
