//! Messages written as one attribute for each of their fields, as OpenInference and OpenLLMetry do:
//! `llm.input_messages.2.message.tool_calls.0.tool_call.function.name`, `gen_ai.prompt.2.content`.

use std::collections::BTreeMap;

use reach_schemas::json::View;
use reach_schemas::message::{RequestedCall, Speaker};
use reach_schemas::{Event, Json};

use super::attributes::{Attributes, payload};
use super::conversation::Conversation;
use crate::read::message::{Part, SentMessage, ToolResult};

#[derive(Default)]
struct Flattened {
    role: Option<Json>,
    content: Option<Json>,
    call_id: Option<String>,
    /// Each block's type and text.
    blocks: BTreeMap<usize, (String, Option<String>)>,
    calls: BTreeMap<usize, RequestedCall>,
}

/// Takes the messages under the first of these prefixes that has any. `speaker` says those that have no role.
pub(super) fn take(event: &mut Event, prefixes: [&str; 2], speaker: Speaker) -> Conversation {
    let mut conversation = Conversation::default();
    for prefix in prefixes {
        let mut messages: BTreeMap<usize, Flattened> = BTreeMap::new();
        for (name, value) in event.take_under(prefix) {
            let unread = match name.strip_prefix(prefix).and_then(numbered) {
                Some((index, field)) => messages.entry(index).or_default().set(field, value),
                None => Some(value),
            };
            event.extra.extend(unread.map(|value| (name, value)));
        }
        if conversation.is_empty() {
            messages.into_values().for_each(|message| conversation.add(message.into_message(speaker)));
        }
    }
    conversation
}

/// Splits `2.role` into its number and the rest.
fn numbered(path: &str) -> Option<(usize, &str)> {
    let (index, rest) = path.split_once('.')?;
    Some((index.parse().ok()?, rest))
}

impl Flattened {
    /// Gives the value back if it is no part of a message.
    fn set(&mut self, field: &str, value: Json) -> Option<Json> {
        let field = field.strip_prefix("message.").unwrap_or(field);
        let text = || value.to_text().into_owned();
        let call = field.strip_prefix("tool_calls.").and_then(numbered);
        if let Some((index, field)) = call.or_else(|| Some((0, field.strip_prefix("function_call")?))) {
            let call = self.calls.entry(index).or_default();
            match field.rsplit(['.', '_']).next() {
                Some("id") => call.id = Some(text()),
                Some("name") => call.tool = text(),
                Some("arguments" | "json") => call.args = Some(payload((&value).into())),
                _ => return Some(value),
            }
        } else if let Some((index, field)) = field.strip_prefix("contents.").and_then(numbered) {
            let (kind, words) = self.blocks.entry(index).or_default();
            match field {
                "message_content.type" => *kind = text(),
                "message_content.text" => *words = Some(text()),
                // An image is named, and not kept.
                _ => {}
            }
        } else {
            match field {
                "role" => self.role = Some(value),
                "content" => self.content = Some(value),
                "tool_call_id" => self.call_id = Some(text()),
                "name" => {}
                _ => return Some(value),
            }
        }
        None
    }

    fn into_message(self, unnamed: Speaker) -> SentMessage {
        let speaker = match self.role.as_ref().map(Json::to_text).as_deref() {
            _ if self.call_id.is_some() => Speaker::Tool,
            Some("developer") => Speaker::System,
            Some("model" | "ai") => Speaker::Assistant,
            Some("function") => Speaker::Tool,
            Some(role) => role.parse().unwrap_or(unnamed),
            None if !self.calls.is_empty() => Speaker::Assistant,
            None => unnamed,
        };
        let mut parts = Vec::new();
        // Some write the words twice, whole and in blocks.
        let has_words_in_blocks = self.blocks.values().any(|(kind, words)| kind == "text" && words.is_some());
        if let Some(content) = self.content.as_ref().filter(|_| !has_words_in_blocks) {
            // OpenLLMetry writes a list of blocks as text.
            let blocks = content.get().starts_with(r#""[{\"type\""#).then(|| payload(content.into()));
            match blocks.filter(|_| speaker != Speaker::Tool) {
                Some(blocks) => parts = SentMessage::saying(speaker, Some(View::from(&blocks))).parts,
                None => parts.push(Part::Text(content.to_text().into())),
            }
        }
        parts.extend(self.blocks.into_values().filter_map(|(kind, words)| match (kind.as_str(), words) {
            ("reasoning" | "thinking", words) => words.map(Part::Reasoning),
            (_, Some(words)) => Some(Part::Text(words)),
            ("" | "text" | "tool_use", None) => None,
            (kind, None) => Some(Part::Text(format!("[{kind}]"))),
        }));
        if speaker == Speaker::Tool {
            let texts = parts
                .drain(..)
                .filter_map(|part| if let Part::Text(text) = part { Some(text) } else { None });
            let content = Some(Json::of(&texts.collect::<Vec<_>>().join("\n")));
            parts.push(Part::Result(ToolResult { id: self.call_id, content, ..ToolResult::default() }));
        }
        parts.extend(self.calls.into_values().map(Part::Call));
        SentMessage { speaker, parts, ..SentMessage::default() }
    }
}
