//! One turn of a model, whoever's format it came in.

use reach_schemas::event::Tokens;
use reach_schemas::json::exact;
use reach_schemas::text::one_line;
use reach_schemas::{Json, Object, Outcome};
use serde::Serialize;
use serde_json::Value;

use super::{Format, anthropic, arguments, gemini, openai};

const MAX_CALLS: usize = 128;

/// A message that is not a model's turn in the format given.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct UnreadableTurn(String);

/// What a model said, and the calls that it asked for.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Turn {
    /// Its words.
    pub text: String,
    /// Its calls, in order.
    pub calls: Vec<ToolCall>,
    /// The tokens spent, if the whole response was given.
    pub tokens: Option<Tokens>,
    /// The vendor's id of the response, if the whole response was given.
    pub id: Option<String>,
    /// Whether it ran out of tokens.
    pub is_cut_off: bool,
    /// The message as the vendor wrote it, to add to the conversation.
    pub message: Value,
}

/// A vendor's reasons for ending a turn. After any other, such as a refusal or a filter, no call runs.
pub(super) struct StopReasons {
    /// The model had finished.
    pub(super) complete: &'static [&'static str],
    /// It ran out of tokens.
    pub(super) cut_off: &'static [&'static str],
}

/// One call that a model asked for.
#[derive(Debug, Clone, PartialEq)]
pub struct ToolCall {
    /// The model's id for it, which need not be unique.
    pub id: Option<String>,
    /// The tool, as the model named it.
    pub name: String,
    /// The arguments, or what to tell the model if they cannot be read.
    pub arguments: Result<Object, String>,
    /// Whether their JSON was repaired.
    pub was_repaired: bool,
    /// The arguments as the model wrote them.
    pub raw: String,
}

impl ToolCall {
    pub(super) fn new(id: &Value, name: &Value, sent: &Value) -> Self {
        let read = arguments::read(sent);
        Self {
            id: id.as_str().map(String::from),
            name: name.as_str().unwrap_or_default().into(),
            was_repaired: matches!(read, Ok((_, true))),
            arguments: read.map(|(args, _)| args),
            raw: sent.as_str().map_or_else(|| exact::to_json(sent).to_string(), String::from),
        }
    }
}

impl Turn {
    /// As [`read`](Self::read), from JSON text. Long numbers among the arguments keep every digit.
    pub fn parse(format: Format, reply: &str) -> Result<Self, UnreadableTurn> {
        Self::read(format, &exact::parse(reply).map_err(|error| UnreadableTurn(error.to_string()))?)
    }

    /// Voids the calls that the reason for stopping does not allow. A bare message has no reason, and allows all.
    pub(super) fn stopped_for(mut self, reason: &Value, known: &StopReasons) -> Self {
        let is_among = |reasons: &[&str]| reason.as_str().is_some_and(|reason| reasons.contains(&reason));
        self.is_cut_off = is_among(known.cut_off);
        if self.is_cut_off {
            // Servers close the brackets of a call that was cut short, so it may well parse.
            if let Some(last) = self.calls.last_mut() {
                last.arguments = Err(arguments::CUT_OFF.into());
            }
        } else if !reason.is_null() && !is_among(known.complete) {
            let reason = one_line(&reason.to_string(), 60);
            let message = format!("The turn stopped for the reason {reason}, so none of its calls ran.");
            self.calls.iter_mut().for_each(|call| call.arguments = Err(message.clone()));
        }
        self
    }

    /// Reads a model's message, or the whole response around it.
    pub fn read(format: Format, reply: &Value) -> Result<Self, UnreadableTurn> {
        let (turn, expected) = match format {
            Format::OpenAi => {
                (openai::read(reply), "an assistant message with `tool_calls`, or a chat completion")
            }
            Format::Anthropic => {
                (anthropic::read(reply), "a message whose `content` lists `tool_use` blocks")
            }
            Format::Gemini => {
                (gemini::read(reply), "a content with `parts`, or a response with `candidates`")
            }
            Format::Mcp => (None, "MCP calls at /mcp; the formats here are openai, anthropic and gemini"),
        };
        let turn =
            turn.ok_or_else(|| UnreadableTurn(format!("this is not in that format: expected {expected}")))?;
        if turn.calls.len() > MAX_CALLS {
            return Err(UnreadableTurn(format!("one turn may make at most {MAX_CALLS} calls")));
        }
        Ok(turn)
    }

