//! One block of a message's content, or one item of the Responses API.

use memchr::memmem;
use reach_schemas::Json;
use reach_schemas::json::{Fields, View, replace_lone_surrogates};
use reach_schemas::message::RequestedCall;

use super::add_line;
use crate::fingerprint::json_or_text;

const CALL_ID: &[&str] = &["call_id", "tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "id"];
const TOOL_NAME: &[&str] = &["name", "toolName", "tool_name", "function_name"];
const ARGUMENTS: &[&str] = &["arguments", "input", "args", "action", "operation", "queries", "code"];
const RESULT: &[&str] = &["output", "result", "response", "content", "outputs", "results", "tools"];
/// Parts that only mark a place in a stream or a cache.
const MARKERS: &[&str] = &[
    "step-start",
    "step-finish",
    "cachePoint",
    "encrypted_content",
    "thoughtSignature",
    "thought_signature",
];
const MEDIA: &[&str] = &[
    "image",
    "audio",
    "video",
    "document",
    "file",
    "blob",
    "uri",
    "source",
    "inlineData",
    "inline_data",
    "fileData",
];

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Part {
    Text(String),
    Reasoning(String),
    Call(RequestedCall),
    Result(ToolResult),
    Unknown { kind: String, json: Json },
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct ToolResult {
    /// The id of the call that it answers.
    pub(crate) id: Option<String>,
    /// The tool, for shapes that have no ids.
    pub(crate) tool: Option<String>,
    pub(crate) content: Option<Json>,
    /// Whether its wrapper marks it as an error. If not, its content may still say that it is one.
    pub(crate) failed: bool,
    /// The error's words, where they are apart from the content.
    pub(crate) error: Option<String>,
}

/// A message's content: a text, one part, or a list of parts.
pub(super) fn read_content(content: View<'_>, parts: &mut Vec<Part>) {
    // The usual case, in one pass over what may be a large result.
    let (blocks, known) = (content.objects(), parts.len());
    if !blocks.is_empty() && blocks.iter().all(|block| read_part(block, parts)) {
        return;
    }
    parts.truncate(known);
    for item in if content.is_array() { content.items() } else { vec![content] } {
        if !item.is_object() {
            parts.extend((!item.is_null()).then(|| Part::Text(item.to_text().into())));
        } else if !read_part(&item.fields(), parts) {
            let fields = item.fields();
            parts.push(match fields.str("type") {
                Some(kind) => Part::Unknown { kind: kind.into(), json: item.to_json() },
                None => Part::Text(item.get().into()),
            });
        }
    }
}

/// Returns whether the part was understood.
pub(super) fn read_part(fields: &Fields<'_>, parts: &mut Vec<Part>) -> bool {
    let Some(kind) = fields.str("type") else { return read_untyped_part(fields, parts) };
    let ends = |endings: &[&str]| endings.iter().any(|ending| kind.ends_with(ending));
    match &*kind {
        _ if MARKERS.contains(&&*kind) => {}
        _ if ends(&["text", "refusal"]) => parts.extend(
            fields.any(&["text", "content", "refusal"]).map(|text| Part::Text(text.to_text().into())),
        ),
        _ if ends(&["thinking", "reasoning"]) => parts.push(Part::Reasoning(reasoning_in(fields))),
        "tool-invocation" => read_call_with_result(&fields.object("toolInvocation"), None, parts),
        "tool-call" | "tool_call" | "function_call" | "custom_tool_call" => {
            parts.push(Part::Call(read_call(fields)))
        }
        // Inspect's record of a tool that the vendor ran.
        "tool_use" if fields.has("result") => read_call_with_result(fields, None, parts),
        _ if ends(&["tool_use"]) => parts.push(Part::Call(read_call(fields))),
        _ if ends(&["tool_result", "tool-result", "tool-error", "_output", "tool_call_response"]) => {
            parts.push(read_result(fields, fields.any(RESULT)))
        }
        "dynamic-tool" => read_call_with_result(fields, None, parts),
        _ if kind.starts_with("tool-") && fields.has("toolCallId") => {
            read_call_with_result(fields, kind.strip_prefix("tool-"), parts)
        }
        // The tools of the Responses API that have no name of their own, such as `web_search_call`.
        _ if ends(&["_call", "mcp_list_tools"]) => {
            read_call_with_result(fields, Some(kind.trim_end_matches("_call")), parts)
        }
        _ => match MEDIA.iter().find(|medium| kind.contains(**medium)) {
            Some(medium) => parts.push(Part::Text(format!("[{medium}]"))),
            None => return false,
        },
    }
    true
}

/// Gemini and Bedrock tell a part by the one field that it has.
fn read_untyped_part(fields: &Fields<'_>, parts: &mut Vec<Part>) -> bool {
    if let Some(call) = fields.any(&["functionCall", "function_call", "toolUse"]) {
        parts.push(Part::Call(read_call(&call.fields())));
    } else if let Some(result) = fields.any(&["functionResponse", "function_response", "toolResult"]) {
        let result = result.fields();
        // Gemini wants an object, so a plain result is put in one.
        let plain = result.get("response").and_then(|response| {
            let inner = response.fields();
            inner.any(&["output", "result"]).filter(|_| inner.iter().count() == 1)
        });
        parts.push(read_result(&result, plain.or(result.any(RESULT))));
    } else if let Some(code) = fields.any(&["executableCode", "executable_code"]) {
        parts.push(Part::Call(RequestedCall {
            id: None,
            tool: "code_execution".into(),
            args: Some(code.to_json()),
        }));
    } else if let Some(result) =
        fields.any(&["codeExecutionResult", "code_execution_result"]).map(View::fields)
    {
        let failed = result.str("outcome").is_some_and(|outcome| outcome != "OUTCOME_OK");
        let content = result.get("output").map(View::to_json);
        parts.push(Part::Result(ToolResult { content, failed, ..ToolResult::default() }));
    } else if let Some(text) = fields.str("text") {
        let is_thought = fields.get("thought").and_then(View::as_bool) == Some(true);
        parts.push(if is_thought { Part::Reasoning(text.into()) } else { Part::Text(text.into()) });
    } else if let Some(reasoning) = fields.get("reasoningContent") {
        parts.push(Part::Reasoning(reasoning_in(&reasoning.fields().object("reasoningText"))));
    } else if fields.has("call_id") {
        // An item of the Responses API that has lost its `type`.
        parts.push(if fields.has("name") {
            Part::Call(read_call(fields))
        } else {
            read_result(fields, fields.any(RESULT))
        });
    } else if let Some(medium) = MEDIA.iter().find(|medium| fields.get(medium).is_some_and(View::is_object)) {
        parts.push(Part::Text(format!("[{medium}]")));
    } else {
        return MARKERS.iter().any(|marker| fields.has(marker));
    }
    true
}

fn reasoning_in(fields: &Fields<'_>) -> String {
    let mut reasoning = String::new();
    let is_encrypted = fields.get("redacted").and_then(View::as_bool) == Some(true);
    let names = ["thinking", "reasoning", "text", "summary", "content"];
    for value in
        names.iter().filter(|name| !is_encrypted || **name == "summary").filter_map(|name| fields.get(name))
    {
        let blocks = value.items().into_iter().filter_map(|block| block.fields().str("text"));
        value.as_str().into_iter().chain(blocks).for_each(|text| add_line(&mut reasoning, &text));
    }
    reasoning
}

pub(crate) fn read_call(fields: &Fields<'_>) -> RequestedCall {
    let function = fields.any(&["function", "custom"]);
    let inner = function.filter(|function| function.is_object()).map(View::fields);
    let named = inner.as_ref().unwrap_or(fields);
    RequestedCall {
        id: name_in(fields, CALL_ID),
        // Inspect's `function` is the name itself.
        tool: name_in(named, TOOL_NAME).or_else(|| Some(function?.as_str()?.into())).unwrap_or_default(),
        args: named.any(ARGUMENTS).map(payload),
    }
}

/// A call that the vendor or the SDK ran itself, so that it holds its own result once it has ended.
fn read_call_with_result(fields: &Fields<'_>, unnamed: Option<&str>, parts: &mut Vec<Part>) {
    let mut call = read_call(fields);
    if call.tool.is_empty() {
        call.tool = unnamed.unwrap_or_default().into();
    }
    parts.push(Part::Call(call));
    let state = fields.any(&["state", "status"]).and_then(View::as_str).unwrap_or_default();
    // With a `call_id`, the program is to run it, and `completed` only says that the model has finished asking.
    let has_ended = !fields.has("call_id")
        && !["call", "partial-call", "in_progress", "searching", "calling"].contains(&&*state)
        && !state.starts_with("input-")
        && !state.starts_with("approval-");
    parts.extend(has_ended.then(|| read_result(fields, fields.any(RESULT))));
}

pub(crate) fn read_result(fields: &Fields<'_>, content: Option<View<'_>>) -> Part {
    let marks = |names: &[&str], words: &[&str]| {
        names.iter().filter_map(|name| fields.get(name)).any(|value| words.contains(&&*value.to_text()))
    };
    let error = fields.any(&["error", "errorText"]).filter(|error| !["false", "\"\""].contains(&error.get()));
    let mut failed = error.is_some()
        || marks(&["is_error", "isError"], &["true"])
        || marks(&["status", "state"], &["error", "failed", "output-error", "output-denied"]);
    let mut content = content;
    let wrapper = content.map(View::fields).unwrap_or_default();
    match wrapper.str("type").as_deref() {
        // The AI SDK's.
        Some(kind @ ("text" | "json" | "content" | "error-text" | "error-json")) if wrapper.has("value") => {
            (content, failed) = (wrapper.get("value"), failed || kind.starts_with("error"));
        }
        Some(kind) => failed |= kind == "execution-denied" || kind.ends_with("tool_result_error"),
        None => {}
    }
    Part::Result(ToolResult {
        id: name_in(fields, CALL_ID),
        tool: name_in(fields, TOOL_NAME),
        content: content.map(|content| text_of_blocks(content).unwrap_or_else(|| payload(content))),
        failed,
        error: error.map(|error| error.fields().get("message").unwrap_or(error).to_text().into()),
    })
}

/// A result that is a list of content blocks, as the text that they hold. Images are named, and not kept.
fn text_of_blocks(content: View<'_>) -> Option<Json> {
    let (blocks, mut text) = (content.objects(), String::new());
    for block in &blocks {
        let is_text = block.str("type").map_or(block.iter().count() == 1, |kind| kind.ends_with("text"));
        match block.any(&["text", "json"]).filter(|_| is_text) {
            Some(words) if blocks.len() == 1 => return Some(payload(words)),
            Some(words) => add_line(&mut text, &words.to_text()),
            None if block.str("type")?.ends_with("image")
                && block.any(&["source", "data", "image_url"]).is_some() =>
            {
                add_line(&mut text, "[image]")
            }
            None => return None,
        }
    }
    (!blocks.is_empty()).then(|| json_or_text(&text))
}

/// The object or array that a string holds, or else the value as it is.
pub(crate) fn payload(value: View<'_>) -> Json {
    let mut start = value.get().strip_prefix('"').unwrap_or_default();
    while let Some(rest) = [" ", "\\n", "\\r", "\\t"].iter().find_map(|space| start.strip_prefix(space)) {
        start = rest;
    }
    let held = start.starts_with(['{', '[']).then(|| json_or_text(&value.to_text()));
    let json = held.unwrap_or_else(|| value.to_json());
    let text = json.get().as_bytes();
    if [br"\ud", br"\uD"].iter().all(|half| memmem::find(text, *half).is_none()) {
        return json;
    }
    serde_json::from_slice(&replace_lone_surrogates(text)).unwrap_or_else(|_| json.clone())
}

pub(crate) fn name_in(fields: &Fields<'_>, names: &[&str]) -> Option<String> {
    names
        .iter()
        .filter_map(|name| Some(fields.get(name)?.to_name().into_owned()))
        .find(|name| !name.is_empty())
}
