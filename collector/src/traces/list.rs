//! `/api/traces`: one page of the list, from the summaries alone.

use std::collections::HashMap;

use clickhouse::Client;
use reach_query::{Order, Position};
use reach_schemas::Timestamp;
use reach_schemas::keys::Pins;
use reach_schemas::traces::{SortBy, TraceFilter, TracePage, TraceSummary};
use serde::Deserialize;

use super::columns::{Columns, onward_and_order, verdict_name};
use super::freshness::Lag;
use super::{IDS_PER_QUERY, TraceError, Traces, wait_for_summaries};
use crate::actions::pins;
use crate::params::page_size;
use crate::store::string_literal;

/// A row of `traces`, as one key may see it.
#[derive(clickhouse::Row, Deserialize)]
pub(super) struct Line {
    sort_number: i64,
    sort_text: String,
    agent_id: String,
    request: String,
    cause: String,
    failure: String,
    task: String,
    verdict: String,
    agent_version: String,
    environment: String,
    tags: Vec<String>,
    pub(super) trace_id: String,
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
    pub(super) weight: u64,
    pub(super) first_received: i64,
    last_received: i64,
    user_id: String,
    session_id: String,
}

impl Line {
    /// The SQL for its fields, in order.
    fn fields(columns: Columns<'_>, sort: SortBy) -> String {
        let [request, task, verdict, version, environment] =
            ["request", "task", "verdict", "agent_version", "environment"].map(|name| columns.text(name));
        let (agent, cause, failure, tags) =
            (columns.agent(), columns.cause(), columns.failure(), columns.tags());
        format!(
            "{}, {agent}, {request}, {cause}, {failure}, {task}, {verdict}, {version}, {environment}, {tags}, trace_id,
             scene, status, looping, dated_ahead, duration_ms, steps, denials, tokens, cost_usd, started_at, listed_at,
             version, first_received, last_received, user_id, session_id",
            columns.position(sort)
        )
    }

    /// Keeps the first `length` lines, and returns the cursor of the next page if there were more.
    pub(super) fn end_page(lines: &mut Vec<Self>, length: usize) -> Option<String> {
        let has_more = lines.len() > length;
        lines.truncate(length);
        let last = lines.last().filter(|_| has_more)?;
        let (text, trace_id) = (last.sort_text.clone(), last.trace_id.clone());
        Some(Position { number: last.sort_number, text, listed_at: last.listed_at, trace_id }.to_string())
    }
}

pub(super) async fn list(
    traces: &Traces,
    filter: &TraceFilter,
    pins: &Pins,
) -> Result<TracePage, TraceError> {
    let limit = page_size(filter.limit);
    let (mut lines, Lag { behind, unanswered }) = lines(traces, filter, pins, limit + 1).await?;
    let next = Line::end_page(&mut lines, limit);

    // The trace's first user, session and scene may be outside a key's pins.
    let mut names =
        names(&traces.store.client_for_few_rows(), if pins.is_empty() { &[] } else { &lines }, pins).await?;
    let some = |text: String| Some(text).filter(|text| !text.is_empty());
    let summary = |line: Line| {
        let Names { user_id, session_id, scene, .. } = match pins.is_empty() {
            true => Names {
                user_id: line.user_id,
                session_id: line.session_id,
                scene: line.scene,
                ..Names::default()
            },
            false => names.remove(&line.trace_id).unwrap_or_default(),
        };
        TraceSummary {
            trace_id: line.trace_id,
            status: line.status.parse().unwrap_or_default(),
            passed: some(line.verdict).map(|verdict| verdict == verdict_name(Some(true))),
            request: some(line.request),
            cause: some(line.cause),
            failure: some(line.failure),
            task: some(line.task),
            version: some(line.agent_version),
            environment: some(line.environment),
            tags: line.tags,
            looping: line.looping,
            dated_ahead: line.dated_ahead,
            agent_id: some(line.agent_id),
            scene: some(scene),
            user_id: some(user_id),
            session_id: some(session_id),
            started_at: Timestamp::from_microsecond(line.started_at).ok(),
            duration_ms: line.duration_ms,
            steps: line.steps,
            denials: line.denials,
            tokens: line.tokens,
            cost_usd: line.cost_usd,
        }
    };
    Ok(TracePage { traces: lines.into_iter().map(summary).collect(), next, behind, unanswered })
}

