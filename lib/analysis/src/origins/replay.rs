//! Tells the tracker of a recorded run, in the order in which the agent learned of things.

use std::collections::BTreeMap;

use reach_schemas::message::Speaker;
use reach_schemas::text::CUT_MARKER;
use reach_schemas::{Chain, Json, Status, Step, StepKind};

use super::Tracker;
use super::stale::Stale;
use super::unsourced::Unsourced;
use crate::ToolTraits;

/// Gives each call its origins, and the chain its findings. `earlier_results` are those that only a model's input
/// holds, such as the results of an earlier trace of the same session, each with that model's step.
pub(crate) fn add_to(
    chain: &mut Chain,
    earlier_results: &[(usize, Json)],
    tools: &BTreeMap<String, ToolTraits>,
) {
    let Chain { steps, conversation, findings, origins_limited_from, cause, .. } = chain;
    let Some(last_call) = steps.iter().rposition(|step| step.kind == StepKind::Tool) else { return };
    let mut replay = Replay { tools, tracker: Tracker::default(), stale: Stale::default(), has_gap: false };
    let (mut unsourced, mut earlier_results) = (Unsourced::default(), earlier_results.iter().peekable());
    let (mut heard, mut has_user_spoken) = (0, false);
    let last_beneath = crate::steps::last_beneath(steps);
    // Calls whose results the agent has yet to read: those with steps beneath them, and those made side by side.
    let (mut enclosing, mut unread): (Vec<usize>, Vec<usize>) = (Vec::new(), Vec::new());

    for index in 0..=last_call {
        while let Some(call) = enclosing.pop_if(|call| last_beneath[*call] < index) {
            unread.push(call);
        }
        let step = &steps[index];
        let is_beside =
            |call: &usize| step.parallel && steps[*call].parallel && step.turn == steps[*call].turn;
        let reads_results = match step.kind {
            StepKind::Model => true,
            StepKind::Tool => !unread.last().is_some_and(is_beside) || step.turn.is_none(),
            _ => false,
        };
        if reads_results {
            unread.drain(..).for_each(|call| replay.read_result(&steps[call]));
        }
        while let Some((_, result)) = earlier_results.next_if(|(step, _)| *step <= index) {
            replay.tracker.returned(index, result, false);
        }
        while let Some(said) = conversation.get(heard).filter(|said| said.step <= index && !said.unanswered) {
            match said.role {
                _ if said.relayed => replay.tracker.relayed(heard, &said.text),
                Speaker::User => {
                    replay.tracker.user_said(heard, &said.text);
                    unsourced.user_said(&said.text);
                }
                Speaker::System => replay.tracker.system_said(heard, &said.text),
                Speaker::Assistant | Speaker::Tool => {}
            }
            has_user_spoken |= said.role == Speaker::User;
            replay.has_gap |= said.role != Speaker::Assistant && said.text.contains(CUT_MARKER);
            heard += 1;
        }
        let step = &mut steps[index];
        if step.kind != StepKind::Tool {
            continue;
        }
        step.origins = step.args.as_ref().map(|args| replay.tracker.called(args)).unwrap_or_default();
        if replay.tracker.is_limited() {
            origins_limited_from.get_or_insert(index);
        } else if step.writes
            && (step.status != Status::Error || cause.as_ref().is_some_and(|cause| cause.step == index))
        {
            // A write that failed changed nothing, and needs explaining only if the run never recovered from it.
            findings.extend((has_user_spoken && !replay.has_gap).then(|| unsourced.check(step)).flatten());
            findings.extend(replay.stale.check(step, &conversation[..heard]));
        }
        enclosing.push(index);
    }
}

struct Replay<'a> {
    tools: &'a BTreeMap<String, ToolTraits>,
    tracker: Tracker,
    stale: Stale,
    /// Whether the agent has seen something that was not recorded, from which any id may have come.
    has_gap: bool,
}

impl Replay<'_> {
    fn read_result(&mut self, step: &Step) {
        if self.tracker.is_limited() {
            return;
        }
        let untrusted = self.tools.get(&step.tool).is_some_and(|tool| tool.untrusted);
        match (&step.result, &step.error) {
            (Some(result), _) => {
                self.has_gap |= result.get().contains(CUT_MARKER);
                self.tracker.returned(step.index, result, untrusted);
            }
            (None, Some(error)) => self.tracker.returned(step.index, &Json::of(error), true),
            (None, None) => {
                self.has_gap |= step.status == Status::Success && !crate::risk::only_thinks(&step.tool)
            }
        }
        if step.status == Status::Success {
            self.stale.note_result(step);
        }
    }
}
