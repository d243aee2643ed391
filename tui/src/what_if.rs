//! A trace, decided again under local policies. No tool is ever called.

use std::collections::BTreeMap;

use reach_policy::{Redecision, Rules};
use reach_schemas::{Chain, Decision, Effect};
use serde::Serialize;

/// What local policies make of a step that they do not treat as it was treated.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    /// Their decision, which has another effect.
    Decision(Box<Decision>),
    /// It turns on a value that the record lacks, which this names.
    CannotTell(String),
}

impl Change {
    pub(crate) fn effect(&self) -> Option<Effect> {
        match self {
            Self::Decision(decision) => Some(decision.effect),
            Self::CannotTell(_) => None,
        }
    }
}

/// The steps that would go otherwise under `rules`.
pub fn changes(chain: &Chain, rules: &Rules) -> BTreeMap<usize, Change> {
    let changed = rules.redecide_trace(&chain.steps).into_iter().filter_map(|(index, now)| match now {
        Redecision::Decided(now) => Some((index, Change::Decision(now))),
        Redecision::CannotTell(why) => Some((index, Change::CannotTell(why))),
        Redecision::NotACall => None,
    });
    changed.collect()
}

/// `the local policies change 2 steps.`, from the new effect of each changed step.
pub(crate) fn summary(effects: impl ExactSizeIterator<Item = Option<Effect>>) -> String {
    let (all, changed) = (effects.len(), effects.flatten().count());
    let unsure =
        if all > changed { format!("; for {} they cannot tell", all - changed) } else { String::new() };
    let steps = if changed == 0 { "no step".into() } else { crate::format::count(changed, "step") };
    format!("the local policies change {steps}{unsure}.")
}
