//! Tokens and cost by model and agent, added up from the summaries.
//!
//! Each whole day's sums are kept in memory with that day's stamp from [`totals`], which changes whenever one of its
//! traces is summarised. Times are microseconds since 1970.

use std::collections::BTreeMap;

use clickhouse::error::Result;
use parking_lot::Mutex;
use reach_query::TimeRange;
use reach_schemas::keys::Pins;
use reach_schemas::traces::Spend;

use super::Traces;
use super::columns::Columns;
use crate::actions::totals;

const DAY: i64 = 24 * totals::HOUR / 1000;
/// A day with more pairs of model and agent is added up each time.
const MAX_KEPT_ROWS: usize = 2000;

/// Models and agents, with what each pair spent.
type Rows = Vec<(String, String, Spend)>;

/// By day, its stamp and its sums.
#[derive(Default)]
pub(super) struct DailySpend(Mutex<BTreeMap<i64, (u64, Rows)>>);

/// What was spent in the runs that began in the range, and that lie wholly within the pins.
pub(super) async fn rows(traces: &Traces, times: TimeRange, pins: &Pins) -> Result<Rows> {
    let (since, until) = times.bounds().into_inner();
    let nanos = since.saturating_mul(1000)..=until.saturating_mul(1000);
    let stamps = totals::stamps(&traces.store, DAY * 1000, &nanos).await?;
    let can_be_kept = |day: i64| pins.is_empty() && since <= day * DAY && (day + 1) * DAY - 1 <= until;

    let (mut rows, mut days) = (Rows::new(), Vec::new());
    for (&day, stamp) in &stamps {
        let kept = traces.daily_spend.0.lock();
        let current = kept.get(&day).filter(|(then, _)| then == stamp && can_be_kept(day));
        rows.extend(current.iter().flat_map(|(_, rows)| rows.iter().cloned()));
        days.push((day, current.is_none()));
    }
    let stale_stretches = days.chunk_by(|a, b| a.1 == b.1).filter_map(|stretch| {
        let (&(first, is_stale), &(last, _)) = stretch.first().zip(stretch.last())?;
        is_stale.then(|| ((first * DAY).max(since), ((last + 1) * DAY - 1).min(until)))
    });
    let mut added = add_up(traces, stale_stretches.collect(), pins).await?;

    for (day, _) in days.into_iter().filter(|&(_, is_stale)| is_stale) {
        let of_day = added.remove(&day).unwrap_or_default();
        if can_be_kept(day) && of_day.len() <= MAX_KEPT_ROWS {
            let stamped = stamps.get(&day).map(|&stamp| (day, (stamp, of_day.clone())));
            traces.daily_spend.0.lock().extend(stamped);
        }
        rows.extend(of_day);
    }
    Ok(rows)
}

/// The sums by day, for the runs that began within any of these pairs of times.
async fn add_up(traces: &Traces, stretches: Vec<(i64, i64)>, pins: &Pins) -> Result<BTreeMap<i64, Rows>> {
    let mut by_day = BTreeMap::<i64, Rows>::new();
    if stretches.is_empty() {
        return Ok(by_day);
    }
    let within: Vec<_> =
        stretches.iter().map(|(first, last)| format!("started_at BETWEEN {first} AND {last}")).collect();
    let sql = format!(
        "SELECT toInt64(intDiv(started_at, {DAY})) AS day, part.1 AS model, part.2 AS agent, sum(part.3), sum(part.4),
             if(countIf(isNull(part.5)) = 0, sum(part.5), NULL)
         FROM (SELECT started_at, arrayJoin(spend) AS part FROM traces FINAL WHERE ({}) AND NOT hidden AND {})
         GROUP BY day, model, agent",
        within.join(" OR "),
        Columns(pins).is_wholly_visible()
    );
    let sums: Vec<(i64, String, String, u64, u64, Option<f64>)> =
        traces.client().query(&sql).fetch_all().await?;
    for (day, model, agent, turns, tokens, cost_usd) in sums {
        by_day.entry(day).or_default().push((model, agent, Spend { turns, tokens, cost_usd }));
    }
    Ok(by_day)
}
