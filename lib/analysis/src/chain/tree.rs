//! Puts steps in order: each under its parent, siblings by time. No recursion, so any depth is safe.

use foldhash::HashMap;

use reach_schemas::{Effect, Status, Step, StepKind, Timestamp};

use super::step::Draft;
use super::{layers, logs, payloads};
use crate::fingerprint::{Part, fingerprint};
use crate::read::frameworks::INTERRUPT;
use crate::read::{PARALLEL, SERVICE_NAME};
use crate::steps::ended;

/// The steps with each parent before its children, and the session that they belong to.
pub(super) fn arrange(mut drafts: Vec<Draft>) -> (Vec<Step>, Option<String>) {
    logs::join(&mut drafts);
    layers::merge(&mut drafts);
    let ranking = rank(&mut drafts);
    let (ranking, mut parents) = link(&mut drafts, ranking);
    break_cycles(&ranking, &mut parents);

    let mut children: Vec<Vec<usize>> = vec![Vec::new(); drafts.len()];
    let mut waiting: Vec<(usize, Option<usize>)> = Vec::new();
    for &draft in ranking.iter().rev() {
        match parents[draft] {
            Some(parent) => children[parent].push(draft),
            None => waiting.push((draft, None)),
        }
    }
    let (mut index, mut session_id) = (0, None);
    while let Some((number, parent)) = waiting.pop() {
        waiting.extend(children[number].iter().map(|child| (*child, Some(index))));
        let draft = &mut drafts[number];
        session_id = session_id.or(draft.session_id.take());
        (draft.step.index, draft.step.parent) = (index, parent);
        index += 1;
    }
    // Steps are large and mostly in order already, so they are sorted and collected where they lie.
    if !drafts.is_sorted_by_key(|draft| draft.step.index) {
        drafts.sort_by_cached_key(|draft| draft.step.index);
    }
    let mut steps: Vec<Step> = drafts.into_iter().map(|draft| draft.step).collect();
    inherit(&mut steps);
    payloads::complete(&mut steps);
    settle_interrupts(&mut steps);
    mark_parallel(&mut steps);
    (steps, session_id)
}

/// The drafts' positions, earliest first.
fn rank(drafts: &mut [Draft]) -> Vec<usize> {
    let mut ranking: Vec<usize> = (0..drafts.len()).collect();
    // A step that ends before an earlier-numbered one of its process began shows a clock that was set back.
    ranking.sort_by_key(|&draft| &drafts[draft].sequence);
    let mut latest: Option<Timestamp> = None;
    for pair in ranking.windows(2) {
        let source = |draft: usize| drafts[draft].sequence.as_ref().and_then(|(source, _)| source.as_ref());
        let is_same_process = source(pair[0]).is_some() && source(pair[0]) == source(pair[1]);
        latest = latest.max(drafts[pair[0]].sort_time).filter(|_| is_same_process);
        let draft = &mut drafts[pair[1]];
        if latest.is_some() && ended(&draft.step) < latest {
            draft.sort_time = latest;
        }
    }
    ranking.sort_unstable_by_key(|&arrival| {
        let Draft { step, sort_time, sequence, .. } = &drafts[arrival];
        // By length first, so that `e9` comes before `e10`.
        let id = step.time.and(step.id.as_deref()).map(|id| (id.len(), id));
        (*sort_time, step.time.is_none(), sequence, id, arrival)
    });
    ranking
}

/// Finds each draft's parent, adding a stand-in, ranked with its first child, for one that never arrived.
fn link(drafts: &mut Vec<Draft>, ranking: Vec<usize>) -> (Vec<usize>, Vec<Option<usize>>) {
    let mut parents = vec![None; drafts.len()];
    if drafts.iter().all(|draft| draft.parent_ids.is_empty()) {
        return (ranking, parents);
    }
    let mut named: HashMap<&str, usize> = HashMap::default();
    for &draft in &ranking {
        for id in drafts[draft].step.id.iter().chain(&drafts[draft].aliases) {
            named.entry(id).or_insert(draft);
        }
    }
    let mut stand_ins = Vec::new();
    let mut full_ranking = Vec::with_capacity(ranking.len());
    for draft in ranking {
        let ids =
            || drafts[draft].parent_ids.iter().rev().filter(|id| named.get(id.as_str()) != Some(&draft));
        parents[draft] = ids().find_map(|id| named.get(id.as_str()).copied());
        if parents[draft].is_none()
            && let Some(id) = ids().next()
        {
            let stand_in = drafts.len() + stand_ins.len();
            let step = Step {
                kind: StepKind::Missing,
                tool: "(not received)".into(),
                id: Some(id.clone()),
                ..Step::default()
            };
            stand_ins.push(Draft { step, ..Draft::default() });
            named.insert(id, stand_in);
            full_ranking.push(stand_in);
            parents[draft] = Some(stand_in);
        }
        full_ranking.push(draft);
    }
    drafts.append(&mut stand_ins);
    parents.resize(drafts.len(), None);
    (full_ranking, parents)
}

