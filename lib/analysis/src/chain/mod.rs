//! Events folded into a chain.
//!
//! Events that have ids and times give the same chain in any order of arrival and however often they are
//! resent. Arrival decides only the order of events with no time, and which of two contents with one id is first.

mod analyser;
mod conversation;
mod fold;
mod labels;
mod layers;
mod logs;
mod long;
mod payloads;
mod step;
mod summary;
mod tree;
mod usage;

use std::collections::BTreeMap;

use foldhash::HashMap;

use reach_schemas::decision::{PolicySetRecord, PolicyTexts};
use reach_schemas::{Cause, Chain, Event, EventKind, Status, Step, StepKind};

use crate::read::frameworks::unwrap_stored;
use crate::steps::ended;
use crate::{cause, loops, origins, passing, risk};
use conversation::{Conversation, Extent};

pub use analyser::{Analyser, ErrorRule};
pub use long::LongRun;
pub use summary::summary;
pub use usage::spend;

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
    /// [`passing::compare`] sets the chain beside other runs.
    pub fn chain(&self, events: Vec<Event>) -> Chain {
        self.chain_to(Extent::Whole, events)
    }

    /// The same for a [`summary`], which is quicker: a run with no verdict gets no conversation, origins or findings.
    pub fn brief(&self, events: Vec<Event>) -> Chain {
        self.chain_to(Extent::UpToTheRequest, events)
    }

    fn chain_to(&self, extent: Extent, mut events: Vec<Event>) -> Chain {
        let admin: Vec<_> = events.extract_if(.., |event| event.kind == EventKind::Admin).collect();
        let trace_id =
            events.first().or(admin.first()).map(|event| event.trace_id.clone()).unwrap_or_default();
        build(self, trace_id, events, &policy_sets(&admin), extent)
    }

    /// Folds a mixed list of events into one chain a trace, in the order that the traces first appear, and compares
    /// each with the passing runs of its task.
    pub fn chains(&self, events: impl IntoIterator<Item = Event>) -> Vec<Chain> {
        let mut admin = Vec::new();
        let mut traces: Vec<Vec<Event>> = Vec::new();
        let mut index_by_id: HashMap<String, usize> = HashMap::default();
        for event in events {
            if event.kind == EventKind::Admin {
                admin.push(event);
            } else if let Some(index) = index_by_id.get(&event.trace_id) {
                traces[*index].push(event);
            } else {
                index_by_id.insert(event.trace_id.clone(), traces.len());
                traces.push(vec![event]);
            }
        }
        let mut chains = Vec::from_iter(traces.into_iter().filter_map(self.folding(&admin)));
        let mut passing = passing::PassingByTask::default();
        passing.extend(&chains);
        chains.iter_mut().for_each(passing.comparing());
        chains
    }

    /// A function that folds the events of one trace, unless they make no step. `admin` gives the policies' text.
    pub fn folding<'a>(&'a self, admin: &[Event]) -> impl Fn(Vec<Event>) -> Option<Chain> + use<'a> {
        let sets = policy_sets(admin);
        move |events| {
            let chain = build(self, events.first()?.trace_id.clone(), events, &sets, Extent::Whole);
            (!chain.steps.is_empty()).then_some(chain)
        }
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

fn policy_sets(admin: &[Event]) -> BTreeMap<String, PolicyTexts> {
    // In reverse, so that the first record of a hash is the one that stays.
    admin.iter().rev().filter_map(PolicySetRecord::from_event).map(|set| (set.hash, set.policies)).collect()
}

fn build(
    analyser: &Analyser,
    trace_id: String,
    mut events: Vec<Event>,
    sets: &BTreeMap<String, PolicyTexts>,
    extent: Extent,
) -> Chain {
    let verdicts: Vec<_> = events.extract_if(.., |event| event.kind == EventKind::Verdict).collect();
    events.iter_mut().for_each(unwrap_stored);
    let (mut steps, session_id) = tree::arrange(fold::drafts(events));
    // Before the results are judged, since the live guard saw only what the router recorded.
    let loops = loops::find(&steps);
    analyser.judge_results(&mut steps);
    usage::add_costs(&mut steps, &analyser.prices);
    let usage = usage::total(&steps);
    risk::mark_writes(&mut steps, &analyser.tools);
    let started_at = steps.iter().filter_map(|step| step.time).min();
    let duration_ms = match started_at.zip(steps.iter().filter_map(ended).max()) {
        Some((start, end)) => Some(end.duration_since(start).as_millis_f64()),
        None => {
            let top_level = steps.iter().filter(|step| step.parent.is_none());
            top_level.filter_map(|step| step.duration_ms).reduce(|sum, ms| (sum + ms).min(f64::MAX))
        }
    };
    let named_agent = steps.iter().filter(|step| step.kind != StepKind::Other);
    let mut chain = Chain {
        trace_id,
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
        ..Chain::default()
    };
    labels::add_to(&mut chain, &verdicts);
    let cause = cause::find(&chain.steps, &chain.loops);
    judge(&mut chain, cause);

    let extent = if chain.verdict.is_some() { Extent::Whole } else { extent };
    let conversation = Conversation::of(&chain.steps, extent);
    chain.request = conversation.request;
    if extent == Extent::Whole {
        chain.conversation = conversation.said;
        origins::add_to(&mut chain, &conversation.earlier_results, &analyser.tools);
    }
    chain
}

/// A verdict decides the status. Without one, a cause does.
fn judge(chain: &mut Chain, cause: Option<Cause>) {
    let passed = chain.passed();
    chain.cause = cause.filter(|_| passed != Some(true));
    chain.status = match passed {
        Some(true) => Status::Success,
        Some(false) => Status::Error,
        None if chain.cause.is_some() => Status::Error,
        None if chain.steps.iter().any(|step| step.status == Status::Pending) => Status::Pending,
        None => Status::Success,
    };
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
