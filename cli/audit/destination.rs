//! Where an export, a report or a bundle goes. A file appears whole or not at all.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, ensure};
use tempfile::NamedTempFile;

/// Standard output, or a file that gets its name only once it is complete.
pub(super) struct Destination<'a>(Option<(NamedTempFile, &'a Path)>);

impl<'a> Destination<'a> {
    pub(super) fn open(path: Option<&'a Path>) -> anyhow::Result<Self> {
        // A device or a pipe cannot be renamed into.
        let Some(path) = path.filter(|path| !matches!(path.to_str(), Some("-" | "/dev/stdout"))) else {
            return Ok(Self(None));
        };
        ensure!(path.is_file() || !path.exists(), "{} is not a plain file; name one", path.display());
        let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let file = tempfile::Builder::new().suffix(".incomplete").tempfile_in(folder);
        Ok(Self(Some((file.with_context(|| format!("cannot write {}", path.display()))?, path))))
    }

    /// `None` for standard output.
    pub(super) fn path(&self) -> Option<&'a Path> {
        self.0.as_ref().map(|&(_, path)| path)
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match &mut self.0 {
            Some((file, _)) => file.write_all(bytes),
            None => io::stdout().write_all(bytes),
        }
    }

    pub(super) fn finish(self) -> anyhow::Result<()> {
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
