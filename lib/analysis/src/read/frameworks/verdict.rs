//! An evaluation's result, in OpenTelemetry's GenAI conventions.

use std::borrow::Cow;

use reach_schemas::json::{Fields, View};
use reach_schemas::{Event, Json};
use serde::Serialize;

pub(crate) const VERDICT: &str = "verdict";
pub(super) const EVENT_NAME: &str = "gen_ai.evaluation.result";

#[derive(Serialize)]
struct Verdict<'a> {
    /// `None` unless the label plainly says. A score has no threshold of its own.
    passed: Option<bool>,
    score: Option<f64>,
    note: Option<Cow<'a, str>>,
    by: Option<Cow<'a, str>>,
}

pub(super) fn read(event: &mut Event, attributes: &Fields<'_>) {
    let label = attributes.get("gen_ai.evaluation.score.label").map(View::to_text);
    let passed = label.as_ref().and_then(|label| match label.to_ascii_lowercase().as_str() {
        "pass" | "passed" | "correct" | "success" => Some(true),
        "fail" | "failed" | "incorrect" | "failure" => Some(false),
        _ => None,
    });
    let verdict = Verdict {
        passed,
        score: attributes.get("gen_ai.evaluation.score.value").and_then(View::as_f64),
        note: attributes.str("gen_ai.evaluation.explanation"),
        by: attributes.str("gen_ai.evaluation.name"),
    };
    event.extra.insert(VERDICT.into(), Json::of(&verdict));
    event.extra.extend(label.map(|label| ("gen_ai.evaluation.score.label".into(), Json::of(&label))));
}
