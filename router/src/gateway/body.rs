//! An action, from the body of a request.

use reach_schemas::json::{TokenKind, tokens};
use reach_schemas::text::one_line;
use reach_schemas::{Action, Object};
use serde_json::Value;

/// Reads valid JSON. If something is wrong with it, says what, and gives the fields that can be read for the record.
pub(super) fn read_action(text: &str) -> (Action, Option<String>) {
    match serde_json::from_str(text) {
        Ok(action) => (action, rounded_number(text)),
        Err(error) => {
            let fields: Object = serde_json::from_str(text).unwrap_or_default();
            let as_action = |fields: Object| serde_json::from_value::<Action>(Value::Object(fields));
            let readable =
                fields.into_iter().filter(|field| as_action(Object::from_iter([field.clone()])).is_ok());
            let problem = format!("This is not an action: {}.", one_line(&error.to_string(), 500));
            (as_action(readable.collect()).unwrap_or_default(), Some(problem))
        }
    }
}

/// A whole number beyond 64 bits would reach the tool rounded, as another id or amount.
fn rounded_number(text: &str) -> Option<String> {
    let is_rounded = |number: &&str| {
        let is_long_and_whole = number.len() > 18 && !number.contains(['.', 'e', 'E']);
        is_long_and_whole && number.parse::<i64>().is_err() && number.parse::<u64>().is_err()
    };
    let mut scalars = tokens(text).filter(|token| token.kind == TokenKind::Scalar).map(|token| token.text);
    let number = one_line(scalars.find(is_rounded)?, 40);
    Some(format!("{number} is too large to pass on exactly. Send it as a string."))
}
