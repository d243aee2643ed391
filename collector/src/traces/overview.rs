//! `/api/overview`: tool calls counted over time, by tool and by policy, from the summaries.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use reach_keys::ApiQuery;
use reach_schemas::Timestamp;
use reach_schemas::traces::{Overview, OverviewQuery, Tally};
use serde::Deserialize;

use super::summary::{DENIAL, ERROR};
use super::{microseconds, settle};
use crate::Collector;
use crate::store::StoreError;
use reach_keys::ApiError;

const DEFAULT_BUCKETS: u32 = 48;
const MAX_BUCKETS: u32 = 1000;
/// How many tools, and how many policies, are named.
const MAX_NAMES: u32 = 1000;

/// The calls with one key: a period's number, a tool or a policy.
#[derive(clickhouse::Row, Deserialize)]
struct Group {
    dimension: String,
    key: String,
    latency: Vec<f64>,
    calls: u64,
    errors: u64,
    denials: u64,
    loops: u64,
}

pub(super) async fn overview(
    State(collector): State<Arc<Collector>>,
    ApiQuery(query): ApiQuery<OverviewQuery>,
) -> Result<Json<Overview>, ApiError> {
    let (since, until) = microseconds(query.since.as_deref(), query.until.as_deref())?.into_inner();
    settle(&collector).await;
    let buckets = query.buckets.unwrap_or(DEFAULT_BUCKETS).clamp(1, MAX_BUCKETS);
    Ok(Json(count(&collector.store.client(), since, until, buckets).await?))
}

async fn count(
    client: &clickhouse::Client,
    since: i64,
    until: i64,
    buckets: u32,
) -> Result<Overview, StoreError> {
    // `FINAL` reads all of its range, so a quick look that ignores versions narrows that first.
    let overlaps = format!("NOT hidden AND ended_at >= {since} AND started_at <= {until}");
    let listed = client.query(&format!("SELECT min(listed_at), max(listed_at) FROM traces WHERE {overlaps}"));
    let (oldest, newest) = listed.fetch_all::<(i64, i64)>().await?.pop().unwrap_or_default();
    let calls = format!(
        "FROM traces FINAL ARRAY JOIN call_tools AS tool, call_policies AS policy, call_outcomes AS outcome,
                                      call_times AS time, call_durations AS duration
         WHERE NOT hidden AND listed_at BETWEEN {oldest} AND {newest} AND time BETWEEN {since} AND {until}"
    );
    let extent = client.query(&format!("SELECT min(time), max(time) {calls} HAVING count() > 0"));
    let Some((first, last)) = extent.fetch_all::<(i64, i64)>().await?.pop() else {
        return Ok(Overview::default());
    };
    let start = if since == i64::MIN { first } else { since };
    let end = if until == i64::MAX { last } else { until };
    let bucket_ms = (end.abs_diff(start) + 1).div_ceil(1000 * u64::from(buckets));
    let bucket = i64::try_from(bucket_ms * 1000).unwrap_or(i64::MAX);

    // Calls that have arrived meanwhile may lie outside that extent.
    let sql = format!(
        "SELECT facet.1 AS dimension, facet.2 AS key, quantiles(0.5, 0.95)(ms) AS latency, count() AS calls,
                countIf(outcome = {ERROR}) AS errors, countIf(outcome = {DENIAL}) AS denials,
                uniqExactIf(trace_id, looping) AS loops
         FROM (SELECT trace_id, looping, outcome, ifNull(duration, nan) AS ms, arrayJoin([
                   ('total', ''), ('period', toString(intDiv(time - ({start}), {bucket}))),
                   ('tool', toString(tool)), ('policy', toString(policy))]) AS facet
               {calls} AND time BETWEEN {start} AND {end})
         GROUP BY dimension, key ORDER BY calls DESC, key LIMIT {MAX_NAMES} BY dimension"
    );
    let period = |number| Timestamp::from_microsecond(start.checked_add(bucket.checked_mul(number)?)?).ok();
    let over_time =
        (0..buckets.into()).filter_map(|number| Some((period(number)?, Tally::default()))).collect();
    let mut overview = Overview { bucket_ms, over_time, ..Overview::default() };
    for group in client.query(&sql).fetch_all::<Group>().await? {
        let Group { dimension, key, latency, calls, errors, denials, loops } = group;
        let [p50_ms, p95_ms] = [0, 1]
            .map(|level| latency.get(level).filter(|ms| ms.is_finite()).map(|ms| (ms * 1e3).round() / 1e3));
        let tally = Tally { calls, errors, denials, loops, p50_ms, p95_ms };
        match dimension.as_str() {
            "total" => overview.total = tally,
            "tool" => overview.by_tool.push((key, tally)),
            "policy" => overview.by_policy.extend((!key.is_empty()).then_some((key, tally))),
            _ => {
                if let Some((_, period)) =
                    key.parse().ok().and_then(|at: usize| overview.over_time.get_mut(at))
                {
                    *period = tally;
                }
            }
        }
    }
    Ok(overview)
}
