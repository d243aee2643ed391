//! Reads a chat message of any vendor or framework: OpenAI's Chat Completions and Responses, Anthropic, Gemini,
//! Bedrock, the AI SDK, LangChain, Inspect and OpenTelemetry's GenAI conventions.
//!
//! Shapes are told apart field by field, since real files mix them.

mod part;
mod reply;

use reach_schemas::json::{Fields, View};
use reach_schemas::message::{Message, Speaker};
use reach_schemas::{Json, event::Tokens};

pub(crate) use part::{Part, ToolResult, name_in, read_call, read_result};
use part::{read_content, read_part};
pub(crate) use reply::Ending;

/// A message as it was sent, in its parts.
#[derive(Debug, Default)]
pub(crate) struct SentMessage {
    pub(crate) speaker: Speaker,
    pub(crate) parts: Vec<Part>,
    pub(crate) model: Option<String>,
    pub(crate) tokens: Option<Tokens>,
    pub(crate) ending: Ending,
}

impl SentMessage {
    /// `None` if the value is neither a message nor an item of the Responses API.
    pub(crate) fn read(value: View<'_>) -> Option<Self> {
        // LangChain takes `["user", "Hello"]` for a message.
        if let [role, content] = value.items()[..] {
            return Some(Self::saying(speaker_named(&role.as_str()?)?, Some(content)));
        }
        Self::from_fields(&value.fields())
    }

    /// A message with this content: a text, one part, or a list of parts.
    pub(crate) fn saying(speaker: Speaker, content: Option<View<'_>>) -> Self {
        let mut parts = Vec::new();
        content.into_iter().for_each(|content| read_content(content, &mut parts));
        Self { speaker, parts, ..Self::default() }
    }

    pub(crate) fn from_fields(fields: &Fields<'_>) -> Option<Self> {
        let Some(speaker) = speaker_of(fields) else { return Self::from_item(fields) };
        // LangChain keeps a message's own fields one level down.
        let inner = fields.any(&["kwargs", "data"]).filter(|_| !fields.has("content")).map(View::fields);
        let fields = inner.as_ref().unwrap_or(fields);
        let content = fields.any(&["parts", "content"]);

        let mut parts = Vec::new();
        let reasoning = fields.any(&["reasoning_content", "reasoning"]).and_then(View::as_str);
        parts.extend(reasoning.map(|text| Part::Reasoning(text.into())));
        content.into_iter().for_each(|content| read_content(content, &mut parts));
        if speaker == Speaker::Tool && !parts.iter().any(|part| matches!(part, Part::Result(_))) {
            parts = vec![read_result(fields, content)];
        }
        parts.extend(fields.str("refusal").map(|text| Part::Text(text.into())));
        // LangChain lists the calls that Anthropic's content holds a second time.
        if !parts.iter().any(|part| matches!(part, Part::Call(_))) {
            let listed = ["tool_calls", "toolCalls", "invalid_tool_calls"]
                .into_iter()
                .flat_map(|name| fields.list(name));
            let calls = listed.chain(fields.get("function_call"));
            parts.extend(calls.map(|call| Part::Call(read_call(&call.fields()))));
        }
        if !parts.iter().any(|part| matches!(part, Part::Call(_))) {
            // Where LangChain keeps the vendor's own list.
            let calls = fields.object("additional_kwargs").objects("tool_calls");
            parts.extend(calls.iter().map(|call| Part::Call(read_call(call))));
        }
        let model = name_in(fields, &["model"])
            .or_else(|| name_in(&fields.object("response_metadata"), &["model_name", "model"]));
        let tokens = tokens_in(fields.any(&["usage", "usage_metadata", "usageMetadata"]));
        Some(Self { speaker, parts, model, tokens, ending: Ending::of_choice(fields) })
    }

    /// A call, a result or a piece of reasoning that stands by itself.
    fn from_item(fields: &Fields<'_>) -> Option<Self> {
        let mut parts = Vec::new();
        read_part(fields, &mut parts);
        let speaker = match parts.first() {
            Some(Part::Result(_)) => Speaker::Tool,
            Some(Part::Call(_) | Part::Reasoning(_)) => Speaker::Assistant,
            _ => return None,
        };
        Some(Self { speaker, parts, ..Self::default() })
    }

