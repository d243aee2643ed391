//! What queries on any table have in common.

use std::collections::BTreeSet;
use std::fmt::Write;

use clickhouse::error::Result;
use clickhouse::query::Query;
use clickhouse::{Client, RowOwned, RowWrite};
use reach_ledger::Ranges;
use reach_schemas::Json;

use super::{LEAVES_PER_BLOCK, Store};

/// Past this much memory, a sort, a grouping or a join goes to disk.
const SPILL_BYTES: &str = "134217728";
/// A range of at least this many leaves is written as its two ends. The leaves of a shorter one are listed.
pub(crate) const LONG_RANGE: u64 = 512;
/// A longer list goes in a subquery, as one string. As literals, 210,000 leaves cost a mutation over 10 GiB.
const MAX_LITERALS: usize = 1000;

impl Store {
    /// The rows of `events` at these places, each a log, a leaf and its trace, that meet a condition. A row of one of
    /// these traces may also come because another log's place has its leaf.
    pub(crate) fn rows_at<'a>(
        &self,
        places: impl IntoIterator<Item = (&'a str, u64, &'a str)>,
        condition: &str,
    ) -> Query {
        let split = |(log, leaf, trace_id)| ((log, leaf / LEAVES_PER_BLOCK, trace_id), leaf);
        let (runs, leaves): (BTreeSet<(&str, u64, &str)>, BTreeSet<u64>) =
            places.into_iter().map(split).unzip();
        let sql = format!(
            "WITH ? AS runs, ? AS leaves SELECT ?fields FROM events
             WHERE (log, intDiv(leaf, {LEAVES_PER_BLOCK}), trace_id) IN runs AND leaf IN leaves AND {condition}"
        );
        // The sorting key finds the rows, and consulting the other indexes too would take longer than reading them.
        let client = self.client_for_few_rows().with_setting("use_skip_indexes", "0").with_validation(false);
        client.query(&sql).with_setting("max_query_size", "67108864").bind(runs).bind(leaves)
    }
}

/// Has a query that may be large keep within bounded memory.
pub(crate) fn spilling(query: Query) -> Query {
    query
        .with_setting("max_bytes_before_external_sort", SPILL_BYTES)
        // Or a sort would also wait until it had half the machine's memory.
        .with_setting("max_bytes_ratio_before_external_sort", "0")
        .with_setting("max_bytes_before_external_group_by", SPILL_BYTES)
        .with_setting("join_algorithm", "grace_hash")
        .with_setting("max_bytes_in_join", SPILL_BYTES)
}

/// A text in SQL. Every byte but a letter or a digit is escaped, so none means anything to ClickHouse or the client.
pub(crate) fn string_literal(text: &str) -> String {
    let mut literal = String::from("'");
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() {
            literal.push(byte.into());
        } else {
            // Writing to a string cannot fail.
            let _ = write!(literal, "\\x{byte:02X}");
        }
    }
    literal + "'"
}

/// A SQL predicate for the rows with these leaves.
pub(crate) fn leaf_is_in(leaves: &Ranges) -> String {
    let (short, long): (Vec<_>, Vec<_>) =
        leaves.iter().partition(|range| range.end() - range.start() < LONG_RANGE - 1);
    let listed: Vec<u64> = short.into_iter().flatten().collect();
    let listed = match listed.len() {
        0 => None,
        1..=MAX_LITERALS => {
            Some(format!("leaf IN ({})", Vec::from_iter(listed.iter().map(u64::to_string)).join(",")))
        }
        _ => Some(format!(
            "leaf IN (SELECT arrayJoin(JSONExtract('{}', 'Array(UInt64)')))",
            Json::of(&listed).get()
        )),
    };
    any_of(
        long.iter().map(|range| format!("leaf BETWEEN {} AND {}", range.start(), range.end())).chain(listed),
    )
}

pub(crate) fn any_of(conditions: impl IntoIterator<Item = String>) -> String {
    format!("({})", conditions.into_iter().chain(["0".into()]).collect::<Vec<_>>().join(" OR "))
}

/// Makes one insert, unless there are no rows.
pub(crate) async fn insert<'a, T: RowOwned + RowWrite>(
    client: &Client,
    table: &str,
    rows: impl IntoIterator<Item = &'a T>,
) -> Result<()> {
    let mut rows = rows.into_iter().peekable();
    if rows.peek().is_none() {
        return Ok(());
    }
    // The tables' version has been checked, so the client need not check each row against them.
    let mut insert = client.clone().with_validation(false).insert::<T>(table).await?;
    for row in rows {
        insert.write(row).await?;
    }
    insert.end().await
}

/// A SQL predicate for the rows that were received within these nanoseconds since 1970.
pub(crate) fn received_within(nanos: std::ops::RangeInclusive<i64>) -> String {
    let [first, last] =
        [nanos.start(), nanos.end()].map(|end| format!("fromUnixTimestamp64Nano(toInt64({end}))"));
    format!("received_at BETWEEN {first} AND {last}")
}
