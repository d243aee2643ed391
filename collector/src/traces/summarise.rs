//! Brings the summaries of some traces up to date.
//!
//! Collectors do this side by side, with no lock. Each first adds its new rows to the trace's count in
//! `trace_parts`, then reads that count, then reads the rows, and writes the count as the summary's
//! version. So a higher version was always made from at least the rows that a lower one counted.

use std::collections::HashMap;

use clickhouse::error::Result;
use clickhouse::{Client, RowOwned, RowWrite};
use reach_schemas::Timestamp;
use serde::{Deserialize, Serialize};

use super::read::{self, NOT_ADMIN};
use super::summary::{Resend, Summary};
use crate::Collector;
use crate::store::{Row, StoreError};

const TRACES_PER_QUERY: usize = 4096;
/// How much is read and analysed at once, in the unit of [`Trace::weight`].
const WEIGHT_PER_QUERY: u64 = 64 << 10;

/// A row of `trace_parts`: what one log holds of one trace. ClickHouse adds such rows up.
#[derive(Debug, clickhouse::Row, Serialize, Deserialize)]
pub(super) struct Part {
    pub(super) trace_id: String,
    log: String,
    /// The leaf, receipt (nanoseconds) and time (microseconds) of its first row.
    pub(super) first: (u64, i64, i64),
    last_received: i64,
    /// One for each row, and one more for each KiB of payload. A restart may count some twice.
    pub(super) weight: u64,
}

/// What is known of a trace before its rows are read.
#[derive(Debug, clickhouse::Row, Deserialize)]
pub(super) struct Trace {
    pub(super) trace_id: String,
    /// The receipt and the time of each log's first row, in order. The first says where it is listed.
    firsts: Vec<(i64, i64)>,
    /// Never decreases.
    pub(super) weight: u64,
}

impl Trace {
    /// When its first row was received, and that row's time.
    pub(super) fn first(&self) -> (i64, i64) {
        self.firsts.first().copied().unwrap_or_default()
    }

    fn first_received(&self) -> i64 {
        self.first().0
    }
}

/// Counts a range of stored leaves towards their traces, and returns those.
pub(super) async fn count_leaves(
    client: &Client,
    log: &str,
    leaves: std::ops::Range<u64>,
) -> Result<Vec<Part>> {
    let sql = format!(
        "SELECT trace_id, log,
                min((leaf, toUnixTimestamp64Nano(received_at), toUnixTimestamp64Micro(time))) AS first,
                max(toUnixTimestamp64Nano(received_at)) AS last_received,
                count() + toUInt64(intDiv(sum(length(payload)), 1024)) AS weight
         FROM events WHERE log = ? AND leaf >= ? AND leaf < ? AND {NOT_ADMIN} GROUP BY trace_id, log"
    );
    let parts = client.query(&sql).bind(log).bind(leaves.start).bind(leaves.end).fetch_all().await?;
    insert(client, "trace_parts", &parts).await?;
    Ok(parts)
}

/// Summarises these traces, and returns how large each is.
pub(super) async fn summarise(
    collector: &Collector,
    mut trace_ids: Vec<String>,
) -> Result<Vec<(String, u64)>> {
    let client =
        collector.store.client().with_setting("max_query_size", (TRACES_PER_QUERY * 512).to_string());
    trace_ids.sort_unstable();
    let mut traces: Vec<Trace> = Vec::new();
    for trace_ids in trace_ids.chunks(TRACES_PER_QUERY) {
        let sql =
            "SELECT trace_id, arraySort(groupArray((earliest.2, earliest.3))) AS firsts, sum(size) AS weight
                   FROM (SELECT trace_id, min(first) AS earliest, sum(weight) AS size FROM trace_parts
                         WHERE trace_id IN ? GROUP BY trace_id, log)
                   GROUP BY trace_id";
        traces.extend(client.query(sql).bind(trace_ids).fetch_all::<Trace>().await?);
    }
    let weights = traces.iter().map(|trace| (trace.trace_id.clone(), trace.weight)).collect();

    // Neighbours by id share granules, and one old trace must not send the new ones' query through old blocks.
    let newest = traces.iter().map(Trace::first_received).max().unwrap_or_default();
    let age =
        move |trace: &Trace| (newest.abs_diff(trace.first_received()) / 60_000_000_000).checked_ilog(16);
    traces.sort_by(|a, b| (age(a), &a.trace_id).cmp(&(age(b), &b.trace_id)));
    let (mut summaries, mut resends) = (Vec::new(), Vec::new());
    let mut traces = traces.into_iter().peekable();
    while let Some(first) = traces.next() {
        let (group_age, mut weight, mut group) = (age(&first), first.weight, vec![first]);
        while let Some(next) = traces.next_if(|next| {
            group.len() < TRACES_PER_QUERY
                && age(next) == group_age
                && weight + next.weight <= WEIGHT_PER_QUERY
        }) {
            weight += next.weight;
            group.push(next);
        }
        let ids: Vec<&str> = group.iter().map(|trace| trace.trace_id.as_str()).collect();
        let received_from = group.iter().map(Trace::first_received).min().unwrap_or_default();
        let rows = read::rows_of(&client, &ids, received_from).await?.rows;
        let (more_summaries, more_resends) = crate::blocking(move || analyse(&group, rows)).await;
        summaries.extend(more_summaries);
        resends.extend(more_resends);
    }
    tokio::try_join!(insert(&client, "resends", &resends), insert(&client, "traces", &summaries))?;
    Ok(weights)
}

