//! `/api/overview`: tool calls counted over time, by tool and by policy; and what models spent.

use std::sync::Arc;
use std::time::Duration;

use reach_query::TimeRange;
use reach_schemas::Timestamp;
use reach_schemas::keys::Pins;
use reach_schemas::traces::{Overview, OverviewQuery, Tally};

use super::Traces;
use super::freshness::Lag;
use super::{TraceError, spend, wait_for_summaries};
use crate::actions::totals::{self, Group, Totals};

const DEFAULT_BUCKETS: u32 = 48;
const MAX_BUCKETS: u32 = 1000;
const RECOUNT_EVERY: Duration = Duration::from_secs(30);

pub(super) async fn overview(
    traces: &Traces,
    query: &OverviewQuery,
    pins: &Pins,
) -> Result<Overview, TraceError> {
    let times = TimeRange::parse(&query.since, &query.until)?;
    let since = times.since.map(|since| since.saturating_mul(1000).max(0));
    let until = times.until.map(|until| until.saturating_mul(1000).saturating_add(999).max(-1));
    let Lag { behind, unanswered } = wait_for_summaries(traces).await;
    let buckets = query.buckets.unwrap_or(DEFAULT_BUCKETS).clamp(1, MAX_BUCKETS);
    let (totals, spend) = tokio::try_join!(
        totals::count(&traces.store, since, until, buckets, pins),
        spend::rows(traces, times, pins)
    )?;
    let mut overview = Overview { behind, unanswered, ..totals.map(arrange).unwrap_or_default() };
    reach_query::spend::add_to(&mut overview, &spend);
    Ok(overview)
}

/// Counts what has changed now and then, so that whoever opens the whole overview finds it counted.
pub(super) async fn keep_counted(traces: Arc<Traces>) {
    let mut summarised = traces.summarised();
    while summarised.changed().await.is_ok() {
        tokio::time::sleep(RECOUNT_EVERY).await;
        summarised.mark_unchanged();
        // The follower reports an outage itself, and a reader counts what is left.
        let (always, anyone) = (TimeRange::default(), Pins::default());
        let _ = totals::count(&traces.store, None, None, DEFAULT_BUCKETS, &anyone).await;
        let _ = spend::rows(&traces, always, &anyone).await;
    }
}

fn arrange(Totals { start, period, periods, groups }: Totals) -> Overview {
    let start_of = |number| Timestamp::from_nanosecond(i128::from(start) + i128::from(period) * number).ok();
    let over_time =
        (0..periods.into()).filter_map(|number| Some((start_of(number)?, Tally::default()))).collect();
    let mut overview =
        Overview { bucket_ms: period.unsigned_abs() / 1_000_000, over_time, ..Overview::default() };
    for Group { dimension, name, latency, call_count, error_count, denial_count, loop_count } in groups {
        let [p50_ms, p95_ms] = [0, 1]
            .map(|level| latency.get(level).filter(|ms| ms.is_finite()).map(|ms| (ms * 1e3).round() / 1e3));
        let tally = Tally {
            calls: call_count,
            errors: error_count,
            denials: denial_count,
            loops: loop_count,
            p50_ms,
            p95_ms,
        };
        match dimension.as_str() {
            "total" => overview.total = tally,
            "tool" => overview.by_tool.push((name, tally)),
            "policy" => overview.by_policy.push((name, tally)),
            _ => {
                if let Some((_, period)) =
                    name.parse().ok().and_then(|at: usize| overview.over_time.get_mut(at))
                {
                    *period = tally;
                }
            }
        }
    }
    overview
}
