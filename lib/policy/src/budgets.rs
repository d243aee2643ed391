//! `max_calls` and `max_sum`, replayed over recorded calls in the order of their times.

use std::collections::HashMap;

use reach_schemas::event::LimitState;
use reach_schemas::{Code, Effect, Step, Timestamp};

use crate::recorded::{arguments_of, is_lost};
use crate::{Cost, NotAnAmount, Per, Ruling, Spending, Window};

/// What the counts and sums make of a call that the policies permit.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Verdict {
    Fits,
    Refused { policy: String, why: String },
    CannotTell(String),
}

/// The effect that a recorded call met with. A policy's count or sum that refused it is a denial.
pub fn recorded_effect(step: &Step) -> Effect {
    let is_over = |state: &LimitState| state.exceeded && state.limit.starts_with("max_");
    if recorded_limits(step).any(is_over) { Effect::Deny } else { step.decision.effect }
}

fn recorded_limits(step: &Step) -> impl Iterator<Item = &LimitState> {
    step.handling.iter().flat_map(|handling| &handling.limits).filter(|state| state.policy.is_some())
}

/// One count or sum of one policy, for one user or agent, or for all.
#[derive(Debug, Clone)]
struct Bucket {
    policy: String,
    limit: String,
    max: f64,
    window: Window,
    /// What the calls spend under the new rules.
    replayed: Spending,
    /// What the same calls really spent. If the router had counted more, that came from calls that are not here.
    recorded: Spending,
}

/// What one call asks of the buckets.
#[derive(Debug, Clone)]
pub(crate) struct Claim {
    /// The Unix epoch if the time was not recorded.
    at: Timestamp,
    has_time: bool,
    charges: Result<Vec<Charge>, Box<Verdict>>,
    /// When a call that changed nothing gave its share back.
    given_back: Option<Timestamp>,
    was_denied: bool,
    /// Whether it was first decided under these very rules.
    has_same_rules: bool,
}

#[derive(Debug, Clone)]
struct Charge {
    bucket: usize,
    amount: f64,
    /// The total that the router saw, this call included.
    recorded_total: Option<f64>,
}

/// Collects claims in any order, each with a label `T`, and then judges them in order of time.
#[derive(Debug, Clone)]
pub(crate) struct Budgets<T> {
    buckets: Vec<Bucket>,
    /// By policy, limit and holder.
    bucket_indexes: HashMap<(String, String, String), usize>,
    /// A claim with no label gets no verdict, and spends what was recorded.
    claims: Vec<(Claim, Option<T>)>,
    /// Whether the router may have counted calls that are missing here, or cannot be read.
    pub(crate) is_partial: bool,
}

impl<T> Budgets<T> {
    pub(crate) fn new(is_partial: bool) -> Self {
        Self { buckets: Vec::new(), bucket_indexes: HashMap::new(), claims: Vec::new(), is_partial }
    }

    /// `None` if the call would meet no count or sum.
    pub(crate) fn claim_of(&mut self, step: &Step, ruling: &Ruling<'_>) -> Option<Claim> {
        let (code, was_denied) =
            (step.code.as_deref().and_then(|code| code.parse().ok()), recorded_effect(step) == Effect::Deny);
        let given_back = match code {
            _ if step.replay_of.is_some() => return None,
            Some(Code::BudgetExceeded) if was_denied => None,
            // It was stopped for a reason of its own, and would be again.
            Some(
                Code::BudgetExceeded
                | Code::RateLimited
                | Code::LoopDetected
                | Code::IdempotencyConflict
                | Code::InvalidArguments,
            ) => return None,
            Some(Code::ApprovalRejected | Code::CircuitOpen | Code::Unavailable | Code::UpstreamError) => {
                Some(step.approval.as_ref().and_then(|approval| approval.decided_at).unwrap_or_default())
            }
            _ => None,
        };
        let charges = self.charges_of(step, ruling).map_err(Box::new);
        if ruling.effect() == Effect::Deny || charges.as_ref().is_ok_and(Vec::is_empty) {
            return None;
        }
        let has_same_rules = step.decision.policy_set.as_deref() == Some(ruling.policy_set());
        Some(Claim {
            at: ruling.call().now,
            has_time: step.time.is_some(),
            charges,
            given_back,
            was_denied,
            has_same_rules,
        })
    }

