//! Looks into JSON of a shape that is not ours, without building a tree or copying what is passed over.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::{Json, scan};

/// A JSON value inside a text that is known to be valid. Asking it for the wrong type gives nothing, never an error.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(transparent)]
pub struct View<'a>(#[serde(borrow)] &'a RawValue);

/// The fields of an object, in the order written.
#[derive(Debug, Clone, Default)]
pub struct Fields<'a>(Vec<(Cow<'a, str>, View<'a>)>);

impl<'a> View<'a> {
    /// Checks JSON text.
    pub fn parse(text: &'a str) -> Result<Self, serde_json::Error> {
        serde_json::from_str(text)
    }

    /// The JSON text.
    pub fn get(self) -> &'a str {
        self.0.get()
    }

    /// A copy that owns its text.
    pub fn to_json(self) -> Json {
        Json::from_raw(self.0.to_owned())
    }

    /// The characters of a string. Half a surrogate pair becomes U+FFFD.
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        self.get().starts_with('"').then(|| scan::unquote(self.get()))
    }

    /// The characters of a string, or the JSON text of any other value.
    pub fn to_text(self) -> Cow<'a, str> {
        self.as_str().unwrap_or(Cow::Borrowed(self.get()))
    }

    /// As [`to_text`](Self::to_text), for a name or an id: a data frame writes the id 204 as `204.0`.
    pub fn to_name(self) -> Cow<'a, str> {
        self.get().strip_suffix(".0").map_or_else(|| self.to_text(), Cow::Borrowed)
    }

    /// A number, also one that is written as a string.
    pub fn as_f64(self) -> Option<f64> {
        self.get().trim_matches('"').parse().ok().filter(|number: &f64| number.is_finite())
    }

    /// `true` or `false`.
    pub fn as_bool(self) -> Option<bool> {
        self.get().parse().ok()
    }

    /// Whether this is `null`.
    pub fn is_null(self) -> bool {
        self.get() == "null"
    }

    /// Whether this is an object.
    pub fn is_object(self) -> bool {
        self.get().starts_with('{')
    }

    /// Whether this is an array.
    pub fn is_array(self) -> bool {
        self.get().starts_with('[')
    }

    /// The items of an array; of any other value, none.
    pub fn items(self) -> Vec<Self> {
        self.is_array().then(|| serde_json::from_str(self.get()).ok()).flatten().unwrap_or_default()
    }

    /// The fields of each item of an array. An item that is no object has none.
    pub fn objects(self) -> Vec<Fields<'a>> {
        let in_one_pass = self.is_array().then(|| serde_json::from_str(self.get()).ok()).flatten();
        in_one_pass.unwrap_or_else(|| self.items().into_iter().map(Self::fields).collect())
    }

    /// The fields of an object; of any other value, none. Each call reads the whole object, so keep the result.
    pub fn fields(self) -> Fields<'a> {
        self.is_object().then(|| Fields::parse(self.get()).ok()).flatten().unwrap_or_default()
    }
}

impl<'a> From<&'a Json> for View<'a> {
    fn from(json: &'a Json) -> Self {
        Self(&json.0)
    }
}

impl<'a> Fields<'a> {
    /// Checks that a text is a JSON object, and splits it.
    pub fn parse(text: &'a str) -> Result<Self, serde_json::Error> {
        serde_json::from_str(text)
    }

    /// The field of this name, unless it is null. Of two, the last counts.
    pub fn get(&self, name: &str) -> Option<View<'a>> {
        let (_, value) = self.0.iter().rfind(|(own, _)| own == name)?;
        Some(*value).filter(|value| !value.is_null())
    }

    /// The first of these fields that is there, and not null.
    pub fn any(&self, names: &[&str]) -> Option<View<'a>> {
        names.iter().find_map(|name| self.get(name))
    }

    /// The characters of a field that is a string.
    pub fn str(&self, name: &str) -> Option<Cow<'a, str>> {
        self.get(name)?.as_str()
    }

    /// The fields of a field; none if it is missing or no object.
    pub fn object(&self, name: &str) -> Self {
        self.get(name).map(View::fields).unwrap_or_default()
    }

    /// The items of a field; none if it is missing or no array.
    pub fn list(&self, name: &str) -> Vec<View<'a>> {
        self.get(name).map(View::items).unwrap_or_default()
    }

    /// The fields of each item of a field; none if it is missing or no array.
    pub fn objects(&self, name: &str) -> Vec<Self> {
        self.get(name).map(View::objects).unwrap_or_default()
    }

    /// Whether it has this field, null or not.
    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(own, _)| own == name)
    }

    /// Whether it has no field.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Every field.
    pub fn iter(&self) -> impl Iterator<Item = (&str, View<'a>)> {
        self.0.iter().map(|(name, value)| (&**name, *value))
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Fields<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(FieldsVisitor)
    }
}

struct FieldsVisitor;

impl<'de> Visitor<'de> for FieldsVisitor {
    type Value = Fields<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut fields = Vec::new();
        while let Some((name, value)) = map.next_entry::<View<'de>, View<'de>>()? {
            fields.push((name.to_text(), value));
        }
        Ok(Fields(fields))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_type_or_an_odd_key_costs_no_other_field() {
        let fields =
            Fields::parse(r#"{"a\ud83d": 1, "n": "2.5", "none": null, "list": [{"b": true}], "n": 3}"#)
                .unwrap();
        assert_eq!(fields.get("a\u{fffd}").unwrap().get(), "1");
        assert_eq!(fields.any(&["none", "n"]).unwrap().as_f64(), Some(3.0));
        assert_eq!(fields.list("list")[0].fields().get("b").unwrap().as_bool(), Some(true));
        assert!(fields.has("none") && fields.object("list").is_empty() && fields.list("n").is_empty());
    }
}
