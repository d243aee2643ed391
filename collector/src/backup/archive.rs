//! The backup file: a zstd-compressed tar of a manifest, small files, and each table's rows in pieces.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use reach_schemas::Timestamp;
use reach_schemas::private_files::PrivateFile;
use serde::{Deserialize, Serialize};

use crate::log::Inherited;

pub(super) const FORMAT: u32 = 2;
pub(super) const MANIFEST: &str = "manifest.json";
pub(super) const KEYS: &str = "keys.json";
pub(super) const GATEWAY_STATE: &str = "router/state.db";
/// What is copied from the data folder as it is.
pub(super) const DATA_FILES: [&str; 3] =
    [reach_keys::ADMIN_KEY_FILE, "audit/signing.key", "audit/tombstones.json"];
/// Each table, and the column that says how far into its log a row reaches. All others are made from these.
pub(super) const TABLES: [(&str, &str); 3] =
    [("events", "leaf + 1"), ("expired_leaves", "leaf + 1"), ("checkpoints", "size")];
pub(super) const ROW_FORMAT: &str = "RowBinaryWithNamesAndTypes";

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    pub(super) format: u32,
    pub(super) taken_at: Timestamp,
    pub(super) logs: Vec<Inherited>,
    /// A signed note for each of `logs`.
    pub(super) checkpoints: Vec<String>,
    /// Whether other collectors' rows were left to their own backups.
    pub(super) has_peers: bool,
}

pub(super) struct Writer(tar::Builder<zstd::Encoder<'static, PrivateFile>>);

impl Writer {
    /// The file has no name of its own until it is whole, and only its owner can read it.
    pub(super) fn create(path: &Path) -> io::Result<Self> {
        let mut encoder = zstd::Encoder::new(PrivateFile::new(path)?, 1)?;
        encoder.include_checksum(true)?;
        Ok(Self(tar::Builder::new(encoder)))
    }

    pub(super) fn add(&mut self, name: &str, content: &[u8]) -> io::Result<()> {
        self.append(name, content.len() as u64, content)
    }

    /// Does nothing if there is no such file.
    pub(super) fn add_file(&mut self, name: &str, path: &Path) -> io::Result<()> {
        match File::open(path) {
            Ok(file) => self.append(name, file.metadata()?.len(), file),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn append(&mut self, name: &str, size: u64, content: impl Read) -> io::Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_size(size);
        header.set_mode(0o600);
        self.0.append_data(&mut header, name, content)
    }

    pub(super) fn finish(self) -> io::Result<()> {
        self.0.into_inner()?.finish()?.persist_new()
    }
}

/// Shows each entry, and then reads on to the checksum at the very end.
pub(super) fn read(
    path: &Path,
    mut visit: impl FnMut(&str, &mut dyn Read) -> io::Result<()>,
) -> io::Result<()> {
    let mut archive = tar::Archive::new(zstd::Decoder::new(File::open(path)?)?);
    for entry in archive.entries()? {
        let mut entry = entry?;
        let name = entry.path()?.to_string_lossy().into_owned();
        visit(&name, &mut entry)?;
    }
    io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop)
}
