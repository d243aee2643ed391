//! Why a ruling is as it is: its grounds for the record, and a sentence for the model.
//!
//! The grounds are written straight from borrowed values, in the form that [`Decision::read`] reads. They never show
//! a sensitive field, and the sentence never shows a fact, which may be another user's.

use std::borrow::Cow;

use reach_schemas::decision::{Loss, WORDING};
use reach_schemas::text::one_line;
use reach_schemas::{Decision, Effect, Json, Object, Risk, Timestamp};
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::condition::{Condition, Fit, Kind, Test};
use super::decide::Match;
use super::policy::Policy;
use super::ruling::Ruling;
use crate::ProposedCall;
use crate::call::Input;
use crate::fields::value_at;
use crate::names::fold_name;

const MAX_BEATEN: usize = 8;
/// A longer value is described, not cut: half a secret would no longer be recognised as one.
const MAX_SEEN_BYTES: usize = 512;

#[derive(Serialize)]
struct Recorded<'a> {
    grounds: (u8, Option<&'a str>, Vec<Tested<'a>>, Vec<Other<'a>>, Option<&'a str>),
    effect: Effect,
    policy_set: &'a str,
    input: InputView<'a>,
}

struct Tested<'a> {
    condition: &'a str,
    wanted: Cow<'a, Value>,
    /// Those two as JSON.
    rule: Cow<'a, Json>,
    seen: Seen<'a>,
    passed: bool,
    note: Option<Cow<'static, str>>,
}

impl Serialize for Tested<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.note {
            None => (&self.rule, &self.seen, self.passed).serialize(serializer),
            Some(note) => (&self.rule, &self.seen, self.passed, note).serialize(serializer),
        }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
