//! A turn's calls, made through the router.

use futures_util::future::join_all;
use reach_router::{CallOptions, Caller, Router};
use reach_schemas::gateway::Situation;
use reach_schemas::ids::digest;
use reach_schemas::{Action, Code, Outcome, Risk};
use serde_json::Value;

use super::{ToolCall, Turn};

const MAX_WORDS_BYTES: usize = 16 << 10;
const REPAIRED: &str = "The arguments were not valid JSON, and were repaired. Send plain JSON.";

/// What the host program says of the calls of one turn.
#[derive(Clone, Default)]
pub struct Setting {
    /// The user, scene, role, session and trace.
    pub situation: Situation,
    /// Tells this turn from an identical one in the same trace. By default, the response's id.
    pub turn: Option<String>,
    /// The step that the calls belong beneath.
    pub parent_id: Option<String>,
    /// The user's latest message. A new one ends a loop.
    pub user_said: Option<String>,
    /// What the transport knows.
    pub options: CallOptions,
}

/// Makes a turn's calls in order, neighbouring reads at once, and returns the outcome of each.
///
/// A write's idempotency key is derived from the turn, the call's id and its arguments. So the same turn sent
/// twice runs once, and two different calls that share an id both run.
pub async fn call_all(router: &Router, caller: &Caller, turn: &Turn, setting: &Setting) -> Vec<Outcome> {
    let Situation { trace_id, session_id, .. } = &setting.situation;
    let traced = setting.options.trace_context.as_ref().map(|context| context.trace_id());
    let trace_id = trace_id.clone().or(traced);
    let marks =
        [&trace_id, session_id, &setting.turn, &turn.id].map(|mark| mark.as_deref().unwrap_or_default());
    let asked =
        turn.calls.iter().flat_map(|call| [call.id.as_deref().unwrap_or_default(), &call.name, &call.raw]);
    let turn_key = digest(&marks.into_iter().chain([turn.text.as_str()]).chain(asked).collect::<Vec<_>>());
    let trace_id = trace_id.unwrap_or_else(reach_schemas::ids::new_id);

    let prepare = |(place, call): (usize, &ToolCall)| {
        let (mut action, risk) = action_for(router, call, setting);
        let mark = call.id.clone().unwrap_or_else(|| place.to_string());
        let key = digest(&[&turn_key, &mark, &call.name, &call.raw]);
        action.idempotency_key = (risk != Some(Risk::Read)).then_some(key);
        action.trace_id = Some(trace_id.clone());
        action.model_output = Some(words_of(turn, call));
        action.tokens = turn.tokens.filter(|_| place == 0);
        (risk == Some(Risk::Read), action)
    };
    let mut waiting = turn.calls.iter().zip(turn.calls.iter().enumerate().map(prepare)).peekable();
    let mut outcomes = Vec::with_capacity(turn.calls.len());
    while let Some((call, (is_read, action))) = waiting.next() {
        let reads = std::iter::from_fn(|| waiting.next_if(|(_, (next_is_read, _))| is_read && *next_is_read));
        let batch = [(call, action)].into_iter().chain(reads.map(|(call, (_, action))| (call, action)));
        let running: Vec<_> =
            batch.map(|(call, action)| call_one(router, caller, call, action, setting)).collect();
        outcomes.extend(join_all(running).await);
    }
    outcomes
}

fn action_for(router: &Router, call: &ToolCall, setting: &Setting) -> (Action, Option<Risk>) {
    let tool = router.tool_by_vendor_name(&call.name);
    // Unreadable arguments go on as text, which the pipeline refuses and records like any invalid call.
    let payload = call.arguments.clone().map_or_else(|_| call.raw.as_str().into(), Value::Object);
    let Situation { user, scene, role, session_id, .. } = setting.situation.clone();
    let action = Action::new(tool.as_ref().map_or(call.name.as_str(), |tool| tool.name()), payload);
    let action = Action {
        scene,
        role,
        session_id,
        parent_id: setting.parent_id.clone(),
        user_said: setting.user_said.clone(),
        ..action
    };
    (user.into_iter().fold(action, Action::for_user), tool.map(|tool| tool.risk()))
}

async fn call_one(
    router: &Router,
    caller: &Caller,
    call: &ToolCall,
    action: Action,
    setting: &Setting,
) -> Outcome {
    let mut options = CallOptions { keyless: true, ..setting.options.clone() };
    options.warnings.extend(call.was_repaired.then(|| REPAIRED.into()));
    let mut outcome = router.call_with(caller, action, options).await;
    if let (Err(problem), Code::InvalidArguments) = (&call.arguments, outcome.code) {
        outcome.message = problem.to_string();
    }
    outcome
}

/// A long text is left out, since each call of the turn would repeat it.
fn words_of(turn: &Turn, call: &ToolCall) -> String {
    let text = Some(turn.text.as_str()).filter(|text| text.len() <= MAX_WORDS_BYTES);
    format!("{}\n{}({})", text.unwrap_or_default(), call.name, call.raw).trim_start().into()
}
