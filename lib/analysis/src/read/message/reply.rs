//! A model API's whole reply, which holds its message beside the model's name and the tokens.

use reach_schemas::Json;
use reach_schemas::json::{Fields, View};
use reach_schemas::message::Speaker;

use super::{SentMessage, name_in, read_content, tokens_in};

/// The reasons for stopping that leave a reply unfinished.
const CUT_SHORT: &[&str] =
    &["content_filter", "content_filtered", "length", "max_tokens", "recitation", "safety"];

/// What a reply says beside its message.
#[derive(Debug, Default)]
pub(crate) struct Ending {
    pub(crate) error: Option<String>,
    /// Why the model did not finish.
    pub(crate) cut_short: Option<String>,
    /// The choices after the first, as they came.
    pub(crate) other_choices: Option<Json>,
}

impl Ending {
    pub(super) fn of_choice(choice: &Fields<'_>) -> Self {
        let reason = choice.any(&["stop_reason", "stopReason"]);
        let reason = choice.any(&["finish_reason", "finishReason"]).or(reason).and_then(View::as_str);
        let reason = reason.filter(|reason| CUT_SHORT.iter().any(|known| known.eq_ignore_ascii_case(reason)));
        Self { cut_short: reason.map(Into::into), ..Self::default() }
    }

    fn of_response(response: &Fields<'_>) -> Self {
        let status = response.str("status").unwrap_or_default();
        let why = |field, name| {
            name_in(&response.object(field), &[name]).unwrap_or_else(|| "no reason is given".into())
        };
        Self {
            error: (status == "failed" || response.get("error").is_some_and(View::is_object))
                .then(|| why("error", "message")),
            cut_short: (status == "incomplete").then(|| why("incomplete_details", "reason")),
            other_choices: None,
        }
    }
}

impl SentMessage {
    /// Reads a reply of Responses, Chat Completions, Gemini or Bedrock. Of several choices, the first counts.
    pub(crate) fn from_reply(reply: &Fields<'_>) -> Option<Self> {
        let is_response = reply.str("object").as_deref() == Some("response")
            || (reply.has("model")
                && !reply.has("type")
                && reply.get("output").is_some_and(|output| output.is_array()));
        let mut parts = Vec::new();
        let ending = if is_response {
            for item in reply.list("output") {
                match Self::read(item) {
                    Some(mut message) => parts.append(&mut message.parts),
                    None => read_content(item, &mut parts),
                }
            }
            Ending::of_response(reply)
        } else {
            let choices = reply.any(&["choices", "candidates"]).map(View::items).unwrap_or_default();
            let holder = choices
                .first()
                .copied()
                .or(reply.get("output").filter(|_| reply.has("stopReason")))?
                .fields();
            parts = Self::read(holder.any(&["message", "content"])?)?.parts;
            let other_choices = choices.get(1..).filter(|others| !others.is_empty()).map(Json::of);
            Ending { other_choices, ..Ending::of_choice(if choices.is_empty() { reply } else { &holder }) }
        };
        Some(Self {
            speaker: Speaker::Assistant,
            parts,
            ending,
            model: name_in(reply, &["model", "modelVersion", "model_version"]),
            tokens: tokens_in(reply.any(&["usage", "usageMetadata", "usage_metadata"])),
        })
    }
}
