//! The tokens that a model's turn cost.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

/// Tokens spent on a model's turn. A bare number is read as the total.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "TokensAsSent")]
pub struct Tokens {
    /// Tokens that the model read.
    pub input: u64,
    /// Tokens that it wrote.
    pub output: u64,
    /// All of them, which is more than the two above if the sender gave only this.
    pub total: u64,
}

impl Tokens {
    /// Tokens read and written.
    pub fn new(input: u64, output: u64) -> Self {
        Self { input, output, total: input.saturating_add(output) }
    }
}

/// Tokens spent: a total, or its parts.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum TokensAsSent {
    Total(#[serde(deserialize_with = "count")] u64),
    Parts {
        #[serde(default, alias = "input_tokens", alias = "prompt_tokens", alias = "prompt")]
        #[serde(deserialize_with = "count")]
        input: u64,
        #[serde(default, alias = "output_tokens", alias = "completion_tokens", alias = "completion")]
        #[serde(deserialize_with = "count")]
        output: u64,
        #[serde(default, alias = "total_tokens")]
        #[serde(deserialize_with = "count")]
        total: u64,
    },
}

/// A count as senders write it: `5`, `5.0`, `"5"`, or null for none.
fn count<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    let count = match Value::deserialize(from)? {
        Value::Null => Some(0),
        Value::String(text) => text.parse().ok(),
        other => other.as_f64().filter(|count| *count >= 0.0).map(|count| count as u64),
    };
    count.ok_or_else(|| serde::de::Error::custom("expected a count"))
}

impl From<TokensAsSent> for Tokens {
    fn from(sent: TokensAsSent) -> Self {
        match sent {
            TokensAsSent::Total(total) => Self { total, ..Self::default() },
            TokensAsSent::Parts { input, output, total } => {
                Self { input, output, total: total.max(input.saturating_add(output)) }
            }
        }
    }
}
