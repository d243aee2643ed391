//! The one reader of YAML configuration.

mod error;
mod lists;
mod outline;
mod write;

use std::sync::{Arc, OnceLock};

use reach_schemas::text::without_position;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::{Error, Location, MessageFormatter, UserMessageFormatter};

use crate::names::choices;
pub use error::{ConfigError, Place};
pub(crate) use lists::{Names, one_or_many, or_empty};
use outline::Outline;
pub(crate) use write::{append_items, to_yaml};

/// In one YAML file, with its aliases written out. Keys count too.
pub(crate) const MAX_VALUES: usize = 1_000_000;
const MAX_DEPTH: usize = 64;

/// The name and text of a YAML file. Clones share the text.
#[derive(Debug, Clone, Default)]
pub struct Source(Arc<File>);

#[derive(Debug, Default)]
struct File {
    name: String,
    text: String,
    outline: OnceLock<Outline>,
    line_starts: OnceLock<Vec<usize>>,
}

impl Source {
    /// Takes a file as any editor saved it: a byte-order mark and CR line ends make no difference.
    pub fn new(name: impl Into<String>, text: impl AsRef<str>) -> Self {
        let text = text.as_ref().trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        Self(Arc::new(File { name: name.into(), text, ..File::default() }))
    }

    /// Reads the file into a type. One with nothing but comments gives the type's default.
    pub fn parse<T: DeserializeOwned + Default>(&self) -> Result<T, ConfigError> {
        let options = serde_saphyr::options! {
            // Else the country `NO` would be false, and the postcode `01234` a number.
            strict_booleans: true,
            leading_zero_numbers_as_strings: true,
            with_snippet: false,
            // The count of values bounds what aliases can do, so a thousand policies may share one anchor.
            budget: serde_saphyr::budget! {
                max_nodes: MAX_VALUES,
                max_depth: MAX_DEPTH,
                max_events: 3 * MAX_VALUES,
                max_aliases: MAX_VALUES,
                max_anchors: MAX_VALUES,
                max_merge_keys: MAX_VALUES,
                enforce_alias_anchor_ratio: false,
            },
        };
        serde_saphyr::from_str_with_options::<Option<T>>(&self.0.text, options)
            .map(Option::unwrap_or_default)
            .map_err(|error| self.explain(&error))
    }

    /// Reads JSON or YAML of any shape. JSON goes to its own parser, which is stricter and far quicker.
    pub(crate) fn document(&self) -> Result<Value, ConfigError> {
        let File { name, text, .. } = &*self.0;
        if !text.trim_start().starts_with(['{', '[']) {
            return self.parse();
        }
        serde_json::from_str(text).map_err(|error| ConfigError {
            place: Some(Box::new(Place::new(name, self.line(error.line()), error.line(), error.column(), 1))),
            ..ConfigError::new(format!("not JSON: {}", without_position(&error)))
        })
    }

    /// A mistake at a key or item, such as `["tools", "3", "endpoint"]`.
    pub fn error_at(&self, path: &[&str], message: impl Into<String>) -> ConfigError {
        self.error_near(self.outline().find(path).0, message.into())
    }

    /// The lines of each item of a top-level list, or `None` if the items do not each begin a line.
    pub(crate) fn item_texts(&self, key: &str) -> Option<Vec<String>> {
        let (Outline::Map(keys), Outline::List(items)) = (self.outline(), self.outline().find(&[key]).1)
        else {
            return None;
        };
        let lines: Vec<&str> = self.0.text.lines().collect();
        let line_of = |at: Location| usize::try_from(at.line()).unwrap_or(0).saturating_sub(1);
        let starts: Vec<usize> = items.iter().map(|item| line_of(item.referenced)).collect();
        // An item runs to whatever comes next: inside brackets and quotes, its indent says nothing.
        let next_key =
            keys.iter().map(|(key, _)| line_of(key.referenced)).find(|line| Some(line) > starts.last());
        let ends = starts.iter().copied().skip(1).chain([next_key.unwrap_or(lines.len())]);
        let indent_of = |line: &str| line.len() - line.trim_start().len();
        let is_filler = |line: &str| {
            line.trim().is_empty()
                || line.trim_start().starts_with('#')
                || matches!(line.trim_end(), "..." | "---")
        };
        let text_of = |(&start, end)| {
            let mut own = lines.get(start..end)?.to_vec();
            let indent = indent_of(own.first().filter(|line| line.trim_start().starts_with("- "))?);
            while own.pop_if(|line| is_filler(line)).is_some() {}
            let dedented = own.iter().map(|line| line.get(indent.min(indent_of(line))..).unwrap_or(line));
            Some(dedented.map(str::trim_end).collect::<Vec<_>>().join("\n"))
        };
        starts.iter().zip(ends).map(text_of).collect()
    }

