//! Tokens and cost by model and agent, added up from the summaries.

use clickhouse::error::Result;
use reach_query::TimeRange;
use reach_schemas::keys::Pins;
use reach_schemas::traces::Spend;

use super::Traces;
use super::columns::Columns;

/// What each model and agent spent in the runs that began in the range, and that lie wholly within the pins.
pub(super) async fn rows(
    traces: &Traces,
    times: TimeRange,
    pins: &Pins,
) -> Result<Vec<(String, String, Spend)>> {
    let (since, until) = times.bounds().into_inner();
    let is_wanted = format!("started_at BETWEEN {since} AND {until} AND NOT hidden");
    let sql = format!(
        "SELECT part.1 AS model, part.2 AS agent, sum(part.3), sum(part.4),
             if(countIf(isNull(part.5)) = 0, sum(part.5), NULL)
         FROM (SELECT arrayJoin(spend) AS part FROM traces FINAL WHERE {is_wanted} AND {})
         GROUP BY model, agent",
        Columns(pins).is_wholly_visible()
    );
    let rows: Vec<(String, String, u64, u64, Option<f64>)> = traces.client().query(&sql).fetch_all().await?;
    let row = |(model, agent, turns, tokens, cost_usd)| (model, agent, Spend { turns, tokens, cost_usd });
    Ok(rows.into_iter().map(row).collect())
}