    /// The messages that answer its calls, given the outcome of each.
    pub fn tool_messages(&self, format: Format, outcomes: &[Outcome]) -> Vec<Value> {
        let results = self.calls.iter().zip(outcomes);
        match format {
            _ if self.calls.is_empty() => Vec::new(),
            Format::OpenAi => results.map(|(call, outcome)| openai::result(call, outcome)).collect(),
            Format::Anthropic => vec![anthropic::results(results)],
            Format::Gemini => vec![gemini::results(results)],
            Format::Mcp => Vec::new(),
        }
    }
}

/// An outcome without the ids and timings that would only cost a model tokens.
pub(super) fn for_model(outcome: &Outcome) -> Json {
    #[derive(Serialize)]
    struct Told<'a> {
        status: reach_schemas::Status,
        #[serde(skip_serializing_if = "Option::is_none")]
        code: Option<reach_schemas::Code>,
        #[serde(skip_serializing_if = "Option::is_none")]
        message: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        data: Option<&'a Json>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        retryable: bool,
        #[serde(skip_serializing_if = "<[_]>::is_empty")]
        warnings: &'a [String],
        #[serde(skip_serializing_if = "Option::is_none")]
        action_id: Option<&'a str>,
    }
    let is_unfinished = outcome.status != reach_schemas::Status::Success;
    Json::of(&Told {
        status: outcome.status,
        code: is_unfinished.then_some(outcome.code),
        message: is_unfinished.then_some(&outcome.message),
        data: outcome.data.as_ref(),
        retryable: outcome.retryable,
        warnings: &outcome.warnings,
        action_id: is_unfinished.then_some(&outcome.action_id),
    })
}

/// The items of a list; none of anything else.
pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The words of a message: a string, or the `text` of each of its parts.
pub(super) fn words(content: &Value) -> String {
    let parts =
        || items(content).filter(|part| part["thought"] != true).filter_map(|part| part["text"].as_str());
    content.as_str().map_or_else(|| parts().collect::<Vec<_>>().join("\n"), String::from)
}

/// The sum of those of these counts that are there.
pub(super) fn count(usage: &Value, names: &[&str]) -> u64 {
    names.iter().filter_map(|name| usage[name].as_u64()).fold(0, u64::saturating_add)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn runs(format: Format, reason: &Value) -> bool {
        let reply = match format {
            Format::OpenAi => json!({"choices": [{"finish_reason": reason,
                "message": {"tool_calls": [{"function": {"name": "a", "arguments": "{}"}}]}}]}),
            Format::Anthropic => {
                json!({"stop_reason": reason, "content": [{"type": "tool_use", "name": "a", "input": {}}]})
            }
            _ => {
                json!({"candidates": [{"finishReason": reason, "content": {"parts": [{"functionCall": {"name": "a"}}]}}]})
            }
        };
        Turn::read(format, &reply).unwrap().calls[0].arguments.is_ok()
    }

    #[test]
    fn only_a_reason_that_allows_calls_runs_them() {
        for (format, allowing, forbidding) in [
            (
                Format::OpenAi,
                json!([null, "tool_calls", "stop"]),
                json!(["content_filter", "length", "new", 7]),
            ),
            (
                Format::Anthropic,
                json!([null, "tool_use", "end_turn"]),
                json!(["refusal", "max_tokens", "new"]),
            ),
            (
                Format::Gemini,
                json!([null, "STOP"]),
                json!(["SAFETY", "MALFORMED_FUNCTION_CALL", "MAX_TOKENS"]),
            ),
        ] {
            assert!(items(&allowing).all(|reason| runs(format, reason)), "{format:?}");
            assert!(!items(&forbidding).any(|reason| runs(format, reason)), "{format:?}");
        }
    }
}
