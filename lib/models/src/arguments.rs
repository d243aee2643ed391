//! Arguments as models write them. Slips of syntax are repaired; nothing is ever completed or guessed.

use jsonc_parser::{JsonValue, ParseOptions};
use reach_schemas::Object;
use reach_schemas::json::exact;
use reach_schemas::text::one_line;
use serde_json::Value;

/// Why a call's arguments are not used, in words for the model.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum UnusableArguments {
    #[error("The arguments were cut off, so nothing ran. Send the whole call again, shorter.")]
    CutOff,
    #[error("The arguments must be one JSON object, with a field for each.")]
    NotAnObject,
    #[error("The arguments are not one whole JSON object ({0}), so nothing ran. Send the call again.")]
    Malformed(String),
    #[error("The turn stopped for the reason {reason}, so none of its calls ran.")]
    TurnStopped { reason: String },
}

/// Only what has one reading: `[1 000]` could be one number or two, and `C:\data` is not `C:data`.
const SLIPS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_loose_object_property_names: true,
    allow_trailing_commas: true,
    allow_single_quoted_strings: true,
    allow_missing_commas: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// The arguments and whether they needed repair.
pub(super) fn read(sent: &Value) -> Result<(Object, bool), UnusableArguments> {
    match sent {
        Value::Null => Ok((Object::new(), false)),
        Value::Object(args) => Ok((args.clone(), false)),
        Value::String(text) if text.trim().is_empty() => Ok((Object::new(), false)),
        Value::String(text) => match exact::parse(text) {
            Ok(Value::String(encoded_twice)) => repair(&encoded_twice),
            Ok(parsed) => read(&parsed),
            Err(error) if error.is_eof() => Err(UnusableArguments::CutOff),
            Err(_) => repair(text),
        },
        _ => Err(UnusableArguments::NotAnObject),
    }
}

fn repair(text: &str) -> Result<(Object, bool), UnusableArguments> {
    let text = text.trim();
    let fenced = text.strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    let bare =
        fenced.map_or(text, |inner| inner.trim_start_matches(|letter: char| letter.is_ascii_alphanumeric()));
    let problem = match jsonc_parser::parse_to_value(bare, &SLIPS) {
        Ok(Some(parsed)) => match to_value(parsed) {
            Some(Value::Object(args)) => return Ok((args, true)),
            Some(_) => "it is another kind of value".into(),
            None => "a number is out of range".into(),
        },
        Ok(None) => "there is none".into(),
        Err(error) => one_line(&error.kind().to_string(), 80),
    };
    Err(UnusableArguments::Malformed(problem))
}

/// `None` if it holds a number that JSON cannot.
fn to_value(parsed: JsonValue<'_>) -> Option<Value> {
    match parsed {
        JsonValue::Null => Some(Value::Null),
        JsonValue::Boolean(flag) => Some(flag.into()),
        JsonValue::String(text) => Some(text.into()),
        JsonValue::Number(literal) => exact::parse(literal).ok(),
        JsonValue::Array(items) => items.into_iter().map(to_value).collect(),
        JsonValue::Object(fields) => {
            fields.into_iter().map(|(name, value)| Some((name, to_value(value)?))).collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const SLIPPED: [&str; 5] = [
        "```json\n{\"id\": \"it's, }\", \"n\": [1, 2.5]}\n```",
        r#"{"id": "it's, }", "n": [1, 2.5,],}"#,
        r"{'id': 'it\'s, }', 'n': [1, 2.5]}",
        r#"{id: "it's, }", /* why */ n: [1, 2.5]}"#,
        r#""{\"id\": \"it's, }\", \"n\": [1, 2.5]}""#,
    ];

    #[test]
    fn slips_are_repaired() {
        for text in SLIPPED {
            let (args, was_repaired) = read(&text.into()).unwrap();
            assert_eq!(
                (Value::Object(args), was_repaired),
                (json!({"id": "it's, }", "n": [1, 2.5]}), true),
                "{text}"
            );
        }
        assert_eq!(read(&"{}".into()), Ok((Object::new(), false)));
    }

    #[test]
    fn nothing_is_completed_or_guessed() {
        let cut_short = SLIPPED.iter().flat_map(|text| (1..text.len()).filter_map(|end| text.get(..end)));
        let deep = "{a:".repeat(50_000);
        for text in cut_short.chain([
            r"{'path': 'C:\data'}",
            "{n: [1 000]}",
            "{n: NaN}",
            "{} {}",
            "[1]",
            "// no",
            &deep,
        ]) {
            assert!(read(&text.into()).is_err(), "{}", one_line(text, 60));
        }
    }
}
