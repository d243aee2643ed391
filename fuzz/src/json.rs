//! The JSON scanner, the redactor, and the text that goes to a terminal.

use reach_schemas::json::tokens;
use reach_schemas::redact::MARKER;
use reach_schemas::text::{cut, one_line, visible};
use reach_schemas::{Event, Json, Redactor};
use serde_json::Value;

pub(crate) fn check(text: &str) {
    assert!(!visible(text).contains(char::is_control));
    assert!(one_line(text, 20).chars().count() <= 20);
    assert!(cut(text, 120).is_none_or(|short| short.len() <= 120));

    let redactor = Redactor::default();
    let key = format!("ghp_{}", "Zq9".repeat(12));
    let (before, after) = text.split_at(text.floor_char_boundary(text.len() / 2));
    let with_key = format!("{before} {key} {after}");
    assert!(text.contains(&key) || !redactor.text(&with_key).contains(&key));
    for text in [&with_key, text] {
        let mut as_string = Json::of(text);
        redactor.json(&mut as_string);
        assert_eq!(as_string.to_text(), redactor.text(text), "JSON's escapes hide a secret");
    }

    let joined: String = tokens(text).map(|token| token.text).collect();
    let Ok(json) = Json::parse(text) else { return };
    assert_eq!(serde_json::from_str::<Value>(&joined).ok(), serde_json::from_str(text).ok());
    assert!(!json.get().contains(['\n', '\r']));
    let mut redacted = json.clone();
    redactor.json(&mut redacted);
    // The redactor masks a whole value if its edits break it.
    assert_eq!(redacted.get().starts_with(['{', '[']), json.get().starts_with(['{', '[']));
    assert!(redacted == json || redacted.get().contains(MARKER));

    if let Ok(mut event) = Event::parse(text) {
        assert_eq!(Event::parse(Json::of(&event).get()).unwrap(), event);
        redactor.event(&mut event);
        event.cut_to_limits();
        Event::parse(Json::of(&event).get()).unwrap();
    }
}
