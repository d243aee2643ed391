//! Spans of time in the configuration.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ConfigError;

/// A span of time, such as `90m` or `1d`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Window(pub Duration);

impl TryFrom<String> for Window {
    type Error = ConfigError;

    fn try_from(text: String) -> Result<Self, ConfigError> {
        let span =
            text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        let length = span.ok().filter(|length| length.is_positive()).map(|length| length.unsigned_abs());
        length.map(Self).ok_or_else(|| {
            ConfigError::new(format!("`{text}` is not a span; write one such as 90s, 15m, 24h or 30d"))
        })
    }
}

impl From<Window> for String {
    fn from(window: Window) -> Self {
        format!("{:#}", jiff::SignedDuration::try_from(window.0).unwrap_or(jiff::SignedDuration::MAX))
    }
}
