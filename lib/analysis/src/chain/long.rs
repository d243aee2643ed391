//! Folds a run that is too long to hold, a piece at a time, for its line in a list.
//!
//! What later events can still change goes on to the next piece: the latest steps, the calls that wait, and the
//! faults that nothing has made good yet. Each is bounded, so memory does not grow with the run.

use foldhash::{HashMap, HashSet};
use reach_schemas::verdict::Verdict;
use reach_schemas::{Cause, Chain, Event, EventKind, Json, Status, Step, StepKind};

use super::{Analyser, usage};
use crate::cause;

/// Of each of the three kinds, so many steps go on, or as many as have so many bytes.
const MAX_CARRIED: usize = 1000;
const MAX_CARRIED_BYTES: usize = 4 << 20;

/// What the pieces so far leave to the next.
#[derive(Debug, Clone, Default)]
pub struct LongRun {
    carried: Vec<Event>,
    /// Oldest first.
    faults: Vec<Step>,
    /// The first loop that ended without paying off, if it came before every fault of its piece.
    stuck: Option<Cause>,
    verdict: Option<Verdict>,
    has_turns_with_tokens: bool,
}

impl LongRun {
    /// Takes the next events, in order of arrival. Each step is in the result of one piece only, with its tokens: in
    /// any other it is `missing`. The result's verdict, cause and status are those of the whole run so far.
    pub fn add(&mut self, analyser: &Analyser, events: Vec<Event>, is_last: bool) -> Chain {
        let mut all = std::mem::take(&mut self.carried);
        all.extend(events);
        let going_on: HashSet<String> = if is_last { Default::default() } else { unsettled(&all) };
        let goes_on = |id: Option<&String>| id.is_some_and(|id| going_on.contains(id));
        self.carried = all.iter().filter(|event| goes_on(step_id(event))).cloned().collect();
        let mut chain = analyser.brief(all);

        self.note_loop(&chain, |step| goes_on(step.id.as_ref()));
        self.note_faults(&chain.steps, |step| goes_on(step.id.as_ref()));
        self.judge(&mut chain);
        for step in &mut chain.steps {
            // An enclosing span reports the tokens of turns that earlier pieces have counted.
            let repeats_tokens =
                self.has_turns_with_tokens && matches!(step.kind, StepKind::Agent | StepKind::Other);
            if goes_on(step.id.as_ref()) {
                *step = Step {
                    index: step.index,
                    parent: step.parent,
                    kind: StepKind::Missing,
                    ..Step::default()
                };
            } else if repeats_tokens {
                (step.tokens, step.cost_usd) = (None, None);
            }
        }
        self.has_turns_with_tokens |=
            chain.steps.iter().any(|step| step.kind == StepKind::Model && step.tokens.is_some());
        let spent = usage::total(&chain.steps);
        Chain { tokens: spent.tokens.total, usage: spent.tokens, cost_usd: spent.cost_usd(), ..chain }
    }

    fn note_loop(&mut self, chain: &Chain, goes_on: impl Fn(&Step) -> bool) {
        let Some(cause) = chain.cause.as_ref().filter(|_| self.stuck.is_none()) else { return };
        let step = |index: Option<&usize>| chain.steps.get(*index?);
        let has_ended = chain.loops.iter().any(|found| {
            found.steps.first() == Some(&cause.step)
                && step(found.steps.last()).is_some_and(|last| !goes_on(last))
        });
        let is_no_failure = step(Some(&cause.step)).is_some_and(|first| first.status != Status::Error);
        self.stuck = (has_ended && is_no_failure).then(|| uncounted(cause));
    }

    fn note_faults(&mut self, steps: &[Step], goes_on: impl Fn(&Step) -> bool) {
        if self.faults.is_empty() && steps.iter().all(|step| step.status != Status::Error) {
            return;
        }
        let earlier = std::mem::take(&mut self.faults);
        let offset = earlier.len();
        let moved = |step: &Step| Step {
            index: step.index + offset,
            parent: step.parent.map(|it| it + offset),
            ..step.clone()
        };
        let all = Vec::from_iter(earlier.into_iter().chain(steps.iter().map(moved)));
        let unfixed = cause::unfixed_faults(&all);
        let open = all.into_iter().zip(unfixed).filter(|(step, is_unfixed)| *is_unfixed && !goes_on(step));
        let open = within_bounds(open.map(|(step, _)| step), |step| bytes_of([&step.args, &step.result]));
        self.faults = open.enumerate().map(|(index, step)| Step { index, parent: None, ..step }).collect();
    }

    fn judge(&mut self, chain: &mut Chain) {
        let verdicts = self.verdict.take().into_iter().chain(chain.verdict.take());
        self.verdict = verdicts.max_by_key(|verdict| verdict.passed.is_some());
        chain.verdict.clone_from(&self.verdict);
        let first_fault = self.faults.get(..1).and_then(|first| cause::find(first, &[]));
        let cause =
            first_fault.or_else(|| self.stuck.clone()).or_else(|| chain.cause.as_ref().map(uncounted));
        super::judge(chain, cause);
    }
}

