//! Gives a tool's span the payloads that only the model's messages recorded.
//!
//! Some frameworks record messages and nothing on a tool's span, and OpenInference records a call's only argument
//! without its name. The turn before the call has its arguments, and the turn after it has its result.

use std::collections::VecDeque;

use foldhash::HashMap;

use reach_schemas::json::View;
use reach_schemas::message::{Message, RequestedCall, Speaker};
use reach_schemas::{Effect, Json, Step, StepKind};

use super::step::fill_result;
use crate::fingerprint::json_or_text;
use crate::read::SPAN_NAME;
use crate::read::frameworks::{CALL_ID, LOG_NAME};

pub(super) fn complete(steps: &mut [Step]) {
    if !steps.iter().any(lacks_payload) {
        return;
    }
    let mut calls_by_turn: HashMap<usize, Vec<usize>> = HashMap::default();
    let mut next_turns: HashMap<usize, usize> = HashMap::default();
    let mut last_turns: HashMap<Option<&str>, usize> = HashMap::default();
    for step in &*steps {
        if let Some(turn) = step.turn {
            calls_by_turn.entry(turn).or_default().push(step.index);
        } else if step.kind == StepKind::Model {
            next_turns.extend(
                last_turns.insert(step.agent_id.as_deref(), step.index).map(|last| (last, step.index)),
            );
        }
    }
    for (turn, calls) in calls_by_turn {
        if !calls.iter().any(|call| lacks_payload(&steps[*call])) {
            continue;
        }
        let mut requests = Requests::of(&steps[turn]);
        let lacks_result = calls.iter().any(|call| steps[*call].result.is_none());
        let next_turn = next_turns.get(&turn).filter(|_| lacks_result);
        let results = next_turn.map(|next| newest_results(&steps[*next])).unwrap_or_default();
        let places: HashMap<&str, usize> = results
            .iter()
            .enumerate()
            .filter_map(|(place, result)| Some((result.call_id.as_deref()?, place)))
            .collect();
        for call in calls {
            let step = &mut steps[call];
            if let Some((position, request)) = requests.take(step).filter(|_| lacks_payload(step)) {
                // Gemini CLI renames a call before it sends the result, so its place must do.
                let by_place = || Some(position).filter(|_| results.len() == requests.calls.len());
                let place = request.id.and_then(|id| places.get(id.as_str()).copied()).or_else(by_place);
                fill(step, request.args, place.map(|place| json_or_text(&results[place].content)));
            }
        }
    }
}

fn lacks_payload(step: &Step) -> bool {
    let has_named_arguments = step.args.as_ref().is_some_and(|args| View::from(args).is_object());
    step.turn.is_some()
        && (!has_named_arguments || step.result.is_none())
        && step.decision.effect == Effect::Unchecked
        && [SPAN_NAME, LOG_NAME].iter().any(|name| step.extra.contains_key(*name))
}

fn fill(step: &mut Step, args: Option<Json>, result: Option<Json>) {
    let only_names_it = |args: &Json, bare: &Json| {
        View::from(args).fields().iter().map(|(_, value)| value.to_text()).eq([bare.to_text()])
    };
    if let Some(args) = args.filter(|args| step.args.as_ref().is_none_or(|bare| only_names_it(args, bare))) {
        step.args = Some(args);
    }
    fill_result(step, result);
}

/// The calls that one turn asked for, and that no step has been matched with yet.
struct Requests {
    calls: Vec<Option<RequestedCall>>,
    by_id: HashMap<String, usize>,
    by_tool: HashMap<String, VecDeque<usize>>,
}

impl Requests {
    fn of(turn: &Step) -> Self {
        let calls =
            turn.result.as_ref().and_then(|reply| reply.decode::<Message>().ok()).unwrap_or_default().calls;
        let (mut by_id, mut by_tool) = (HashMap::default(), HashMap::<_, VecDeque<_>>::default());
        for (position, call) in calls.iter().enumerate() {
            by_id.extend(call.id.clone().map(|id| (id, position)));
            by_tool.entry(call.tool.clone()).or_default().push_back(position);
        }
        Self { calls: calls.into_iter().map(Some).collect(), by_id, by_tool }
    }

    /// The call with the step's id, and its place. Some frameworks make up ids; then it is the next call to that tool.
    fn take(&mut self, step: &Step) -> Option<(usize, RequestedCall)> {
        if let Some(&position) = step.extra.get(CALL_ID).and_then(|id| self.by_id.get(&*id.to_text())) {
            return Some((position, self.calls[position].take()?));
        }
        let waiting = self.by_tool.get_mut(&step.tool)?;
        std::iter::from_fn(|| waiting.pop_front())
            .find_map(|position| Some((position, self.calls[position].take()?)))
    }
}

/// The results that a turn is the first to read.
fn newest_results(turn: &Step) -> Vec<Message> {
    let messages = turn.args.as_ref().map(|messages| View::from(messages).items()).unwrap_or_default();
    let newest_first =
        messages.iter().rev().map_while(|message| serde_json::from_str::<Message>(message.get()).ok());
    let since_last_turn = newest_first.take_while(|message| message.role != Speaker::Assistant);
    let mut results: Vec<_> = since_last_turn.filter(|message| message.role == Speaker::Tool).collect();
    results.reverse();
    results
}
