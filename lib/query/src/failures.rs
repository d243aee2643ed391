//! Failed runs, grouped by what went wrong.
//!
//! Runs are counted twice: by split, which gives the [`Periods`] of the trend, and then by failure. [`arrange`] makes
//! the reply from those counts, whether they come from [`of_runs`] or from SQL. Times are microseconds since 1970.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use reach_schemas::failures::{FailureGroup, Failures, Split, SplitBy};
use reach_schemas::{Status, Timestamp};

use crate::listing::Listing;

/// How many groups are named, the largest first.
pub const MAX_GROUPS: usize = 200;
/// How many of a group's runs are named, the newest first.
pub const EXAMPLES: usize = 3;
/// How many values of `by` are named. They are those that began last.
const MAX_SPLITS: usize = 50;
const TREND_PERIODS: i64 = 12;

/// The runs with one value of `by`, or all of them if there is no `by`.
#[derive(Debug, Clone, Default)]
pub struct SplitCount {
    /// Empty for the runs that name none.
    pub name: String,
    /// How many there are.
    pub runs: u64,
    /// How many of them failed.
    pub failed: u64,
    /// How many of them have a verdict.
    pub judged: u64,
    /// When the first and the last began; `None` if none has a time.
    pub span: Option<(i64, i64)>,
}

/// The runs that failed in one way.
#[derive(Debug, Clone, Default)]
pub struct GroupCount {
    /// What went wrong.
    pub failure: String,
    /// When the first and the last began; `None` if none has a time.
    pub span: Option<(i64, i64)>,
    /// The ids of the newest few.
    pub examples: Vec<String>,
    /// How many began in each period, by its number.
    pub by_period: BTreeMap<i64, u64>,
    /// How many there are in each split, by its name.
    pub by_split: BTreeMap<String, u64>,
}

/// The equal periods of a trend. A time is in period number `(time - start) / length`.
#[derive(Debug, Clone, Copy)]
pub struct Periods {
    /// When the first run began.
    pub start: i64,
    /// At least 1.
    pub length: i64,
}

impl Periods {
    /// From the first run to the last; `None` if none has a time.
    pub fn covering(splits: &[SplitCount]) -> Option<Self> {
        let (start, end) = span(splits.iter().filter_map(|split| split.span).flat_map(<[i64; 2]>::from))?;
        Some(Self { start, length: end.saturating_sub(start) / TREND_PERIODS + 1 })
    }
}

fn span(times: impl Iterator<Item = i64> + Clone) -> Option<(i64, i64)> {
    times.clone().min().zip(times.max())
}

/// Groups runs that are in memory.
pub fn of_runs(mut runs: Vec<&Listing>, by: Option<SplitBy>) -> Failures {
    runs.sort_by_key(|run| Reverse((run.listed_at, &run.summary.trace_id)));
    let span_of = |runs: &[&Listing]| span(runs.iter().filter_map(|run| run.started_at));
    let split_of = |run: &Listing| {
        let name = match by {
            Some(SplitBy::Version) => &run.summary.version,
            Some(SplitBy::Environment) => &run.summary.environment,
            Some(SplitBy::Agent) => &run.summary.agent_id,
            None => &None,
        };
        Some(name.clone().unwrap_or_default())
    };
    let count_split = |(name, runs): (String, Vec<&Listing>)| SplitCount {
        name,
        runs: runs.len() as u64,
        failed: runs.iter().filter(|run| run.summary.status == Status::Error).count() as u64,
        judged: runs.iter().filter(|run| run.summary.passed.is_some()).count() as u64,
        span: span_of(&runs),
    };
    let splits: Vec<_> = grouped(&runs, split_of).map(count_split).collect();

    let periods = Periods::covering(&splits);
    let period_of = |run: &Listing| Some((run.started_at? - periods?.start) / periods?.length);
    let count_group = |(failure, runs): (String, Vec<&Listing>)| GroupCount {
        failure,
        span: span_of(&runs),
        examples: runs.iter().take(EXAMPLES).map(|run| run.summary.trace_id.clone()).collect(),
        by_period: grouped(&runs, period_of).map(|(period, runs)| (period, runs.len() as u64)).collect(),
        by_split: grouped(&runs, split_of).map(|(name, runs)| (name, runs.len() as u64)).collect(),
    };
    let groups: Vec<_> = grouped(&runs, |run| run.summary.failure.clone()).map(count_group).collect();
    arrange(by, splits, groups.len() as u64, groups)
}

fn grouped<'a, K: Ord>(
    runs: &[&'a Listing],
    key: impl Fn(&Listing) -> Option<K>,
) -> impl Iterator<Item = (K, Vec<&'a Listing>)> {
    let mut groups: BTreeMap<K, Vec<&Listing>> = BTreeMap::new();
    for (key, run) in runs.iter().filter_map(|&run| Some((key(run)?, run))) {
        groups.entry(key).or_default().push(run);
    }
    groups.into_iter()
}

/// `groups` has at least the largest [`MAX_GROUPS`] of the `group_count` that there are.
pub fn arrange(
    by: Option<SplitBy>,
    mut splits: Vec<SplitCount>,
    group_count: u64,
    groups: Vec<GroupCount>,
) -> Failures {
    let runs = splits.iter().map(|split| split.runs).sum();
    let failed = splits.iter().map(|split| split.failed).sum();
    let periods = if Periods::covering(&splits).is_some() { TREND_PERIODS } else { 0 };
    splits.sort_by_cached_key(|split| (split.span.map(|(first, _)| first), split.name.clone()));
    splits.drain(..splits.len().saturating_sub(if by.is_some() { MAX_SPLITS } else { 0 }));

    let time = |micros| Timestamp::from_microsecond(micros).ok();
    let shown = |GroupCount { failure, span, examples, by_period, by_split }| FailureGroup {
        summary: failure,
        count: by_split.values().sum(),
        first: span.and_then(|(first, _)| time(first)),
        last: span.and_then(|(_, last)| time(last)),
        examples,
        trend: (0..periods).map(|period| by_period.get(&period).copied().unwrap_or(0)).collect(),
        split_counts: splits.iter().map(|split| by_split.get(&split.name).copied().unwrap_or(0)).collect(),
    };
    let mut groups: Vec<_> = groups.into_iter().map(shown).collect();
    groups.sort_by(|a, b| (b.count, &a.summary).cmp(&(a.count, &b.summary)));
    groups.truncate(MAX_GROUPS);
    let named = |SplitCount { name, runs, failed, judged, .. }| Split {
        name: Some(name).filter(|name| !name.is_empty()),
        runs,
        failed,
        judged,
    };
    Failures {
        more_groups: group_count.saturating_sub(groups.len() as u64),
        groups,
        runs,
        failed,
        splits: splits.into_iter().map(named).collect(),
        ..Failures::default()
    }
}
