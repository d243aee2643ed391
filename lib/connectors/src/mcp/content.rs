//! MCP tool results to the router's data and back.
//!
//! Plain text becomes a string and a structured result its own value, so that facts, limits and replay see
//! what any other tool would give. All else keeps MCP's form: `{"content": [...], "structuredContent": ...}`.

use std::borrow::Cow;

use reach_schemas::json::exact;
use reach_schemas::{Code, Json, Outcome, Status};
use rmcp::model::{CallToolResult, ContentBlock, MetaObject};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::ConnectorError;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Blocks {
    content: Vec<ContentBlock>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    structured_content: Option<Value>,
    /// The router's note on a result that it cut. The outcome's warning says the same.
    #[serde(default, rename = "_shown", skip_serializing)]
    _shown: Option<String>,
}

pub(super) fn to_data(result: CallToolResult) -> Result<Json, ConnectorError> {
    let CallToolResult { content, structured_content, is_error, .. } = result;
    if is_error == Some(true) {
        let texts: Vec<&str> =
            content.iter().filter_map(|block| Some(block.as_text()?.text.as_str())).collect();
        let details = structured_content.filter(|_| texts.is_empty()).map(|details| details.to_string());
        return Err(ConnectorError::reported(details.unwrap_or_else(|| texts.join("\n"))));
    }
    let only_text = match content.as_slice() {
        [ContentBlock::Text(block)] if block.annotations.is_none() => Some(block.text.as_str()),
        _ => None,
    };
    let mirrors =
        |text: &str, value: &Value| serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *value);
    Ok(match (only_text, structured_content) {
        (Some(text), None) => Json::of(text),
        // The text has every digit of a number that is too long for a `Value`.
        (Some(text), Some(value)) if mirrors(text, &value) => {
            Json::parse(text).unwrap_or_else(|_| value.into())
        }
        (_, value) if content.is_empty() => Json::of(&value),
        (_, structured_content) => Json::of(&Blocks { content, structured_content, _shown: None }),
    })
}

/// An outcome as an MCP client gets it.
pub fn to_result(outcome: &Outcome) -> CallToolResult {
    let mut result = match outcome.status {
        Status::Success => of_data(outcome.data.as_ref()),
        Status::Error | Status::Pending => unfinished(outcome),
    };
    result
        .content
        .extend(outcome.warnings.iter().map(|warning| ContentBlock::text(format!("Warning: {warning}"))));
    let ids = [("reach/action_id", &outcome.action_id), ("reach/trace_id", &outcome.trace_id)];
    result.with_meta(Some(MetaObject(
        ids.into_iter().map(|(key, id)| (key.into(), id.as_str().into())).collect(),
    )))
}

fn of_data(data: Option<&Json>) -> CallToolResult {
    let Some(data) = data.filter(|data| !data.is_null()) else {
        return CallToolResult::success(vec![ContentBlock::text("Done.")]);
    };
    let is_object = data.get().starts_with('{');
    let blocks = is_object.then(|| data.decode::<Blocks>().ok()).flatten();
    let (content, structured_content) = match blocks.filter(|blocks| !blocks.content.is_empty()) {
        Some(blocks) => (blocks.content, blocks.structured_content),
        None => {
            // A `Value` would round a long number. The text has every digit, and is then all that is sent.
            let fits_a_value = is_object && matches!(exact::wrap(data.get()), Cow::Borrowed(_));
            (vec![ContentBlock::text(data.to_text())], fits_a_value.then(|| data.to_value()))
        }
    };
    let mut result = CallToolResult::success(content);
    result.structured_content = structured_content;
    result
}

/// Work that was accepted is no error. A call that waits for approval is one, or a model would take it for done.
fn unfinished(outcome: &Outcome) -> CallToolResult {
    let Outcome { status, code, message, data, retryable, action_id, .. } = outcome;
    let mut text = match (status, code) {
        (Status::Pending, Code::ApprovalRequired) => {
            format!("pending ({code}): {message} To learn the answer, make the same call again later.")
        }
        (Status::Pending, _) => format!("pending: {message} Its action_id is {action_id}."),
        _ => format!("{code}: {message}"),
    };
    text.extend(data.iter().filter(|data| !data.is_null()).map(|data| format!("\n{data}")));
    let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
    result.is_error = Some(*code != Code::Ok);
    result.structured_content = Some(
        json!({"status": status, "code": code, "message": message, "retryable": retryable, "action_id": action_id}),
    );
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passed_through(upstream: Value) -> (Value, Value) {
        let data = to_data(serde_json::from_value(upstream).unwrap()).unwrap();
        let result = to_result(&Outcome {
            status: Status::Success,
            code: Code::Ok,
            data: Some(data.clone()),
            ..Outcome::default()
        });
        let mut sent = json!({"content": result.content});
        if let Some(value) = result.structured_content {
            sent["structuredContent"] = value;
        }
        (data.to_value(), sent)
    }

    #[test]
    fn no_rounded_copy_of_a_long_number_is_sent() {
        let result = of_data(Json::parse(r#"{"id":123456789012345678901}"#).ok().as_ref());
        assert_eq!(result.content, [ContentBlock::text(r#"{"id":123456789012345678901}"#)]);
        assert_eq!(result.structured_content, None);
    }

    #[test]
    fn every_kind_of_result_reaches_the_client_as_it_was() {
        let text = |text: &str| json!({"type": "text", "text": text});
        let image = json!({"type": "image", "data": "AAAA", "mimeType": "image/png"});
        let pictured = json!({"content": [text("a chart"), image]});
        let explained = json!({"content": [text("two rows")], "structuredContent": {"rows": 2}});
        for (upstream, data) in [
            (json!({"content": [text("{\n  \"a\": 1\n}")]}), json!("{\n  \"a\": 1\n}")),
            (json!({"content": [text(r#"{"a": 1}"#)], "structuredContent": {"a": 1}}), json!({"a": 1})),
            (pictured.clone(), pictured),
            (explained.clone(), explained),
        ] {
            assert_eq!(passed_through(upstream.clone()), (data, upstream));
        }
    }

    #[test]
    fn an_error_result_is_an_error() {
        let error = to_data(CallToolResult::error(vec![ContentBlock::text("no such file")])).unwrap_err();
        assert_eq!(error, ConnectorError::reported("no such file"));
    }
}