    fn charges_of(&mut self, step: &Step, ruling: &Ruling<'_>) -> Result<Vec<Charge>, Verdict> {
        let mut charges = Vec::new();
        for (policy, limits) in ruling.limits() {
            let Some(window) = limits.window else { continue };
            let lacks = |what: &str| Verdict::CannotTell(format!("`{policy}` needs {what}"));
            let needs_payload =
                !limits.max_sum.is_empty() || (limits.per == Some(Per::User) && step.user_id.is_none());
            if needs_payload && arguments_of(step).is_none() {
                return Err(lacks("the arguments or the user, which were erased, cut or not recorded"));
            }
            let holder = match limits.per {
                Some(Per::User) => step.user_id.as_deref(),
                Some(Per::Agent) => step.agent_id.as_deref(),
                None => None,
            };
            let costs = limits.costs(ruling.call().tool, ruling.args());
            for Cost { limit, amount, max } in costs.map_err(|error| without_amount(policy, error, ruling))? {
                let recorded_total = recorded_limits(step)
                    .find(|state| state.policy.as_deref() == Some(policy) && state.limit == limit)
                    .map(|state| state.used);
                let key = (policy.to_owned(), limit.clone(), holder.unwrap_or_default().to_owned());
                let bucket = *self.bucket_indexes.entry(key).or_insert_with(|| {
                    let (replayed, recorded) = Default::default();
                    self.buckets.push(Bucket {
                        policy: policy.into(),
                        limit,
                        max,
                        window,
                        replayed,
                        recorded,
                    });
                    self.buckets.len() - 1
                });
                charges.push(Charge { bucket, amount, recorded_total });
            }
        }
        Ok(charges)
    }

    pub(crate) fn push(&mut self, claim: Claim, label: Option<T>) {
        self.is_partial |= claim.charges.is_err();
        self.claims.push((claim, label));
    }

    /// Each labelled claim's verdict, earliest first.
    pub(crate) fn judge(mut self) -> impl Iterator<Item = (T, Verdict)> {
        let mut claims = std::mem::take(&mut self.claims);
        claims.sort_by_key(|(claim, _)| claim.at);
        claims.into_iter().filter_map(move |(claim, label)| {
            let verdict = self.verdict_on(&claim);
            let spends = match verdict {
                Verdict::Fits if label.is_some() => true,
                Verdict::Refused { .. } if label.is_some() => false,
                _ => !claim.was_denied,
            };
            self.spend(&claim, spends);
            Some((label?, verdict))
        })
    }

    fn verdict_on(&mut self, claim: &Claim) -> Verdict {
        let charges = match &claim.charges {
            Ok(charges) => charges,
            Err(verdict) => return Verdict::clone(verdict),
        };
        let (now, mut verdict) = (claim.at.as_millisecond(), Verdict::Fits);
        for charge in charges {
            let Some(bucket) = self.buckets.get_mut(charge.bucket) else { continue };
            let Bucket { policy, limit, max, window, replayed, recorded } = bucket;
            let total = replayed.total_at(now) + charge.amount;
            let seen = recorded.total_at(now) + charge.amount;
            let unseen = charge.recorded_total.filter(|_| self.is_partial).map_or(0.0, |all| all - seen);
            let is_over = |total: f64| !Spending::fits(total, *max);
            if !claim.has_time && is_over(total) && !is_over(charge.amount) {
                verdict = Verdict::CannotTell(format!("`{policy}` needs the time, which was not recorded"));
                continue;
            }
            if is_over(total) || (is_over(total + unseen) && claim.has_same_rules && claim.was_denied) {
                let why = format!("over {limit} {max} within {}", String::from(*window));
                return Verdict::Refused { policy: policy.clone(), why };
            }
            if is_over(total + unseen) && !claim.has_same_rules {
                verdict = Verdict::CannotTell(format!(
                    "{limit} of `{policy}` also counts calls that are not among these"
                ));
            }
        }
        verdict
    }

    fn spend(&mut self, claim: &Claim, spends_now: bool) {
        for charge in claim.charges.iter().flatten() {
            let Some(bucket) = self.buckets.get_mut(charge.bucket) else { continue };
            let window = i64::try_from(bucket.window.0.as_millis()).unwrap_or(i64::MAX);

            let given_back = claim.given_back.map_or(i64::MAX, Timestamp::as_millisecond);
            let until = Spending::expiry(claim.at.as_millisecond(), window).min(given_back);
            if spends_now {
                bucket.replayed.add(until, charge.amount);
            }
            if charge.recorded_total.is_some() && !claim.was_denied {
                bucket.recorded.add(until, charge.amount);
            }
        }
    }
}

/// A call with no usable amount is refused, unless it is only the record that has lost the amount.
fn without_amount(policy: &str, NotAnAmount { field }: NotAnAmount, ruling: &Ruling<'_>) -> Verdict {
    let path: Vec<String> = field.split('.').map(String::from).collect();
    if is_lost(ruling.args(), &path) {
        return Verdict::CannotTell(format!("`{policy}` needs `args.{field}`, which was redacted or cut"));
    }
    Verdict::Refused {
        policy: policy.into(),
        why: format!("without a number, 0 or more, for max_sum.{field}"),
    }
}
