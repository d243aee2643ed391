//! `/api/failures`: the counts that `reach_query` arranges into groups, from the summaries alone.

use reach_query::failures::{EXAMPLES, GroupCount, MAX_GROUPS, Periods, SplitCount, arrange};
use reach_schemas::failures::{Failures, SplitBy};
use reach_schemas::keys::Pins;
use reach_schemas::traces::TraceFilter;
use serde::Deserialize;

use super::columns::Columns;
use super::freshness::Lag;
use super::{TraceError, Traces, wait_for_summaries};

#[derive(clickhouse::Row, Deserialize)]
struct Group {
    failure: String,
    examples: Vec<String>,
    by_split: (Vec<String>, Vec<u64>),
    by_period: (Vec<i64>, Vec<u64>),
    first: i64,
    last: i64,
    group_count: u64,
}

pub(super) async fn failures(
    traces: &Traces,
    filter: &TraceFilter,
    by: Option<SplitBy>,
    pins: &Pins,
) -> Result<Failures, TraceError> {
    let (columns, client) = (Columns(pins), traces.client());
    let runs = format!("traces FINAL WHERE {}", columns.matching(filter)?);
    let split = match by {
        Some(SplitBy::Version) => columns.text("agent_version"),
        Some(SplitBy::Environment) => columns.text("environment"),
        Some(SplitBy::Agent) => columns.agent(),
        None => "''".into(),
    };
    let Lag { behind, unanswered } = wait_for_summaries(traces).await;

    let sql = format!(
        "SELECT {split} AS split, count(), countIf(status = 'error'), min(started_at), max(started_at)
         FROM {runs} GROUP BY split"
    );
    let splits: Vec<(String, u64, u64, i64, i64)> = client.query(&sql).fetch_all().await?;
    let counted =
        |(name, runs, failed, first, last)| SplitCount { name, runs, failed, span: Some((first, last)) };
    let splits: Vec<_> = splits.into_iter().map(counted).collect();

    let mut groups: Vec<Group> = Vec::new();
    if let Some(Periods { start, length }) = Periods::covering(&splits) {
        // The inner query leaves few rows for `sumMap`, which is slow.
        let sql = format!(
            "SELECT way, arrayMap(run -> run.2, arraySlice(arrayReverseSort(groupArrayArray(newest)), 1, {EXAMPLES})),
                 sumMap([split], [runs]), sumMap([period], [runs]), min(first), max(last), count() OVER ()
             FROM (SELECT {} AS way, toString({split}) AS split, toInt64(intDiv(started_at - {start}, {length})) AS period,
                       count() AS runs, min(started_at) AS first, max(started_at) AS last,
                       arraySlice(arrayReverseSort(groupArray((listed_at, trace_id))), 1, {EXAMPLES}) AS newest
                   FROM {runs} AND way != '' GROUP BY way, split, period)
             GROUP BY way ORDER BY sum(runs) DESC, way LIMIT {MAX_GROUPS}",
            columns.failure()
        );
        groups = client.query(&sql).fetch_all().await?;
    }
    let group_count = groups.first().map_or(0, |group| group.group_count);
    let counted = |Group { failure, examples, by_split, by_period, first, last, .. }| GroupCount {
        failure,
        span: Some((first, last)),
        examples,
        by_period: by_period.0.into_iter().zip(by_period.1).collect(),
        by_split: by_split.0.into_iter().zip(by_split.1).collect(),
    };
    let groups = groups.into_iter().map(counted).collect();
    Ok(Failures { behind, unanswered, ..arrange(by, splits, group_count, groups) })
}