/// The first `count` traces that a filter keeps, in its order.
pub(super) async fn lines(
    traces: &Traces,
    filter: &TraceFilter,
    pins: &Pins,
    count: usize,
) -> Result<(Vec<Line>, Lag), TraceError> {
    let (columns, order) = (Columns(pins), Order::of(filter)?);
    let (onward, order_by) = onward_and_order(&order);
    let is_wanted = format!("{} AND {onward}", columns.matching(filter)?);
    let lag = wait_for_summaries(traces).await;

    // `FINAL` reads every column that is named, for all of its range. So a narrow query first finds the page's times.
    let fields = Line::fields(columns, order.column);
    let page = |client: &Client, times: String| {
        let sql = format!(
            "SELECT {fields} FROM traces FINAL WHERE listed_at {times} AND {is_wanted} ORDER BY {order_by} LIMIT {count}"
        );
        client.query(&sql).fetch_all::<Line>()
    };
    // In order of time, that query can ignore versions and stop early, unless most of what it finds was replaced.
    let (client, direction) = (traces.client(), if order.is_reversed { "ASC" } else { "DESC" });
    for depth in [4 * count, 64 * count].into_iter().filter(|_| order.column == SortBy::Time) {
        let client = client.clone().with_setting("max_threads", "1");
        let sql = format!(
            "SELECT listed_at FROM traces WHERE {is_wanted} ORDER BY listed_at {direction} LIMIT {depth}"
        );
        let times: Vec<i64> = client.query(&sql).fetch_all().await?;
        let lines =
            if times.is_empty() { Vec::new() } else { page(&client, format!("IN {times:?}")).await? };
        if times.len() < depth || lines.len() == count {
            return Ok((lines, lag));
        }
    }
    let times = format!(
        "GLOBAL IN (SELECT listed_at FROM (
             SELECT listed_at, {} FROM traces FINAL WHERE {is_wanted} ORDER BY {order_by} LIMIT {count}))",
        columns.position(order.column)
    );
    Ok((page(&client, times).await?, lag))
}

/// The first of each that a trace's events name.
#[derive(Default, clickhouse::Row, Deserialize)]
struct Names {
    trace_id: String,
    user_id: String,
    session_id: String,
    scene: String,
}

/// The names in each trace's events within the pins.
async fn names(client: &Client, lines: &[Line], pins: &Pins) -> Result<HashMap<String, Names>, TraceError> {
    let first = |column| {
        format!("toString(argMinIf({column}, (time, received_at, leaf), {column} != '')) AS first_{column}")
    };
    let firsts = ["user_id", "session_id", "scene"].map(first).join(", ");
    let sql = format!(
        "WITH ? AS ids SELECT trace_id, first_user_id AS user_id, first_session_id AS session_id,
             first_scene AS scene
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

/// Fails if the trace is listed, and not for a key with these pins.
pub(crate) async fn refuse_if_outside(
    traces: &Traces,
    trace_id: &str,
    pins: &Pins,
) -> Result<(), TraceError> {
    if pins.is_empty() {
        return Ok(());
    }
    wait_for_summaries(traces).await;
    let sql = format!(
        "SELECT count() FROM traces FINAL WHERE trace_id = {} AND NOT hidden AND NOT ({})",
        string_literal(trace_id),
        Columns(pins).matching(&TraceFilter::default())?
    );
    match traces.client().query(&sql).fetch_one::<u64>().await? {
        0 => Ok(()),
        _ => Err(TraceError::UnknownTrace(trace_id.into())),
    }
}
