//! `/api/failures`: the counts that `reach_query` arranges into groups, from the summaries alone.

use foldhash::HashMap;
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
    /// Where its newest few runs are listed.
    newest: Vec<i64>,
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
        "SELECT {split} AS split, count(), countIf(status = 'error'), countIf({} != ''), min(started_at), max(started_at)
         FROM {runs} GROUP BY split",
        columns.text("verdict")
    );
    let splits: Vec<(String, u64, u64, u64, i64, i64)> = client.query(&sql).fetch_all().await?;
    let counted = |(name, runs, failed, judged, first, last)| SplitCount {
        name,
        runs,
        failed,
        judged,
        span: Some((first, last)),
    };
    let splits: Vec<_> = splits.into_iter().map(counted).collect();

    let mut groups: Vec<Group> = Vec::new();
    if let Some(Periods { start, length }) = Periods::covering(&splits) {
        // The inner query leaves few rows for `sumMap`, which is slow.
        let sql = format!(
            "SELECT way, arrayMap(time -> -time, groupArraySortedArray({EXAMPLES})(newest)),
                 sumMap([split], [runs]), sumMap([period], [runs]), min(first), max(last), count() OVER ()
             FROM (SELECT {} AS way, toString({split}) AS split, toInt64(intDiv(started_at - {start}, {length})) AS period,
                       count() AS runs, min(started_at) AS first, max(started_at) AS last,
                       groupArraySorted({EXAMPLES})(-listed_at) AS newest
                   FROM {runs} AND way != '' GROUP BY way, split, period)
             GROUP BY way ORDER BY sum(runs) DESC, way LIMIT {MAX_GROUPS}",
            columns.failure()
        );
        groups = client.query(&sql).fetch_all().await?;
    }
    // Ids cost more to read than all the rest, so only the examples' are.
    let mut examples = HashMap::<String, Vec<String>>::default();
    if !groups.is_empty() {
        let sql = format!(
            "SELECT {} AS way, trace_id, listed_at FROM {runs} AND listed_at IN {:?} AND way != ''
             ORDER BY listed_at DESC, trace_id DESC LIMIT {EXAMPLES} BY way",
            columns.failure(),
            Vec::from_iter(groups.iter().flat_map(|group| &group.newest))
        );
        for (failure, trace_id, _) in client.query(&sql).fetch_all::<(String, String, i64)>().await? {
            examples.entry(failure).or_default().push(trace_id);
        }
    }
    let group_count = groups.first().map_or(0, |group| group.group_count);
    let counted = |Group { failure, by_split, by_period, first, last, .. }| GroupCount {
        examples: examples.remove(&failure).unwrap_or_default(),
        failure,
        span: Some((first, last)),
        by_period: by_period.0.into_iter().zip(by_period.1).collect(),
        by_split: by_split.0.into_iter().zip(by_split.1).collect(),
    };
    let groups = groups.into_iter().map(counted).collect();
    Ok(Failures { behind, unanswered, ..arrange(by, splits, group_count, groups) })
}
