//! The parameters that lists, the overview and search have in common.

use std::ops::RangeInclusive;

use jiff::tz::TimeZone;
use reach_schemas::Timestamp;
use reach_schemas::time::{Edge, TimeError, parse_bound};

/// How many words the filter `text` may have.
pub(crate) const MAX_TEXT_WORDS: usize = 32;

/// A parameter that cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum ParamError {
    /// `since` or `until`.
    #[error(transparent)]
    Time(#[from] TimeError),
    /// `cursor`.
    #[error("`cursor` is not one of this server's; give the `next` of the page before, unchanged")]
    Cursor,
    /// `text`.
    #[error("`text` has over {MAX_TEXT_WORDS} words; give a few, or use search")]
    TooManyWords,
}

/// A parameter's text. An empty one, as a form sends it, counts as not given.
pub fn given(parameter: &Option<String>) -> Option<&str> {
    parameter.as_deref().filter(|text| !text.is_empty())
}

/// From `since` to `until`, both included, in microseconds since 1970.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct TimeRange {
    /// `None` if it has no start.
    pub since: Option<i64>,
    /// `None` if it has no end.
    pub until: Option<i64>,
}

impl TimeRange {
    /// Each end is RFC 3339, a date in UTC, or a span before now.
    pub fn parse(since: &Option<String>, until: &Option<String>) -> Result<Self, ParamError> {
        let now = Timestamp::now();
        let bound = |text, edge| {
            let time = given(text).map(|text| parse_bound(text, edge, now, &TimeZone::UTC)).transpose();
            time.map(|time| time.map(Timestamp::as_microsecond))
        };
        Ok(Self { since: bound(since, Edge::Since)?, until: bound(until, Edge::Until)? })
    }

    /// An open end is the least or the greatest number.
    pub fn bounds(self) -> RangeInclusive<i64> {
        self.since.unwrap_or(i64::MIN)..=self.until.unwrap_or(i64::MAX)
    }

    /// What has no time is only in a range that is open at both ends.
    pub fn contains(self, time: Option<Timestamp>) -> bool {
        match time {
            Some(time) => self.bounds().contains(&time.as_microsecond()),
            None => self.since.is_none() && self.until.is_none(),
        }
    }
}