    /// Adds it to a conversation, with each tool's result as a message of its own. Returns the kinds of the parts
    /// that were not understood.
    pub(crate) fn add_to(self, conversation: &mut Vec<Message>) -> Vec<String> {
        let (mut unknown, mut results) = (Vec::new(), Vec::new());
        let mut own = Message { role: self.speaker, ..Message::default() };
        for part in self.parts {
            match part {
                Part::Text(text) => add_line(&mut own.content, &text),
                Part::Reasoning(text) => add_line(&mut own.reasoning, &text),
                Part::Call(call) => own.calls.push(call),
                Part::Result(result) => results.push(result.into_message()),
                Part::Unknown { kind, .. } => {
                    add_line(&mut own.content, &format!("[{kind}]"));
                    unknown.push(kind);
                }
            }
        }
        // A user's words follow the results that come with them, and a model's calls precede theirs.
        if self.speaker != Speaker::Assistant {
            conversation.append(&mut results);
        }
        match conversation.last_mut() {
            _ if own == Message { role: own.role, ..Message::default() } => {}
            // The Responses API gives one reply as several items.
            Some(last) if last.role == Speaker::Assistant && own.role == Speaker::Assistant => {
                add_line(&mut last.content, &own.content);
                add_line(&mut last.reasoning, &own.reasoning);
                last.calls.append(&mut own.calls);
            }
            _ => conversation.push(own),
        }
        conversation.append(&mut results);
        unknown
    }
}

impl ToolResult {
    pub(crate) fn into_message(self) -> Message {
        let content = self.content.as_ref().map(Json::to_text).map(Into::into).or(self.error);
        Message {
            role: Speaker::Tool,
            content: content.unwrap_or_default(),
            call_id: self.id,
            ..Message::default()
        }
    }
}

/// Whether a message in the user's name is a program's: a reminder, a summary of the history or a tool's result.
pub(crate) fn is_relayed(text: &str) -> bool {
    const OPENINGS: &str = "<system-reminder>|<local-command-|<task-notification>|<bash-std|<ide_|<teammate-\
        |<environment_context>|<user_instructions>|# AGENTS.md instructions|<turn_aborted>|<subagent_notification>|<skill>\
        |<user_shell_command>|<session_context>|<state_snapshot>|<hook_context>|<tool_response>|<tool_result|<tool_output\
        |<function_results>|<returncode>|<summary>|Observation:|OBSERVATION:|Tool result|Tool output|For context:\
        |This session is being continued from a previous conversation|Another language model started to solve\
        |Here is a summary of the conversation|Summary of the conversation so far";
    OPENINGS.split('|').any(|opening| text.trim_start().starts_with(opening))
}

pub(crate) fn tokens_in(usage: Option<View<'_>>) -> Option<Tokens> {
    serde_json::from_str(usage?.get()).ok()
}

pub(crate) fn add_line(text: &mut String, line: &str) {
    if !text.is_empty() && !line.is_empty() {
        text.push('\n');
    }
    text.push_str(line);
}

fn speaker_of(fields: &Fields<'_>) -> Option<Speaker> {
    if let Some(role) = fields.str("role") {
        // Some frameworks put the name of another agent here.
        return Some(speaker_named(&role).unwrap_or(Speaker::User));
    }
    let class = || fields.list("id").pop().filter(|_| fields.has("lc"))?.as_str();
    let has_body = ["content", "data", "kwargs"].iter().any(|name| fields.has(name));
    speaker_named(&class().or_else(|| fields.str("type")).filter(|_| has_body)?)
}

