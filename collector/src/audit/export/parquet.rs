//! Parquet, which ClickHouse writes itself.

use std::fs::File;

use tokio::io::AsyncWriteExt;

use crate::audit::AuditError;
use crate::audit::query::{Fields, Selection};

#[rustfmt::skip]
const FIELDS: [&str; 20] = [
    "agent_id", "role", "user_id", "session_id", "scene", "tool", "args", "effect", "policy", "approval", "approver",
    "covered_by", "status", "code", "result", "error", "trace_id", "action_id", "sender", "recorded_by",
];

pub(super) async fn write(selection: &Selection, file: File) -> Result<(File, u64), AuditError> {
    let mut fields = Fields::of(selection);
    let mut columns = Vec::new();
    for name in FIELDS {
        columns.push(format!("toString({}) AS {name}", fields.get(name)?));
    }
    let columns = columns.join(", ");
    // The setting keeps a column's new value from being used in place of its old one.
    let sql = format!(
        "SELECT time, {columns}, replay_of, duration_ms, kind, event_id, received_at, log, leaf, payload
         FROM {} ORDER BY listed_at, log, leaf",
        fields.rows()
    );
    let query = fields.selection.query(&sql).with_setting("prefer_column_name_to_alias", "1");
    let mut chunks = query
        .with_setting("output_format_parquet_row_group_size_bytes", "67108864")
        .fetch_bytes("Parquet")?;
    let mut file = tokio::fs::File::from_std(file);
    while let Some(chunk) = chunks.next().await? {
        file.write_all(&chunk).await.map_err(AuditError::Export)?;
    }
    file.flush().await.map_err(AuditError::Export)?;
    Ok((file.into_std().await, selection.count().await?))
}