/// Steps that name one another as parents would never be reached; one of each ring moves to the top.
fn break_cycles(ranking: &[usize], parents: &mut [Option<usize>]) {
    let mut visited_by = vec![None; parents.len()];
    for &start in ranking {
        let mut at = Some(start);
        while let Some(draft) = at {
            match visited_by[draft] {
                None => (visited_by[draft], at) = (Some(start), parents[draft]),
                Some(walk) if walk == start => (parents[draft], at) = (None, None),
                Some(_) => at = None,
            }
        }
    }
}

/// Gives each step the agent and user above it, and each call the model's turn that led to it.
fn inherit(steps: &mut [Step]) {
    let trace_user = steps.iter().find_map(|step| step.user_id.clone());
    let mut scopes: Vec<Option<usize>> = Vec::with_capacity(steps.len());
    let mut latest_turns: HashMap<Option<usize>, usize> = HashMap::default();
    for index in 0..steps.len() {
        let (earlier, [step, ..]) = steps.split_at_mut(index) else { break };
        let parent = step.parent.map(|parent| &earlier[parent]);
        let scope = parent.and_then(|parent| match parent.kind {
            StepKind::Agent | StepKind::Tool => Some(parent.index),
            _ => scopes[parent.index],
        });
        scopes.push(scope);
        // What policy saw, a missing user included, must stay as it was.
        if step.decision.effect == Effect::Unchecked && step.kind != StepKind::Missing {
            let service = step.extra.get(SERVICE_NAME).and_then(|name| name.as_str());
            let has_no_agent = step.agent_id.is_none() || step.agent_id.as_deref() == service.as_deref();
            if has_no_agent && let Some(agent) = scope.and_then(|scope| earlier[scope].agent_id.as_ref()) {
                step.agent_id = Some(agent.clone());
            }
            if step.user_id.is_none() {
                step.user_id =
                    parent.and_then(|parent| parent.user_id.as_ref()).or(trace_user.as_ref()).cloned();
            }
        }
        match step.kind {
            StepKind::Model => drop(latest_turns.insert(scope, index)),
            StepKind::Tool => {
                let is_own = |turn: &usize| {
                    let agents = earlier[*turn].agent_id.as_ref().zip(step.agent_id.as_ref());
                    agents.is_none_or(|(speaker, caller)| speaker == caller)
                };
                step.turn = latest_turns.get(&scope).copied().filter(is_own);
            }
            _ => {}
        }
    }
}

/// A step that was interrupted runs again once a person has answered. If this trace has that run, nothing waits.
fn settle_interrupts(steps: &mut [Step]) {
    let waits = |step: &Step| {
        step.status == Status::Pending
            && step.decision.effect == Effect::Unchecked
            && step.extra.contains_key(INTERRUPT)
    };
    if !steps.iter().any(waits) {
        return;
    }
    // A graph's node may run again with another state, but a call has the same arguments.
    let key = |step: &Step| {
        (
            step.tool.clone(),
            step.args
                .as_ref()
                .filter(|_| step.kind == StepKind::Tool)
                .map(|args| fingerprint(args.get(), Part::Arguments)),
        )
    };
    let mut latest_starts: HashMap<_, Option<Timestamp>> = HashMap::default();
    for step in &*steps {
        let latest = latest_starts.entry(key(step)).or_default();
        *latest = step.time.max(*latest);
    }
    for step in steps.iter_mut().filter(|step| waits(step)) {
        let again = latest_starts.get(&key(step)).copied().flatten();
        if again > step.time && again >= ended(step) {
            // The call itself is the later step.
            step.kind = if step.kind == StepKind::Tool { StepKind::Other } else { step.kind };
            step.status = Status::Success;
        }
    }
}

fn mark_parallel(steps: &mut [Step]) {
    // For each parent, the child that has run on longest so far.
    let mut longest: HashMap<Option<usize>, (Timestamp, usize)> = HashMap::default();
    for index in 0..steps.len() {
        let step = &mut steps[index];
        step.parallel |= step.extra.get(PARALLEL).is_some_and(|flag| flag.get() == "true");
        let Some((start, end)) = step.time.zip(ended(step)) else { continue };
        let (rival_end, rival) = longest.entry(step.parent).or_insert((end, index));
        if *rival != index && start < *rival_end && steps[*rival].time < Some(end) {
            (steps[index].parallel, steps[*rival].parallel) = (true, true);
        }
        if end > *rival_end {
            (*rival_end, *rival) = (end, index);
        }
    }
}
