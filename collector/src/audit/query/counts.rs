//! Records counted by any of their fields.

use reach_keys::ApiError;
use reach_schemas::audit::{AuditCounts, AuditGroup};
use reach_schemas::text::one_line;
use serde::Deserialize;

use super::{Selection, condition};
use crate::audit::sql::names_no;
use crate::error::query_failed;

const DEFAULT_GROUPS: u32 = 100;
const MAX_GROUPS: u32 = 100_000;
const MAX_FIELDS: usize = 8;
const MAX_VALUE_CHARS: usize = 1024;

/// The SQL for a field of a record, over [`with_owners`].
pub(crate) fn field(selection: &mut Selection, name: &str) -> Result<String, ApiError> {
    let owned = |column| format!("if({}, owner_{column}, {column})", names_no(column));
    Ok(match name {
        "user" | "user_id" => owned("user_id"),
        "session" | "session_id" => owned("session_id"),
        "agent" | "agent_id" => "agent_id".into(),
        "trace" | "trace_id" => "trace_id".into(),
        "policy" | "reach_policy" => "policy".into(),
        "tool" | "scene" | "role" | "effect" | "kind" | "sender" | "action_id" | "source_id" => name.into(),
        "status" => selection.status().into(),
        "code" => format!("if({0} = '', {1}, {0})", selection.code(), selection.params.value_at(&["code"])),
        "operation" | "connector" | "error" | "allowed" => selection.params.value_at(&[name]),
        "approver" => selection.params.value_at(&["approval", "approver"]),
        "risk" => selection.params.value_at(&["decision", "input", "risk"]),
        "hour" => local_time(selection, "%F %H:00"),
        "day" => local_time(selection, "%F"),
        "month" => local_time(selection, "%Y-%m"),
        _ => selection.params.value_at(&condition::path_of(name).ok_or_else(|| {
            ApiError::bad_request(format!(
                "cannot group by {:?}; use user, session, agent, role, scene, tool, operation, connector, risk, \
                 policy, effect, approver, status, code, error, kind, trace, sender, hour, day, month, or a path \
                 such as args.order_id",
                one_line(name, 60)
            ))
        })?),
    })
}

fn local_time(selection: &mut Selection, format: &str) -> String {
    let Selection { zone, params, frozen_at, .. } = selection;
    match zone.iana_name() {
        Some(name) => format!("formatDateTime(time, '{format}', {})", params.text(name)),
        None => format!(
            "formatDateTime(addSeconds(time, {}), '{format}', 'UTC')",
            zone.to_offset(*frozen_at).seconds()
        ),
    }
}

/// The selected rows. If `columns` needs them, each has the user and session of its trace too.
pub(crate) fn with_owners(selection: &Selection, columns: &str) -> String {
    let rows = format!("(SELECT * FROM events WHERE {}) AS selected", selection.predicate());
    if !columns.contains("owner_") {
        return rows;
    }
    format!(
        "{rows} ANY LEFT JOIN (
            SELECT trace_id, minIf(user_id, user_id != '') AS owner_user_id,
                minIf(session_id, session_id != '') AS owner_session_id
            FROM events WHERE user_id != '' OR session_id != '' GROUP BY trace_id) AS owners USING (trace_id)"
    )
}

#[derive(clickhouse::Row, Deserialize)]
struct Group {
    group_values: Vec<String>,
    records: u64,
    replays: u64,
    all_records: u64,
    all_groups: u64,
}

pub(crate) async fn counts(mut selection: Selection) -> Result<AuditCounts, ApiError> {
    let names = selection.filter.group_by.clone().unwrap_or_default();
    let fields: Vec<String> = names.split(',').map(|name| name.trim().into()).collect();
    if fields.len() > MAX_FIELDS {
        return Err(ApiError::bad_request(format!("group by at most {MAX_FIELDS} fields")));
    }
    let as_text = |sql| format!("leftUTF8(toString({sql}), {MAX_VALUE_CHARS})");
    let columns: Result<Vec<_>, _> =
        fields.iter().map(|name| field(&mut selection, name).map(as_text)).collect();
    let columns = columns?.join(", ");
    let sql = format!(
        "SELECT CAST([{columns}], 'Array(String)') AS group_values, count() AS records,
            countIf(replay_of != '') AS replays, sum(records) OVER () AS all_records, count() OVER () AS all_groups
         FROM {} GROUP BY group_values ORDER BY records DESC, group_values LIMIT {}",
        with_owners(&selection, &columns),
        selection.filter.limit.unwrap_or(DEFAULT_GROUPS).clamp(1, MAX_GROUPS),
    );
    let groups: Vec<Group> = selection.query(&sql).fetch_all().await.map_err(query_failed)?;
    let (total, total_groups) = groups.first().map_or((0, 0), |group| (group.all_records, group.all_groups));
    let groups = groups.into_iter().map(|group| AuditGroup {
        values: group.group_values,
        count: group.records,
        replays: group.replays,
    });
    Ok(AuditCounts { total, fields, total_groups, groups: groups.collect() })
}
