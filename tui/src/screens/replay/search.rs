//! The rows that hold what is searched for.

use std::collections::BTreeSet;

use reach_schemas::{Chain, StepKind};

use crate::needle::Needle;
use crate::outline::{Outline, Row};

/// Every turn of a model reads the whole conversation, so its input counts only if nothing else matches.
pub(super) fn matches(needle: &Needle, chain: &Chain, outline: &Outline) -> BTreeSet<Row> {
    let find = |in_turns_inputs: bool| -> BTreeSet<Row> {
        let rows = outline.entries.iter().map(|entry| entry.row);
        let found = rows.filter(|row| match *row {
            Row::Step(step) => {
                let step = &chain.steps[step];
                needle.is_in_step(step, in_turns_inputs || step.kind != StepKind::Model)
            }
            Row::Message(message) => needle.is_in(&chain.conversation[message].text),
            Row::Loop(_) => false,
        });
        found.collect()
    };
    let found = find(chain.conversation.is_empty());
    if found.is_empty() && !chain.conversation.is_empty() { find(true) } else { found }
}
