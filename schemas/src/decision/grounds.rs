//! A decision as a router records it, in names and values, and its words for whoever reads it.
//!
//! ```text
//! {"grounds": [WORDING, POLICY, [CHECK…], [OTHER…], REASON], "effect": …, "policy_set": …, "input": …}
//! CHECK = [[CONDITION, WANTED], SEEN, PASSED, NOTE?]
//! OTHER = [POLICY, EFFECT, LOSS, [CHECK…]]
//! ```
//!
//! Records are evidence, so a released wording never changes. To say something otherwise, add the next one.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Check, Considered, Decision, DecisionInput, Effect, Verdict};
use crate::Json;

/// The wording of new decisions.
pub const WORDING: u8 = 1;

/// Why a policy that matched did not win.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Loss {
    /// This exception set it aside.
    SetAside(String),
    /// The call was denied for a reason that is no policy's.
    Overruled,
    /// The winner has the same effect, and is more specific.
    LessSpecific,
    /// The winner has the same effect, and comes first.
    Outranked,
    /// It is an exception to the winner, but one of its conditions could not be tested.
    Untested,
    /// The winner has this stricter effect. With it comes anything that must change before an exception is possible.
    Looser(Effect, Option<String>),
}

#[derive(Deserialize)]
struct Recorded {
    grounds: (u8, Option<String>, Vec<Tested>, Vec<Other>, Option<String>),
    effect: Effect,
    policy_set: String,
    input: DecisionInput,
}

#[derive(Deserialize)]
struct Tested((String, Value), Value, bool, #[serde(default)] Option<String>);

/// A policy that did not win. One that has no loss missed.
#[derive(Deserialize)]
struct Other(String, Effect, Option<Loss>, Vec<Tested>);

/// Whether a decision is in this form, and not in words.
fn has_grounds(decision: &Json) -> bool {
    decision.get().starts_with(r#"{"grounds":["#)
}

impl Decision {
    /// Reads a decision in either form. Grounds leave `matched_conditions` to their event.
    pub fn read(decision: &Json) -> Option<Self> {
        Self::from_grounds(decision).or_else(|| decision.decode().ok())
    }

    pub(crate) fn from_grounds(decision: &Json) -> Option<Self> {
        let Recorded { grounds, effect, policy_set, input } =
            has_grounds(decision).then(|| decision.decode().ok())??;
        let (1, policy, checks, others, reason) = grounds else { return None };
        let (policy_set, input) = (Some(policy_set), Some(input));
        let considered =
            others.into_iter().map(|other| considered(other, policy.as_deref().unwrap_or_default()));
        let (considered, checks) = (considered.collect(), checks.into_iter().map(check).collect());
        Some(Self { effect, policy, checks, reason, considered, policy_set, input, ..Self::default() })
    }
}

fn check(Tested((condition, wanted), seen, passed, note): Tested) -> Check {
    Check { condition, wanted, seen, passed, note }
}

fn considered(Other(policy, effect, loss, checks): Other, winner: &str) -> Considered {
    let verdict = match loss {
        None => Verdict::Missed,
        Some(Loss::SetAside(_)) => Verdict::Overridden,
        Some(_) => Verdict::Beaten,
    };
    let limits = if effect == Effect::Deny { "" } else { "; the limits of both apply" };
    let why = loss.map(|loss| match loss {
        Loss::SetAside(exception) => format!("set aside by its exception `{exception}`"),
        Loss::Overruled => "it matched, but the call is denied for another reason".into(),
        Loss::LessSpecific => format!("`{winner}` is more specific{limits}"),
        Loss::Outranked => format!("`{winner}` ranks first{limits}"),
        Loss::Untested => format!("it is an exception to `{winner}` only when all its conditions can be tested"),
        Loss::Looser(stricter, first) => {
            let first = first.map(|first| format!("{first}, then ")).unwrap_or_default();
            format!("`{winner}` is stricter ({stricter}); to make this an exception, {first}add `overrides: [{winner}]`")
        }
    });
    Considered { policy, effect, verdict, why, checks: checks.into_iter().map(check).collect() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::Event;

    #[test]
    fn wording_1_reads_as_it_always_has() {
        let losses = [
            (json!({"set_aside": "vip"}), "overridden", "set aside by its exception `vip`"),
            (json!("overruled"), "beaten", "it matched, but the call is denied for another reason"),
            (json!("less_specific"), "beaten", "`big` is more specific; the limits of both apply"),
            (json!("outranked"), "beaten", "`big` ranks first; the limits of both apply"),
            (
                json!("untested"),
                "beaten",
                "it is an exception to `big` only when all its conditions can be tested",
            ),
            (
                json!({"looser": ["approve", "narrow it"]}),
                "beaten",
                "`big` is stricter (approve); to make this an exception, narrow it, then add `overrides: [big]`",
            ),
        ];
        for (loss, verdict, why) in losses {
            let others = json!([
                ["all", "allow", loss, []],
                ["small", "allow", null, [[["n_lte", 5], null, false, "missing"]]]
            ]);
            let grounds = json!([1, "big", [[["n_gt", 5], 9, true]], others, null]);
            let decision = json!({"grounds": grounds, "effect": "approve", "policy_set": "ab", "input": {"risk": "read"}});
            let sent = json!({"trace_id": "t", "tool": "pay", "matched_conditions": {"n_gt": 5}, "decision": decision});
            let mut event = Event::parse(&sent.to_string()).unwrap();
            event.put_decision_in_words();
            let missed =
                json!({"condition": "n_lte", "wanted": 5, "seen": null, "passed": false, "note": "missing"});
            let expected = json!({
                "effect": "approve", "policy": "big", "matched_conditions": {"n_gt": 5},
                "checks": [{"condition": "n_gt", "wanted": 5, "seen": 9, "passed": true}],
                "considered": [
                    {"policy": "all", "effect": "allow", "verdict": verdict, "why": why},
                    {"policy": "small", "effect": "allow", "verdict": "missed", "checks": [missed]},
                ],
                "policy_set": "ab", "input": {"risk": "read"},
            });
            assert_eq!(event.decision.unwrap().json.get(), expected.to_string());
        }
    }
}
