//! An evaluation's result, in OpenTelemetry's GenAI conventions.

use reach_schemas::json::{Fields, View};
use reach_schemas::verdict::{VERDICT_FIELD, Verdict};
use reach_schemas::{Event, Json};

use crate::read::labels::says_passed;

pub(super) const EVENT_NAME: &str = "gen_ai.evaluation.result";

pub(super) fn read(event: &mut Event, attributes: &Fields<'_>) {
    let label = attributes.get("gen_ai.evaluation.score.label").map(View::to_text);
    let verdict = Verdict {
        passed: label.as_deref().and_then(says_passed),
        score: attributes.get("gen_ai.evaluation.score.value").and_then(View::as_f64),
        note: attributes.str("gen_ai.evaluation.explanation").map(String::from),
        by: attributes.str("gen_ai.evaluation.name").map(String::from),
    };
    event.extra.insert(VERDICT_FIELD.into(), Json::of(&verdict));
    event.extra.extend(label.map(|label| ("gen_ai.evaluation.score.label".into(), Json::of(&label))));
}
