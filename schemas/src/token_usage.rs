//! The tokens of a model's turn, read from any vendor's account of them.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

/// Tokens spent on a model's turn. A bare number is read as the total, and a vendor's `usage` as its parts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(default)]
pub struct Tokens {
    /// Tokens that the model read, from a cache or not.
    pub input: u64,
    /// Tokens that it wrote, its reasoning included.
    pub output: u64,
    /// All of them, which is more than the two above if the sender gave only this.
    pub total: u64,
    /// The part of `input` that was read from a cache.
    #[serde(skip_serializing_if = "is_zero")]
    pub cached: u64,
    /// The part of `input` that was written to a cache.
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_written: u64,
    /// The part of `cache_written` that is kept for an hour, which costs more.
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_written_1h: u64,
    /// The part of `output` that was reasoning.
    #[serde(skip_serializing_if = "is_zero")]
    pub reasoning: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// The places where vendors put one count, as JSON pointers.
type Places = &'static [&'static str];

const INPUT: Places = &[
    "/input",
    "/input_tokens",
    "/prompt_tokens",
    "/prompt",
    "/inputTokens",
    "/promptTokens",
    "/promptTokenCount",
    "/prompt_token_count",
];
const OUTPUT: Places = &[
    "/output",
    "/output_tokens",
    "/completion_tokens",
    "/completion",
    "/outputTokens",
    "/completionTokens",
    "/candidatesTokenCount",
    "/candidates_token_count",
];
const TOTAL: Places = &["/total", "/total_tokens", "/totalTokens", "/totalTokenCount", "/total_token_count"];
const CACHED: Places = &[
    "/cached",
    "/cached_tokens",
    "/cached_input_tokens",
    "/cachedInputTokens",
    "/cachedContentTokenCount",
    "/cached_content_token_count",
    "/prompt_cache_hit_tokens",
    "/prompt_tokens_details/cached_tokens",
    "/input_tokens_details/cached_tokens",
    "/input_token_details/cache_read",
    "/inputTokenDetails/cacheReadTokens",
];
const CACHE_WRITTEN: Places =
    &["/cache_written", "/input_token_details/cache_creation", "/inputTokenDetails/cacheWriteTokens"];
const CACHE_WRITTEN_1H: Places = &[
    "/cache_written_1h",
    "/cache_creation/ephemeral_1h_input_tokens",
    "/input_token_details/ephemeral_1h_input_tokens",
];
const REASONING: Places = &[
    "/reasoning",
    "/reasoning_tokens",
    "/reasoning_output_tokens",
    "/reasoningTokens",
    "/completion_tokens_details/reasoning_tokens",
    "/output_tokens_details/reasoning_tokens",
    "/output_token_details/reasoning",
    "/outputTokenDetails/reasoningTokens",
];
// Anthropic, Bedrock, Inspect and Langfuse count these beside their input, and Google and Langfuse the last beside
// their output.
const CACHED_APART: Places = &[
    "/cache_read_input_tokens",
    "/cacheReadInputTokens",
    "/input_tokens_cache_read",
    "/input_cached_tokens",
    "/input_cache_read",
];
const CACHE_WRITTEN_APART: Places = &[
    "/cache_creation_input_tokens",
    "/cacheWriteInputTokens",
    "/input_tokens_cache_write",
    "/input_cache_creation",
];
const REASONING_APART: Places = &[
    "/thoughts",
    "/thoughtsTokenCount",
    "/thoughts_token_count",
    "/output_reasoning_tokens",
    "/output_reasoning",
];

impl Tokens {
    /// Tokens read and written.
    pub fn new(input: u64, output: u64) -> Self {
        Self { input, output, ..Self::default() }.with_total()
    }

    /// Makes the counts agree: a part is never more than its whole, since a sender that says so counted it apart.
    pub fn with_total(mut self) -> Self {
        let from_cache = self.cached.saturating_add(self.cache_written);
        if from_cache > self.input {
            self.input = self.input.saturating_add(from_cache);
        }
        if self.reasoning > self.output {
            self.output = self.output.saturating_add(self.reasoning);
        }
        Self { total: self.total.max(self.input.saturating_add(self.output)), ..self }
    }

