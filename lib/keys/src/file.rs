//! Files that hold keys: readable by their owner alone, and replaced whole or not at all.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

/// The file of a data folder that holds the admin key which the server made for itself.
pub const ADMIN_KEY_FILE: &str = "admin.key";

/// Makes a folder that only its owner can enter, with those above it, unless it is there already.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Writes a file that only its owner can read, durably and in one step.
pub fn write_private(path: &Path, contents: &[u8]) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(contents)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(folder)?.sync_all()
}

/// The admin key of a data folder, made on first use.
pub fn admin_key_in(data_dir: &Path) -> io::Result<String> {
    let path = data_dir.join(ADMIN_KEY_FILE);
    if !path.try_exists()? {
        write_private(&path, format!("{}\n", new_key()).as_bytes())?;
    }
    Ok(fs::read_to_string(path)?.trim().to_owned())
}

/// The prefix lets the redactor, and other secret scanners, recognise a key.
pub(crate) fn new_key() -> String {
    format!("rch_{}", hex::encode(rand::random::<[u8; 24]>()))
}
