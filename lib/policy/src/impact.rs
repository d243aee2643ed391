//! What new rules would have done to recorded calls, grouped by change.

use std::collections::BTreeMap;

use reach_schemas::{Effect, Step};
use serde::Serialize;

use crate::Rules;
use crate::redecide::Again;

const MAX_GROUPS: usize = 10_000;
const MAX_EXAMPLES: usize = 3;

/// Calls to one tool that would change in one way.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Shift {
    /// The tool, as recorded.
    pub tool: String,
    /// What was decided.
    pub before: Effect,
    /// What would be decided; null where the record cannot tell.
    pub after: Option<Effect>,
    /// The policy that would win.
    pub policy: Option<String>,
    /// Why, where no policy would win.
    pub why: Option<String>,
}

/// A change, and the calls that it would touch.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct ShiftGroup {
    /// The change.
    #[serde(flatten)]
    pub shift: Shift,
    /// How many calls.
    pub calls: u64,
    /// The first few traces that have one.
    pub traces: Vec<String>,
}

/// The tally of calls decided again. Its size does not grow with their number.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Impact {
    /// The calls that were decided again.
    pub calls: u64,
    /// Those whose effect would differ.
    pub changed: u64,
    /// Those where the record lacks what the rules need.
    pub cannot_tell: u64,
    /// Both kinds, grouped.
    #[serde(rename = "changes", serialize_with = "in_order")]
    groups: BTreeMap<Shift, ShiftGroup>,
}

impl Impact {
    /// Decides a step of a trace again, and counts it.
    pub fn add(&mut self, rules: &Rules, trace_id: &str, step: &Step) {
        let before = step.decision.effect;
        let again = rules.rule_again(step, |ruling| {
            (ruling.effect() != before)
                .then(|| (ruling.effect(), ruling.policy().map(String::from), ruling.cause()))
        });
        let change = match again {
            Again::NotACall => return,
            Again::Ruled(change) => change.map(|(effect, policy, why)| (Some(effect), policy, why)),
            Again::NoSuchTool if before == Effect::Deny => None,
            Again::NoSuchTool => Some((Some(Effect::Deny), None, Some("tools.yaml has no such tool".into()))),
            Again::CannotTell(why) => Some((None, None, Some(why))),
        };
        self.calls += 1;
        let Some((after, policy, why)) = change else { return };
        *(if after.is_some() { &mut self.changed } else { &mut self.cannot_tell }) += 1;
        let mut shift = Shift { tool: step.tool.clone(), before, after, policy, why };
        if self.groups.len() >= MAX_GROUPS && !self.groups.contains_key(&shift) {
            shift = Shift { tool: "(other tools)".into(), policy: None, why: None, ..shift };
        }
        let group = (self.groups.entry(shift)).or_insert_with_key(|shift| ShiftGroup {
            shift: shift.clone(),
            calls: 0,
            traces: Vec::new(),
        });
        group.calls += 1;
        if group.traces.len() < MAX_EXAMPLES && !group.traces.iter().any(|known| known == trace_id) {
            group.traces.push(trace_id.into());
        }
    }

    /// The groups: the strictest new effect first, and then the most calls.
    pub fn groups(&self) -> Vec<&ShiftGroup> {
        sorted(&self.groups)
    }
}

fn sorted(groups: &BTreeMap<Shift, ShiftGroup>) -> Vec<&ShiftGroup> {
    let mut groups: Vec<_> = groups.values().collect();
    groups.sort_by_key(|group| std::cmp::Reverse((group.shift.after, group.calls)));
    groups
}

fn in_order<S: serde::Serializer>(groups: &BTreeMap<Shift, ShiftGroup>, out: S) -> Result<S::Ok, S::Error> {
    sorted(groups).serialize(out)
}
