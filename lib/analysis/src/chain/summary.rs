//! A chain's line in the list of traces.

use reach_schemas::text::one_line;
use reach_schemas::traces::TraceSummary;
use reach_schemas::{Chain, Effect, Status, StepKind};

use crate::recording::has_written;

const LISTED_CHARS: usize = 300;

/// A chain's line in the list of traces. It quotes no other run, so it can be stored and shown with this one alone.
pub fn summary(chain: &Chain) -> TraceSummary {
    let real_steps = || chain.steps.iter().filter(|step| step.kind != StepKind::Missing);
    let unexplained: String;
    let (cause, failure) = match &chain.cause {
        // An export of an earlier release has no pattern.
        Some(cause) if cause.pattern.is_empty() => (Some(&*cause.summary), Some(&*cause.summary)),
        Some(cause) if chain.nearest_passing.is_some() && chain.passed().is_some() => {
            (Some(&*cause.pattern), Some(&*cause.pattern))
        }
        Some(cause) => (Some(&*cause.summary), Some(&*cause.pattern)),
        None if chain.status == Status::Error => {
            unexplained = match chain.steps.iter().rfind(|step| has_written(step)) {
                Some(last) => {
                    format!("Judged to have failed, with no fault seen. Its last write was {}.", last.tool)
                }
                None => "Judged to have failed, with no fault seen. It changed nothing.".into(),
            };
            let note = chain.verdict.as_ref().and_then(|verdict| verdict.note.as_deref());
            (note.or(Some(&unexplained)), Some(&*unexplained))
        }
        None => (None, None),
    };
    let listed = |text: &str| one_line(text, LISTED_CHARS);
    TraceSummary {
        trace_id: chain.trace_id.clone(),
        status: chain.status,
        passed: chain.passed(),
        request: chain.request.as_deref().map(listed),
        cause: cause.map(listed),
        failure: failure.map(listed),
        task: chain.task.clone(),
        version: chain.version.clone(),
        environment: chain.environment.clone(),
        tags: chain.tags.clone(),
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
        dated_ahead: false,
    }
}
