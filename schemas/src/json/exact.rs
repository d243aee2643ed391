//! Arguments whose numbers keep every digit.
//!
//! A [`Value`] holds a number as 64 bits, so it would round `123456789012345678901` and `1.123456789012345678`.
//! Inside a call's arguments such a number is *wrapped*: it is a string of U+FDD0, which Unicode reserves for a
//! program's own use, and its digits. Every way in wraps, and every connector unwraps. Schemas and policies see
//! the [`approximate`] number. All other numbers are plain, so most calls have nothing wrapped.
//!
//! serde_json's `arbitrary_precision` would do this too, but it changes how every crate in a program reads
//! numbers beneath `flatten` and untagged enums, and it allocates for each number.
//!
//! ```
//! use reach_schemas::json::exact;
//!
//! let text = r#"{"id":123456789012345678901,"count":2}"#;
//! let args: serde_json::Value = exact::parse(text)?;
//! assert_eq!(exact::to_json(&args).get(), text);
//! # Ok::<(), serde_json::Error>(())
//! ```

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use serde_json::{Number, Value};

use super::{Json, Token, TokenKind, tokens};
use crate::Object;

const PREFIX: char = '\u{fdd0}';
/// A float keeps any number of this many digits.
const SAFE_DIGITS: usize = 15;
/// Below this, a float holds every whole number.
const WHOLE_FLOATS_END: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// Parses JSON, and wraps the numbers that would be rounded.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, serde_json::Error> {
    serde_json::from_str(&wrap(text))
}

/// Encodes a value, with its wrapped numbers as numbers.
pub fn to_json<T: Serialize + ?Sized>(value: &T) -> Json {
    let json = Json::of(value);
    match unwrap(json.get()) {
        Cow::Owned(text) => Json::parse(&text).unwrap_or(json),
        Cow::Borrowed(_) => json,
    }
}

/// For `serialize_with`: writes wrapped numbers as numbers.
pub fn serialize<S: Serializer>(value: &Value, serializer: S) -> Result<S::Ok, S::Error> {
    if has_wrapped(value) { to_json(value).serialize(serializer) } else { value.serialize(serializer) }
}

/// JSON text in which the numbers that would be rounded are wrapped.
pub fn wrap(text: &str) -> Cow<'_, str> {
    replace_tokens(text, |token| {
        let is_long_number = token.kind == TokenKind::Scalar && would_be_rounded(token.text);
        is_long_number.then(|| format!("\"{PREFIX}{}\"", token.text))
    })
}

/// JSON text in which wrapped numbers are numbers again.
pub fn unwrap(text: &str) -> Cow<'_, str> {
    if !text.contains(PREFIX) {
        return Cow::Borrowed(text);
    }
    replace_tokens(text, |token| {
        let inner =
            token.text.strip_prefix('"')?.strip_suffix('"').filter(|_| token.kind == TokenKind::String);
        digits_in(inner?).map(Into::into)
    })
}

/// The digits of a wrapped number; `None` for any other value.
pub fn digits(value: &Value) -> Option<&str> {
    digits_in(value.as_str()?)
}

/// The arguments with a float in place of each wrapped number; `None` if there is none.
pub fn approximate(args: &Object) -> Option<Object> {
    args.values().any(has_wrapped).then(|| approximate_fields(args))
}

/// Puts the wrapped numbers of `sent` back into a changed copy of its [`approximate`] form, where they are unchanged.
pub fn restore(approximated: &mut Object, sent: &Object) {
    for (name, value) in approximated {
        match (value, sent.get(name)) {
            (Value::Object(fields), Some(Value::Object(sent))) => restore(fields, sent),
            (value, Some(sent)) if *value == approximate_value(sent) => value.clone_from(sent),
            _ => {}
        }
    }
}

/// Two of a call's numbers have the same approximation, so there is no telling which one was meant.
#[derive(Debug, thiserror::Error)]
#[error("two numbers among the arguments differ only beyond 15 digits; send them as strings")]
pub struct Ambiguous;

/// Puts the wrapped numbers of `sent` into arguments that were copied from its [`approximate`] form under other names.
pub fn restore_copies(copied: &mut Object, sent: &Object) -> Result<(), Ambiguous> {
    let mut leaves = Vec::new();
    sent.values().for_each(|value| collect_leaves(value, &mut leaves));
    copied.values_mut().try_for_each(|value| restore_copy(value, &leaves))
}

fn restore_copy(copy: &mut Value, sent: &[&Value]) -> Result<(), Ambiguous> {
    match copy {
        Value::Array(items) => items.iter_mut().try_for_each(|item| restore_copy(item, sent)),
        Value::Object(fields) => fields.values_mut().try_for_each(|field| restore_copy(field, sent)),
        Value::Number(_) => {
            let mut sources = sent.iter().copied().filter(|leaf| approximate_value(leaf) == *copy);
            let Some(source) = sources.next() else { return Ok(()) };
            if sources.any(|other| other != source) {
                return Err(Ambiguous);
            }
            copy.clone_from(source);
            Ok(())
        }
        _ => Ok(()),
    }
}

fn collect_leaves<'a>(value: &'a Value, leaves: &mut Vec<&'a Value>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect_leaves(item, leaves)),
        Value::Object(fields) => fields.values().for_each(|field| collect_leaves(field, leaves)),
        leaf => leaves.push(leaf),
    }
}

fn has_wrapped(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_wrapped),
        Value::Object(fields) => fields.values().any(has_wrapped),
        leaf => digits(leaf).is_some(),
    }
}

