//! JSON kept as the text it arrived in, so that numbers stay exact and payloads are parsed only when read.

pub mod exact;
mod scan;
mod surrogates;
mod view;

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::limits::MAX_JSON_DEPTH;
pub use scan::{Token, TokenKind, Tokens, tokens};
pub use surrogates::replace_lone_surrogates;
pub use view::{Fields, View};

/// Any JSON value, as valid text on one line, nested no deeper than [`MAX_JSON_DEPTH`].
///
/// Only `serde_json` can deserialize it, and not beneath `flatten` or an untagged enum.
#[derive(Clone, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct Json(Box<RawValue>);

impl Json {
    /// Encodes a value. One that JSON cannot hold becomes a string that says why.
    pub fn of<T: Serialize + ?Sized>(value: &T) -> Self {
        match serde_json::value::to_raw_value(value) {
            Ok(raw) => Self::from_raw(raw),
            Err(error) => Self::of(&format!("[not JSON: {error}]")),
        }
    }

    /// Checks JSON text and keeps it.
    pub fn parse(text: &str) -> Result<Self, serde_json::Error> {
        serde_json::from_str(text)
    }

    /// Keeps a raw value. One that nests too deep becomes a string that holds its text.
    pub fn from_raw(raw: Box<RawValue>) -> Self {
        let text = raw.get();
        if scan::nests_deeper_than(text, MAX_JSON_DEPTH) {
            return Self::of(text);
        }
        if memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_none() {
            return Self(raw);
        }
        let one_line: String = tokens(text).map(|token| token.text).collect();
        Self(RawValue::from_string(one_line).unwrap_or(raw))
    }

    /// The JSON text.
    pub fn get(&self) -> &str {
        self.0.get()
    }

    /// The characters of a JSON string; `None` for any other value.
    pub fn as_str(&self) -> Option<Cow<'_, str>> {
        View::from(self).as_str()
    }

    /// The characters of a string, or the JSON text of any other value.
    pub fn to_text(&self) -> Cow<'_, str> {
        View::from(self).to_text()
    }

    /// As [`to_text`](Self::to_text), for a name or an id: a data frame writes the id 204 as `204.0`.
    pub fn to_name(&self) -> Cow<'_, str> {
        View::from(self).to_name()
    }

    /// Parses into a type.
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> Result<T, serde_json::Error> {
        serde_json::from_str(self.get())
    }

    /// Parses into a tree. Half a surrogate pair becomes U+FFFD, and a value that no tree can hold (`1e999`) a string.
    pub fn to_value(&self) -> Value {
        let mended = |_| serde_json::from_slice(&replace_lone_surrogates(self.get().as_bytes()));
        self.decode().or_else(mended).unwrap_or_else(|_| Value::String(self.to_text().into_owned()))
    }

    /// Whether this is `null`.
    pub fn is_null(&self) -> bool {
        self.get() == "null"
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(deserializer).map(Self::from_raw)
    }
}

impl Default for Json {
    fn default() -> Self {
        Self(RawValue::NULL.to_owned())
    }
}

/// Equal text, not equal meaning: key order and spacing count.
impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl Eq for Json {}

impl fmt::Display for Json {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.get())
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self::of(&value)
    }
}

/// A `T` kept as JSON. Ingest never pays to parse it, and whatever else a sender put there is kept.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub struct Encoded<T> {
    /// The text, which a sender other than the router may have given another shape.
    pub json: Json,
    #[serde(skip)]
    shape: PhantomData<fn() -> T>,
}

impl<T: Serialize + DeserializeOwned> Encoded<T> {
    /// Encodes a value.
    pub fn new(value: &T) -> Self {
        Json::of(value).into()
    }

    /// The value, or `None` if the text has another shape.
    pub fn decode(&self) -> Option<T> {
        self.json.decode().ok()
    }
}

impl<T> From<Json> for Encoded<T> {
    fn from(json: Json) -> Self {
        Self { json, shape: PhantomData }
    }
}

impl<T: JsonSchema> JsonSchema for Encoded<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_stay_exact_and_lines_join() {
        let json = Json::parse("{\r\n \"a\": 12345678901234567890123.10,\n \"b\": \"x y\"\n}").unwrap();
        assert_eq!(json.get(), r#"{"a":12345678901234567890123.10,"b":"x y"}"#);
    }

    #[test]
    fn deep_nesting_becomes_text() {
        let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
        assert_eq!(Json::parse(&deep).unwrap().as_str().unwrap(), deep);
    }

    #[test]
    fn half_a_surrogate_pair_is_readable() {
        let text = Json::parse(r#""cut \ud83d""#).unwrap().to_text().into_owned();
        assert!(text.starts_with("cut \u{fffd}"), "{text}");
    }
}
