//! Lists as people write them.

use std::fmt;

use schemars::JsonSchema;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{Deserialize, Deserializer, Error, SeqAccess, Visitor};

use super::ConfigError;

/// For a list or map whose entries may all be commented out, which YAML reads as null.
pub(crate) fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

/// For a list of names, where one may stand without brackets.
pub(crate) fn one_or_many<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    from.deserialize_any(OneOrMany)
}

struct OneOrMany;

impl<'de> Visitor<'de> for OneOrMany {
    type Value = Vec<String>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a name, or a list such as [a, b]")
    }

    fn visit_str<E: Error>(self, name: &str) -> Result<Self::Value, E> {
        // Taken as one name, `hide: phone, email` would hide neither.
        if name.contains(',') {
            return Err(E::custom(format!("write a list in brackets: [{name}]")));
        }
        Ok(vec![name.into()])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items))
    }
}

/// One name, or a list of them.
#[derive(serde::Deserialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum Names {
    One(String),
    Many(Vec<String>),
}

impl Names {
    pub(crate) fn read(value: &serde_json::Value) -> Result<Vec<String>, ConfigError> {
        let names = match Self::deserialize(value) {
            Ok(Self::One(name)) => vec![name],
            Ok(Self::Many(names)) => names,
            Err(_) => {
                return Err(ConfigError::new("expected a name or a list of names; put a number in quotes"));
            }
        };
        if names.is_empty() || names.iter().any(|name| name.trim().is_empty()) {
            return Err(ConfigError::new("this is empty, so the policy can never match"));
        }
        Ok(names)
    }
}
