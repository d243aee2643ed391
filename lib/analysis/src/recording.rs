//! Answers an agent's calls from runs that were recorded, and says whether it then changed what they did.

use foldhash::HashMap;
use reach_schemas::event::ChangeKind;
use reach_schemas::origin::OriginKind;
use reach_schemas::redact::MARKER;
use reach_schemas::{Chain, Json, Status, Step, StepKind};

use crate::changed_fields;
use crate::fingerprint::{Part, fingerprint, hash, mix};
use crate::handling::{changed, set_by_router};
use crate::origins::{is_made_per_call, values};

/// The calls of some runs, each of which answers the same call again.
#[derive(Debug, Default)]
pub struct Recording {
    calls: Vec<Step>,
    by_call: HashMap<u64, Answers>,
    /// The calls whose recorded arguments are not quite what the agent sent.
    inexact: Vec<u64>,
}

/// What one call returned each time that it was made.
#[derive(Debug, Default)]
struct Answers {
    run: usize,
    places: Vec<usize>,
    given: usize,
}

impl Recording {
    /// Of several runs that made a call, the first answers it.
    pub fn new<'a>(runs: impl IntoIterator<Item = &'a Chain>) -> Self {
        let mut recording = Self::default();
        for (run, chain) in runs.into_iter().enumerate() {
            for step in
                chain.steps.iter().filter(|step| step.kind == StepKind::Tool && step.replay_of.is_none())
            {
                let key = call_key(&step.tool, step.args.as_ref());
                let answers = recording.by_call.entry(key).or_insert(Answers { run, ..Answers::default() });
                let is_masked = step.args.as_ref().is_some_and(|args| args.get().contains(MARKER));
                let may_differ = || {
                    let mut values = step.args.iter().flat_map(values);
                    set_by_router(step).next().is_some()
                        || values.any(|(path, text)| is_fresh(step, &path, &text))
                };
                if answers.places.is_empty() && (is_masked || may_differ()) {
                    recording.inexact.push(key);
                }
                answers.places.extend((answers.run == run).then_some(recording.calls.len()));
                recording.calls.push(step.clone());
            }
        }
        recording
    }

    /// Every recorded call.
    pub fn calls(&self) -> &[Step] {
        &self.calls
    }

    /// The recorded call that answers this one. The same call gets its answers in order, and then the last again.
    pub fn answer(&mut self, tool: &str, args: &Json) -> Option<&Step> {
        let exact = Some(call_key(tool, Some(args))).filter(|key| self.by_call.contains_key(key));
        let fits = |key: &u64| {
            let recorded = self.by_call.get(key).and_then(|answers| self.calls.get(*answers.places.first()?));
            recorded.is_some_and(|recorded| recorded.tool == tool && is_as_sent(recorded, args))
        };
        let key = exact.or_else(|| self.inexact.iter().copied().find(fits))?;
        let answers = self.by_call.get_mut(&key)?;
        let place = answers.places.get(answers.given).or(answers.places.last())?;
        answers.given += 1;
        self.calls.get(*place)
    }

    /// The recorded call of this tool whose arguments are most like these.
    pub fn nearest(&self, tool: &str, args: &Json) -> Option<&Step> {
        let of_tool = self.calls.iter().filter(|step| step.tool == tool);
        of_tool.min_by_key(|step| changed_fields(step.args.as_ref(), Some(args)).len())
    }
}

/// Of two lists of writes, those that only the first has and those that only the second has. Order does not count.
pub fn unshared<'a>(first: &[&'a Step], second: &[&'a Step]) -> [Vec<&'a Step>; 2] {
    [(first, second), (second, first)].map(|(own, other)| {
        let key = |step: &Step| call_key(&step.tool, step.args.as_ref());
        let mut counts: HashMap<u64, usize> = HashMap::default();
        other.iter().for_each(|step| *counts.entry(key(step)).or_default() += 1);
        let is_unshared = |step: &&Step| match counts.get_mut(&key(step)).filter(|count| **count > 0) {
            Some(count) => {
                *count -= 1;
                false
            }
            None => true,
        };
        own.iter().copied().filter(is_unshared).collect()
    })
}

/// Whether a call changed something.
pub fn has_written(step: &Step) -> bool {
    step.writes && step.status == Status::Success && step.replay_of.is_none()
}

fn call_key(tool: &str, args: Option<&Json>) -> u64 {
    mix(hash(tool), fingerprint(args.map_or("{}", Json::get), Part::Arguments))
}

/// Whether they differ only where a secret was masked, the router set an argument, or each call has a new value.
fn is_as_sent(recorded: &Step, args: &Json) -> bool {
    changed_fields(recorded.args.as_ref(), Some(args)).iter().all(|change| {
        let was = |kind| changed(recorded, kind).any(|field| field == change.path);
        let stands_for_any = |value: &Json| {
            value.as_str().is_some_and(|text| text.contains(MARKER))
                || is_fresh(recorded, &change.path, &value.to_text())
        };
        match change.right {
            _ if was(ChangeKind::Injected) => true,
            None => was(ChangeKind::Defaulted),
            Some(_) => change.left.as_ref().is_some_and(stands_for_any),
        }
    })
}

fn is_fresh(step: &Step, path: &str, value: &str) -> bool {
    is_made_per_call(step, path, value)
        && step.origins.iter().any(|origin| origin.arg == path && origin.from == OriginKind::Nowhere)
}
