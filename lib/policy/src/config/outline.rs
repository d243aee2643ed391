//! Where each key and item of a YAML file is, so that typed settings need carry no positions.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{Location, Spanned};

/// The shape of a YAML value.
#[derive(Debug, Default)]
pub(super) enum Outline {
    #[default]
    Scalar,
    List(Vec<Spanned<Outline>>),
    Map(Vec<(Spanned<String>, Spanned<Outline>)>),
}

impl Outline {
    /// Follows `path` as far as it leads. The place is that of the last key or item found.
    pub(super) fn find(&self, path: &[&str]) -> (Location, &Self) {
        let mut found = (Location::UNKNOWN, self);
        for step in path {
            let next = match found.1 {
                Self::Scalar => None,
                Self::List(items) => {
                    step.parse().ok().and_then(|index: usize| items.get(index)).map(|item| {
                        let first_key = match &item.value {
                            Self::Map(entries) => entries.first().map(|(key, _)| key.referenced),
                            _ => None,
                        };
                        (first_key.unwrap_or(item.referenced), &item.value)
                    })
                }
                Self::Map(entries) => entries
                    .iter()
                    .find(|(key, _)| key.value == *step)
                    .map(|(key, value)| (key.referenced, &value.value)),
            };
            let Some(next) = next else { break };
            found = next;
        }
        found
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OutlineVisitor)
    }
}

struct OutlineVisitor;

macro_rules! scalars {
    ($($method:ident($($value:ty)?)),*) => {
        $(fn $method<E: Error>(self $(, _: $value)?) -> Result<Outline, E> {
            Ok(Outline::Scalar)
        })*
    };
}

impl<'de> Visitor<'de> for OutlineVisitor {
    type Value = Outline;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("any YAML value")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str), visit_unit());

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Outline, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Outline::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Outline, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose()).collect::<Result<_, _>>().map(Outline::Map)
    }
}