fn analyse(traces: &[Trace], rows: Vec<Row>) -> (Vec<Summary>, Vec<Resend>) {
    let mut by_trace: HashMap<&str, Vec<Row>, foldhash::fast::RandomState> =
        traces.iter().map(|trace| (trace.trace_id.as_str(), Vec::new())).collect();
    for row in rows {
        if let Some(rows) = by_trace.get_mut(row.trace_id.as_str()) {
            rows.push(row);
        }
    }
    let (mut summaries, mut resends) = (Vec::new(), Vec::new());
    for trace in traces {
        let mut rows = by_trace.remove(trace.trace_id.as_str()).unwrap_or_default();
        read::sort(&mut rows);
        resends.extend(Resend::among(&rows));
        let summary = Summary::of(trace, rows);
        // A collector that saw only its own log's rows may have listed the trace at that log's time.
        let other_times =
            trace.firsts.iter().map(|&(_, time)| time).filter(|&time| time != summary.listed_at);
        summaries.extend(other_times.map(|time| summary.hiding(time)));
        summaries.push(summary);
    }
    (summaries, resends)
}

async fn insert<T: RowOwned + RowWrite>(client: &Client, table: &str, rows: &[T]) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let mut insert = client.insert::<T>(table).await?;
    for row in rows {
        insert.write(row).await?;
    }
    insert.end().await
}

/// Summarises traces again after their rows were blanked or deleted. The version stays, and the later row wins.
pub(crate) async fn refresh(collector: &Collector, trace_ids: Vec<String>) -> Result<(), StoreError> {
    for trace_ids in trace_ids.chunks(16 * TRACES_PER_QUERY) {
        summarise(collector, trace_ids.into()).await?;
    }
    Ok(())
}

/// Follows the deletion of the rows received before `cutoff`, of which some may have been kept by a hold.
pub(crate) async fn expire(collector: &Collector, cutoff: Timestamp) -> Result<(), StoreError> {
    let (store, cutoff) = (&collector.store, i64::try_from(cutoff.as_nanosecond()).unwrap_or_default());
    let [events, traces, parts, resends] =
        ["events", "traces", "trace_parts", "resends"].map(|name| store.local(name));
    let database = store.database();
    let held = format!(
        "SELECT trace_id FROM `{database}`.{events} WHERE received_at < fromUnixTimestamp64Nano({cutoff})"
    );
    let living =
        format!("SELECT trace_id FROM `{database}`.{traces} WHERE NOT hidden AND first_received < {cutoff}");
    for statement in [
        format!("ALTER TABLE {resends} DELETE WHERE first_received < {cutoff} AND trace_id NOT IN ({held})"),
        format!("ALTER TABLE {traces} DELETE WHERE last_received < {cutoff} AND trace_id NOT IN ({held})"),
        format!("ALTER TABLE {parts} DELETE WHERE last_received < {cutoff} AND trace_id NOT IN ({living})"),
    ] {
        for node in store.nodes() {
            node.query_raw(&statement)
                .with_setting("allow_nondeterministic_mutations", "1")
                .execute()
                .await?;
        }
    }
    let sql = "SELECT DISTINCT trace_id, 0 FROM traces FINAL WHERE NOT hidden AND first_received < ?";
    let shortened = store.client().query(sql).bind(cutoff).fetch_all::<(String, u8)>().await?;
    refresh(collector, shortened.into_iter().map(|(trace_id, _)| trace_id).collect()).await
}
