//! `/api/traces`: one page of the list, from the summaries alone.

use std::collections::HashMap;

use clickhouse::Client;
use clickhouse::query::Query;
use reach_policy::fold_name;
use reach_query::{ParamError, TimeRange};
use reach_schemas::Timestamp;
use reach_schemas::keys::Pins;
use reach_schemas::traces::{TraceFilter, TracePage, TraceSummary};
use serde::Deserialize;
use serde_json::Value;

use super::Traces;
use super::freshness::Lag;
use super::{IDS_PER_QUERY, TraceError, wait_for_summaries};
use crate::actions::pins;
use crate::params::page_size;

#[derive(clickhouse::Row, Deserialize)]
struct Line {
    trace_id: String,
    agent_id: String,
    scene: String,
    status: String,
    looping: bool,
    dated_ahead: bool,
    duration_ms: Option<f64>,
    steps: u64,
    denials: u64,
    tokens: u64,
    cost_usd: Option<f64>,
    started_at: i64,
    listed_at: i64,
    first_received: i64,
    last_received: i64,
}

pub(super) async fn list(
    traces: &Traces,
    filter: &TraceFilter,
    pins: &Pins,
) -> Result<TracePage, TraceError> {
    let (conditions, limit) = (Conditions::of(filter, pins)?, page_size(filter.limit));
    let Lag { behind, unanswered } = wait_for_summaries(traces).await;
    let client = traces.store.client_for_few_rows();
    let mut lines = newest(&client, &conditions, limit + 1).await?;
    let has_more = lines.len() > limit;
    lines.truncate(limit);
    let last = lines.last().filter(|_| has_more);
    let next = last.map(|line| format!("{}.{}", line.listed_at, hex::encode(&line.trace_id)));

    let mut names = names(&client, &lines, pins).await?;
    let some = |text: String| Some(text).filter(|text| !text.is_empty());
    let summary = |line: Line| {
        let Names { user_id, session_id, agent_id, scene, .. } =
            names.remove(&line.trace_id).unwrap_or_default();
        // The trace's first agent and scene may be outside a key's pins.
        let (agent_id, scene) = if pins.is_empty() { (line.agent_id, line.scene) } else { (agent_id, scene) };
        TraceSummary {
            trace_id: line.trace_id,
            status: line.status.parse().unwrap_or_default(),
            looping: line.looping,
            dated_ahead: line.dated_ahead,
            agent_id: some(agent_id),
            scene: some(scene),
            user_id: some(user_id),
            session_id: some(session_id),
            started_at: Timestamp::from_microsecond(line.started_at).ok(),
            duration_ms: line.duration_ms,
            steps: line.steps,
            denials: line.denials,
            tokens: line.tokens,
            cost_usd: line.cost_usd,
            ..TraceSummary::default()
        }
    };
    Ok(TracePage { traces: lines.into_iter().map(summary).collect(), next, behind, unanswered })
}

/// SQL conditions on `traces`, each with its values.
struct Conditions(Vec<(String, Vec<Value>)>);

impl Conditions {
    fn of(filter: &TraceFilter, pins: &Pins) -> Result<Self, ParamError> {
        let text = |text: &Option<String>| text.clone().filter(|text| !text.is_empty()).map(Value::from);
        let times = TimeRange::parse(&filter.since, &filter.until)?.bounds();
        let cursor = filter
            .cursor
            .as_deref()
            .filter(|cursor| !cursor.is_empty())
            .map(|cursor| position(cursor).ok_or(ParamError::Cursor))
            .transpose()?;
        let scene = filter.scene.as_deref().map(|scene| fold_name(scene).into());
        let of_whole_trace = [
            ("status = ?", filter.status.map(|status| status.as_str().into())),
            ("looping = ?", filter.looping.map(Value::from)),
            ("ended_at >= ?", Some((*times.start()).into())),
            ("started_at <= ?", Some((*times.end()).into())),
        ];
        // What one event must have: in the summary, if that holds it, and in `actions`.
        let is_scene = format!("{} = ?", pins::folded_scene("scene"));
        let of_one_event = [
            (Some("has(agents, ?)"), "agent_id = ?", text(&filter.agent)),
            (Some("has(scenes, ?)"), &is_scene, text(&scene)),
            (Some("has(call_tools, ?)"), "tool = ?", text(&filter.tool)),
            (Some("has(call_policies, ?)"), "policy = ?", text(&filter.policy)),
            (None, "for_user = ?", text(&filter.user)),
            (None, "in_session = ?", text(&filter.session)),
        ];
        let has_event = |condition: &str| {
            format!(
                "trace_id GLOBAL IN (SELECT trace_id FROM actions WHERE {condition} AND {})",
                pins::within(pins)
            )
        };
        let of_one_event = of_one_event.into_iter().map(|(in_summary, in_actions, value)| {
            // A summary covers events that are outside a key's pins too.
            (
                in_summary.filter(|_| pins.is_empty()).map_or_else(|| has_event(in_actions), String::from),
                value,
            )
        });
        let conditions =
            of_whole_trace.into_iter().map(|(sql, value)| (sql.into(), value)).chain(of_one_event);
        let given = conditions.filter_map(|(sql, value)| Some((sql, vec![value?])));
        let given = given.chain((!pins.is_empty()).then(|| (has_event("1"), Vec::new())));
        let onward = cursor.map(|(time, trace_id)| {
            (
                "(listed_at < ? OR (listed_at = ? AND trace_id < ?))".into(),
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
async fn newest(client: &Client, conditions: &Conditions, count: usize) -> Result<Vec<Line>, TraceError> {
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

/// The first of each that a trace's events name.
#[derive(Default, clickhouse::Row, Deserialize)]
struct Names {
    trace_id: String,
    user_id: String,
    session_id: String,
    agent_id: String,
    scene: String,
}

/// The names in each trace's events within the pins. People are not named in summaries, so that an erasure need not
/// rewrite those.
async fn names(client: &Client, lines: &[Line], pins: &Pins) -> Result<HashMap<String, Names>, TraceError> {
    let first = |column| {
        format!("toString(argMinIf({column}, (time, received_at, leaf), {column} != '')) AS first_{column}")
    };
    let firsts = ["user_id", "session_id", "agent_id", "scene"].map(first).join(", ");
    let sql = format!(
        "WITH ? AS ids SELECT trace_id, first_user_id AS user_id, first_session_id AS session_id,
             first_agent_id AS agent_id, first_scene AS scene
         FROM (SELECT trace_id, {firsts} FROM events WHERE trace_id IN ids AND {}
               AND received_at BETWEEN fromUnixTimestamp64Nano(toInt64(?)) AND fromUnixTimestamp64Nano(toInt64(?))
               GROUP BY trace_id)",
        pins::events_within(pins, "trace_id IN ids")
    );
    let mut names = HashMap::new();
    for lines in lines.chunks(IDS_PER_QUERY) {
        let query = client.query(&sql).bind(lines.iter().map(|line| &line.trace_id).collect::<Vec<_>>());
        let query = query.bind(lines.iter().map(|line| line.first_received).min());
        let query = query.bind(lines.iter().map(|line| line.last_received).max());
        names.extend(
            query.fetch_all::<Names>().await?.into_iter().map(|found| (found.trace_id.clone(), found)),
        );
    }
    Ok(names)
}
