//! What the policies said about a call, and why.

mod grounds;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::grounds::{Loss, WORDING};
use crate::{Object, Timestamp};

named_enum! {
    /// What a decision or a policy does. From `allow` to `deny`, each is stricter than the last.
    #[derive(Default)]
    pub enum Effect {
        /// No policy saw the call.
        #[default]
        Unchecked = "unchecked",
        /// The call may run.
        Allow = "allow",
        /// The call needs a person's approval.
        Approve = "approve",
        /// The call may not run.
        Deny = "deny",
    }
}

named_enum! {
    /// How much harm a tool can do, from least to most.
    pub enum Risk {
        /// It changes nothing.
        Read = "read",
        /// It changes something.
        Write = "write",
        /// It always needs approval.
        Dangerous = "dangerous",
        /// It also needs a policy that names it exactly.
        System = "system",
    }
}

/// A decision with its explanation.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Decision {
    /// What was decided.
    pub effect: Effect,
    /// The winning policy; null when none matched.
    pub policy: Option<String>,
    /// The winner's conditions, as its file gives them.
    pub matched_conditions: Object,
    /// The winner's conditions, each with the value seen.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Check>,
    /// Why, where no single policy says it: a fact that could not be fetched, scopes that conflict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The matching policies that lost, then the misses, nearest first.
    pub considered: Vec<Considered>,
    /// The hash of the policy set in force.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy_set: Option<String>,
    /// What the evaluator saw beyond the event's own fields.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<DecisionInput>,
}

/// One condition, tested.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Check {
    /// The condition as its policy names it, such as `amount_lte`.
    pub condition: String,
    /// The value that the policy wants.
    pub wanted: Value,
    /// The value that the call had; null if it had none.
    pub seen: Value,
    /// Whether it held.
    pub passed: bool,
    /// What was wrong with the value, if it was missing or wrongly typed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

named_enum! {
    /// Why a policy did not win.
    #[derive(Default)]
    pub enum Verdict {
        /// A condition failed.
        #[default]
        Missed = "missed",
        /// It matched, but the winner is stricter or more specific.
        Beaten = "beaten",
        /// It matched, but an exception set it aside.
        Overridden = "overridden",
    }
}

/// A policy that was weighed and did not win.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Considered {
    /// Its name.
    pub policy: String,
    /// What it would have done.
    pub effect: Effect,
    /// Why it did not win.
    pub verdict: Verdict,
    /// The same in words, with the way to change it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    /// Its conditions, tested.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Check>,
}

/// With the event's caller and `input_snapshot`, all that is needed to decide a call again.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DecisionInput {
    /// The tool's risk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub risk: Option<Risk>,
    /// The tool's permission tags.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// The call's file paths, resolved.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    /// The facts that were fetched.
    #[serde(skip_serializing_if = "Object::is_empty")]
    pub facts: Object,
    /// The time that conditions saw as `now`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub time: Option<Timestamp>,
}

/// The text of each policy of one set, by name.
pub type PolicyTexts = BTreeMap<String, String>;

/// A policy set as it is recorded, once, so that an old trace shows the rules as they were.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PolicySetRecord {
    /// The hash that decisions cite.
    pub hash: String,
    /// The policies.
    pub policies: PolicyTexts,
}
