//! What files say about a whole run.

use reach_schemas::Json;
use reach_schemas::json::Fields;
use reach_schemas::verdict::{TASK_FIELD, VERDICT_FIELD};

/// What an evaluation's label says, if it plainly says.
pub(crate) fn says_passed(label: &str) -> Option<bool> {
    match label.to_ascii_lowercase().as_str() {
        "true" | "pass" | "passed" | "correct" | "success" => Some(true),
        "false" | "fail" | "failed" | "incorrect" | "failure" => Some(false),
        _ => None,
    }
}

/// The fields of a transcript that are about the whole run.
pub(crate) fn of_transcript(fields: &Fields<'_>) -> Vec<(&'static str, Json)> {
    let names = [VERDICT_FIELD, TASK_FIELD, "version", "environment", "tags"];
    names.into_iter().filter_map(|name| Some((name, fields.get(name)?.to_json()))).collect()
}
