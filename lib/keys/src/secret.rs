//! New keys, the ids that stand for them, and the admin key that a server makes for itself.

use std::path::Path;
use std::{fmt, fs, io};

use reach_schemas::private_files::write_private;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// The file of a data folder that holds the admin key which the server made for itself.
pub const ADMIN_KEY_FILE: &str = "admin.key";

/// Names a key without giving it away: its SHA-256, shown in hex. A key that replaces it has another id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KeyId(#[serde(with = "hex")] [u8; 32]);

impl KeyId {
    /// The id of this key.
    pub fn of(key: &str) -> Self {
        Self(Sha256::digest(key).into())
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        hex::FromHex::from_hex(text).ok().map(Self)
    }
}

impl fmt::Display for KeyId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&hex::encode(self.0))
    }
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
