//! A schema taken out of the document around it.

use reach_schemas::Object;
use serde_json::Value;

const MAX_DEPTH: usize = 48;
const MAX_VALUES: usize = 100_000;
const MAX_TEXT_BYTES: usize = 16 << 20;

/// Why a `$ref` cannot be written out.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ReferenceError {
    #[error("`$ref: {0}` leads out of the file; bundle the files into one first")]
    External(String),
    #[error("`$ref: {0}` leads nowhere")]
    Dangling(String),
    #[error("its `$ref`s go round in a circle")]
    Circular,
    #[error("with its references written out, the schema is over {MAX_DEPTH} levels, {MAX_VALUES} values or {} MiB", MAX_TEXT_BYTES >> 20)]
    TooLarge,
}

/// Copies `part` with each `$ref` into `document` written out. Where a schema contains itself, the inner
/// copy takes any value.
pub(crate) fn detach(part: &Value, document: &Value) -> Result<Value, ReferenceError> {
    Detacher { document, entered: Vec::new(), values: 0, text_bytes: 0 }.copy(part, 0)
}

/// What a `$ref` points to.
pub(crate) fn target<'a>(reference: &str, document: &'a Value) -> Result<&'a Value, ReferenceError> {
    let pointer = reference.strip_prefix('#').ok_or_else(|| ReferenceError::External(reference.into()))?;
    document.pointer(pointer).ok_or_else(|| ReferenceError::Dangling(reference.into()))
}

struct Detacher<'a> {
    document: &'a Value,
    entered: Vec<&'a str>,
    values: usize,
    text_bytes: usize,
}

impl<'a> Detacher<'a> {
    fn copy(&mut self, value: &'a Value, depth: usize) -> Result<Value, ReferenceError> {
        self.values += 1;
        self.text_bytes += match value {
            Value::String(text) => text.len(),
            Value::Object(keywords) => keywords.keys().map(String::len).sum(),
            _ => 0,
        };
        if depth > MAX_DEPTH || self.values > MAX_VALUES || self.text_bytes > MAX_TEXT_BYTES {
            return Err(ReferenceError::TooLarge);
        }
        let keywords = match value {
            Value::Object(keywords) => keywords,
            Value::Array(items) => return items.iter().map(|item| self.copy(item, depth + 1)).collect(),
            scalar => return Ok(scalar.clone()),
        };
        let mut copied = Object::new();
        for (keyword, value) in keywords {
            match (keyword.as_str(), value) {
                ("$ref", Value::String(reference)) if self.entered.contains(&reference.as_str()) => {}
                ("$ref", Value::String(reference)) => {
                    self.entered.push(reference);
                    let referred = self.copy(target(reference, self.document)?, depth + 1)?;
                    self.entered.pop();
                    for (keyword, value) in referred.as_object().into_iter().flatten() {
                        copied.entry(keyword).or_insert_with(|| value.clone());
                    }
                }
                _ => _ = copied.insert(keyword.clone(), self.copy(value, depth + 1)?),
            }
        }
        Ok(copied.into())
    }
}
