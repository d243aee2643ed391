//! The files that a path stands for.

use std::fs::{self, DirEntry};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::output::{Reader, UUID_BYTES};

/// A file to read.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Input {
    /// Its path.
    pub path: PathBuf,
    /// Its size.
    pub bytes: u64,
    /// When it last changed.
    pub modified: Option<SystemTime>,
    /// Whether it was found in a folder, and so need not be a run.
    pub is_in_folder: bool,
}

impl Input {
    fn new(path: PathBuf, metadata: &fs::Metadata, is_in_folder: bool) -> Self {
        Self { path, bytes: metadata.len(), modified: metadata.modified().ok(), is_in_folder }
    }
}

impl Reader {
    /// The file itself, or all those in the folder and beneath it, in the order in which to read them.
    ///
    /// No symbolic link in a folder is followed: what it leads to is either outside, or is found anyway.
    pub fn inputs(&mut self, path: &Path) -> io::Result<Vec<Input>> {
        let metadata = path.metadata()?;
        if !metadata.is_dir() {
            return Ok(vec![Input::new(path.into(), &metadata, false)]);
        }
        let (mut inputs, mut folders) = (Vec::new(), vec![path.to_owned()]);
        while let Some(folder) = folders.pop() {
            let mut entries = match fs::read_dir(&folder).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
                Ok(entries) => entries,
                Err(error) if folder == path => return Err(error),
                Err(error) => {
                    self.skip_file(&format!("{} ({error})", folder.display()));
                    continue;
                }
            };
            entries.sort_by_cached_key(reading_order);
            let mut inner = Vec::new();
            for entry in entries.into_iter().filter(|entry| entry.file_name() != ".git") {
                match entry.metadata() {
                    Ok(metadata) if metadata.is_dir() => inner.push(entry.path()),
                    Ok(metadata) if metadata.is_file() => {
                        inputs.push(Input::new(entry.path(), &metadata, true))
                    }
                    _ => self.skip_file(&format!("{} (a link or special file)", entry.file_name().display())),
                }
            }
            folders.extend(inner.into_iter().rev());
        }
        Ok(inputs)
    }
}

/// A history must come before those of its sub-agents and of the conversations that resume it. Most names say when
/// they began, but Claude Code's are random, so those go first and by age.
fn reading_order(entry: &DirEntry) -> (bool, Option<SystemTime>, PathBuf) {
    let path = entry.path();
    let is_uuid = path.file_stem().is_some_and(|stem| stem.len() == UUID_BYTES);
    let created = || entry.metadata().and_then(|file| file.created().or(file.modified())).ok();
    (!is_uuid, is_uuid.then(created).flatten(), path)
}
