//! A model API's whole reply, which holds its message beside the model's name and the tokens.

use reach_schemas::json::Fields;
use reach_schemas::message::Speaker;

use super::{SentMessage, name_in, read_content, tokens_in};

impl SentMessage {
    /// Reads a reply of Responses, Chat Completions, Gemini or Bedrock. Of several choices, the first counts.
    pub(crate) fn from_reply(reply: &Fields<'_>) -> Option<Self> {
        let is_response = reply.str("object").as_deref() == Some("response")
            || (reply.has("model")
                && !reply.has("type")
                && reply.get("output").is_some_and(|output| output.is_array()));
        let mut parts = Vec::new();
        if is_response {
            for item in reply.list("output") {
                match Self::read(item) {
                    Some(mut message) => parts.append(&mut message.parts),
                    None => read_content(item, &mut parts),
                }
            }
        } else {
            let list = reply.any(&["choices", "candidates"]).and_then(|list| list.items().first().copied());
            let holder = list.or(reply.get("output").filter(|_| reply.has("stopReason")))?.fields();
            parts = Self::read(holder.any(&["message", "content"])?)?.parts;
        }
        Some(Self {
            speaker: Speaker::Assistant,
            parts,
            model: name_in(reply, &["model", "modelVersion", "model_version"]),
            tokens: tokens_in(reply.any(&["usage", "usageMetadata", "usage_metadata"])),
        })
    }
}
