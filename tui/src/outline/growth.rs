//! The model's turns whose context grew out of proportion.

use std::collections::{BTreeMap, HashMap};

use reach_schemas::{Chain, StepKind};

/// Growth counts from this many tokens, if it is also half of what there was.
const MIN_ADDED_TOKENS: u64 = 4000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Growth {
    /// The turn before, of the same agent and model.
    pub(crate) since: usize,
    pub(crate) added_tokens: u64,
}

pub(super) fn of(chain: &Chain, nodes: &[super::Node]) -> BTreeMap<usize, Growth> {
    let mut latest = HashMap::new();
    let mut grown = BTreeMap::new();
    for (index, node) in nodes.iter().enumerate().filter(|(_, node)| node.kind == StepKind::Model) {
        let step = &chain.steps[index];
        let Some(input) = step.tokens.map(|tokens| tokens.input).filter(|input| *input > 0) else { continue };
        let context = (&step.agent_id, &step.tool, node.depth.in_conversation);
        let Some((since, before)) = latest.insert(context, (index, input)) else { continue };
        let added_tokens = input.saturating_sub(before);
        if added_tokens >= MIN_ADDED_TOKENS.max(before / 2) {
            grown.insert(index, Growth { since, added_tokens });
        }
    }
    grown
}
