//! The keys of a server. Only their SHA-256 is stored: a key has 192 random bits, so no slow hash is needed.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use reach_schemas::Timestamp;
use reach_schemas::keys::{Grant, KeyInfo, NewKey, Permission};
use reach_schemas::private_files::write_private;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::secret::{KeyId, new_key};

const ADMIN_NAME: &str = "admin";
const FORMAT: u32 = 1;
const MAX_NAME_BYTES: usize = 128;
const RELOAD_PERIOD: Duration = Duration::from_millis(400);

/// Why keys could not be read or changed.
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    /// The request is not a usable key.
    #[error("{0}")]
    Invalid(&'static str),
    /// The name is in use.
    #[error("a key named `{0}` exists; to replace it, revoke it first")]
    Taken(String),
    /// There is no such key.
    #[error("no key is named `{0}`; `reach keys list` shows them")]
    Unknown(String),
    /// The file could not be read or written.
    #[error("cannot use the key file {}: {cause}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What went wrong.
        cause: io::Error,
    },
}

#[derive(Serialize, Deserialize)]
struct KeyFile {
    format: u32,
    keys: Vec<StoredKey>,
}

#[derive(Serialize, Deserialize)]
struct StoredKey {
    sha256: KeyId,
    created_at: Timestamp,
    grant: Grant,
}

/// The keys of a server. Clones share them.
#[derive(Clone)]
pub struct Keys(Arc<Shared>);

struct Shared {
    path: PathBuf,
    admin: KeyId,
    grants: ArcSwap<HashMap<KeyId, Arc<Grant>>>,
    /// Signalled whenever a key has gone.
    revoked: watch::Sender<()>,
    /// Keeps a reload that read the old file from undoing a change.
    loading: Mutex<()>,
}

impl Keys {
    /// Opens a key file, which need not exist yet. `admin_key` works beside those in it, as `admin`.
    pub fn open(path: impl Into<PathBuf>, admin_key: &str) -> Result<Self, KeyError> {
        if admin_key.trim().is_empty() {
            return Err(KeyError::Invalid(
                "the admin key is empty: give REACH_ADMIN_KEY a value, or unset it",
            ));
        }
        let admin = KeyId::of(admin_key.trim());
        let keys = Self(Arc::new(Shared {
            path: path.into(),
            admin,
            grants: ArcSwap::default(),
            revoked: watch::Sender::new(()),
            loading: Mutex::new(()),
        }));
        keys.reload()?;
        Ok(keys)
    }

    /// Takes up, within a second, what other servers that share the file change. Ends with the last clone.
    pub fn follow_file(&self) {
        let shared = Arc::downgrade(&self.0);
        std::thread::spawn(move || {
            let mut was_readable = true;
            while let Some(reloaded) = shared.upgrade().map(|shared| Self(shared).reload()) {
                if let (Err(error), true) = (&reloaded, was_readable) {
                    tracing::warn!("{error}; the keys from before stay in force");
                }
                was_readable = reloaded.is_ok();
                std::thread::sleep(RELOAD_PERIOD);
            }
        });
    }

    /// What this key may do, if it is one.
    pub fn authenticate(&self, key: &str) -> Option<Arc<Grant>> {
        self.grant_of(&KeyId::of(key))
    }

    /// What the key with this id may do, if there is one.
    pub fn grant_of(&self, key: &KeyId) -> Option<Arc<Grant>> {
        self.0.grants.load().get(key).cloned()
    }

    /// Returns when this key is revoked, here or on a server that shares the file.
    pub async fn revocation(&self, key: KeyId) {
        drop(self.0.revoked.subscribe().wait_for(|()| self.grant_of(&key).is_none()).await);
    }

    /// Whether the key with this [`KeyId`] still works.
    pub fn is_valid(&self, key_id: &str) -> bool {
        KeyId::parse(key_id).is_some_and(|id| self.0.grants.load().contains_key(&id))
    }

    /// The keys that were added, oldest first.
    pub fn list(&self) -> Result<Vec<KeyInfo>, KeyError> {
        let stored = self.read()?.into_iter();
        Ok(stored.map(|key| KeyInfo { grant: key.grant, created_at: key.created_at }).collect())
    }

    /// Makes a key, which works at once.
    pub fn add(&self, grant: Grant) -> Result<NewKey, KeyError> {
        check(&grant)?;
        let made = NewKey { name: grant.name.clone(), key: new_key() };
        self.change(|keys| {
            if grant.name == ADMIN_NAME || keys.iter().any(|key| key.grant.name == grant.name) {
                return Err(KeyError::Taken(grant.name));
            }
            keys.push(StoredKey { sha256: KeyId::of(&made.key), created_at: Timestamp::now(), grant });
            Ok(made)
        })
    }

