//! Gemini CLI's spans. Its log records are in `coding_agents`.

use reach_schemas::json::View;
use reach_schemas::message::{Message, Speaker};
use reach_schemas::{Event, Json, Status};

use super::Framework;
use super::attributes::{Attributes, fields_of};
use super::tool_call::{CALL_ID, OUTPUT_WRAPPER, result_in};
use crate::read::message::SentMessage;

const OPERATION: &str = "gen_ai.operation.name";

pub(super) const FRAMEWORK: Framework = Framework { marks: &[OPERATION], fields: &[], unwrap };

fn unwrap(event: &mut Event) {
    match event.peek(OPERATION).as_deref() {
        Some("tool_call") => unwrap_call(event),
        Some("llm_call") => {
            let model = event.take_text(&["gen_ai.request.model"]);
            event.become_model_turn(model);
        }
        Some("agent_call") => {
            event.become_agent();
            event.tool = event.agent_id.clone().unwrap_or_else(|| event.tool.clone());
        }
        _ => {}
    }
}

/// The input is the scheduler's request, and the output its whole record of the call.
fn unwrap_call(event: &mut Event) {
    let input = event.input_snapshot.take();
    let request = fields_of(&input);
    let tool = event.take_text(&["gen_ai.tool.name"]).or_else(|| request.str("name").map(Into::into));
    event.become_call(tool);
    let id = event.take(&["gen_ai.tool.call_id"]);
    event.extra.extend(id.map(|id| (CALL_ID.into(), id)));
    event.input_snapshot = request.get("args").filter(|_| request.has("name")).map(View::to_json).or(input);

    let output = event.output_snapshot.take();
    let record = fields_of(&output);
    let response = record.object("response");
    let Some(status) =
        record.str("status").filter(|_| record.has("request") || response.has("responseParts"))
    else {
        return event.output_snapshot = output;
    };
    let parts = response.list("responseParts");
    let result = parts.into_iter().find_map(|part| result_in(SentMessage::read(part)?)?.content);
    let tidy = result.as_ref().and_then(Json::as_str).map(|text| Json::of(without_shell_noise(&text)));
    event.output_snapshot = tidy.or(result);
    event.keep_rest(OUTPUT_WRAPPER, &response, &["responseParts", "resultDisplay", "display", "callId"]);
    match &*status {
        "success" if response.object("data").get("isError").and_then(View::as_bool) != Some(true) => {}
        "success" | "error" => event.fail(None),
        "cancelled" => event.fail(Some("it was cancelled".into())),
        _ => event.status = Some(Status::Pending),
    }
}

/// Tidies the tools' results among the messages of a logged request, which is the only log record that has them.
pub(super) fn tidy_results(event: &mut Event) {
    let messages = event.input_snapshot.as_ref().and_then(|messages| messages.decode::<Vec<Message>>().ok());
    let Some(mut messages) = messages else { return };
    for result in messages.iter_mut().filter(|message| message.role == Speaker::Tool) {
        result.content = without_shell_noise(&result.content).into();
    }
    event.input_snapshot = Some(Json::of(&messages));
}

/// A command's result ends with the id of its process group, which would make each repeat look new.
fn without_shell_noise(text: &str) -> &str {
    let fenced = text
        .strip_prefix("<untrusted_context>\n")
        .and_then(|text| text.strip_suffix("\n</untrusted_context>"));
    let text = fenced.unwrap_or(text);
    let before_id = text.rsplit_once("\nProcess Group PGID: ").filter(|(_, id)| !id.contains('\n'));
    before_id.map_or(text, |(before, _)| before)
}
