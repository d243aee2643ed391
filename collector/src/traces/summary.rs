//! The rows of the tables `traces` and `resends`, made from the rows of one trace.

use std::collections::hash_map::{Entry, HashMap};

use reach_analysis::Analyser;
use reach_ledger::Format1Routers;
use reach_policy::fold_name;
use reach_schemas::{Step, StepKind, Timestamp};
use serde::{Deserialize, Serialize};

use super::read::event_of;
use super::summarise::KnownTrace;
use crate::store::Row;

/// A row of `traces`. Times are microseconds since 1970, but those of receipt are nanoseconds.
#[derive(Debug, Default, clickhouse::Row, Serialize, Deserialize)]
pub(super) struct Summary {
    /// The time of the first event to arrive. Late events never change it, so pages are stable.
    pub(super) listed_at: i64,
    trace_id: String,
    /// Of the rows with the same two fields above, the highest counts.
    version: u64,
    /// Whether the trace is listed at another time, or has no rows any more.
    hidden: bool,
    first_received: i64,
    last_received: i64,
    status: String,
    looping: bool,
    dated_ahead: bool,
    started_at: i64,
    ended_at: i64,
    duration_ms: Option<f64>,
    steps: u64,
    denials: u64,
    tokens: u64,
    cost_usd: Option<f64>,
    agent_id: String,
    scene: String,
    agents: Vec<String>,
    /// Folded, as names are compared.
    scenes: Vec<String>,
    /// The tools that it called, and the policies that decided.
    call_tools: Vec<String>,
    call_policies: Vec<String>,
}

impl Summary {
    /// Hides the row of this trace at another time.
    pub(super) fn hiding(&self, listed_at: i64) -> Self {
        let Self { version, first_received, last_received, .. } = *self;
        let trace_id = self.trace_id.clone();
        Self { listed_at, trace_id, version, hidden: true, first_received, last_received, ..Self::default() }
    }

    /// `rows` are all those of one trace, in order of arrival.
    pub(super) fn of(
        trace: &KnownTrace,
        mut rows: Vec<Row>,
        routers: &Format1Routers,
        analyser: &Analyser,
    ) -> Self {
        let (first_received, listed_at) = trace.first();
        let (trace_id, version) = (trace.trace_id.clone(), trace.weight);
        let Some(last_received) = rows.last().map(|row| row.received_at) else {
            return Self { listed_at, trace_id, version, hidden: true, first_received, ..Self::default() };
        };
        let mut dated_ahead = false;
        for row in &mut rows {
            dated_ahead |= row.time != row.listed_at();
            row.time = row.listed_at();
        }
        let last_time = rows.iter().map(|row| row.time / 1000).max().unwrap_or(listed_at);
        let chain = analyser.chain(rows.into_iter().map(|row| event_of(row, routers)).collect());
        let line = reach_analysis::summary(&chain);
        let started_at = line.started_at.map_or(first_received / 1000, Timestamp::as_microsecond);
        let length = (line.duration_ms.unwrap_or_default().max(0.0) * 1000.0) as i64;
        let distinct = |name: fn(&Step) -> Option<String>| {
            let mut names: Vec<String> = chain.steps.iter().filter_map(name).collect();
            names.sort_unstable();
            names.dedup();
            names
        };
        Self {
            listed_at,
            version,
            hidden: false,
            first_received,
            last_received,
            status: line.status.as_str().into(),
            looping: line.looping,
            dated_ahead,
            started_at,
            ended_at: started_at.saturating_add(length).max(if line.started_at.is_some() {
                0
            } else {
                last_time
            }),
            duration_ms: line.duration_ms,
            steps: line.steps,
            denials: line.denials,
            tokens: line.tokens,
            cost_usd: line.cost_usd,
            agent_id: line.agent_id.unwrap_or_default(),
            scene: line.scene.unwrap_or_default(),
            agents: distinct(|step| step.agent_id.clone()),
            scenes: distinct(|step| Some(fold_name(step.scene.as_ref()?).into())),
            call_tools: distinct(|step| (step.kind == StepKind::Tool).then(|| step.tool.clone())),
            call_policies: distinct(|step| {
                step.decision.policy.clone().filter(|_| step.kind == StepKind::Tool)
            }),
            trace_id,
        }
    }
}

/// A row of `resends`: a row of `events` that repeats an earlier one, and that search does not count.
#[derive(Debug, clickhouse::Row, Serialize)]
pub(super) struct Resend {
    log: String,
    leaf: u64,
    trace_id: String,
    /// When the earlier one was received. Once that expires, this one counts.
    first_received: i64,
}

impl Resend {
    /// `rows` are all those of one trace, in order of arrival.
    pub(super) fn among(rows: &[Row]) -> impl Iterator<Item = Self> {
        let mut first_seen = HashMap::with_hasher(foldhash::fast::RandomState::default());
        rows.iter().filter(|row| !row.event_id.is_empty()).filter_map(move |row| {
            let first_received = match first_seen.entry((&row.sender, &row.event_id, row.fingerprint)) {
                Entry::Occupied(first) => *first.get(),
                Entry::Vacant(unseen) => {
                    unseen.insert(row.received_at);
                    return None;
                }
            };
            Some(Self {
                log: row.log.clone(),
                leaf: row.leaf,
                trace_id: row.trace_id.clone(),
                first_received,
            })
        })
    }
}
