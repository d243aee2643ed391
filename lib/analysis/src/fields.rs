//! The fields in which two JSON values differ.

use std::collections::BTreeMap;

use reach_schemas::Json;
use reach_schemas::chain::FieldChange;

use crate::fingerprint::{Part, fingerprint, unwrapped};

const MAX_CHANGES: usize = 200;
/// Below this depth a value is shown whole, which also bounds how often its text is read.
const MAX_DEPTH: usize = 12;

/// The first 200 fields that differ, by path. A string that holds JSON is compared as that JSON.
pub fn changed_fields(left: Option<&Json>, right: Option<&Json>) -> Vec<FieldChange> {
    let mut changes = Vec::new();
    compare(String::new(), left, right, 0, &mut changes);
    changes
}

fn compare(
    path: String,
    left: Option<&Json>,
    right: Option<&Json>,
    depth: usize,
    changes: &mut Vec<FieldChange>,
) {
    let meaning = |value: Option<&Json>| value.map(|value| fingerprint(value.get(), Part::Arguments));
    if changes.len() >= MAX_CHANGES || left == right || meaning(left) == meaning(right) {
        return;
    }
    if let Some((left, right)) = left.zip(right).filter(|_| depth < MAX_DEPTH) {
        let (left, right) = (unwrapped(left.clone()), unwrapped(right.clone()));
        if let (Ok(left), Ok(right)) = (left.decode::<Fields>(), right.decode::<Fields>()) {
            for name in left.keys().chain(right.keys().filter(|name| !left.contains_key(*name))) {
                let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
                compare(path, left.get(name), right.get(name), depth + 1, changes);
            }
            return;
        }
        if let (Ok(left), Ok(right)) = (left.decode::<Vec<Json>>(), right.decode::<Vec<Json>>()) {
            for place in 0..left.len().max(right.len()) {
                compare(format!("{path}[{place}]"), left.get(place), right.get(place), depth + 1, changes);
            }
            return;
        }
    }
    changes.push(FieldChange { path, left: left.cloned(), right: right.cloned() });
}

type Fields = BTreeMap<String, Json>;
