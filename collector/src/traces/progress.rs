//! The table `followed`: how many leaves of each log the derived tables reflect, and which collector says so.

use std::ops::Range;

use clickhouse::error::Result;

use super::Traces;

pub(super) async fn save(traces: &Traces, log: &str, leaves: u64) -> Result<()> {
    let insert = traces.store.client().query("INSERT INTO followed (log, follower, leaves) VALUES (?, ?, ?)");
    insert.bind(log).bind(traces.log.id()).bind(leaves).execute().await
}

/// Only its own collector knows that a log's leaves were all stored. Another may have seen some shards' alone.
pub(super) async fn of_own_log(traces: &Traces) -> Result<u64> {
    let sql = "SELECT max(leaves) FROM followed WHERE log = ? AND follower = log";
    let found = traces.store.client().query(sql).bind(traces.log.id()).fetch_all().await?.pop();
    Ok(found.unwrap_or_default())
}

/// The stored leaves that nobody has followed, in each log other than this collector's and the `live_logs` ones.
pub(super) async fn unfinished(traces: &Traces, live_logs: &[String]) -> Result<Vec<(String, Range<u64>)>> {
    let client = traces.store.client();
    let followed: Vec<(String, u64)> =
        client.query("SELECT log, max(leaves) FROM followed GROUP BY log").fetch_all().await?;
    let sql = format!(
        "SELECT toString(log), max(leaf) + 1 FROM events WHERE log != ? AND NOT has(?, log){} GROUP BY log",
        " AND (log != ? OR leaf >= ?)".repeat(followed.len())
    );
    let query = client.query(&sql).bind(traces.log.id()).bind(live_logs);
    let query = followed.iter().fold(query, |query, (log, leaves)| query.bind(log).bind(leaves));
    let start = |log: &str| followed.iter().find(|(known, _)| known == log).map_or(0, |&(_, leaves)| leaves);
    let ends = query.fetch_all::<(String, u64)>().await?;
    Ok(ends
        .into_iter()
        .map(|(log, end)| (start(&log)..end, log))
        .map(|(leaves, log)| (log, leaves))
        .collect())
}