    /// Ends a key at once, and returns what it could do.
    pub fn revoke(&self, name: &str) -> Result<Grant, KeyError> {
        if name == ADMIN_NAME {
            return Err(KeyError::Invalid(
                "to replace the first admin key, set REACH_ADMIN_KEY or delete admin.key in the data folder, and restart",
            ));
        }
        self.change(|keys| {
            let index = keys.iter().position(|key| key.grant.name == name);
            Ok(keys.remove(index.ok_or_else(|| KeyError::Unknown(name.into()))?).grant)
        })
    }

    fn change<T>(
        &self,
        edit: impl FnOnce(&mut Vec<StoredKey>) -> Result<T, KeyError>,
    ) -> Result<T, KeyError> {
        // Several servers may share the file.
        let lock =
            File::create(self.0.path.with_extension("lock")).map_err(|cause| self.file_error(cause))?;
        lock.lock().map_err(|cause| self.file_error(cause))?;
        let mut keys = self.read()?;
        let edited = edit(&mut keys)?;
        let text = serde_json::to_vec_pretty(&KeyFile { format: FORMAT, keys }).map_err(io::Error::from);
        text.and_then(|text| write_private(&self.0.path, &text)).map_err(|cause| self.file_error(cause))?;
        self.reload()?;
        Ok(edited)
    }

    fn reload(&self) -> Result<(), KeyError> {
        let _loading = self.0.loading.lock();
        let admin = Grant { name: ADMIN_NAME.into(), can: vec![Permission::Admin], ..Grant::default() };
        let grants =
            self.read()?.into_iter().map(|key| (key.sha256, key.grant)).chain([(self.0.admin, admin)]);
        let before =
            self.0.grants.swap(Arc::new(grants.map(|(hash, grant)| (hash, Arc::new(grant))).collect()));
        if before.keys().any(|key| self.grant_of(key).is_none()) {
            self.0.revoked.send_replace(());
        }
        Ok(())
    }

    fn read(&self) -> Result<Vec<StoredKey>, KeyError> {
        read_file(&self.0.path).map_err(|cause| self.file_error(cause))
    }

    fn file_error(&self, cause: io::Error) -> KeyError {
        KeyError::File { path: self.0.path.clone(), cause }
    }
}

fn read_file(path: &Path) -> io::Result<Vec<StoredKey>> {
    if !path.try_exists()? {
        return Ok(Vec::new());
    }
    let file: KeyFile = serde_json::from_slice(&fs::read(path)?)?;
    if file.format > FORMAT {
        return Err(io::Error::other("it was written by a newer release; upgrade reach"));
    }
    Ok(file.keys)
}

fn check(grant: &Grant) -> Result<(), KeyError> {
    // No colon, so that no key can pass for the server's own senders, whose names begin `reach:`.
    let is_plain =
        grant.name.chars().all(|character| character.is_alphanumeric() || "._@-".contains(character));
    if !is_plain || !grant.name.starts_with(char::is_alphanumeric) || grant.name.len() > MAX_NAME_BYTES {
        return Err(KeyError::Invalid(
            "a key's name begins with a letter or a digit, may also hold `.`, `_`, `@` and `-`, and has at most 128 bytes",
        ));
    }
    if grant.can.is_empty() {
        return Err(KeyError::Invalid("a key needs at least one permission in `can`"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reader(name: &str) -> Grant {
        Grant { name: name.into(), can: vec![Permission::Read], ..Grant::default() }
    }

    #[test]
    fn a_key_is_stored_hashed_and_ends_when_revoked() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("keys.json");
        let made = Keys::open(&path, "first").unwrap().add(reader("ana")).unwrap();
        assert!(!fs::read_to_string(&path).unwrap().contains(&made.key));

        let keys = Keys::open(&path, "first").unwrap();
        assert_eq!(keys.authenticate(&made.key).as_deref(), Some(&reader("ana")));
        assert!(matches!(keys.add(reader("ana")), Err(KeyError::Taken(_))));
        keys.revoke("ana").unwrap();
        assert_eq!(keys.authenticate(&made.key), None);
        assert!(keys.authenticate("first").unwrap().allows(Permission::Audit));
    }

    #[test]
    fn no_key_can_take_the_name_of_the_server() {
        let folder = tempfile::tempdir().unwrap();
        let keys = Keys::open(folder.path().join("keys.json"), "first").unwrap();
        for name in ["admin", "reach:collector", "", ".."] {
            assert!(keys.add(reader(name)).is_err(), "{name}");
        }
    }

    #[test]
    fn a_second_server_follows_the_file() {
        let folder = tempfile::tempdir().unwrap();
        let [first, second] = [(); 2].map(|()| Keys::open(folder.path().join("keys.json"), "first").unwrap());
        second.follow_file();
        let made = first.add(reader("ana")).unwrap();
        let taken_up = (0..3000).any(|_| {
            std::thread::sleep(Duration::from_millis(20));
            second.authenticate(&made.key).is_some()
        });
        assert!(taken_up);
    }
}
