//! The order of the list, and its cursors.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use reach_schemas::traces::{SortBy, TraceFilter, TracePage};

use crate::filter::matching;
use crate::listing::Listing;
use crate::params::{ParamError, given};

/// Where a run stands when sorted by some column: by `number`, largest first, then by `text` from A to Z, and then
/// newest first. As text, it is the cursor of the page that follows that run.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Position {
    /// A count, microseconds or billionths of a dollar, and -1 if unknown. For a column of text, whether there is any.
    pub number: i64,
    /// A column of text, with its ASCII letters in lower case.
    pub text: String,
    /// As [`Listing::listed_at`].
    pub listed_at: i64,
    /// The run.
    pub trace_id: String,
}

impl Position {
    fn of(run: &Listing, column: SortBy) -> Self {
        let summary = &run.summary;
        let text = |text: Option<&str>| {
            let text = text.unwrap_or_default();
            (i64::from(!text.is_empty()), text.to_ascii_lowercase())
        };
        let scaled = |number: Option<f64>, scale: f64| {
            (number.map_or(-1, |n| (n * scale + 0.5) as i64), String::new())
        };
        let (number, text) = match column {
            SortBy::Time => text(None),
            SortBy::Id => text(Some(&summary.trace_id)),
            SortBy::Status => text(Some(summary.status.as_str())),
            SortBy::Agent => text(summary.agent_id.as_deref()),
            SortBy::Request => text(summary.request.as_deref()),
            SortBy::Cause => text(summary.cause.as_deref()),
            SortBy::Steps => scaled(Some(summary.steps as f64), 1.0),
            SortBy::Tokens => scaled(Some(summary.tokens as f64), 1.0),
            SortBy::Duration => scaled(summary.duration_ms, 1e3),
            SortBy::Cost => scaled(summary.cost_usd, 1e9),
        };
        Self { number, text, listed_at: run.listed_at, trace_id: summary.trace_id.clone() }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { number, text, listed_at, trace_id } = self;
        write!(formatter, "{listed_at}.{}.{number}.{}", hex::encode(trace_id), hex::encode(text))
    }
}

impl FromStr for Position {
    type Err = ParamError;

    fn from_str(cursor: &str) -> Result<Self, ParamError> {
        let mut parts = cursor.split('.');
        let text = |part: &str| String::from_utf8(hex::decode(part).ok()?).ok();
        let mut read = || {
            Some(Self {
                listed_at: parts.next()?.parse().ok()?,
                trace_id: text(parts.next()?)?,
                number: parts.next()?.parse().ok()?,
                text: text(parts.next()?)?,
            })
        };
        read().ok_or(ParamError::Cursor)
    }
}

/// How a list is sorted, and where a page of it begins.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Order {
    /// What it is sorted by.
    pub column: SortBy,
    /// Whether the order of [`Position`] is turned round.
    pub is_reversed: bool,
    /// The last run of the page before.
    pub after: Option<Position>,
}

impl Order {
    /// The one that a filter asks for.
    pub fn of(filter: &TraceFilter) -> Result<Self, ParamError> {
        Ok(Self {
            column: filter.sort.unwrap_or_default(),
            is_reversed: filter.reverse.unwrap_or_default(),
            after: given(&filter.cursor).map(str::parse).transpose()?,
        })
    }

    fn compare(&self, a: &Position, b: &Position) -> Ordering {
        let (a, b) = if self.is_reversed { (b, a) } else { (a, b) };
        (b.number, &a.text, b.listed_at, &b.trace_id).cmp(&(a.number, &b.text, a.listed_at, &a.trace_id))
    }
}

/// One page of the runs that a filter keeps. With no `limit` it has them all.
pub fn page(runs: &[Listing], filter: &TraceFilter) -> Result<TracePage, ParamError> {
    let order = Order::of(filter)?;
    let mut placed: Vec<_> =
        matching(runs, filter)?.into_iter().map(|run| (Position::of(run, order.column), run)).collect();
    placed.retain(|(position, _)| {
        order.after.as_ref().is_none_or(|last| order.compare(last, position).is_lt())
    });
    placed.sort_unstable_by(|(a, _), (b, _)| order.compare(a, b));
    let limit = filter.limit.map_or(usize::MAX, |limit| limit.max(1) as usize);
    let has_more = placed.len() > limit;
    placed.truncate(limit);
    Ok(TracePage {
        next: placed.last().filter(|_| has_more).map(|(position, _)| position.to_string()),
        traces: placed.into_iter().map(|(_, run)| run.summary.clone()).collect(),
        ..TracePage::default()
    })
}
