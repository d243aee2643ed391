//! Leaves the payloads out of a large trace, so that it opens quickly.

use reach_schemas::chain::Said;
use reach_schemas::text::prefix;
use reach_schemas::{Chain, Step};

pub(super) const MAX_WHOLE_STEPS: usize = 2000;
pub(super) const MAX_WHOLE_BYTES: usize = 32 << 20;
/// How much of each message an outline keeps: enough for its row.
const MAX_SAID_BYTES: usize = 400;

/// The chain with every payload deferred but the cause's, on which the debugger opens. Long messages are cut
/// short, except the last, which may be the answer.
pub(super) fn outline(chain: &Chain) -> Chain {
    let cause = chain.cause.as_ref().map(|cause| cause.step);
    let outlined = |step: &Step| match cause == Some(step.index) {
        true => step.clone(),
        false => Step {
            deferred: true,
            args: None,
            result: None,
            model_output: None,
            extra: Default::default(),
            ..step.clone()
        },
    };
    let shortened = |(place, said): (usize, &Said)| {
        let is_whole = said.text.len() <= MAX_SAID_BYTES || place + 1 == chain.conversation.len();
        let text =
            if is_whole { said.text.clone() } else { format!("{}…", prefix(&said.text, MAX_SAID_BYTES)) };
        Said { text, ..*said }
    };
    Chain {
        steps: chain.steps.iter().map(outlined).collect(),
        trace_id: chain.trace_id.clone(),
        agent_id: chain.agent_id.clone(),
        user_id: chain.user_id.clone(),
        session_id: chain.session_id.clone(),
        scene: chain.scene.clone(),
        loops: chain.loops.clone(),
        cause: chain.cause.clone(),
        policy_sets: chain.policy_sets.clone(),
        task: chain.task.clone(),
        request: chain.request.clone(),
        verdict: chain.verdict.clone(),
        version: chain.version.clone(),
        environment: chain.environment.clone(),
        tags: chain.tags.clone(),
        conversation: chain.conversation.iter().enumerate().map(shortened).collect(),
        findings: chain.findings.clone(),
        nearest_passing: chain.nearest_passing.clone(),
        ..*chain
    }
}
