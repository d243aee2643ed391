//! Whether a run did its task, as a person or an evaluation judged it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Event, EventKind, Json};

/// The field of an event that holds a [`Verdict`] on its trace.
pub const VERDICT_FIELD: &str = "verdict";
/// The field of an event that names its trace's task.
pub const TASK_FIELD: &str = "task";

/// A judgement of a whole run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Verdict {
    /// Null if there is only a score, which has no threshold of its own.
    pub passed: Option<bool>,
    /// On the judge's own scale.
    pub score: Option<f64>,
    /// Why.
    pub note: Option<String>,
    /// The evaluation that gave it, or else the key that sent it.
    pub by: Option<String>,
}

impl Verdict {
    /// The event that records it. It is part of its trace, and no step of it.
    pub fn to_event(&self, trace_id: &str, task: Option<&str>) -> Event {
        let task = task.map(|task| (TASK_FIELD.into(), Json::of(task)));
        Event {
            kind: EventKind::Verdict,
            extra: [(VERDICT_FIELD.into(), Json::of(self))].into_iter().chain(task).collect(),
            ..Event::new(trace_id, VERDICT_FIELD)
        }
    }
}

/// The body of `POST /v1/verdicts`. It must give `passed` or `score`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewVerdict {
    /// The run, by its whole id. It need not have arrived yet.
    pub trace_id: String,
    /// Whether it did its task.
    pub passed: Option<bool>,
    /// On the judge's own scale.
    pub score: Option<f64>,
    /// Why.
    pub note: Option<String>,
    /// The name that runs of the same task share.
    pub task: Option<String>,
}