    /// The sum of two.
    pub fn plus(self, other: Self) -> Self {
        Self {
            input: self.input.saturating_add(other.input),
            output: self.output.saturating_add(other.output),
            total: self.total.saturating_add(other.total),
            cached: self.cached.saturating_add(other.cached),
            cache_written: self.cache_written.saturating_add(other.cache_written),
            cache_written_1h: self.cache_written_1h.saturating_add(other.cache_written_1h),
            reasoning: self.reasoning.saturating_add(other.reasoning),
        }
    }

    /// `None` if one of the counts is no count.
    fn from_usage(usage: &Value) -> Option<Self> {
        let at = |places: Places| {
            let mut values = places.iter().filter_map(|place| lookup(usage, place));
            values.find(|value| !value.is_null()).map_or(Some(0), count)
        };
        let within = Self {
            input: at(INPUT)?,
            output: at(OUTPUT)?,
            total: at(TOTAL)?,
            cached: at(CACHED)?,
            cache_written: at(CACHE_WRITTEN)?,
            cache_written_1h: at(CACHE_WRITTEN_1H)?,
            reasoning: at(REASONING)?,
        };
        let (cached, cache_written) = (at(CACHED_APART)?, at(CACHE_WRITTEN_APART)?);
        let reasoning = at(REASONING_APART)?;
        // A proxy may keep a vendor's field beside counts of its own, which then hold it already.
        let adds_up = within.total > 0 && within.total == within.input.saturating_add(within.output);
        let beside = |count: u64, whole: u64| if adds_up && count <= whole { 0 } else { count };
        let tokens = Self {
            input: within.input.saturating_add(beside(cached.saturating_add(cache_written), within.input)),
            output: within.output.saturating_add(beside(reasoning, within.output)),
            total: within.total,
            cached: within.cached.max(cached),
            cache_written: within.cache_written.max(cache_written),
            cache_written_1h: within.cache_written_1h,
            reasoning: within.reasoning.max(reasoning),
        };
        Some(tokens.with_total())
    }
}

fn lookup<'a>(usage: &'a Value, place: &str) -> Option<&'a Value> {
    place.split('/').skip(1).try_fold(usage, |value, name| value.get(name))
}

/// A count as senders write it: `5`, `5.0` or `"5"`.
fn count(value: &Value) -> Option<u64> {
    match value {
        Value::String(text) => text.parse().ok(),
        other => other.as_f64().filter(|count| *count >= 0.0).map(|count| count as u64),
    }
}

impl<'de> Deserialize<'de> for Tokens {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let tokens = match Value::deserialize(deserializer)? {
            Value::Null => Some(Self::default()),
            usage @ Value::Object(_) => Self::from_usage(&usage),
            total => count(&total).map(|total| Self { total, ..Self::default() }),
        };
        tokens.ok_or_else(|| serde::de::Error::custom("expected a count of tokens, or an object of counts"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_token_is_counted_once_whoever_counted_it() {
        let wanted = Tokens { cached: 900, reasoning: 20, ..Tokens::new(1000, 50) };
        for usage in [
            r#"{"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 900},
                "completion_tokens_details": {"reasoning_tokens": 20}}"#,
            r#"{"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": 50, "reasoning_tokens": 20}"#,
            r#"{"promptTokenCount": 1000, "cachedContentTokenCount": 900, "candidatesTokenCount": 30,
                "thoughtsTokenCount": 20, "totalTokenCount": 1050}"#,
            r#"{"input": 100, "input_cached_tokens": 900, "output": 30, "output_reasoning_tokens": 20, "total": 1050}"#,
            r#"{"prompt_tokens": 1000, "cache_read_input_tokens": 900, "completion_tokens": "50", "total_tokens": 1050,
                "reasoning": 20.0}"#,
            &serde_json::to_string(&wanted).unwrap(),
        ] {
            assert_eq!(serde_json::from_str::<Tokens>(usage).unwrap(), wanted, "{usage}");
        }
        assert_eq!(serde_json::from_str::<Tokens>("7").unwrap().total, 7);
        assert!(serde_json::from_str::<Tokens>(r#"{"input": "many"}"#).is_err());
    }
}
