//! CrewAI, under OpenInference.

use reach_schemas::{Event, EventKind, Json};

use super::attributes::{fields_of, mentions};
use super::{Framework, python};

pub(super) const FRAMEWORK: Framework = Framework { marks: &["openinference."], fields: &[], unwrap };

/// Older releases record the model's whole text, the tool's description and `tool_name='...' arguments={...}`.
fn unwrap(event: &mut Event) {
    if event.kind != EventKind::Call || !mentions(&event.input_snapshot, "\"calling\"") {
        return;
    }
    let input = fields_of(&event.input_snapshot);
    let Some(calling) = input.get("calling").filter(|_| input.has("tool")) else { return };
    let arguments = match calling.as_str() {
        Some(text) => text
            .split_once(" arguments=")
            .map(|(_, arguments)| python::to_json(arguments).unwrap_or_else(|| Json::of(arguments))),
        None => calling.fields().get("arguments").map(|arguments| arguments.to_json()),
    };
    if arguments.is_some() {
        event.model_output = input.str("tool_string").map(Into::into);
        event.extra.extend(input.get("tool").map(|tool| ("tool.definition".into(), tool.to_json())));
        event.input_snapshot = arguments;
    }
}
