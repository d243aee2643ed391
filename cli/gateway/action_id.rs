//! An action's id, typed whole or as the start of one from a list.

use reach_schemas::text::visible;

const SHORTEST_PREFIX: usize = 4;
const RANDOM_ID_DIGITS: usize = 32;

/// The listed id that `typed` stands for, or else `typed` itself, which the gateway then judges.
///
/// Only a random id can be shortened. An agent's own `refund-1` must never be taken for `refund-10`.
pub(super) fn complete(typed: String, listed: impl Iterator<Item = String>) -> anyhow::Result<String> {
    let is_random = |id: &str| {
        id.bytes().filter(u8::is_ascii_hexdigit).count() == RANDOM_ID_DIGITS
            && id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
    };
    let is_meant = |id: &String| {
        *id == typed || (typed.len() >= SHORTEST_PREFIX && id.starts_with(&typed) && is_random(id))
    };
    let mut meant: Vec<String> = listed.filter(is_meant).collect();
    anyhow::ensure!(
        meant.len() <= 1,
        "that is the start of several ids, so give more of it: {}",
        visible(&meant.join(", "))
    );
    Ok(meant.pop().unwrap_or(typed))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LISTED: [&str; 5] = [
        "4f2a09c1d8e7465bb3a1c0de5f6a7b8c",
        "4f2a77aa00bb11cc22dd33ee44ff5566",
        "9c01d2e3-0000-4000-8000-123456789abc",
        "refund-10",
        "4f2a77",
    ];

    fn completed(typed: &str) -> Option<String> {
        complete(typed.into(), LISTED.map(String::from).into_iter()).ok()
    }

    #[test]
    fn only_the_unique_start_of_a_random_id_is_completed() {
        for (typed, meant) in [
            ("4f2a0", LISTED[0]),
            ("9c01", LISTED[2]),
            ("9c", "9c"),
            ("refund-1", "refund-1"),
            ("refund-10", "refund-10"),
        ] {
            assert_eq!(completed(typed).as_deref(), Some(meant));
        }
        assert_eq!(completed("4f2a"), None);
        assert_eq!(
            completed("4f2a77"),
            None,
            "an agent cannot catch an approval by naming its call after another's start"
        );
    }
}
