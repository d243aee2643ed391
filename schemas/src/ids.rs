//! New identifiers, random or derived.

use sha2::{Digest, Sha256};

/// 128 random bits in lower-case hex, which is also a valid W3C trace id.
pub fn new_id() -> String {
    to_hex(&rand::random::<u128>().to_le_bytes())
}

/// Lower-case hex, in a fraction of the time that `hex::encode` takes.
pub fn to_hex(bytes: &[u8]) -> String {
    let mut digits = vec![0; bytes.len() * 2];
    // Neither can fail: the lengths agree, and digits are ASCII.
    hex::encode_to_slice(bytes, &mut digits).ok();
    String::from_utf8(digits).unwrap_or_default()
}

/// A hash of several texts, in which no two lists give the same bytes.
pub fn digest(parts: &[&str]) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    to_hex(&hasher.finalize()[..20])
}

/// A new name for a router process, which numbers its events.
pub fn new_source_id() -> String {
    let mut id = new_id();
    id.truncate(16);
    id
}
