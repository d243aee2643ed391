//! Chooses a vendor's reader and writer by its format.

use reach_schemas::Outcome;
use reach_schemas::json::exact;
use serde_json::Value;

use super::{Format, Turn, anthropic, gemini, openai};

const MAX_CALLS: usize = 128;

/// A message that is not a model's turn in the format given.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct UnreadableTurn(String);

impl Turn {
    /// As [`read`](Self::read), from JSON text. Long numbers among the arguments keep every digit.
    pub fn parse(format: Format, reply: &str) -> Result<Self, UnreadableTurn> {
        Self::read(format, &exact::parse(reply).map_err(|error| UnreadableTurn(error.to_string()))?)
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::turn::items;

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
            (Format::OpenAi, json!(["tool_calls", "stop"]), json!(["content_filter", "length", "new", 7])),
            (Format::Anthropic, json!(["tool_use", "end_turn"]), json!(["refusal", "max_tokens", "new"])),
            (Format::Gemini, json!(["STOP"]), json!(["SAFETY", "MALFORMED_FUNCTION_CALL", "MAX_TOKENS"])),
        ] {
            assert!(items(&allowing).all(|reason| runs(format, reason)), "{format:?}");
            assert!(
                !items(&forbidding).chain([&Value::Null]).any(|reason| runs(format, reason)),
                "{format:?}"
            );
        }
    }
}
