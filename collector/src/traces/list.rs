//! `/api/traces`: one page of the list, from the summaries alone.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use clickhouse::Client;
use clickhouse::query::Query;
use reach_keys::ApiQuery;
use reach_policy::fold_name;
use reach_schemas::Timestamp;
use reach_schemas::traces::{TraceFilter, TracePage, TraceSummary};
use serde::Deserialize;
use serde_json::Value;

use super::{IDS_PER_QUERY, bad_cursor, microseconds, page_size, settle};
use crate::Collector;
use crate::store::StoreError;
use reach_keys::ApiError;

#[derive(clickhouse::Row, Deserialize)]
struct Line {
    trace_id: String,
    agent_id: String,
    scene: String,
    status: String,
    looping: bool,
    duration_ms: Option<f64>,
    steps: u64,
    denials: u64,
    tokens: u64,
    started_at: i64,
    listed_at: i64,
    first_received: i64,
    last_received: i64,
}

pub(super) async fn list(
    State(collector): State<Arc<Collector>>,
    ApiQuery(filter): ApiQuery<TraceFilter>,
) -> Result<Json<TracePage>, ApiError> {
    let (conditions, limit) = (Conditions::of(&filter)?, page_size(filter.limit));
    settle(&collector).await;
    let client = collector.store.client_for_few_rows();
    let mut lines = newest(&client, &conditions, limit + 1).await?;
    let has_more = lines.len() > limit;
    lines.truncate(limit);
    let last = lines.last().filter(|_| has_more);
    let next = last.map(|line| format!("{}.{}", line.listed_at, hex::encode(&line.trace_id)));

    let mut identities = identities(&client, &lines).await?;
    let some = |text: String| Some(text).filter(|text| !text.is_empty());
    let summary = |line: Line| {
        let (user_id, session_id) = identities.remove(&line.trace_id).unwrap_or_default();
        TraceSummary {
            trace_id: line.trace_id,
            status: line.status.parse().unwrap_or_default(),
            looping: line.looping,
            agent_id: some(line.agent_id),
            scene: some(line.scene),
            user_id: some(user_id),
            session_id: some(session_id),
            started_at: Timestamp::from_microsecond(line.started_at).ok(),
            duration_ms: line.duration_ms,
            steps: line.steps,
            denials: line.denials,
            tokens: line.tokens,
        }
    };
    Ok(Json(TracePage { traces: lines.into_iter().map(summary).collect(), next }))
}

/// SQL conditions on `traces`, each with its values.
struct Conditions(Vec<(&'static str, Vec<Value>)>);

impl Conditions {
    fn of(filter: &TraceFilter) -> Result<Self, ApiError> {
        let text = |text: &Option<String>| text.clone().filter(|text| !text.is_empty()).map(Value::from);
        let times = microseconds(filter.since.as_deref(), filter.until.as_deref())?;
        let cursor = filter
            .cursor
            .as_deref()
            .filter(|cursor| !cursor.is_empty())
            .map(|cursor| position(cursor).ok_or_else(bad_cursor))
            .transpose()?;
        let scene = filter.scene.as_deref().map(|scene| fold_name(scene).into());
        let conditions = [
            ("status = ?", filter.status.map(|status| status.as_str().into())),
            ("looping = ?", filter.looping.map(Value::from)),
            ("has(agents, ?)", text(&filter.agent)),
            ("has(scenes, ?)", text(&scene)),
            ("has(call_tools, ?)", text(&filter.tool)),
            ("has(call_policies, ?)", text(&filter.policy)),
            ("trace_id GLOBAL IN (SELECT trace_id FROM events WHERE user_id = ?)", text(&filter.user)),
            ("trace_id GLOBAL IN (SELECT trace_id FROM events WHERE session_id = ?)", text(&filter.session)),
            ("ended_at >= ?", Some((*times.start()).into())),
            ("started_at <= ?", Some((*times.end()).into())),
        ];
        let given = conditions.into_iter().filter_map(|(sql, value)| Some((sql, vec![value?])));
        let onward = cursor.map(|(time, trace_id)| {
            (
                "(listed_at < ? OR (listed_at = ? AND trace_id < ?))",
                vec![time.into(), time.into(), trace_id.into()],
            )
        });
        Ok(Self(given.chain(onward).collect()))
    }

    fn query(&self, client: &Client, before: &str, after: &str) -> Query {
        let conditions: String = self.0.iter().map(|(sql, _)| format!(" AND {sql}")).collect();
        let query = client.query(&format!("{before} WHERE NOT hidden{conditions} {after}"));
        self.0.iter().flat_map(|(_, values)| values).fold(query, Query::bind)
    }
}

fn position(cursor: &str) -> Option<(i64, String)> {
    let (time, trace_id) = cursor.split_once('.')?;
    Some((time.parse().ok()?, String::from_utf8(hex::decode(trace_id).ok()?).ok()?))
}

/// `FINAL` reads all of its range, so a quick look that ignores versions first finds how far back to go.
async fn newest(client: &Client, conditions: &Conditions, count: usize) -> Result<Vec<Line>, StoreError> {
    let mut depth = 4 * count as u64;
    loop {
        let before = "SELECT min(listed_at), count() FROM (SELECT listed_at FROM traces";
        let look = conditions.query(client, before, "ORDER BY listed_at DESC LIMIT ?)").bind(depth);
        let (floor, seen) = look.fetch_all::<(i64, u64)>().await?.pop().unwrap_or_default();
        if seen == 0 {
            return Ok(Vec::new());
        }
        let order = "AND listed_at >= ? ORDER BY listed_at DESC, trace_id DESC LIMIT ?";
        let page = conditions.query(client, "SELECT ?fields FROM traces FINAL", order);
        let lines = page.bind(floor).bind(count).fetch_all().await?;
        if seen < depth || lines.len() == count {
            return Ok(lines);
        }
        depth *= 8;
    }
}

/// The user and the session of each trace. They are read from the rows, the one place that erasure must reach.
async fn identities(
    client: &Client,
    lines: &[Line],
) -> Result<HashMap<String, (String, String)>, StoreError> {
    let mut identities = HashMap::new();
    for lines in lines.chunks(IDS_PER_QUERY) {
        let sql = "SELECT trace_id, argMinIf(user_id, (time, received_at, leaf), user_id != ''),
                          argMinIf(session_id, (time, received_at, leaf), session_id != ''), 0
                   FROM events WHERE trace_id IN ?
                   AND received_at BETWEEN fromUnixTimestamp64Nano(toInt64(?)) AND fromUnixTimestamp64Nano(toInt64(?))
                   GROUP BY trace_id";
        let query = client.query(sql).bind(lines.iter().map(|line| &line.trace_id).collect::<Vec<_>>());
        let query = query.bind(lines.iter().map(|line| line.first_received).min());
        let query = query.bind(lines.iter().map(|line| line.last_received).max());
        let found = query.fetch_all::<(String, String, String, u8)>().await?;
        identities.extend(found.into_iter().map(|(trace_id, user, session, _)| (trace_id, (user, session))));
    }
    Ok(identities)
}
