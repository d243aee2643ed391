//! Files and folders that only their owner can read. A file appears whole or not at all, and survives a crash.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// Makes a folder that only its owner can enter, with those above it, unless it is there already.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Writes or replaces a file that only its owner can read, durably and in one step.
pub fn write_private(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = PrivateFile::new(path)?;
    file.write_all(contents)?;
    file.persist()
}

/// A private file that is being written under a temporary name. Dropping it deletes it.
#[derive(Debug)]
pub struct PrivateFile {
    temporary: NamedTempFile,
    path: PathBuf,
}

impl PrivateFile {
    /// Begins the file that will be at `path`.
    pub fn new(path: &Path) -> io::Result<Self> {
        Ok(Self { temporary: NamedTempFile::new_in(folder_of(path))?, path: path.into() })
    }

    /// Syncs it and gives it its name, replacing any file that has that name.
    pub fn persist(self) -> io::Result<()> {
        self.temporary.as_file().sync_all()?;
        self.temporary.persist(&self.path)?;
        File::open(folder_of(&self.path))?.sync_all()
    }

    /// Like [`Self::persist`], but fails if a file has that name.
    pub fn persist_new(self) -> io::Result<()> {
        self.temporary.as_file().sync_all()?;
        self.temporary.persist_noclobber(&self.path)?;
        File::open(folder_of(&self.path))?.sync_all()
    }
}

impl Write for PrivateFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.temporary.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.temporary.flush()
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_file_is_private_and_is_replaced_only_when_that_is_asked_for() {
        let root = tempfile::tempdir().unwrap();
        let (folder, path) = (root.path().join("a"), root.path().join("a/key"));
        create_private_folder(&folder).unwrap();
        write_private(&path, b"first").unwrap();
        write_private(&path, b"second").unwrap();
        assert!(PrivateFile::new(&path).unwrap().persist_new().is_err());

        assert_eq!(std::fs::read(&path).unwrap(), b"second");
        assert_eq!(folder.read_dir().unwrap().count(), 1);
        assert_eq!(
            [folder, path].map(|path| path.metadata().unwrap().permissions().mode() & 0o777),
            [0o700, 0o600]
        );
    }
}
