//! Route memory: how the same agent once carried out a like request for the same user.
//!
//! It reads the collector's traces and keeps nothing of its own, so what is erased there is forgotten here.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use reach_client::{Client, ClientError};
use reach_policy::{Tool, ToolSpec};
use reach_schemas::text::one_line;
use reach_schemas::traces::TraceFilter;
use reach_schemas::{Chain, Status, Step, StepKind};

use super::agent::RUN;

const RECENT_RUNS: u32 = 50;
const MAX_STEPS: usize = 20;
/// The share of their words that two requests must have in common.
const ALIKE: f64 = 0.5;

/// A hint for a model: the steps of the most alike of this agent's recent successful runs for this user.
pub async fn recall(
    collector: &Client,
    agent: &str,
    user: Option<&str>,
    request: &str,
) -> Result<Option<String>, ClientError> {
    let filter = TraceFilter {
        status: Some(Status::Success),
        agent: Some(agent.into()),
        user: user.map(Into::into),
        limit: Some(RECENT_RUNS),
        ..TraceFilter::default()
    };
    let runs = collector.traces(&filter).await?.traces;
    let openings = join_all(runs.iter().map(|run| collector.step(&run.trace_id, 0))).await;
    let wanted = words(request);
    let likeness = |step: &Step| {
        let is_own =
            step.tool == RUN && step.agent_id.as_deref() == Some(agent) && step.user_id.as_deref() == user;
        let earlier = words(step.args.as_ref().filter(|_| is_own)?.to_value()["request"].as_str()?);
        Some(wanted.intersection(&earlier).count() as f64 / wanted.union(&earlier).count() as f64)
    };
    let scored =
        runs.iter().zip(&openings).filter_map(|(run, step)| Some((likeness(step.as_ref().ok()?)?, run)));
    // Of equals `max_by` takes the last, and the list is newest first.
    match scored.filter(|(score, _)| *score >= ALIKE).rev().max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((_, run)) => Ok(hint(&collector.trace(&run.trace_id).await?, user)),
        None => Ok(None),
    }
}

/// The names of the arguments, not their values: the old order's id is the last thing to hand a model.
fn hint(chain: &Chain, user: Option<&str>) -> Option<String> {
    let worked = |step: &&Step| {
        step.kind == StepKind::Tool && step.status == Status::Success && step.user_id.as_deref() == user
    };
    let line = |step: &Step| {
        let args = step.args.as_ref().map(|args| args.to_value()).unwrap_or_default();
        let names: Vec<&str> =
            args.as_object().into_iter().flatten().map(|(name, _)| name.as_str()).collect();
        let tool = Tool::new(ToolSpec::named(&step.tool)).ok()?;
        Some(one_line(&format!("{}({})", tool.vendor_name(), names.join(", ")), 200))
    };
    let mut lines: Vec<String> = chain.steps.iter().filter(worked).filter_map(line).take(MAX_STEPS).collect();
    lines.dedup();
    (!lines.is_empty()).then(|| {
        format!(
            "(A like request was once carried out with these steps, which may help: {})",
            lines.join(", then ")
        )
    })
}

fn words(text: &str) -> BTreeSet<String> {
    reach_router::intent::split(text).into_iter().map(str::to_lowercase).collect()
}