enum Seen<'a> {
    Text(Option<&'a str>),
    Paths(&'a [String]),
    Value(Cow<'a, Value>),
}

/// A policy that did not win: its name, its effect, and either why it lost or the conditions that it missed.
type Other<'a> = (&'a str, Effect, Option<Loss>, Vec<Tested<'a>>);

#[derive(Serialize)]
struct InputView<'a> {
    risk: Risk,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    tags: &'a [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    paths: &'a [String],
    #[serde(skip_serializing_if = "Object::is_empty")]
    facts: &'a Object,
    time: Timestamp,
}

impl Ruling<'_> {
    /// The decision with its grounds, as it is recorded.
    pub fn to_record(&self) -> Json {
        let (call, input) = (&self.call, self.input());
        let winner_checks = self.winner.map(|winner| {
            let policy = self.set.get(winner.id);
            let is_plain = winner.fit == Fit::Sure && policy.grants();
            let test = |condition: &Condition| if is_plain { Test::Holds } else { condition.test(&input) };
            policy.conditions.iter().map(|each| self.check(policy, each, test(each), &input)).collect()
        });
        let losers =
            self.matches.iter().filter(|found| self.winner.is_none_or(|winner| winner.id != found.id));
        let losers = losers.take(MAX_BEATEN).map(|found| (self.set.get(found.id), Some(self.loss(found))));
        let misses = self.misses.ids().map(|id| (self.set.get(id), None));
        let others = losers.chain(misses).map(|(policy, loss)| {
            let failed = if loss.is_none() { self.failed_checks(policy, &input) } else { Vec::new() };
            (policy.name(), policy.effect, loss, failed)
        });
        let tags = &call.tool.spec().permission_tags;
        Json::of(&Recorded {
            grounds: (
                WORDING,
                self.policy(),
                winner_checks.unwrap_or_default(),
                others.collect(),
                self.reason.as_deref(),
            ),
            effect: self.effect,
            policy_set: self.set.hash(),
            input: InputView {
                risk: call.tool.risk(),
                tags,
                paths: call.paths,
                facts: call.facts,
                time: call.now,
            },
        })
    }

    /// The decision with its explanation.
    pub fn decision(&self) -> Decision {
        let matched_conditions =
            self.matched_conditions().and_then(|json| json.decode().ok()).unwrap_or_default();
        Decision {
            effect: self.effect,
            matched_conditions,
            ..Decision::read(&self.to_record()).unwrap_or_default()
        }
    }

    /// What happened and why, for the model.
    pub fn message(&self) -> String {
        let tool = self.call.tool.name();
        let input = self.input();
        let Some(policy) = self.winning_policy() else {
            return match &self.reason {
                Some(reason) => format!("{tool} is denied: {}.", reason.trim_end_matches('.')),
                None => self.no_policy_message(&input),
            };
        };
        let verb = match self.effect {
            Effect::Allow => "is allowed by",
            Effect::Approve => "needs approval under",
            _ => "is denied by",
        };
        let mut message = format!("{tool} {verb} policy `{}`", policy.name());
        for condition in &policy.conditions {
            if let Test::Doubt(why) = condition.test(&input) {
                message += &format!(", as `{}` could not be tested ({why})", condition.key);
            }
        }
        match self.reason.as_ref().or(policy.spec.reason.as_ref()) {
            Some(reason) => format!("{message}: {}.", one_line(reason, 400).trim_end_matches('.')),
            None => message + ".",
        }
    }

    /// Why no policy won, in words that like calls share.
    pub(crate) fn cause(&self) -> Option<String> {
        if self.winner.is_some() || self.reason.is_some() {
            return self.reason.clone();
        }
        let Some(nearest) = self.misses.ids().next().map(|id| self.set.get(id)) else {
            return Some("no policy".into());
        };
        let failed: Vec<_> =
            self.failed_checks(nearest, &self.input()).iter().map(|check| check.condition).collect();
        Some(format!("no policy; the nearest, `{}`, fails on {}", nearest.name(), failed.join(" and ")))
    }

    fn no_policy_message(&self, input: &Input<'_>) -> String {
        let ProposedCall { tool, caller, .. } = self.call;
        if caller.role.is_empty() {
            return format!(
                "No policy lets a caller with no role call {}. Its key needs a `--role`.",
                tool.name()
            );
        }
        let opening =
            format!("No policy lets role `{}` make this call to {}.", one_line(caller.role, 60), tool.name());
        let is_own = |policy: &&Policy| {
            policy.grants() && policy.roles.contains(&input.role) && policy.coverage.target.covers(tool)
        };
        let Some(nearest) = self.misses.ids().map(|id| self.set.get(id)).find(is_own) else {
            return format!("{opening} Do not try it again; use another tool or tell the user.");
        };
        let needs = self.failed_checks(nearest, input).into_iter().map(|check| {
            let wanted = one_line(&check.wanted.to_string(), 300);
            match (check.note, check.condition) {
                (Some(note), key) => format!("{key}: {wanted} ({note})"),
                // Facts and resolved paths are more than the caller sent.
                (None, key @ ("when" | "paths_under")) => format!("{key}: {wanted}"),
                (None, key) => format!("{key}: {wanted} (this call has {})", Json::of(&check.seen)),
            }
        });
        format!(
            "{opening} The nearest, `{}`, needs {}.",
            nearest.name(),
            needs.collect::<Vec<_>>().join(" and ")
        )
    }

    fn input(&self) -> Input<'_> {
        Input::new(ProposedCall { args: &self.args, ..self.call })
    }

    fn loss(&self, found: &Match) -> Loss {
        let policy = self.set.get(found.id);
        match (found.set_aside_by, self.winning_policy()) {
            (Some(exception), _) => Loss::SetAside(self.set.get(exception).name().into()),
            (None, None) => Loss::Overruled,
            (None, Some(winner)) if winner.effect == policy.effect => {
                if winner.is_more_specific_than(policy) { Loss::LessSpecific } else { Loss::Outranked }
            }
            (None, Some(winner)) if policy.spec.overrides.contains(&winner.spec.name) => Loss::Untested,
            (None, Some(winner)) => {
                let advice =
                    (!policy.is_more_specific_than(winner)).then(|| exception_advice(policy, winner));
                Loss::Looser(winner.effect, advice)
            }
        }
    }

    fn failed_checks<'v>(&'v self, policy: &'v Policy, input: &Input<'v>) -> Vec<Tested<'v>> {
        let (target, tool) = (&policy.coverage.target, self.call.tool);
        if !target.covers(tool) {
            let (wanted, seen) = (Cow::Owned(target.text().into()), Seen::Text(Some(tool.name())));
            let rule = Cow::Owned(Json::of(&(target.key(), &wanted)));
            return vec![Tested { condition: target.key(), wanted, rule, seen, passed: false, note: None }];
        }
        let mut checks = Vec::new();
        for condition in &policy.conditions {
            if !checks.is_empty() && matches!(condition.kind, Kind::When(_)) {
                break;
            }
            let test = condition.test(input);
            if condition.fit(&test, policy.effect) <= Fit::Partly {
                checks.push(Tested { passed: false, ..self.check(policy, condition, test, input) });
            }
        }
        checks
    }

    fn check<'v>(
        &self,
        policy: &Policy,
        condition: &'v Condition,
        test: Test,
        input: &Input<'v>,
    ) -> Tested<'v> {
        Tested {
            condition: &condition.key,
            wanted: Cow::Borrowed(&condition.wanted),
            rule: Cow::Borrowed(&condition.recorded),
            seen: self.seen(condition, input),
            passed: condition.fit(&test, policy.effect) != Fit::No,
            note: match (test, &condition.kind) {
                (Test::Doubt(why), _) => Some(why),
                (Test::Partly, _) => Some("it holds of only some of the values".into()),
                (Test::Fails, Kind::Scopable(_)) => Some("the tool has no such argument to scope".into()),
                (Test::Holds | Test::Fails, _) => None,
            },
        }
    }

    fn seen<'v>(&self, condition: &Condition, input: &Input<'v>) -> Seen<'v> {
        let call = input.call;
        match &condition.kind {
            Kind::Role(_) => Seen::Text(Some(call.caller.role)),
            Kind::Scene(_) => Seen::Text(call.caller.scene),
            Kind::Operation(_) => Seen::Text(input.operation()),
            Kind::MaxRisk(_) => Seen::Text(Some(call.tool.risk().as_str())),
            Kind::Scopable(_) => Seen::Text(None),
            Kind::PathsUnder(_) => Seen::Paths(call.paths),
            Kind::Argument(path, _) => Seen::Value(self.shown(call.args, path)),
            Kind::When(expression) => {
                let read =
                    |path: &Vec<String>| match path.split_first().map(|(name, rest)| (name.as_str(), rest)) {
                        Some(("args", fields)) => self.shown(call.args, fields).into_owned(),
                        Some(("facts", fields)) => self.shown(call.facts, fields).into_owned(),
                        Some(("now", _)) => call.now.to_string().into(),
                        other => other.and_then(|(name, _)| call.caller.field(name)).into(),
                    };
                Seen::Value(Cow::Owned(
                    expression.reads.iter().map(|path| (path.join("."), read(path))).collect(),
                ))
            }
        }
    }

    fn shown<'v>(&self, object: &'v Object, path: &[String]) -> Cow<'v, Value> {
        let Some(value) = value_at(object, path) else { return Cow::Owned(Value::Null) };
        let sensitive = &self.set.sensitive;
        if !sensitive.is_empty() && path.iter().any(|field| sensitive.contains(&fold_name(field))) {
            return Cow::Owned(reach_schemas::redact::MARKER.into());
        }
        let bytes = match value {
            Value::String(text) => text.len(),
            Value::Array(_) | Value::Object(_) => value.to_string().len(),
            _ => 0,
        };
        if bytes > MAX_SEEN_BYTES {
            Cow::Owned(format!("({bytes} bytes)").into())
        } else {
            Cow::Borrowed(value)
        }
    }
}

/// What a policy that is not more specific than `general` needs to become so.
pub(super) fn exception_advice(exception: &Policy, general: &Policy) -> String {
    let lacking: Vec<_> =
        exception.lacks(general).map(|each| format!("`{}: {}`", each.key, each.wanted)).collect();
    if !exception.is_aimed_within(general) {
        format!("make its target, scene and role at least as narrow as those of `{}`", general.name())
    } else if lacking.is_empty() {
        "narrow its target, scene or role, or give it one more condition".into()
    } else {
        format!("repeat {} in its conditions", lacking.join(" and "))
    }
}
