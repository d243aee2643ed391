//! New identifiers.

/// 128 random bits in lower-case hex, which is also a valid W3C trace id.
pub fn new_id() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}
