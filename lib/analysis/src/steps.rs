//! Questions about one step that several analyses ask.

use jiff::SignedDuration;
use reach_schemas::{Code, Step, Timestamp};

/// When a step ended, if its start is known.
pub(crate) fn ended(step: &Step) -> Option<Timestamp> {
    let length = SignedDuration::try_from_secs_f64(step.duration_ms.unwrap_or(0.0).max(0.0) / 1000.0);
    length.ok().and_then(|length| step.time?.checked_add(length).ok()).or(step.time)
}

pub(crate) fn has_code(step: &Step, code: Code) -> bool {
    step.code.as_deref() == Some(code.as_str())
}

/// For each step, the index of the last step beneath it, or else its own.
pub(crate) fn last_beneath(steps: &[Step]) -> Vec<usize> {
    let mut last: Vec<usize> = (0..steps.len()).collect();
    for step in steps.iter().rev() {
        if let Some(parent) = step.parent {
            last[parent] = last[parent].max(last[step.index]);
        }
    }
    last
}
