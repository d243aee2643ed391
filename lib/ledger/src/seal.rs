//! The salt or hash that lets one part of a record be destroyed while its leaf stays as it was.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::Hash;

/// What binds an erasable part to its leaf.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Seal {
    /// The part is there, and this is its random salt.
    Salt([u8; 16]),
    /// The part and its salt are gone, and this is their hash.
    Gone(Hash),
}

impl Seal {
    /// The stored form: 16 bytes of salt, or 32 of hash.
    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Salt(salt) => salt,
            Self::Gone(hash) => &hash.0,
        }
    }

    /// Reads the stored form. `None` for any other length.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().map(Self::Salt).or_else(|_| bytes.try_into().map(Hash).map(Self::Gone)).ok()
    }

    /// Whether the part was destroyed.
    pub fn is_gone(&self) -> bool {
        matches!(self, Self::Gone(_))
    }

    pub(crate) fn commit(&self, part: &[u8]) -> Hash {
        match self {
            Self::Gone(hash) if part.is_empty() => *hash,
            Self::Salt(salt) => Hash::of(&[salt, part]),
            // Data beside a hash is forged, and must give a leaf that no salt can give.
            Self::Gone(_) => Hash::default(),
        }
    }
}

impl From<Seal> for String {
    fn from(seal: Seal) -> Self {
        BASE64_STANDARD.encode(seal.as_bytes())
    }
}

impl TryFrom<String> for Seal {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let seal = BASE64_STANDARD.decode(text).ok().and_then(|bytes| Self::from_bytes(&bytes));
        seal.ok_or("a seal is 16 or 32 bytes in base64")
    }
}
