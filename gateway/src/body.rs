//! An action, from the body of a request.

use reach_schemas::json::exact;
use reach_schemas::text::one_line;
use reach_schemas::{Action, Object};
use serde_json::Value;

/// Reads valid JSON. If something is wrong with it, says what, and gives the fields that can be read for the record.
pub(super) fn read_action(text: &str) -> (Action, Option<String>) {
    match exact::parse(text) {
        Ok(action) => (action, None),
        Err(error) => {
            let fields: Object = exact::parse(text).unwrap_or_default();
            let as_action = |fields: Object| serde_json::from_value::<Action>(Value::Object(fields));
            let readable =
                fields.into_iter().filter(|field| as_action(Object::from_iter([field.clone()])).is_ok());
            let problem = format!("This is not an action: {}.", one_line(&error.to_string(), 500));
            (as_action(readable.collect()).unwrap_or_default(), Some(problem))
        }
    }
}
