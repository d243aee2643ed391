//! The rows of the tables `traces` and `resends`, made from the rows of one trace.

use std::collections::hash_map::{Entry, HashMap};
use std::collections::{BTreeMap, BTreeSet};

use reach_analysis::passing::{Writes, compare, task_key};
use reach_ledger::Format1Routers;
use reach_query::Listing;
use reach_schemas::{Chain, Event, Json};
use serde::{Deserialize, Serialize};

use super::columns::verdict_name;
use super::passing::PassingRuns;
use super::read::lean_events;
use super::summarise::KnownTrace;
use crate::actions::Owners;
use crate::store::Row;

/// A row of `traces`. Times are microseconds since 1970, but those of receipt are nanoseconds.
#[derive(Debug, Clone, Default, clickhouse::Row, Serialize, Deserialize)]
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
    /// Tells which of two runs that were received together came first.
    first_leaf: u64,
    status: String,
    looping: bool,
    dated_ahead: bool,
    pub(super) started_at: i64,
    ended_at: i64,
    duration_ms: Option<f64>,
    steps: u64,
    denials: u64,
    tokens: u64,
    cost_usd: Option<f64>,
    agent_id: String,
    scene: String,
    user_id: String,
    session_id: String,
    agents: Vec<String>,
    /// Folded, as names are compared.
    scenes: Vec<String>,
    /// The tools that it called, and the policies that decided.
    call_tools: Vec<String>,
    call_policies: Vec<String>,
    request: String,
    cause: String,
    failure: String,
    task: String,
    /// `passed`, `failed` or empty.
    verdict: String,
    agent_version: String,
    environment: String,
    tags: Vec<String>,
    /// A model and an agent, with their turns, tokens and cost.
    spend: Vec<(String, String, u64, u64, Option<f64>)>,
    /// As [`Owners`].
    owner_agents: Vec<String>,
    owner_scenes: Vec<String>,
    owner_users: Vec<String>,
    /// 0 unless it has a task and passed or failed.
    pub(super) task_key: u64,
    /// For a run that passed, its [`Writes`] as JSON, and their fingerprint.
    writes: String,
    writes_hash: u64,
    /// For a run that failed, the [`PassingRuns::hash`] of its task, and what was said of it before the comparison.
    compared_with: u64,
    uncompared_cause: String,
    uncompared_failure: String,
    /// Whether it has a verdict of any kind, even one that only gives a score. It is not stored.
    #[serde(skip)]
    pub(super) has_verdict: bool,
}

impl Summary {
    /// Hides the row of this trace at another time.
    pub(super) fn hiding(&self, listed_at: i64) -> Self {
        let Self { version, first_received, last_received, .. } = *self;
        let trace_id = self.trace_id.clone();
        Self { listed_at, trace_id, version, hidden: true, first_received, last_received, ..Self::default() }
    }

    /// `rows` are those of one trace, in order of arrival, and `fold` makes their chain. A run that is still to be
    /// [`Self::compared`] comes with that.
    pub(super) fn of(
        trace: &KnownTrace,
        mut rows: Vec<Row>,
        routers: &Format1Routers,
        owners: Owners,
        fold: impl FnOnce(Vec<Event>) -> Chain,
    ) -> (Self, Option<Chain>) {
        let (first_received, listed_at) = (trace.first_received, trace.listed_at());
        let (trace_id, version) = (trace.trace_id.clone(), trace.weight);
        let last_received = rows.last().map_or(0, |row| row.received_at);
        let place = Self { listed_at, trace_id, version, first_received, last_received, ..Self::default() };
        let mut dated_ahead = false;
        for row in &mut rows {
            dated_ahead |= row.time != row.listed_at();
            row.time = row.listed_at();
        }
        let of_steps = || rows.iter().filter(|row| !row.is_verdict());
        let received = of_steps().map(|row| row.received_at / 1000).min();
        let Some((received, last_time)) = received.zip(of_steps().map(|row| row.time / 1000).max()) else {
            return (Self { hidden: true, ..place }, None);
        };
        let first_leaf = of_steps().next().map_or(0, |row| row.leaf);
        let chain = fold(lean_events(rows, routers));
        let Listing { summary: line, started_at, ended_at, agents, scenes, tools, policies, .. } =
            Listing::of(&chain);
        let length = (line.duration_ms.unwrap_or_default().max(0.0) * 1000.0) as i64;
        let task_key = line.passed.and_then(|_| task_key(&chain));
        let writes = (line.passed == Some(true) && task_key.is_some()).then(|| Writes::of(&chain));
        let spend = reach_analysis::spend(&chain).into_iter();
        let summary = Self {
            status: line.status.as_str().into(),
            first_leaf,
            looping: line.looping,
            dated_ahead,
            started_at: started_at.unwrap_or(received),
            ended_at: ended_at.unwrap_or(received.saturating_add(length).max(last_time)),
            duration_ms: line.duration_ms,
            steps: line.steps,
            denials: line.denials,
            tokens: line.tokens,
            cost_usd: line.cost_usd,
            agent_id: line.agent_id.unwrap_or_default(),
            scene: line.scene.unwrap_or_default(),
            user_id: line.user_id.unwrap_or_default(),
            session_id: line.session_id.unwrap_or_default(),
            agents,
            scenes,
            call_tools: tools,
            call_policies: policies,
            request: line.request.unwrap_or_default(),
            cause: line.cause.unwrap_or_default(),
            failure: line.failure.unwrap_or_default(),
            task: line.task.unwrap_or_default(),
            verdict: verdict_name(line.passed).into(),
            agent_version: line.version.unwrap_or_default(),
            environment: line.environment.unwrap_or_default(),
            tags: line.tags,
            spend: spend.map(|(model, agent, it)| (model, agent, it.turns, it.tokens, it.cost_usd)).collect(),
            owner_agents: owners.agents,
            owner_scenes: owners.scenes,
            owner_users: owners.users,
            task_key: task_key.unwrap_or_default(),
            writes_hash: writes.as_ref().map_or(0, Writes::fingerprint),
            writes: writes.map(|writes| Json::of(&writes).to_string()).unwrap_or_default(),
            has_verdict: chain.verdict.is_some(),
            ..place
        };
        (summary, (line.passed == Some(false) && task_key.is_some()).then_some(chain))
    }

