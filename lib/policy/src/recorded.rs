//! What a recorded step still holds of its call's arguments.

use reach_schemas::event::ChangeKind;
use reach_schemas::{Object, Step, redact, text};
use serde_json::Value;

use crate::fields::value_at;

/// Whether the value at a path, a part of it, or a value around it was replaced by a marker.
pub(crate) fn is_lost(object: &Object, path: &[String]) -> bool {
    fn holds_marker(value: &Value) -> bool {
        match value {
            Value::String(text) => is_marked(text),
            Value::Array(items) => items.iter().any(holds_marker),
            Value::Object(fields) => fields.values().any(holds_marker),
            _ => false,
        }
    }
    if path.is_empty() {
        return object.values().any(holds_marker);
    }
    let mut around = (1..path.len()).filter_map(|depth| value_at(object, path.get(..depth)?)?.as_str());
    around.any(is_marked) || value_at(object, path).is_some_and(holds_marker)
}

pub(crate) fn is_marked(value: &str) -> bool {
    value.contains(redact::MARKER) || value.contains(text::CUT_MARKER) || value == "__REDACTED__"
}

/// The recorded arguments, also where they came as a string that holds JSON.
pub(crate) fn arguments_of(step: &Step) -> Option<Object> {
    serde_json::from_str(&step.args.as_ref()?.to_text()).ok()
}

/// Undoes the scopes of the rules that were then in force.
pub(crate) fn as_sent(step: &Step, mut args: Object) -> Object {
    let changes = step.handling.iter().flat_map(|handling| &handling.changes);
    for change in changes.rev().filter(|change| change.kind == ChangeKind::Injected) {
        match &change.was {
            Some(was) => args.insert(change.field.clone(), was.clone()),
            None => args.shift_remove(&change.field),
        };
    }
    args
}