/// A loop's rounds are counted only within a piece, so its sentence is the one that has no numbers.
fn uncounted(cause: &Cause) -> Cause {
    Cause { summary: cause.pattern.clone(), ..cause.clone() }
}

fn step_id(event: &Event) -> Option<&String> {
    event.action_id.as_ref().or(event.event_id.as_ref()).filter(|_| event.kind != EventKind::Verdict)
}

/// The ids of the latest steps, and of the latest calls that have no ending yet.
fn unsettled(events: &[Event]) -> HashSet<String> {
    let mut last_of_step = HashMap::default();
    last_of_step.extend(events.iter().enumerate().map(|(place, event)| (step_id(event), place)));
    let latest = || {
        events
            .iter()
            .enumerate()
            .rev()
            .filter(|(place, event)| last_of_step.get(&step_id(event)) == Some(place))
    };
    let waits = |event: &&Event| {
        event.kind == EventKind::Approval
            || event.status == Some(Status::Pending)
            || event.kind == EventKind::Started
    };
    let size = |event: &&Event| bytes_of([&event.input_snapshot, &event.output_snapshot]);
    let waiting = within_bounds(latest().map(|(_, event)| event).filter(waits), size);
    let ids: HashSet<&String> =
        within_bounds(latest().map(|(_, event)| event), size).chain(waiting).filter_map(step_id).collect();
    // One action may have any number of events, and then it cannot go on.
    let carried = events.iter().filter(|event| step_id(event).is_some_and(|id| ids.contains(id)));
    let (count, bytes) = carried.fold((0, 0), |(count, bytes), event| (count + 1, bytes + size(&event)));
    ids.into_iter().filter(|_| count <= 8 * MAX_CARRIED && bytes <= 8 * MAX_CARRIED_BYTES).cloned().collect()
}

/// The first item, and as many more as stay within the limits.
fn within_bounds<T>(items: impl Iterator<Item = T>, size: impl Fn(&T) -> usize) -> impl Iterator<Item = T> {
    let mut bytes = 0;
    items.take(MAX_CARRIED).take_while(move |item| {
        let has_room = bytes < MAX_CARRIED_BYTES;
        bytes += size(item);
        has_room
    })
}

fn bytes_of(values: [&Option<Json>; 2]) -> usize {
    values.into_iter().flatten().map(|value| value.get().len()).sum()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::summary;

    /// Calls that each start and, some way on, end; failures that may be made good much later; and turns with tokens.
    fn run(failures: &[(usize, Option<usize>)]) -> Vec<Event> {
        let mut events = Vec::new();
        for n in 0..5000 {
            let call = |id: usize| json!({"tool": "pay", "action_id": format!("a{id}"), "input_snapshot": {"id": id}});
            let with = |mut event: serde_json::Value, name: &str, value: &str| {
                event[name] = value.into();
                event
            };
            events.push(match n % 4 {
                0 => with(call(n), "kind", "started"),
                1 => json!({"tool": "model", "kind": "model", "tokens": 7}),
                _ => json!({"tool": "get", "input_snapshot": {"id": n}, "output_snapshot": n}),
            });
            events.extend((n % 4 == 3 && n > 1200).then(|| with(call(n - 1199), "status", "success")));
            for (number, &(fails_at, is_fixed_at)) in failures.iter().enumerate() {
                let mail = json!({"tool": "mail", "input_snapshot": {"to": format!("u{number}")}});
                events
                    .extend((n == fails_at).then(|| with(mail.clone(), "error", &format!("down {number}"))));
                events.extend((Some(n) == is_fixed_at).then_some(mail));
            }
        }
        let event = |(number, mut event): (usize, serde_json::Value)| {
            (event["trace_id"], event["event_id"]) = ("long".into(), format!("e{number}").into());
            Event::parse(&event.to_string()).unwrap()
        };
        let mut events: Vec<Event> = events.into_iter().enumerate().map(event).collect();
        let ended: HashSet<_> =
            events.iter().filter(|it| it.status.is_some()).map(|it| it.action_id.clone()).collect();
        events.retain(|event| event.kind != EventKind::Started || ended.contains(&event.action_id));
        events
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 8, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn pieces_give_the_line_of_the_whole_run(
            failures in prop::collection::vec((0..2500_usize, prop::option::weighted(0.7, 2500..5000_usize)), 0..4),
            piece in 1100..2500_usize,
        ) {
            let (analyser, events) = (Analyser::default(), run(&failures));
            let (mut long, pieces) = (LongRun::default(), events.len().div_ceil(piece));
            let lines: Vec<_> = events.chunks(piece).zip(1..)
                .map(|(events, number)| summary(&long.add(&analyser, events.to_vec(), number == pieces)))
                .collect();
            let (whole, last) = (summary(&analyser.brief(events)), lines.last().unwrap());
            prop_assert_eq!(lines.iter().map(|line| line.steps).sum::<u64>(), whole.steps);
            prop_assert_eq!(lines.iter().map(|line| line.tokens).sum::<u64>(), whole.tokens);
            prop_assert_eq!((last.status, &last.cause), (whole.status, &whole.cause));
        }
    }
}
