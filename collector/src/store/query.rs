//! What queries on any table have in common.

use std::fmt::Write;

use clickhouse::error::Result;
use clickhouse::query::Query;
use clickhouse::{Client, RowOwned, RowWrite};

/// Past this much memory, a sort, a grouping or a join goes to disk.
const SPILL_BYTES: &str = "268435456";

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
