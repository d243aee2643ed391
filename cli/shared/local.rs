//! How a command finds the server that the same user runs on this machine, and its admin key.
//!
//! A server leaves a note, and holds a lock on it while it lives. A note with no lock is ignored, so the
//! key never goes to whatever has taken the port since.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Context;
use reach_client::Client;
use serde::{Deserialize, Serialize};

const DEFAULT_URL: &str = "http://127.0.0.1:4318";

#[derive(Serialize, Deserialize)]
struct Note {
    url: String,
    data_dir: PathBuf,
    started: SystemTime,
}

/// Keeps a server findable until it is dropped.
pub(crate) struct Announcement {
    path: PathBuf,
    _lock: File,
}

impl Drop for Announcement {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// The data folder to use when none is given.
pub(crate) fn default_data_dir() -> anyhow::Result<PathBuf> {
    Ok(dirs::data_local_dir()
        .context("there is no home folder to keep data in; give --data-dir")?
        .join("reach"))
}

/// Tells this user's commands that a server answers at `url`, such as `http://127.0.0.1:4318`.
pub(crate) fn announce(url: &str, data_dir: &Path) -> io::Result<Announcement> {
    let folder = notes_folder().ok_or_else(|| io::Error::other("there is no home folder"))?;
    fs::create_dir_all(&folder)?;
    let path = folder.join(url.replace(|character: char| !character.is_ascii_alphanumeric(), "_"));
    let note = Note { url: url.into(), data_dir: std::path::absolute(data_dir)?, started: SystemTime::now() };
    fs::write(&path, serde_json::to_vec(&note)?)?;
    let lock = File::open(&path)?;
    lock.lock()?;
    Ok(Announcement { path, _lock: lock })
}

/// Whether a server was named or is known to run. Commands that can do without one try none otherwise.
pub(crate) fn has_server() -> bool {
    variable("REACH_URL").is_some() || !running_servers().is_empty()
}

/// A client of the server at `REACH_URL`, or else of this user's own.
pub(crate) fn client() -> anyhow::Result<Client> {
    let servers = running_servers();
    let own = servers.iter().max_by_key(|server| (server.url == DEFAULT_URL, server.started));
    let url = variable("REACH_URL").unwrap_or_else(|| own.map_or(DEFAULT_URL, |server| &server.url).into());
    let own_key = || {
        let wanted = url.trim_end_matches('/').replace("//localhost:", "//127.0.0.1:");
        let server = servers.iter().find(|server| server.url == wanted)?;
        admin_key(&server.data_dir)
    };
    Ok(Client::new(&url, variable("REACH_KEY").or_else(own_key).as_deref())?)
}

/// The first admin key of the server on this data folder.
pub(crate) fn admin_key(data_dir: &Path) -> Option<String> {
    variable("REACH_ADMIN_KEY").or_else(|| fs::read_to_string(data_dir.join(reach_keys::ADMIN_KEY_FILE)).ok())
}

/// An environment variable, unless it is empty.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn notes_folder() -> Option<PathBuf> {
    Some(dirs::state_dir().or_else(dirs::data_local_dir)?.join("reach/servers"))
}

fn running_servers() -> Vec<Note> {
    let entries = notes_folder().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
    let notes = entries.filter_map(|entry| File::open(entry.path()).ok());
    let held = notes.filter(|note| matches!(note.try_lock_shared(), Err(TryLockError::WouldBlock)));
    held.filter_map(|note| serde_json::from_reader(io::BufReader::new(note)).ok()).collect()
}
