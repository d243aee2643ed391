//! A mistake in a configuration file, shown under the user's own line.

use std::fmt;

use reach_schemas::text::{prefix, visible};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

/// A message may quote a name, and a name may be of any length.
const MAX_MESSAGE_BYTES: usize = 1000;

/// What is wrong with a configuration, where, and how to mend it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct ConfigError {
    /// What is wrong.
    pub message: String,
    /// The way out.
    pub help: Option<String>,
    /// Where, if it came from a file.
    #[serde(flatten)]
    pub place: Option<Box<Place>>,
}

/// A word in a file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Place {
    /// The file's name.
    pub file: String,
    /// The line, from 1.
    pub line: usize,
    /// The character in that line, from 1.
    pub column: usize,
    #[serde(skip)]
    before: String,
    #[serde(skip)]
    word: String,
    #[serde(skip)]
    after: String,
}

impl Place {
    pub(super) fn new(file: &str, line_text: &str, line: usize, column: usize, length: usize) -> Self {
        const CONTEXT: usize = 100;
        let (line, column) = (line.max(1), column.max(1));
        let mut characters = line_text.chars();
        let mut take = |skip: usize, count: usize| {
            visible(&characters.by_ref().skip(skip).take(count).collect::<String>()).into_owned()
        };
        let before = take((column - 1).saturating_sub(CONTEXT), (column - 1).min(CONTEXT));
        let (word, after) = (take(0, length.clamp(1, CONTEXT)), take(0, CONTEXT));
        Self { file: file.into(), line, column, before, word, after }
    }
}

impl ConfigError {
    /// A mistake with no place in a file.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None, place: None }
    }

    /// Adds the way out.
    #[must_use]
    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = prefix(&self.message, MAX_MESSAGE_BYTES);
        let message = visible(shown) + if shown.len() < self.message.len() { "…" } else { "" };
        match self.place.as_deref() {
            None => out.write_str(&message)?,
            Some(Place { file, line, column, before, word, after }) => {
                writeln!(out, "{file}:{line}:{column}: {message}")?;
                let gutter = format!("  line {line}");
                writeln!(out, "{gutter} | {before}{word}{after}")?;
                let (indent, underline) = (" ".repeat(before.width()), "^".repeat(word.width().max(1)));
                write!(out, "{} | {indent}{underline}", " ".repeat(gutter.len()))?;
            }
        }
        self.help.iter().try_for_each(|help| write!(out, "\n  help: {}", visible(help)))
    }
}

impl std::error::Error for ConfigError {}
