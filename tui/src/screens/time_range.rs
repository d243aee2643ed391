//! The time range, which all screens share.

use std::fmt;

use reach_schemas::time::{Edge, TimeError, parse_bound};
use reach_schemas::traces::TraceFilter;

use super::{Context, Purpose};

const HINT: &str = "Such as 90m, 7d, 2027-01-31 or 2027-01-01..2027-01-31. Empty for all time.";

/// Each end as it was typed, so that `2h` moves with the clock.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct TimeRange {
    pub(crate) since: Option<String>,
    pub(crate) until: Option<String>,
}

impl TimeRange {
    pub(crate) fn of(filter: &TraceFilter) -> Self {
        Self { since: filter.since.clone(), until: filter.until.clone() }
    }

    /// Reads `SINCE` or `SINCE..UNTIL`.
    pub(crate) fn parse(text: &str, context: &Context) -> Result<Self, TimeError> {
        let (since, until) = text.split_once("..").unwrap_or((text, ""));
        let [since, until] = [since, until].map(|bound| match bound.trim() {
            "" => Ok(None),
            bound => checked(bound, context).map(Some),
        });
        Ok(Self { since: since?, until: until? })
    }

    /// The filter, with this range in place of its own.
    pub(super) fn on(&self, filter: TraceFilter) -> TraceFilter {
        TraceFilter { since: self.since.clone(), until: self.until.clone(), ..filter }
    }

    pub(super) fn prompt(&self, context: &mut Context) {
        context.prompt(Purpose::TimeRange, "Time", HINT, &self.to_string());
    }
}

impl fmt::Display for TimeRange {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.since.iter().try_for_each(|since| write!(formatter, "{since}"))?;
        self.until.iter().try_for_each(|until| write!(formatter, "..{until}"))
    }
}

/// One end of a range, if it is a time.
pub(super) fn checked(bound: &str, context: &Context) -> Result<String, TimeError> {
    parse_bound(bound, Edge::Since, context.now, &context.zone).map(|_| bound.to_owned())
}
