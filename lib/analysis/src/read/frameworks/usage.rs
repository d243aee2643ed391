//! The parts of a turn's tokens, and the cost that its sender gives.

use reach_schemas::event::{COST_FIELD, Tokens};
use reach_schemas::{Encoded, Event, EventKind, Json};

use super::attributes::Attributes;

const CACHED: &[&str] = &[
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.input_tokens.cached",
    "gen_ai.usage.details.cache_read_tokens",
    "llm.token_count.prompt_details.cache_read",
    "ai.usage.inputTokenDetails.cacheReadTokens",
    "ai.usage.cachedInputTokens",
];
const CACHE_WRITTEN: &[&str] = &[
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.cache_write_input_tokens",
    "gen_ai.usage.details.cache_write_tokens",
    "llm.token_count.prompt_details.cache_write",
    "ai.usage.inputTokenDetails.cacheWriteTokens",
];
const REASONING: &[&str] = &[
    "gen_ai.usage.reasoning.output_tokens",
    "gen_ai.usage.reasoning_tokens",
    "gen_ai.usage.details.reasoning_tokens",
    "llm.usage.reasoning_tokens",
    "llm.token_count.completion_details.reasoning",
    "ai.usage.outputTokenDetails.reasoningTokens",
    "ai.usage.reasoningTokens",
];
const COST: &[&str] = &[
    "attribute.cost_usd",
    "llm.cost.total",
    "gen_ai.usage.cost",
    "gen_ai.cost.total_cost",
    "operation.cost",
];

/// Adds the parts and the cost to an event whose input and output have been counted.
pub(super) fn read(event: &mut Event) {
    if event.tokens.is_none() && event.kind != EventKind::Model {
        return;
    }
    let cost = event.take_number(COST);
    event.extra.extend(cost.map(|cost| (COST_FIELD.into(), Json::of(&cost))));
    let [cached, cache_written, reasoning] =
        [CACHED, CACHE_WRITTEN, REASONING].map(|names| count(event, names));
    if cached == 0 && cache_written == 0 && reasoning == 0 {
        return;
    }
    let mut tokens = event.tokens.as_ref().and_then(Encoded::decode).unwrap_or_default();
    // Where the total has room for a part, the sender counted that part beside its whole.
    let mut unexplained = tokens.total.saturating_sub(tokens.input.saturating_add(tokens.output));
    for (part, whole) in
        [(cached.saturating_add(cache_written), &mut tokens.input), (reasoning, &mut tokens.output)]
    {
        if let Some(left) = unexplained.checked_sub(part) {
            (unexplained, *whole) = (left, *whole + part);
        }
    }
    let tokens = Tokens {
        cached: cached.max(tokens.cached),
        cache_written: cache_written.max(tokens.cache_written),
        reasoning: reasoning.max(tokens.reasoning),
        ..tokens
    };
    event.tokens = Some(Encoded::new(&tokens.with_total()));
}

/// The same for a log record, whose input and output have yet to be counted.
pub(super) fn read_whole(event: &mut Event) {
    let tokens = Tokens::new(
        count(event, &["gen_ai.usage.input_tokens"]),
        count(event, &["gen_ai.usage.output_tokens"]),
    );
    if tokens.total > 0 {
        event.tokens = Some(Encoded::new(&tokens));
    }
    read(event);
}

fn count(event: &mut Event, names: &[&str]) -> u64 {
    event.take_number(names).map_or(0, |count| count as u64)
}
