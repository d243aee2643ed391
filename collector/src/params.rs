//! The query parameters that lists, the overview and search have in common.

use std::ops::RangeInclusive;

use jiff::tz::TimeZone;
use reach_schemas::Timestamp;
use reach_schemas::time::{Edge, TimeError, parse_bound};

const DEFAULT_PAGE: u32 = 50;
const MAX_PAGE: u32 = 1000;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ParamError {
    #[error(transparent)]
    Time(#[from] TimeError),
    #[error("`cursor` is not one of this server's; give the `next` of the page before, unchanged")]
    Cursor,
}

/// A larger page is served in part, with a cursor to the rest.
pub(crate) fn page_size(limit: Option<u32>) -> usize {
    limit.unwrap_or(DEFAULT_PAGE).clamp(1, MAX_PAGE) as usize
}

/// A time range in microseconds since 1970. An end that is not given is the least or the greatest number.
pub(crate) fn microseconds(
    since: Option<&str>,
    until: Option<&str>,
) -> Result<RangeInclusive<i64>, ParamError> {
    let now = Timestamp::now();
    let bound = |text: Option<&str>, edge, open| match text.filter(|text| !text.is_empty()) {
        Some(text) => parse_bound(text, edge, now, &TimeZone::UTC).map(Timestamp::as_microsecond),
        None => Ok(open),
    };
    Ok(bound(since, Edge::Since, i64::MIN)?..=bound(until, Edge::Until, i64::MAX)?)
}
