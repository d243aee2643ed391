//! The one reader of YAML configuration.

mod error;
mod outline;

use std::sync::{Arc, OnceLock};

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::{Error, Location, MessageFormatter, UserMessageFormatter};

use crate::names::choices;
pub use error::{ConfigError, Place};
use outline::Outline;

/// The name and text of a YAML file. Clones share the text.
#[derive(Debug, Clone, Default)]
pub struct Source(Arc<File>);

#[derive(Debug, Default)]
struct File {
    name: String,
    text: String,
    outline: OnceLock<Outline>,
}

impl Source {
    /// Takes a file as any editor saved it: a byte-order mark and CR line ends make no difference.
    pub fn new(name: impl Into<String>, text: impl AsRef<str>) -> Self {
        let text = text.as_ref().trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        Self(Arc::new(File { name: name.into(), text, outline: OnceLock::new() }))
    }

    /// Reads the file into a type. One with nothing but comments gives the type's default.
    pub fn parse<T: DeserializeOwned + Default>(&self) -> Result<T, ConfigError> {
        let options = serde_saphyr::options! {
            // Else the country `NO` would be false, and the postcode `01234` a number.
            strict_booleans: true,
            leading_zero_numbers_as_strings: true,
            with_snippet: false,
        };
        serde_saphyr::from_str_with_options::<Option<T>>(&self.0.text, options)
            .map(Option::unwrap_or_default)
            .map_err(|error| self.explain(&error))
    }

    /// A mistake at a key or item, such as `["tools", "3", "endpoint"]`.
    pub fn error_at(&self, path: &[&str], message: impl Into<String>) -> ConfigError {
        self.error_near(self.outline().find(path).0, message.into())
    }

    /// The lines of each item of a top-level list, or `None` if the items do not each begin a line.
    pub(crate) fn item_texts(&self, key: &str) -> Option<Vec<String>> {
        let Outline::List(items) = self.outline().find(&[key]).1 else { return None };
        let lines: Vec<&str> = self.0.text.lines().collect();
        let indent_of = |line: &str| line.len() - line.trim_start().len();
        let text_of = |start: Location| {
            let rest = lines.get(usize::try_from(start.line()).ok()?.checked_sub(1)?..)?;
            let first = rest.first().filter(|line| line.trim_start().starts_with("- "))?;
            let indent = indent_of(first);
            let is_filler = |line: &str| line.trim().is_empty() || line.trim_start().starts_with('#');
            let more = rest.iter().skip(1).take_while(|line| is_filler(line) || indent_of(line) > indent);
            let mut own: Vec<&str> = [first].into_iter().chain(more).copied().collect();
            while own.pop_if(|line| is_filler(line)).is_some() {}
            let dedented = own.iter().map(|line| line.get(indent.min(indent_of(line))..).unwrap_or(line));
            Some(dedented.map(str::trim_end).collect::<Vec<_>>().join("\n"))
        };
        items.iter().map(|item| text_of(item.referenced)).collect()
    }

    fn outline(&self) -> &Outline {
        self.0.outline.get_or_init(|| self.parse().unwrap_or_default())
    }

    fn error_near(&self, at: Location, message: String) -> ConfigError {
        let [line, column, length] =
            [at.line(), at.column(), at.span().len()].map(|count| usize::try_from(count).unwrap_or(0));
        let place = Place::new(&self.0.name, &self.0.text, line, column, length);
        ConfigError { place: Some(Box::new(place)), ..ConfigError::new(message) }
    }

    fn explain(&self, error: &Error) -> ConfigError {
        let at = |message| self.error_near(error.location().unwrap_or(Location::UNKNOWN), message);
        match error.original_error() {
            Error::SerdeUnknownField { field, expected, .. } => {
                at(format!("unknown key `{field}`")).with_help(choices(field, expected.iter().copied()))
            }
            Error::SerdeUnknownVariant { variant, expected, .. } => {
                at(format!("unknown value `{variant}`")).with_help(choices(variant, expected.iter().copied()))
            }
            Error::SerdeMissingField { field, .. } => at(format!("this entry has no `{field}`")),
            Error::UnknownAnchor { .. } => at("a value that begins with * is read as a YAML alias".into())
                .with_help("put it in quotes, as in \"*\""),
            other => at(UserMessageFormatter.format_message(other).into_owned()),
        }
    }
}

/// Where a tool or a policy was written: an item of a top-level list, or in code.
#[derive(Debug, Clone, Default)]
pub(crate) struct Origin(Option<(Source, &'static str, usize)>);

impl Origin {
    pub(crate) fn item(source: &Source, list: &'static str, index: usize) -> Self {
        Self(Some((source.clone(), list, index)))
    }

    pub(crate) fn place(&self, path: &[&str], error: ConfigError) -> ConfigError {
        ConfigError { help: error.help, ..self.error_at(path, error.message) }
    }

    pub(crate) fn error_at(&self, path: &[&str], message: impl Into<String>) -> ConfigError {
        match &self.0 {
            None => ConfigError::new(message),
            Some((source, list, index)) => {
                source.error_at(&[&[*list, index.to_string().as_str()], path].concat(), message)
            }
        }
    }
}

/// A list of entries as YAML, without the keys that only repeat their defaults.
pub(crate) fn to_yaml<T: serde::Serialize>(entries: &[T]) -> String {
    fn is_unset(value: &Value) -> bool {
        match value {
            Value::Null | Value::Bool(false) => true,
            Value::String(text) => text.is_empty(),
            Value::Array(items) => items.is_empty(),
            Value::Object(fields) => fields.is_empty(),
            _ => false,
        }
    }
    let mut entries = serde_json::json!(entries);
    for entry in entries.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        for section in ["data", "resource_limits", "returns"] {
            if let Some(Value::Object(fields)) = entry.get_mut(section) {
                fields.retain(|_, value| !is_unset(value));
            }
        }
        entry.retain(|_, value| !is_unset(value));
    }
    // JSON is YAML too.
    serde_saphyr::to_string(&entries).unwrap_or_else(|_| entries.to_string())
}

/// Adds `items` to the end of a file whose last key is the list `key`, in the file's own indent and line ends.
pub(crate) fn append_items(file_text: &str, key: &str, items: &str) -> String {
    let heading = format!("{key}:");
    let mut text = file_text.replace("\r\n", "\n").replace(&format!("{heading} []"), &heading);
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    if !text.lines().any(|line| line.trim_start_matches('\u{feff}').starts_with(&heading)) {
        text += &format!("{heading}\n");
    }
    let first_item = text.lines().find(|line| line.trim_start().starts_with("- "));
    let indent = " ".repeat(first_item.map_or(2, |line| line.len() - line.trim_start().len()));
    text.extend(items.lines().map(|line| format!("{indent}{line}\n")));
    if file_text.contains("\r\n") { text.replace('\n', "\r\n") } else { text }
}