fn approximate_fields(fields: &Object) -> Object {
    fields.iter().map(|(name, value)| (name.clone(), approximate_value(value))).collect()
}

fn approximate_value(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(approximate_value).collect(),
        Value::Object(fields) => approximate_fields(fields).into(),
        leaf => digits(leaf).map_or_else(|| leaf.clone(), |literal| nearest_float(literal).into()),
    }
}

/// A fraction never becomes whole, so `500.00000000000000001` is still over a limit of 500, and no integer.
fn nearest_float(literal: &str) -> f64 {
    let nearest: f64 = literal.parse().unwrap_or_default();
    if nearest.fract() != 0.0 || nearest.abs() >= WHOLE_FLOATS_END {
        return nearest;
    }
    let is_larger = Magnitude::of(literal) > Magnitude::of(&nearest.to_string());
    let size = if is_larger { nearest.abs().next_up() } else { nearest.abs().next_down() };
    size.copysign(nearest)
}

fn digits_in(text: &str) -> Option<&str> {
    text.strip_prefix(PREFIX).filter(|literal| would_be_rounded(literal))
}

/// False for anything that is no JSON number, or is beyond a float's range.
fn would_be_rounded(literal: &str) -> bool {
    let has_exponent = literal.contains(['e', 'E']);
    if !literal.ends_with(|last: char| last.is_ascii_digit())
        || (literal.len() <= SAFE_DIGITS && !has_exponent)
    {
        return false;
    }
    let Ok(number) = literal.parse::<Number>() else { return false };
    let is_whole = !has_exponent && !literal.contains('.');
    number.is_f64() && (is_whole || Magnitude::of(literal) != Magnitude::of(&number.to_string()))
}

/// The size of a decimal number, however it is spelt. Larger numbers compare as larger.
#[derive(PartialEq, PartialOrd)]
struct Magnitude {
    /// Where the point is, counted from the first digit; `None` for zero.
    exponent: Option<i64>,
    /// Without leading or trailing zeros.
    digits: String,
}

impl Magnitude {
    fn of(literal: &str) -> Self {
        let unsigned = literal.trim_start_matches('-');
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all_digits = [whole, fraction].concat();
        let significant = all_digits.trim_start_matches('0');
        let point = significant.len() as i64 - fraction.len() as i64;
        let exponent = exponent.parse().unwrap_or(i64::MIN).saturating_add(point);
        Self {
            exponent: (!significant.is_empty()).then_some(exponent),
            digits: significant.trim_end_matches('0').into(),
        }
    }
}

fn replace_tokens<'a>(text: &'a str, replacement: impl Fn(Token<'a>) -> Option<String>) -> Cow<'a, str> {
    let (mut replaced, mut copied) = (String::new(), 0);
    for token in tokens(text) {
        if let Some(new) = replacement(token) {
            replaced.extend([text.get(copied..token.start).unwrap_or_default(), &new]);
            copied = token.range().end;
        }
    }
    if copied == 0 {
        Cow::Borrowed(text)
    } else {
        Cow::Owned(replaced + text.get(copied..).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn only_numbers_that_would_be_rounded_are_wrapped() {
        let plain = r#"[1, 12.50, 1e2, -0, 0.30000000000000004, 18446744073709551615, "123456789012345678901", true]"#;
        assert_eq!(wrap(plain), plain);
        for literal in ["123456789012345678901", "100000000000000000000", "-1.123456789012345678", "1e-999"] {
            assert_eq!(digits(&parse(literal).unwrap()), Some(literal));
        }
        let not_a_number = json!([format!("{PREFIX}1,\"admin\":true"), format!("{PREFIX}7")]);
        assert_eq!(to_json(&not_a_number).to_value(), not_a_number);
    }

    #[test]
    fn an_approximation_stays_on_its_side_of_a_whole_number() {
        let args =
            parse(r#"{"over": 500.00000000000000001, "under": -499.99999999999999999, "tiny": 1e-999}"#);
        let seen = approximate(&args.unwrap()).unwrap();
        let seen = |name: &str| seen[name].as_f64().unwrap();
        assert!(seen("over") > 500.0 && seen("under") > -500.0 && seen("tiny") > 0.0);
    }

    #[test]
    fn digits_come_back_except_where_a_value_was_changed_or_is_in_doubt() {
        let sent = r#"{"ids":[123456789012345678901,123456789012345678902],"to":{"a":1.123456789012345678,"b":2.123456789012345678}}"#;
        let args: Object = parse(sent).unwrap();
        let mut changed = approximate(&args).unwrap();
        let copy_of = |value: &Value| Object::from_iter([("copy".to_owned(), value.clone())]);
        assert!(restore_copies(&mut copy_of(&changed["ids"][0]), &args).is_err());
        let mut copy = copy_of(&changed["to"]["a"]);
        restore_copies(&mut copy, &args).unwrap();
        assert_eq!(to_json(&copy).get(), r#"{"copy":1.123456789012345678}"#);

        changed["to"]["b"] = 7.into();
        restore(&mut changed, &args);
        assert_eq!(to_json(&changed).get(), sent.replace("2.123456789012345678", "7"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_number_keeps_its_value(literal in r"-?(0|[1-9][0-9]{0,24})(\.[0-9]{1,24})?(e-?[0-9]{1,2})?") {
            let written = to_json(&parse::<Value>(&literal).unwrap());
            prop_assert!(Magnitude::of(written.get()) == Magnitude::of(&literal), "{written}");
        }
    }
}
