//! Entries written out as YAML, and added to a file that keeps its comments.

use serde_json::Value;

/// A list of entries as YAML, without the keys that only repeat their defaults.
pub(crate) fn to_yaml<T: serde::Serialize>(entries: &[T]) -> String {
    fn is_unset(value: &Value) -> bool {
        match value {
            Value::Null | Value::Bool(false) => true,
            Value::String(text) => text.is_empty(),
            Value::Array(items) => items.is_empty(),
            Value::Object(fields) => fields.is_empty(),
            _ => false,
        }
    }
    let mut entries = serde_json::json!(entries);
    for entry in entries.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        for section in ["data", "resource_limits", "returns"] {
            if let Some(Value::Object(fields)) = entry.get_mut(section) {
                fields.retain(|_, value| !is_unset(value));
            }
        }
        entry.retain(|_, value| !is_unset(value));
    }
    // JSON is YAML too.
    serde_saphyr::to_string(&entries).unwrap_or_else(|_| entries.to_string())
}

/// Adds `items` to the end of the top-level list `key`, in the file's own indent and line ends.
pub(crate) fn append_items(file_text: &str, key: &str, items: &str) -> String {
    let heading = format!("{key}:");
    let text = file_text.trim_start_matches('\u{feff}').replace(&format!("{heading} []"), &heading);
    let mut lines: Vec<String> = text.lines().map(String::from).collect();
    let start = lines.iter().position(|line| line.starts_with(&heading)).unwrap_or_else(|| {
        lines.push(heading);
        lines.len() - 1
    });
    let is_next_key = |line: &String| line.starts_with(char::is_alphabetic);
    let list = || lines.iter().enumerate().skip(start + 1).take_while(|(_, line)| !is_next_key(line));
    let first_item = list().find(|(_, line)| line.trim_start().starts_with("- "));
    let indent = " ".repeat(first_item.map_or(2, |(_, line)| line.len() - line.trim_start().len()));
    let last = list().filter(|(_, line)| !line.trim().is_empty() && !line.starts_with('#')).last();
    let end = last.map_or(start, |(place, _)| place) + 1;
    lines.splice(end..end, items.lines().map(|line| format!("{indent}{line}")));
    let line_end = if file_text.contains("\r\n") { "\r\n" } else { "\n" };
    lines.join(line_end) + line_end
}
