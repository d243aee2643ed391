//! What a model's tokens cost.

use std::collections::BTreeMap;

use reach_schemas::event::Tokens;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

/// Dollars for a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// Tokens that the model reads.
    #[serde(deserialize_with = "dollars")]
    pub input: f64,
    /// Tokens that it writes, reasoning included.
    #[serde(deserialize_with = "dollars")]
    pub output: f64,
    /// Input that is read from a cache; by default as `input`.
    #[serde(default, deserialize_with = "some_dollars", alias = "cached_input", alias = "cache_read")]
    pub cached: Option<f64>,
    /// Input that is written to a cache; by default as `input`.
    #[serde(default, deserialize_with = "some_dollars", alias = "cache_write")]
    pub cache_written: Option<f64>,
}

fn dollars<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    some_dollars(deserializer)?.ok_or_else(|| serde::de::Error::custom("a price must be a number"))
}

fn some_dollars<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    match Option::<f64>::deserialize(deserializer)? {
        Some(price) if price < 0.0 || !price.is_finite() => {
            Err(serde::de::Error::custom(format!("a price must be 0 or more, not {price}")))
        }
        price => Ok(price),
    }
}

/// Anthropic's price for input that is cached for an hour, as a multiple of that for other input.
const HOUR_CACHE_FACTOR: f64 = 2.0;
const ANY: u64 = u64::MAX;

/// The vendors' list prices in January 2027: input, output, cached and written to the cache. The last column is
/// the largest input to which they apply.
const LIST_PRICES: &[(&str, [f64; 4], u64)] = &[
    ("claude-3-5-haiku", [0.8, 4.0, 0.08, 1.0], ANY),
    ("claude-3-5-sonnet", [3.0, 15.0, 0.3, 3.75], ANY),
    ("claude-3-7-sonnet", [3.0, 15.0, 0.3, 3.75], ANY),
    ("claude-haiku-4-5", [1.0, 5.0, 0.1, 1.25], ANY),
    ("claude-haiku-5-5", [0.1, 0.5, 0.01, 0.125], 100_000),
    ("claude-opus-4", [15.0, 75.0, 1.5, 18.75], ANY),
    ("claude-opus-4-1", [15.0, 75.0, 1.5, 18.75], ANY),
    ("claude-opus-4-5", [5.0, 25.0, 0.5, 6.25], ANY),
    ("claude-opus-4-6", [5.0, 25.0, 0.5, 6.25], ANY),
    ("claude-opus-4-7", [5.0, 25.0, 0.5, 6.25], ANY),
    ("claude-opus-4-8", [5.0, 25.0, 0.5, 6.25], ANY),
    ("claude-opus-5", [5.0, 25.0, 0.5, 6.25], ANY),
    ("claude-opus-5-5", [4.0, 20.0, 0.2, 5.0], ANY),
    ("claude-sonnet-4", [3.0, 15.0, 0.3, 3.75], 200_000),
    ("claude-sonnet-4-5", [3.0, 15.0, 0.3, 3.75], ANY),
    ("claude-sonnet-4-6", [3.0, 15.0, 0.3, 3.75], ANY),
    ("claude-sonnet-5", [2.0, 10.0, 0.2, 2.5], ANY),
    ("claude-sonnet-5-5", [2.0, 10.0, 0.1, 2.5], ANY),
    ("gemini-2.0-flash", [0.15, 0.6, 0.0375, 0.15], ANY),
    ("gemini-2.5-flash", [0.3, 2.5, 0.03, 0.3], ANY),
    ("gemini-2.5-flash-lite", [0.1, 0.4, 0.01, 0.1], ANY),
    ("gemini-2.5-pro", [1.25, 10.0, 0.125, 1.25], 200_000),
    ("gemini-3-flash-preview", [0.5, 3.0, 0.05, 0.5], ANY),
    ("gemini-3.1-pro-preview", [2.0, 12.0, 0.2, 2.0], 200_000),
    ("gemini-3.5-flash", [1.5, 9.0, 0.15, 1.5], ANY),
    ("gpt-4.1", [2.0, 8.0, 0.5, 2.0], ANY),
    ("gpt-4.1-mini", [0.4, 1.6, 0.1, 0.4], ANY),
    ("gpt-4.1-nano", [0.1, 0.4, 0.025, 0.1], ANY),
    ("gpt-4o", [2.5, 10.0, 1.25, 2.5], ANY),
    ("gpt-4o-2024-05-13", [5.0, 15.0, 5.0, 5.0], ANY),
    ("gpt-4o-mini", [0.15, 0.6, 0.075, 0.15], ANY),
    ("gpt-5", [1.25, 10.0, 0.125, 1.25], ANY),
    ("gpt-5-codex", [1.25, 10.0, 0.125, 1.25], ANY),
    ("gpt-5-mini", [0.25, 2.0, 0.025, 0.25], ANY),
    ("gpt-5-nano", [0.05, 0.4, 0.005, 0.05], ANY),
    ("gpt-5.1", [1.25, 10.0, 0.125, 1.25], ANY),
    ("gpt-5.1-codex", [1.25, 10.0, 0.125, 1.25], ANY),
    ("gpt-5.2", [1.75, 14.0, 0.175, 1.75], ANY),
    ("gpt-5.2-codex", [1.75, 14.0, 0.175, 1.75], ANY),
    ("gpt-5.3-codex", [1.75, 14.0, 0.175, 1.75], ANY),
    ("gpt-5.4", [2.5, 15.0, 0.25, 2.5], 272_000),
    ("gpt-5.4-mini", [0.75, 4.5, 0.075, 0.75], ANY),
    ("gpt-5.5", [5.0, 30.0, 0.5, 5.0], 272_000),
    ("gpt-5.6", [5.0, 30.0, 0.5, 6.25], 272_000),
    ("o3", [2.0, 8.0, 0.5, 2.0], ANY),
    ("o3-mini", [1.1, 4.4, 0.55, 1.1], ANY),
    ("o4-mini", [1.1, 4.4, 0.275, 1.1], ANY),
];

