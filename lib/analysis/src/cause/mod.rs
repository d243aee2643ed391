//! The first fault that a run never recovered from.
//!
//! A fault is a failed step, or a loop that the guard would have stopped. A failed step is *fixed* when a later
//! call succeeds at the same job, or when it lies inside a step that was fixed or that coped with it.

mod fixes;
mod pattern;
mod summary;

use reach_schemas::{Cause, Code, Loop, Status, Step, StepKind};

use crate::fingerprint::{Part, fingerprint, mix};
use crate::steps::has_code;
use fixes::{exact_call, fixed_by_later_calls};
use summary::failure;

const HTTP_STATUS: [&str; 2] = ["http.response.status_code", "http.status_code"];

pub(crate) fn find(steps: &[Step], loops: &[Loop]) -> Option<Cause> {
    let unfixed = unfixed_faults(steps);
    let failures = steps.iter().filter(|step| unfixed[step.index]);
    let stuck = loops.iter().find(|found| is_fault(found, steps, &unfixed));
    let mut faults: Vec<&Step> =
        failures.chain(stuck.and_then(|found| steps.get(*found.steps.first()?))).collect();
    faults.sort_by_key(|step| step.index);
    // Siblings are in order already. Across branches, which may have run side by side, the clock decides.
    let step = faults.into_iter().reduce(|first, other| {
        let is_earlier = other.parent != first.parent && other.time.is_some() && other.time < first.time;
        if is_earlier { other } else { first }
    })?;
    let around = loops.iter().find(|found| found.steps.binary_search(&step.index).is_ok());
    let sentence = |reword: &dyn Fn(&str) -> String, circle: Option<&str>| match circle {
        Some(circle) if !unfixed[step.index] => format!("The agent went round in circles: {circle}."),
        Some(circle) => format!("{}, and the agent went round in circles: {circle}.", failure(step, reword)),
        None => format!("{}.", failure(step, reword)),
    };
    let circle = around.map(|found| found.summary.as_str());
    // A loop's summary names its calls, and then counts them.
    let calls = circle.map(|summary| summary.rsplit_once(", ").map_or(summary, |(calls, _)| calls));
    Some(Cause {
        step: step.index,
        summary: sentence(&str::to_owned, circle),
        pattern: sentence(&|why| pattern::without_particulars(why, step), calls),
    })
}

/// Whether a loop is a fault of its own: it had to be stopped, no failure explains it, and it never paid off.
fn is_fault(found: &Loop, steps: &[Step], unfixed: &[bool]) -> bool {
    let members = || found.steps.iter().map(|index| &steps[*index]);
    let is_explained = members().any(|step| unfixed[step.index] && !has_code(step, Code::LoopDetected));
    if found.stop_at.is_none() || is_explained {
        return false;
    }
    if members().any(|step| unfixed[step.index]) {
        return true;
    }
    let exchange = |step: &Step| {
        let result = step.result.as_ref().map_or(0, |result| fingerprint(result.get(), Part::Result));
        mix(exact_call(step), result)
    };
    // All but the last, which may be the very call that broke the circle.
    let known: foldhash::HashSet<u64> = members().rev().skip(1).map(exchange).collect();
    let tools: foldhash::HashSet<&str> = members().map(|step| step.tool.as_str()).collect();
    let from_last = found.steps.last().and_then(|last| steps.get(*last..)).unwrap_or_default();
    let pays_off = |step: &Step| {
        step.status == Status::Success
            && tools.contains(step.tool.as_str())
            && !known.contains(&exchange(step))
    };
    found.kind == reach_schemas::LoopKind::Delegation || !from_last.iter().any(pays_off)
}

/// For each step, whether it failed, was never fixed, and has no such step beneath it to blame.
pub(crate) fn unfixed_faults(steps: &[Step]) -> Vec<bool> {
    let mut unfixed = vec![false; steps.len()];
    if steps.iter().all(|step| step.status != Status::Error) {
        return unfixed;
    }
    let mut fixed = fixed_by_later_calls(steps);
    // Whether a call or a model's turn above the step succeeded, and so coped with its inner workings.
    let mut coped = vec![false; steps.len()];
    for step in steps {
        if let Some(parent) = step.parent.map(|parent| &steps[parent]) {
            let is_call = matches!(parent.kind, StepKind::Tool | StepKind::Model);
            coped[step.index] = if is_call { parent.status == Status::Success } else { coped[parent.index] };
            fixed[step.index] |= match parent.status {
                Status::Error => fixed[parent.index],
                Status::Success | Status::Pending => found_nothing(step),
            };
        }
        let is_excused = fixed[step.index] || (coped[step.index] && step.kind == StepKind::Other);
        unfixed[step.index] = step.status == Status::Error && !is_excused;
    }
    let mut has_fault_beneath = vec![false; steps.len()];
    for step in steps.iter().rev() {
        if let Some(parent) = step.parent {
            has_fault_beneath[parent] |= unfixed[step.index] || has_fault_beneath[step.index];
        }
        unfixed[step.index] &= !has_fault_beneath[step.index];
    }
    unfixed
}

/// Whether it is an HTTP request that got 404, which is how a program learns that something is not there.
fn found_nothing(step: &Step) -> bool {
    let mut statuses = HTTP_STATUS.iter().filter_map(|name| step.extra.get(*name));
    step.kind == StepKind::Other && statuses.any(|status| status.to_name() == "404")
}
