//! Events folded into a chain.
//!
//! Events that have ids and times give the same chain in any order of arrival and however often they are
//! resent. Arrival decides only the order of events with no time, and which of two contents with one id is first.

mod analyser;
mod fold;
mod layers;
mod logs;
mod payloads;
mod step;
mod tree;
mod usage;

use std::collections::BTreeMap;

use foldhash::HashMap;

use reach_schemas::decision::{PolicySetRecord, PolicyTexts};
use reach_schemas::traces::TraceSummary;
use reach_schemas::{Chain, Effect, Event, EventKind, Status, Step, StepKind};

use crate::read::frameworks::unwrap_stored;
use crate::steps::ended;
use crate::{cause, loops};

pub use analyser::{Analyser, ErrorRule};

/// [`Analyser::chain`], with no settings.
pub fn chain(events: Vec<Event>) -> Chain {
    Analyser::default().chain(events)
}

/// [`Analyser::chains`], with no settings.
pub fn chains(events: impl IntoIterator<Item = Event>) -> Vec<Chain> {
    Analyser::default().chains(events)
}

impl Analyser {
    /// Folds the events of one trace, given in order of arrival.
    ///
    /// Admin events are not steps, but those that record a policy set supply the text of the policies.
    pub fn chain(&self, mut events: Vec<Event>) -> Chain {
        let admin: Vec<_> = events.extract_if(.., |event| event.kind == EventKind::Admin).collect();
        let trace_id =
            events.first().or(admin.first()).map(|event| event.trace_id.clone()).unwrap_or_default();
        build(self, trace_id, events, &policy_sets(&admin))
    }

    /// Folds a mixed list of events into one chain a trace, in the order that the traces first appear.
    pub fn chains(&self, events: impl IntoIterator<Item = Event>) -> Vec<Chain> {
        let mut admin = Vec::new();
        let mut traces: Vec<(String, Vec<Event>)> = Vec::new();
        let mut index_by_id: HashMap<String, usize> = HashMap::default();
        for event in events {
            if event.kind == EventKind::Admin {
                admin.push(event);
            } else if let Some(index) = index_by_id.get(&event.trace_id) {
                traces[*index].1.push(event);
            } else {
                index_by_id.insert(event.trace_id.clone(), traces.len());
                traces.push((event.trace_id.clone(), vec![event]));
            }
        }
        let sets = policy_sets(&admin);
        traces.into_iter().map(|(trace_id, events)| build(self, trace_id, events, &sets)).collect()
    }
}

/// The chains of one conversation, oldest first. If any has no time, they stay in the order given.
pub fn session(mut chains: Vec<Chain>, session_id: &str) -> Vec<Chain> {
    chains.retain(|chain| chain.session_id.as_deref() == Some(session_id));
    if chains.iter().all(|chain| chain.started_at.is_some()) {
        chains.sort_by_key(|chain| chain.started_at);
    }
    chains
}

/// A chain's line in the list of traces.
pub fn summary(chain: &Chain) -> TraceSummary {
    let real_steps = || chain.steps.iter().filter(|step| step.kind != StepKind::Missing);
    TraceSummary {
        trace_id: chain.trace_id.clone(),
        status: chain.status,
        looping: !chain.loops.is_empty(),
        agent_id: chain.agent_id.clone(),
        scene: chain.scene.clone(),
        user_id: chain.user_id.clone(),
        session_id: chain.session_id.clone(),
        started_at: chain.started_at,
        duration_ms: chain.duration_ms,
        steps: real_steps().count() as u64,
        denials: real_steps().filter(|step| step.decision.effect == Effect::Deny).count() as u64,
        tokens: chain.tokens,
        cost_usd: chain.cost_usd,
        // Only a collector knows when an event arrived.
        ..TraceSummary::default()
    }
}

fn policy_sets(admin: &[Event]) -> BTreeMap<String, PolicyTexts> {
    // In reverse, so that the first record of a hash is the one that stays.
    admin.iter().rev().filter_map(PolicySetRecord::from_event).map(|set| (set.hash, set.policies)).collect()
}

fn build(
    analyser: &Analyser,
    trace_id: String,
    mut events: Vec<Event>,
    sets: &BTreeMap<String, PolicyTexts>,
) -> Chain {
    events.iter_mut().for_each(unwrap_stored);
    let (mut steps, session_id) = tree::arrange(fold::drafts(events));
    // Before the results are judged, since the live guard saw only what the router recorded.
    let loops = loops::find(&steps);
    analyser.judge_results(&mut steps);
    usage::add_costs(&mut steps, &analyser.prices);
    let usage = usage::total(&steps);
    let cause = cause::find(&steps, &loops);
    let status = match cause {
        Some(_) => Status::Error,
        None if steps.iter().any(|step| step.status == Status::Pending) => Status::Pending,
        None => Status::Success,
    };
    let started_at = steps.iter().filter_map(|step| step.time).min();
    let duration_ms = match started_at.zip(steps.iter().filter_map(ended).max()) {
        Some((start, end)) => Some(end.duration_since(start).as_millis_f64()),
        None => {
            let top_level = steps.iter().filter(|step| step.parent.is_none());
            top_level.filter_map(|step| step.duration_ms).reduce(|sum, ms| (sum + ms).min(f64::MAX))
        }
    };
    let named_agent = steps.iter().filter(|step| step.kind != StepKind::Other);
    Chain {
        trace_id,
        status,
        agent_id: named_agent.chain(&steps).find_map(|step| step.agent_id.clone()),
        user_id: steps.iter().find_map(|step| step.user_id.clone()),
        session_id,
        scene: steps.iter().find_map(|step| step.scene.clone()),
        started_at,
        duration_ms,
        tokens: usage.tokens.total,
        usage: usage.tokens,
        cost_usd: usage.cost_usd(),
        policy_sets: cited_policies(&steps, sets),
        steps,
        loops,
        cause,
        ..Chain::default()
    }
}

fn cited_policies(steps: &[Step], sets: &BTreeMap<String, PolicyTexts>) -> BTreeMap<String, PolicyTexts> {
    let mut cited: BTreeMap<String, PolicyTexts> = BTreeMap::new();
    for decision in steps.iter().map(|step| &step.decision) {
        let Some((hash, set)) = decision.policy_set.as_ref().and_then(|hash| sets.get_key_value(hash)) else {
            continue;
        };
        let texts = cited.entry(hash.clone()).or_default();
        let names = decision.policy.iter().chain(decision.considered.iter().map(|other| &other.policy));
        for (name, text) in names.filter_map(|name| set.get_key_value(name)) {
            if !texts.contains_key(name) {
                texts.insert(name.clone(), text.clone());
            }
        }
    }
    cited
}
