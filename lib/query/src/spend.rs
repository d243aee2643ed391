//! Tokens and cost, by model and by agent.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use reach_schemas::traces::{Overview, Spend};

/// How many models, and how many agents, are named.
const MAX_NAMES: usize = 1000;

/// Fills `by_model` and `by_agent` from rows of a model, an agent and what they spent. An empty name is left out.
pub fn add_to(overview: &mut Overview, rows: &[(String, String, Spend)]) {
    overview.by_model = most_tokens_first(rows.iter().map(|(model, _, spend)| (model, spend)));
    overview.by_agent = most_tokens_first(rows.iter().map(|(_, agent, spend)| (agent, spend)));
}

fn most_tokens_first<'a>(rows: impl Iterator<Item = (&'a String, &'a Spend)>) -> Vec<(String, Spend)> {
    let mut sums: BTreeMap<&String, Spend> = BTreeMap::new();
    for (name, spend) in rows.filter(|(name, _)| !name.is_empty()) {
        let sum = sums.entry(name).or_insert(Spend { cost_usd: Some(0.0), ..Spend::default() });
        sum.turns += spend.turns;
        sum.tokens = sum.tokens.saturating_add(spend.tokens);
        sum.cost_usd = sum.cost_usd.zip(spend.cost_usd).map(|(sum, cost)| sum + cost);
    }
    // Rounded, so that the order of the additions does not show.
    let rounded = |sum: Spend| Spend { cost_usd: sum.cost_usd.map(|cost| (cost * 1e9).round() / 1e9), ..sum };
    let mut sums: Vec<_> = sums.into_iter().map(|(name, sum)| (name.clone(), rounded(sum))).collect();
    sums.sort_by_key(|(_, sum)| Reverse(sum.tokens));
    sums.truncate(MAX_NAMES);
    sums
}
