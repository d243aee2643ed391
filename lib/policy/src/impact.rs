//! What new rules would have done to recorded calls, grouped by change.

use std::collections::BTreeMap;

use reach_schemas::{Effect, Step};
use serde::Serialize;

use crate::Rules;
use crate::budgets::{Budgets, Verdict, recorded_effect};
use crate::redecide::Again;

const MAX_GROUPS: usize = 10_000;
const MAX_EXAMPLES: usize = 3;

/// Calls to one tool that would change in one way.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Shift {
    /// The tool, as recorded.
    pub tool: String,
    /// What was decided. A refusal by `max_calls` or `max_sum` counts as `deny`, here and in `after`.
    pub before: Effect,
    /// What would be decided; null where the record cannot tell.
    pub after: Option<Effect>,
    /// The policy that would win.
    pub policy: Option<String>,
    /// Why, where no policy would win, or where the policy's count or sum would refuse.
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

/// What other rules would have changed.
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

/// Takes recorded calls in any order, and gives their [`Impact`]. It keeps only those that meet a count or a sum,
/// which can be judged only when all are there.
#[derive(Debug)]
pub struct ImpactTally<'a> {
    rules: &'a Rules,
    impact: Impact,
    /// Each with its trace, and what the policies alone would make of it.
    budgets: Budgets<(String, Shift)>,
}

impl<'a> ImpactTally<'a> {
    /// `has_every_call` says that it will be given all that drew on the same counts and sums.
    pub fn new(rules: &'a Rules, has_every_call: bool) -> Self {
        Self { rules, impact: Impact::default(), budgets: Budgets::new(!has_every_call) }
    }

    /// Decides a step of a trace again, and counts it.
    pub fn add(&mut self, trace_id: &str, step: &Step) {
        let before = recorded_effect(step);
        let again = self.rules.rule_again(step, |ruling| {
            let is_change = ruling.effect() != before;
            let (policy, why) =
                if is_change { (ruling.policy().map(String::from), ruling.cause()) } else { (None, None) };
            (Some(ruling.effect()), policy, why, self.budgets.claim_of(step, ruling))
        });
        let (after, policy, why, claim) = match again {
            Again::NotACall => return,
            Again::Ruled(ruled) => ruled,
            Again::NoSuchTool => (Some(Effect::Deny), None, Some("tools.yaml has no such tool".into()), None),
            Again::CannotTell(why) => (None, None, Some(why), None),
        };
        self.budgets.is_partial |= after.is_none();
        let shift = Shift { tool: step.tool.clone(), before, after, policy, why };
        match claim {
            Some(claim) => self.budgets.push(claim, Some((trace_id.into(), shift))),
            None => self.impact.count(trace_id, shift),
        }
    }

    /// Notes a call that is not asked about. If it ran, it still takes its share of counts and sums.
    pub fn add_background(&mut self, step: &Step) {
        if let Again::Ruled(Some(claim)) =
            self.rules.rule_again(step, |ruling| self.budgets.claim_of(step, ruling))
        {
            self.budgets.push(claim, None);
        }
    }

    /// Replays the counts and sums.
    pub fn finish(mut self) -> Impact {
        for ((trace_id, shift), verdict) in self.budgets.judge() {
            let shift = match verdict {
                Verdict::Fits => shift,
                Verdict::Refused { policy, why } => {
                    Shift { after: Some(Effect::Deny), policy: Some(policy), why: Some(why), ..shift }
                }
                Verdict::CannotTell(why) => Shift { after: None, policy: None, why: Some(why), ..shift },
            };
            self.impact.count(&trace_id, shift);
        }
        self.impact
    }
}

impl Impact {
    fn count(&mut self, trace_id: &str, mut shift: Shift) {
        self.calls += 1;
        match shift.after {
            Some(after) if after == shift.before => return,
            Some(_) => self.changed += 1,
            None => self.cannot_tell += 1,
        }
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