/// `None` if the model's price is not known, or the tokens are only a total or only the output.
pub(crate) fn cost_usd(own_prices: &BTreeMap<String, Price>, model: &str, tokens: Tokens) -> Option<f64> {
    let counted = if tokens.input == 0 { 0 } else { tokens.input.saturating_add(tokens.output) };
    if tokens.total > counted && tokens.input.min(tokens.output) == 0 {
        return None;
    }
    let family = family(model);
    let listed = || {
        let row = |wanted: &str| LIST_PRICES.iter().find(|(name, ..)| *name == wanted);
        let own_row = model.rsplit('/').next().and_then(row);
        let &(_, [input, output, cached, cache_written], _) =
            own_row.or_else(|| row(&family)).filter(|(.., largest)| tokens.input <= *largest)?;
        Some(Price { input, output, cached: Some(cached), cache_written: Some(cache_written) })
    };
    let price = own_prices.get(model).or_else(|| own_prices.get(&family)).copied().or_else(listed)?;
    let fresh = tokens.input.saturating_sub(tokens.cached).saturating_sub(tokens.cache_written);
    // Some vendors show their reasoning only in the total, and bill it as output.
    let written = tokens.total.saturating_sub(tokens.input).max(tokens.output);
    let for_an_hour = tokens.cache_written_1h.min(tokens.cache_written);
    let microdollars = fresh as f64 * price.input
        + tokens.cached as f64 * price.cached.unwrap_or(price.input)
        + for_an_hour as f64 * price.input * HOUR_CACHE_FACTOR
        + (tokens.cache_written - for_an_hour) as f64 * price.cache_written.unwrap_or(price.input)
        + written as f64 * price.output;
    Some(microdollars / 1e6)
}

/// A model's name without its provider, date or revision: `us.anthropic.claude-opus-4-20250514-v1:0` is
/// `claude-opus-4`.
fn family(model: &str) -> String {
    let name = model.rsplit('/').next().unwrap_or(model).to_ascii_lowercase();
    let name = name.rsplit("anthropic.").next().unwrap_or(&name);
    let is_revision = |word: &&str| {
        let is_date = matches!(word.len(), 4 | 8) && word.starts_with("20") && word.parse::<u32>().is_ok();
        is_date || matches!(*word, "latest" | "001" | "002" | "v1" | "v1:0" | "v2" | "v2:0")
    };
    name.split(['-', '@']).take_while(|word| !is_revision(word)).collect::<Vec<_>>().join("-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dated_name_has_its_familys_price_and_an_unknown_one_has_none() {
        let tokens = Tokens { cached: 100_000, ..Tokens::new(150_000, 10_000) };
        let cost = |model| cost_usd(&BTreeMap::new(), model, tokens);
        assert_eq!(cost("openai/gpt-4o-2024-08-06"), Some(0.35));
        assert_eq!(cost("us.anthropic.claude-sonnet-4-20250514-v1:0"), Some(0.33));
        assert_eq!((cost("gpt-4o-audio"), cost("ours")), (None, None));
        assert_eq!(cost_usd(&BTreeMap::new(), "gemini-2.5-pro", Tokens::new(300_000, 1)), None);
        assert_eq!(cost_usd(&BTreeMap::new(), "gpt-4o", Tokens { total: 9, ..Tokens::default() }), None);

        let own = Price { input: 1.0, output: 2.0, cached: None, cache_written: None };
        assert_eq!(
            cost_usd(&BTreeMap::from([("gpt-4o".into(), own)]), "gpt-4o-2024-08-06", tokens),
            Some(0.17)
        );
    }
}
