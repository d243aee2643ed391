//! What a tool's JSON Schema declares.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use reach_schemas::Object;
use serde_json::{Value, json};

use super::as_list;
use super::spec::Parameter;

/// How far `$ref`, `allOf` and their kind are followed. A schema may refer to itself.
const MAX_HOPS: usize = 4;

/// The full form of `parameters:`.
pub(super) fn from_parameters(parameters: &IndexMap<String, Parameter>) -> Value {
    let property = |parameter: &Parameter| {
        let mut keywords = json!(parameter).as_object().cloned().unwrap_or_default();
        keywords.retain(|keyword, value| keyword != "required" && !value.is_null());
        Value::Object(keywords)
    };
    let properties: Object = parameters.iter().map(|(name, each)| (name.clone(), property(each))).collect();
    let required: Vec<_> =
        parameters.iter().filter(|(_, each)| each.required).map(|(name, _)| name).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

/// One part of a schema, with the whole for its references.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Shape<'a> {
    root: &'a Value,
    part: &'a Value,
}

impl<'a> Shape<'a> {
    pub(crate) fn schema(self) -> &'a Value {
        self.part
    }

    pub(crate) fn of(root: &'a Value) -> Self {
        Self { root, part: root }
    }

    /// Each value of a keyword, here and in the schemas that this one refers to or combines.
    fn keyword(self, keyword: &str) -> Vec<&'a Value> {
        let mut found = Vec::new();
        self.collect(keyword, MAX_HOPS, &mut BTreeSet::new(), &mut found);
        found
    }

    /// Without `followed`, many references to one schema would multiply at each hop.
    fn collect(
        self,
        keyword: &str,
        hops: usize,
        followed: &mut BTreeSet<(&'a str, usize)>,
        found: &mut Vec<&'a Value>,
    ) {
        for (key, value) in self.part.as_object().into_iter().flatten() {
            let others = match (key.as_str(), value) {
                (key, _) if key == keyword => {
                    found.push(value);
                    continue;
                }
                ("$ref", Value::String(target)) if followed.insert((target, hops)) => (target
                    .strip_prefix('#'))
                .and_then(|pointer| self.root.pointer(pointer))
                .map_or(&[][..], std::slice::from_ref),
                ("allOf" | "anyOf" | "oneOf", Value::Array(others)) => others,
                _ => continue,
            };
            for part in others.iter().filter(|_| hops > 0) {
                Self { part, ..self }.collect(keyword, hops - 1, followed, found);
            }
        }
    }

    pub(crate) fn fields(self) -> impl Iterator<Item = (&'a str, Self)> {
        let properties = self.keyword("properties").into_iter().filter_map(Value::as_object).flatten();
        properties.map(move |(name, part)| (name.as_str(), Self { part, ..self }))
    }

    pub(crate) fn field(self, name: &str) -> Option<Self> {
        self.fields().find(|(field, _)| *field == name).map(|(_, shape)| shape)
    }

    pub(crate) fn items(self) -> Option<Self> {
        self.keyword("items").first().map(|part| Self { part, ..self })
    }

    /// The types that it names; none means any.
    pub(crate) fn types(self) -> Vec<&'a str> {
        self.keyword("type").into_iter().flat_map(as_list).filter_map(Value::as_str).collect()
    }

    /// The only values that it takes, if it lists them.
    pub(crate) fn choices(self) -> Option<&'a Vec<Value>> {
        self.part.get("enum")?.as_array()
    }

    pub(crate) fn requires(self, field: &str) -> bool {
        self.part
            .get("required")
            .and_then(Value::as_array)
            .is_some_and(|all| all.iter().any(|name| name == field))
    }

    /// Whether it says nothing of its fields, so that any may be meant.
    pub(crate) fn is_unspecified(self) -> bool {
        let types = self.types();
        self.fields().next().is_none()
            && self.part.get("additionalProperties") != Some(&Value::Bool(false))
            && (types.is_empty() || types.contains(&"object"))
    }
}

/// The JSON Schema word for a value's type.
pub(crate) fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// Puts OpenAPI 3.0's keywords, which many tools' schemas use, as JSON Schema has them.
pub(super) fn modernise(schema: &mut Value) {
    match schema {
        Value::Array(parts) => parts.iter_mut().for_each(modernise),
        Value::Object(keywords) => {
            let is_data = |keyword: &str| matches!(keyword, "enum" | "const" | "default" | "examples");
            keywords
                .iter_mut()
                .filter(|(keyword, _)| !is_data(keyword))
                .for_each(|(_, part)| modernise(part));
            replace_flags(keywords);
        }
        _ => {}
    }
}

fn replace_flags(keywords: &mut Object) {
    let mut take_flag = |name| {
        let flag = keywords.get(name)?.as_bool()?;
        keywords.shift_remove(name);
        Some(flag)
    };
    let [nullable, above, below] = ["nullable", "exclusiveMinimum", "exclusiveMaximum"].map(&mut take_flag);
    if let (Some(true), Some(kind @ Value::String(_))) = (nullable, keywords.get_mut("type")) {
        *kind = json!([kind, "null"]);
    }
    for (flag, from, to) in [(above, "minimum", "exclusiveMinimum"), (below, "maximum", "exclusiveMaximum")] {
        if flag == Some(true)
            && let Some(bound) = keywords.shift_remove(from)
        {
            keywords.insert(to.into(), bound);
        }
    }
}