fn speaker_named(name: &str) -> Option<Speaker> {
    let name = name.to_ascii_lowercase();
    match name.trim_end_matches("chunk").trim_end_matches("message") {
        "system" | "developer" => Some(Speaker::System),
        "user" | "human" => Some(Speaker::User),
        "assistant" | "ai" | "model" => Some(Speaker::Assistant),
        "tool" | "function" => Some(Speaker::Tool),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use reach_schemas::message::RequestedCall;

    use super::*;

    fn conversation(messages: &str) -> Vec<Message> {
        let mut conversation = Vec::new();
        for message in View::parse(messages).unwrap().items() {
            assert_eq!(SentMessage::read(message).unwrap().add_to(&mut conversation), [""; 0], "{messages}");
        }
        conversation
    }

    #[test]
    fn every_vendors_call_and_result_read_the_same() {
        let call =
            RequestedCall { id: Some("c".into()), tool: "pay".into(), args: Json::parse(r#"{"n":1}"#).ok() };
        let wanted = [
            Message { content: "Go".into(), ..Message::default() },
            Message {
                role: Speaker::Assistant,
                content: "On it".into(),
                calls: vec![call],
                ..Message::default()
            },
            Message {
                role: Speaker::Tool,
                content: "paid".into(),
                call_id: Some("c".into()),
                ..Message::default()
            },
        ];
        for messages in [
            r#"[{"role":"user","content":"Go"},{"role":"assistant","content":"On it","tool_calls":[{"id":"c","function":
                {"name":"pay","arguments":"{\"n\":1}"}}]},{"role":"tool","tool_call_id":"c","content":"paid"}]"#,
            r#"[{"role":"user","content":[{"type":"input_text","text":"Go"}]},{"type":"reasoning","summary":[]},
                {"type":"message","role":"assistant","content":[{"type":"output_text","text":"On it"}]},
                {"type":"function_call","id":"fc","call_id":"c","name":"pay","arguments":"{\"n\":1}"},
                {"type":"function_call_output","call_id":"c","output":"paid"}]"#,
            r#"[{"role":"user","content":"Go"},{"role":"assistant","content":[{"type":"text","text":"On it"},
                {"type":"tool_use","id":"c","name":"pay","input":{"n":1}}]},{"role":"user","content":
                [{"type":"tool_result","tool_use_id":"c","content":[{"type":"text","text":"paid"}]}]}]"#,
            r#"[{"role":"user","parts":[{"text":"Go"}]},{"role":"model","parts":[{"text":"On it"},{"functionCall":
                {"id":"c","name":"pay","args":{"n":1}}}]},{"role":"user","parts":[{"functionResponse":
                {"id":"c","name":"pay","response":{"output":"paid"}}}]}]"#,
            r#"[{"role":"user","content":[{"text":"Go"}]},{"role":"assistant","content":[{"text":"On it"},{"toolUse":
                {"toolUseId":"c","name":"pay","input":{"n":1}}}]},{"role":"user","content":[{"toolResult":
                {"toolUseId":"c","content":[{"text":"paid"}]}}]}]"#,
            r#"[{"role":"user","content":"Go"},{"role":"assistant","content":[{"type":"text","text":"On it"},
                {"type":"tool-call","toolCallId":"c","toolName":"pay","input":{"n":1}}]},{"role":"tool","content":
                [{"type":"tool-result","toolCallId":"c","output":{"type":"text","value":"paid"}}]}]"#,
            r#"[{"role":"user","parts":[{"type":"text","text":"Go"}]},{"role":"assistant","parts":[{"type":"step-start"},
                {"type":"text","text":"On it"},{"type":"tool-pay","toolCallId":"c","state":"output-available",
                "input":{"n":1},"output":"paid"}]}]"#,
            r#"[{"role":"user","parts":[{"type":"text","content":"Go"}]},{"role":"assistant","parts":[{"type":"text",
                "content":"On it"},{"type":"tool_call","id":"c","name":"pay","arguments":{"n":1}}]},
                {"role":"tool","parts":[{"type":"tool_call_response","id":"c","response":"paid"}]}]"#,
            r#"[["human","Go"],{"lc":1,"type":"constructor","id":["langchain","AIMessage"],"kwargs":{"content":"On it",
                "tool_calls":[{"name":"pay","args":{"n":1},"id":"c"}]}},
                {"type":"tool","data":{"content":"paid","id":"own","tool_call_id":"c","status":"success"}}]"#,
            r#"[{"role":"user","content":"Go"},{"role":"assistant","content":"On it","tool_calls":[{"id":"c",
                "function":"pay","arguments":{"n":1}}]},{"role":"tool","tool_call_id":"c","content":"paid"}]"#,
        ] {
            assert_eq!(conversation(messages), wanted, "{messages}");
        }
    }

    #[test]
    fn a_part_that_is_not_understood_is_named() {
        let message = r#"{"role":"user","content":[{"type":"hologram"},{"type":"image","source":{}}]}"#;
        let mut conversation = Vec::new();
        assert_eq!(
            SentMessage::read(View::parse(message).unwrap()).unwrap().add_to(&mut conversation),
            ["hologram"]
        );
        assert_eq!(conversation[0].content, "[hologram]\n[image]");
    }
}
