//! Records counted by any of their fields.

use reach_schemas::audit::{AuditCounts, AuditGroup};
use reach_schemas::text::one_line;
use serde::Deserialize;

use super::{Selection, condition};
use crate::audit::{AuditError, FilterError};

const DEFAULT_GROUPS: u32 = 100;
const MAX_GROUPS: u32 = 100_000;
const MAX_FIELDS: usize = 8;
const MAX_VALUE_CHARS: usize = 1024;

/// Gives the SQL for fields of a selection's records, and then the rows to read them from.
pub(crate) struct Fields {
    pub(crate) selection: Selection,
    reads_events: bool,
}

impl Fields {
    pub(crate) fn of(selection: &Selection) -> Self {
        Self { selection: selection.clone(), reads_events: false }
    }

    pub(crate) fn get(&mut self, name: &str) -> Result<String, FilterError> {
        if let Some(column) = self.in_actions(name) {
            return Ok(column);
        }
        self.reads_events = true;
        let (code, params) = (self.selection.code(), &mut self.selection.params);
        Ok(match name {
            "action_id" | "source_id" => name.into(),
            "code" => format!("if({code} = '', {}, {code})", params.value_at(&["code"])),
            "operation" | "connector" | "error" | "allowed" => params.value_at(&[name]),
            "risk" => params.value_at(&["decision", "input", "risk"]),
            _ => params.value_at(
                &condition::path_of(name).ok_or_else(|| FilterError::UnknownField(one_line(name, 60)))?,
            ),
        })
    }

    fn in_actions(&mut self, name: &str) -> Option<String> {
        let selection = &mut self.selection;
        Some(match name {
            "user" | "user_id" => "for_user".into(),
            "session" | "session_id" => "in_session".into(),
            "agent" | "agent_id" => "agent_id".into(),
            "trace" | "trace_id" => "trace_id".into(),
            "policy" | "reach_policy" => "policy".into(),
            "tool" | "scene" | "role" | "effect" | "kind" | "sender" | "recorded_by" | "covered_by" => {
                name.into()
            }
            "status" => selection.status().into(),
            "approval" => "approval_state".into(),
            "approver" => "answered_by".into(),
            "hour" => local_time(selection, "%F %H:00"),
            "day" => local_time(selection, "%F"),
            "month" => local_time(selection, "%Y-%m"),
            _ => return None,
        })
    }

    /// What follows `FROM` in a query for the fields that were asked for.
    pub(crate) fn rows(&self) -> String {
        if self.reads_events { self.selection.events_as_sent() } else { self.selection.actions() }
    }
}

fn local_time(selection: &mut Selection, format: &str) -> String {
    let Selection { zone, params, frozen_at, .. } = selection;
    match zone.iana_name() {
        Some(name) => format!("formatDateTime(listed_at, '{format}', {})", params.text(name)),
        None => format!(
            "formatDateTime(addSeconds(listed_at, {}), '{format}', 'UTC')",
            zone.to_offset(*frozen_at).seconds()
        ),
    }
}

#[derive(clickhouse::Row, Deserialize)]
struct Group {
    group_values: Vec<String>,
    records: u64,
    replays: u64,
    all_records: u64,
    all_groups: u64,
}

pub(crate) async fn counts(selection: Selection) -> Result<AuditCounts, AuditError> {
    let names = selection.filter.group_by.clone().unwrap_or_default();
    let fields: Vec<String> = names.split(',').map(|name| name.trim().into()).collect();
    if fields.len() > MAX_FIELDS {
        return Err(FilterError::TooManyFields { limit: MAX_FIELDS }.into());
    }
    let as_text = |sql| format!("leftUTF8(toString({sql}), {MAX_VALUE_CHARS})");
    let mut wanted = Fields::of(&selection);
    let columns: Result<Vec<_>, _> = fields.iter().map(|name| wanted.get(name).map(as_text)).collect();
    let columns = columns?.join(", ");
    let sql = format!(
        "SELECT CAST([{columns}], 'Array(String)') AS group_values, count() AS records,
            countIf(replay_of != '') AS replays, sum(records) OVER () AS all_records, count() OVER () AS all_groups
         FROM {} GROUP BY group_values ORDER BY records DESC, group_values LIMIT {}",
        wanted.rows(),
        selection.filter.limit.unwrap_or(DEFAULT_GROUPS).clamp(1, MAX_GROUPS),
    );
    let groups: Vec<Group> = wanted.selection.query(&sql).fetch_all().await?;
    let (total, total_groups) = groups.first().map_or((0, 0), |group| (group.all_records, group.all_groups));
    let groups = groups.into_iter().map(|group| AuditGroup {
        values: group.group_values,
        count: group.records,
        replays: group.replays,
    });
    Ok(AuditCounts { total, fields, total_groups, groups: groups.collect() })
}
