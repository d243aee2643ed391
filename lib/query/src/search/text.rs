//! The text of an event, as a person would read it.

use std::borrow::Cow;

use reach_schemas::json::{TokenKind, tokens};
use reach_schemas::{Event, Json};

/// How many times JSON may be wrapped in a string and still be read as JSON.
const MAX_WRAPPINGS: u8 = 3;

/// The passages that search looks in, those that make the best snippet first. No phrase spans two.
pub fn passages(event: &Event) -> impl Iterator<Item = Cow<'_, str>> {
    let results = [&event.output_snapshot, &event.input_snapshot].into_iter().flatten();
    let details = [
        event.approval.as_ref().map(|approval| &approval.json),
        event.attempts.as_ref().map(|attempts| &attempts.json),
    ];
    let values = results.chain(event.extra.values()).chain(details.into_iter().flatten());
    let names = [
        &event.code,
        &event.agent_id,
        &event.user_id,
        &event.session_id,
        &event.scene,
        &event.reach_policy,
        &event.idempotency_key,
        &event.action_id,
        &event.event_id,
    ];
    let names = names.into_iter().flatten().chain([&event.tool, &event.trace_id]);
    let after_values = event.model_output.iter().chain(&event.warnings).chain(names);
    let values = values.map(|json| unescaped(json.get(), MAX_WRAPPINGS));
    event.error.iter().map(Cow::from).chain(values).chain(after_values.map(Cow::from))
}

/// JSON text with the escapes of its strings undone, so that `\u9000` is 退 and `\nfailed` is a word.
fn unescaped(json: &str, wrappings: u8) -> Cow<'_, str> {
    if !json.contains('\\') {
        return Cow::Borrowed(json.trim_matches('"'));
    }
    let mut text = String::with_capacity(json.len());
    for token in tokens(json) {
        let is_quoted = token.start > 0 && matches!(token.kind, TokenKind::Key | TokenKind::String);
        let quote = if is_quoted { "\"" } else { "" };
        let value = token.unquoted();
        let may_be_json = wrappings > 0 && value.starts_with(['{', '[', '"']) && value.contains('\\');
        match may_be_json.then(|| Json::parse(&value)) {
            Some(Ok(inner)) => text.extend([quote, &unescaped(inner.get(), wrappings - 1), quote]),
            _ => text.extend([quote, &value, quote]),
        }
    }
    Cow::Owned(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_undone_also_in_wrapped_json() {
        let read = |json| unescaped(json, MAX_WRAPPINGS);
        assert_eq!(read(r#"{"a":"\u9000\u6b3e\nok"}"#), "{\"a\":\"退款\nok\"}");
        assert_eq!(read(r#""{\"a\": \"\\u9000\\u6b3e\"}""#), r#"{"a":"退款"}"#);
        assert_eq!(read(r#""C:\\new\\table""#), r"C:\new\table");
    }
}
