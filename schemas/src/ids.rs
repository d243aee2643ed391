//! New identifiers.

/// 128 random bits in lower-case hex, which is also a valid W3C trace id.
pub fn new_id() -> String {
    let mut digits = [b'0'; 32];
    // It cannot fail, as the lengths agree. `hex::encode` takes several times as long.
    hex::encode_to_slice(rand::random::<u128>().to_le_bytes(), &mut digits).ok();
    str::from_utf8(&digits).unwrap_or_default().into()
}