    /// The summary of a long trace, from that of its earlier pieces and that of the next, which says how it stands.
    /// So long a run is compared with no other.
    pub(super) fn followed_by(self, mut next: Self) -> Self {
        for (first, later) in [
            (self.agent_id, &mut next.agent_id),
            (self.scene, &mut next.scene),
            (self.user_id, &mut next.user_id),
            (self.session_id, &mut next.session_id),
            (self.request, &mut next.request),
            (self.task, &mut next.task),
            (self.agent_version, &mut next.agent_version),
            (self.environment, &mut next.environment),
        ] {
            if !first.is_empty() {
                *later = first;
            }
        }
        let mut spend = BTreeMap::new();
        for (model, agent, turns, tokens, cost) in self.spend.into_iter().chain(next.spend) {
            let sum = spend.entry((model, agent)).or_insert((0, 0_u64, Some(0.0)));
            *sum =
                (sum.0 + turns, sum.1.saturating_add(tokens), sum.2.zip(cost).map(|(sum, cost)| sum + cost));
        }
        let owners = |agents: Vec<String>, scenes: Vec<String>, users: Vec<String>| {
            agents.into_iter().zip(scenes).zip(users)
        };
        let owners = distinct(
            owners(self.owner_agents, self.owner_scenes, self.owner_users),
            owners(next.owner_agents, next.owner_scenes, next.owner_users),
        );
        let ((owner_agents, owner_scenes), owner_users) = owners.into_iter().unzip();
        let (started_at, ended_at) = (self.started_at.min(next.started_at), self.ended_at.max(next.ended_at));
        Self {
            first_leaf: self.first_leaf,
            looping: self.looping || next.looping,
            dated_ahead: self.dated_ahead || next.dated_ahead,
            started_at,
            ended_at,
            duration_ms: self
                .duration_ms
                .or(next.duration_ms)
                .map(|_| ended_at.abs_diff(started_at) as f64 / 1000.0),
            steps: self.steps + next.steps,
            denials: self.denials + next.denials,
            tokens: self.tokens.saturating_add(next.tokens),
            cost_usd: spend
                .values()
                .map(|&(.., cost)| cost)
                .sum::<Option<f64>>()
                .filter(|_| !spend.is_empty()),
            spend: spend.into_iter().map(|((model, agent), it)| (model, agent, it.0, it.1, it.2)).collect(),
            agents: distinct(self.agents, next.agents),
            scenes: distinct(self.scenes, next.scenes),
            call_tools: distinct(self.call_tools, next.call_tools),
            call_policies: distinct(self.call_policies, next.call_policies),
            tags: if self.tags.is_empty() { next.tags } else { self.tags },
            owner_agents,
            owner_scenes,
            owner_users,
            task_key: 0,
            writes: String::new(),
            writes_hash: 0,
            ..next
        }
    }

    /// With the cause that its chain has beside the passing runs of its task.
    pub(super) fn compared(self, mut chain: Chain, passing: &PassingRuns) -> Self {
        compare(&mut chain, passing.of_task(self.task_key));
        let line = reach_analysis::summary(&chain);
        Self {
            cause: line.cause.unwrap_or_default(),
            failure: line.failure.unwrap_or_default(),
            compared_with: passing.hash(self.task_key),
            uncompared_cause: self.cause,
            uncompared_failure: self.failure,
            ..self
        }
    }
}

/// A long trace is found by this many of its tools, and of its other names.
const MAX_NAMES: usize = 10_000;

fn distinct<T: Ord>(first: impl IntoIterator<Item = T>, later: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut all = BTreeSet::from_iter(first);
    later.into_iter().for_each(|item| all.extend((all.len() < MAX_NAMES).then_some(item)));
    all.into_iter().collect()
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
