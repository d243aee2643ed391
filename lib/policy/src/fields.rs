//! Nested fields of arguments and facts.

use reach_schemas::Object;
use serde_json::Value;

/// The value at a path of field names. Null counts as missing.
pub(crate) fn value_at<'v>(object: &'v Object, path: &[String]) -> Option<&'v Value> {
    /// Comparing this many keys is quicker than hashing one.
    const MAX_SCANNED_KEYS: usize = 8;
    let (first, rest) = path.split_first()?;
    let top = if object.len() <= MAX_SCANNED_KEYS {
        object.iter().find(|(key, _)| *key == first).map(|(_, value)| value)
    } else {
        object.get(first)
    };
    rest.iter().try_fold(top?, |value, field| value.get(field)).filter(|value| !value.is_null())
}