    /// The text of a line, counted from 1.
    fn line(&self, number: usize) -> &str {
        let File { text, line_starts, .. } = &*self.0;
        let starts = line_starts.get_or_init(|| {
            [0].into_iter().chain(text.match_indices('\n').map(|(end, _)| end + 1)).collect()
        });
        starts
            .get(number.saturating_sub(1))
            .and_then(|start| text.get(*start..)?.lines().next())
            .unwrap_or_default()
    }

    fn outline(&self) -> &Outline {
        self.0.outline.get_or_init(|| self.parse().unwrap_or_default())
    }

    fn error_near(&self, at: Location, message: String) -> ConfigError {
        let [line, column, length] =
            [at.line(), at.column(), at.span().len()].map(|count| usize::try_from(count).unwrap_or(0));
        let place = Place::new(&self.0.name, self.line(line), line, column, length);
        ConfigError { place: Some(Box::new(place)), ..ConfigError::new(message) }
    }

    /// The scanner blames the value before the tab.
    fn tab_in_indent(&self) -> Option<ConfigError> {
        let is_tabbed =
            |line: &&str| line.trim_start_matches(' ').starts_with('\t') && !line.trim().is_empty();
        let (number, line) = (1..).zip(self.0.text.lines()).find(|(_, line)| is_tabbed(line))?;
        let place = Place::new(&self.0.name, line, number, line.find('\t')? + 1, 1);
        let error = ConfigError::new("this line is indented with a tab").with_help("indent with spaces");
        Some(ConfigError { place: Some(Box::new(place)), ..error })
    }

    fn explain(&self, error: &Error) -> ConfigError {
        let at = |message| self.error_near(error.location().unwrap_or(Location::UNKNOWN), message);
        let too_large = || {
            at("the file is too large or too deep".into()).with_help(format!(
                "with its aliases written out, it may hold {MAX_VALUES} values and 64 MiB, {MAX_DEPTH} levels deep"
            ))
        };
        match error.original_error() {
            Error::SerdeUnknownField { field, expected, .. } => {
                at(format!("unknown key `{field}`")).with_help(choices(field, expected.iter().copied()))
            }
            Error::SerdeUnknownVariant { variant, expected, .. } if variant != "~" => {
                at(format!("unknown value `{variant}`")).with_help(choices(variant, expected.iter().copied()))
            }
            Error::SerdeMissingField { field, .. } => at(format!("this entry has no `{field}`")),
            Error::Unexpected { expected: "sequence start", .. } => {
                at("expected a list here".into()).with_help("write it as [a, b], or with one `- item` a line")
            }
            Error::Unexpected { expected: "mapping start", .. } => {
                at("expected `key: value` pairs here".into()).with_help(
                    "write it as {key: value}; check the indent, and that a plain space follows each colon",
                )
            }
            Error::UnknownAnchor { .. } => at("a value that begins with * is read as a YAML alias".into())
                .with_help("put it in quotes, as in \"*\""),
            Error::InvalidScalar { ty, .. } if ty.starts_with(['u', 'i']) => {
                at("expected a whole number that fits here".into())
                    .with_help("write it with no quotes or unit")
            }
            Error::NullIntoString { .. } | Error::SerdeUnknownVariant { .. } => {
                at("this key has no value".into()).with_help("give it one, or remove the line")
            }
            Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => too_large(),
            // The scanner's errors come only as text.
            other => match UserMessageFormatter.format_message(other) {
                text if text.contains("recursion limit") => too_large(),
                text if text.contains(" tab") || text.starts_with("tab") => {
                    self.tab_in_indent().unwrap_or_else(|| at(text.into()))
                }
                text => at(text.into()),
            },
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
