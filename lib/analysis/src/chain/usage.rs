//! A run's tokens and cost. Spans often report those of the spans beneath them as their own; each is counted once.

use std::collections::BTreeMap;

use foldhash::HashMap;
use reach_schemas::event::Tokens;
use reach_schemas::traces::Spend;
use reach_schemas::{Chain, Status, Step, StepKind, Timestamp};

use crate::prices::{Price, cost_usd};
use crate::read::TOTALS;
use crate::steps::ended;

/// What some steps spent.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Usage {
    pub(super) tokens: Tokens,
    cost: Cost,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
enum Cost {
    /// No model was asked.
    #[default]
    None,
    Usd(f64),
    Unknown,
}

impl Usage {
    pub(super) fn cost_usd(self) -> Option<f64> {
        match self.cost {
            Cost::Usd(cost) => Some(cost),
            Cost::None | Cost::Unknown => None,
        }
    }

    fn of_step(step: &Step) -> Self {
        let tokens = step.tokens.unwrap_or_default();
        // A request that failed is not billed, and one that counted no tokens was never sent.
        let was_billed =
            step.kind == StepKind::Model && step.status != Status::Error && step.tokens.is_none();
        let unpriced = if was_billed || tokens.total > 0 { Cost::Unknown } else { Cost::None };
        Self { tokens, cost: step.cost_usd.map_or(unpriced, Cost::Usd) }
    }

    fn plus(self, other: Self) -> Self {
        let cost = match (self.cost, other.cost) {
            (Cost::None, cost) | (cost, Cost::None) => cost,
            (Cost::Usd(one), Cost::Usd(other)) => Cost::Usd((one + other).min(f64::MAX)),
            _ => Cost::Unknown,
        };
        Self { tokens: self.tokens.plus(other.tokens), cost }
    }

    /// What this holds that `part` does not. Only the total of its tokens is worked out.
    fn beyond(self, part: Self) -> Option<Self> {
        let total = self.tokens.total.saturating_sub(part.tokens.total);
        let cost = match (self.cost, part.cost) {
            (whole, part) if whole == part && total == 0 => return None,
            (Cost::Usd(whole), Cost::Usd(part)) => Cost::Usd(whole - part),
            (whole, Cost::None) => whole,
            _ => Cost::Unknown,
        };
        Some(Self { tokens: Tokens { total, ..Tokens::default() }, cost })
    }

    /// A span's own account, which holds that of the spans `beneath` it.
    fn including(self, beneath: Self) -> Self {
        let has_more = self.tokens.total > beneath.tokens.total;
        let cost = match (self.cost, beneath.cost) {
            (Cost::Usd(own), Cost::Usd(inner)) => Cost::Usd(own.max(inner)),
            (Cost::Usd(_), _) | (_, Cost::None) => self.cost,
            (Cost::Unknown, _) if has_more => Cost::Unknown,
            _ => beneath.cost,
        };
        Self { tokens: if has_more { self.tokens } else { beneath.tokens }, cost }
    }
}

/// Gives a cost to each model's turn whose sender gave none.
pub(super) fn add_costs(steps: &mut [Step], prices: &BTreeMap<String, Price>) {
    for step in steps.iter_mut().filter(|step| step.kind == StepKind::Model && step.cost_usd.is_none()) {
        step.cost_usd = step.tokens.and_then(|tokens| cost_usd(prices, &step.tool, tokens));
    }
}

pub(super) fn total(steps: &[Step]) -> Usage {
    add_up(steps, |_, _| {})
}

/// A run's tokens and cost by model and agent. What an enclosing span reports beyond its turns has no model: `""`.
pub fn spend(chain: &Chain) -> Vec<(String, String, Spend)> {
    let mut rows: BTreeMap<(&str, &str), (u64, Usage)> = BTreeMap::new();
    add_up(&chain.steps, |step, added| {
        let is_turn = step.kind == StepKind::Model;
        let agent = step.agent_id.as_ref().or(chain.agent_id.as_ref()).map_or("", String::as_str);
        let (turns, usage) = rows.entry((if is_turn { &step.tool } else { "" }, agent)).or_default();
        (*turns, *usage) = (*turns + u64::from(is_turn), usage.plus(added));
    });
    let row = |((model, agent), (turns, usage)): ((&str, &str), (u64, Usage))| {
        (model.into(), agent.into(), Spend { turns, tokens: usage.tokens.total, cost_usd: usage.cost_usd() })
    };
    rows.into_iter().map(row).collect()
}

/// `on_step` is told what each step adds to the steps beneath it, if it adds anything.
fn add_up<'a>(steps: &'a [Step], mut on_step: impl FnMut(&'a Step, Usage)) -> Usage {
    if steps.iter().all(|step| step.tokens.is_none() && step.cost_usd.is_none()) {
        return Usage::default();
    }
    let turns = Turns::of(steps);
    let (mut beneath, mut total) = (vec![Usage::default(); steps.len()], Usage::default());
    // A report of totals counts as lying above the steps since the report before it.
    let is_report = |step: &Step| step.parent.is_none() && step.extra.contains_key(TOTALS);
    let reports: Vec<&Step> = steps.iter().filter(|step| is_report(step)).collect();
    let covered_by = |step: &Step| {
        let next = reports.get(reports.partition_point(|report| report.index < step.index))?;
        Some(next.index).filter(|next| *next != step.index)
    };
    for step in steps.iter().rev().filter(|step| !is_report(step)).chain(reports.iter().copied()) {
        let (own, inner) = (Usage::of_step(step), beneath[step.index]);
        let spent = match step.kind {
            StepKind::Tool => own.plus(inner),
            StepKind::Agent if inner.tokens.total == 0 && turns.lie_within(step) => inner,
            _ => own.including(inner),
        };
        spent.beyond(inner).into_iter().for_each(|added| on_step(step, added));
        // A saved chain may have been edited.
        let sum = step
            .parent
            .or_else(|| covered_by(step))
            .and_then(|parent| beneath.get_mut(parent))
            .unwrap_or(&mut total);
        *sum = sum.plus(spent);
    }
    total
}

/// When the model's turns that have tokens began, in order, by their parent.
struct Turns(HashMap<Option<usize>, Vec<Timestamp>>);

impl Turns {
    fn of(steps: &[Step]) -> Self {
        let mut starts: HashMap<_, Vec<_>> = HashMap::default();
        for step in steps.iter().filter(|step| step.kind == StepKind::Model && step.tokens.is_some()) {
            starts.entry(step.parent).or_default().extend(step.time);
        }
        starts.values_mut().for_each(|starts| starts.sort_unstable());
        Self(starts)
    }

    /// Some frameworks put an agent's span beside its turns, and not above them.
    fn lie_within(&self, agent: &Step) -> bool {
        let Some((starts, began)) = self.0.get(&agent.parent).zip(agent.time) else { return false };
        let first_since = starts.get(starts.partition_point(|start| *start < began));
        first_since.is_some_and(|start| Some(*start) < ended(agent))
    }
}
