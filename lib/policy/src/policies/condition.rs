//! One condition, tested against a call.
//!
//! Doubt never works in the caller's favour: what is missing or wrongly typed fails an allow, and
//! satisfies an approve or a deny.

use std::borrow::Cow;

use compact_str::CompactString;
use reach_schemas::{Effect, Json, Risk};
use serde_json::Value;

use super::comparison::Comparison;
use crate::call::Input;
use crate::expression::Expression;
use crate::fields::value_at;
use crate::names::fold_name;
use crate::tools::as_list;

#[derive(Debug)]
pub(crate) struct Condition {
    /// Its key and value in the file.
    pub(crate) key: String,
    pub(crate) wanted: Value,
    /// The two as a record has them.
    pub(crate) recorded: Json,
    pub(crate) kind: Kind,
}

#[derive(Debug)]
pub(crate) enum Kind {
    Role(NameSet),
    Scene(NameSet),
    Operation(NameSet),
    MaxRisk(Risk),
    /// Not written in the file: an allow holds only of tools that have the argument that it scopes.
    Scopable(String),
    Argument(Vec<String>, Comparison),
    PathsUnder(Vec<String>),
    When(Box<Expression>),
}

/// Folded names, sorted. None at all stands for any.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct NameSet(pub(crate) Vec<CompactString>);

impl NameSet {
    pub(super) fn new(names: &[String]) -> Self {
        if names.iter().any(|name| name == "*") {
            return Self::default();
        }
        let mut folded: Vec<_> = names.iter().map(|name| fold_name(name)).collect();
        folded.sort();
        folded.dedup();
        Self(folded)
    }

    pub(crate) fn is_any(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn contains(&self, folded: &CompactString) -> bool {
        self.is_any() || self.0.contains(folded)
    }

    pub(crate) fn is_within(&self, other: &Self) -> bool {
        other.is_any() || (!self.is_any() && self.0.iter().all(|name| other.contains(name)))
    }

    pub(super) fn breadth(&self) -> usize {
        if self.is_any() { usize::MAX } else { self.0.len() }
    }
}

/// How a condition came out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Test {
    Holds,
    Fails,
    /// It holds of some items of a list and not of others.
    Partly,
    /// It could not be tested, for this reason.
    Doubt(Cow<'static, str>),
}

/// How well a condition, or a whole policy, matches.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    No,
    /// An approve that covers part of the call. It holds back what another policy grants, but grants nothing.
    Partly,
    /// Only because something was missing or wrongly typed.
    Doubtful,
    Sure,
}

impl Condition {
    pub(crate) fn test(&self, input: &Input<'_>) -> Test {
        let call = &input.call;
        match &self.kind {
            Kind::Role(roles) => roles.contains(&input.role).into(),
            Kind::Scene(scenes) => match &input.scene {
                Some(scene) => scenes.contains(scene).into(),
                None => Test::Doubt("the call names no scene".into()),
            },
            Kind::Operation(names) => (names.is_any()
                || input.operation().is_some_and(|name| names.contains(&fold_name(name))))
            .into(),
            Kind::MaxRisk(limit) => (call.tool.risk() <= *limit).into(),
            Kind::Scopable(argument) => call.tool.takes(argument).into(),
            Kind::Argument(path, comparison) => match value_at(call.args, path) {
                None if path.first().is_some_and(|name| call.tool.takes(name)) => {
                    Test::Doubt("the argument is missing".into())
                }
                None => Test::Fails,
                Some(Value::Array(items)) if !comparison.operands().iter().any(Value::is_array) => {
                    let declared = path.iter().try_fold(call.tool.shape(), |shape, field| shape.field(field));
                    let types = declared.map(|shape| shape.types()).unwrap_or_default();
                    let is_list = types.contains(&"array") || (types.is_empty() && !items.is_empty());
                    of_each(items.iter().map(|item| comparison.test(item)).chain((!is_list).then_some(None)))
                }
                Some(value) => of_each([comparison.test(value)]),
            },
            Kind::PathsUnder(folders) => test_paths(folders, input),
            Kind::When(expression) => (expression.test_quickly(call.variables()))
                .map_or_else(|| input.bind(expression, |bindings| expression.test(bindings)), Ok)
                .map_or_else(|why| Test::Doubt(why.to_string().into()), Test::from),
        }
    }

    /// What a test means for a policy with this effect.
    pub(crate) fn fit(&self, test: &Test, effect: Effect) -> Fit {
        let is_about_paths = matches!(self.kind, Kind::PathsUnder(_));
        match (test, effect) {
            (Test::Holds, _) | (Test::Partly, Effect::Deny) => Fit::Sure,
            (Test::Partly, Effect::Approve) => Fit::Partly,
            // A path that may lead anywhere must not become a request to approve.
            (Test::Doubt(_), Effect::Approve) if is_about_paths => Fit::Partly,
            (Test::Doubt(_), Effect::Approve | Effect::Deny) => Fit::Doubtful,
            _ => Fit::No,
        }
    }

    /// How far a failed condition was from holding, from 0 to 1.
    pub(super) fn distance(&self, input: &Input<'_>, effect: Effect) -> f32 {
        let spelling = |names: &NameSet, seen: &str| {
            names.0.iter().map(|name| name_distance(name.as_bytes(), seen.as_bytes())).fold(1.0, f32::min)
        };
        match &self.kind {
            // Another role's policy is further than any of the caller's own.
            Kind::Role(roles) => 1.0 + spelling(roles, &input.role),
            Kind::Scene(scenes) => spelling(scenes, input.scene.as_deref().unwrap_or_default()),
            Kind::Argument(path, comparison) => {
                let seen = value_at(input.call.args, path).and_then(Value::as_f64);
                let gap =
                    |(seen, wanted): (f64, f64)| (seen - wanted).abs() / (seen.abs() + wanted.abs() + 1.0);
                // Halved: the right scene with the wrong amount is nearer than the reverse.
                let gap = seen.zip(comparison.wanted.as_f64()).map_or(0.5, |pair| gap(pair) as f32 / 2.0);
                // A call too small to need approval did not nearly get it, and asking for more is no way out.
                let is_threshold = effect == Effect::Approve && comparison.operator.is_lower_bound();
                if is_threshold { 0.5 + gap } else { gap }
            }
            _ => 0.5,
        }
    }
}

impl From<bool> for Test {
    fn from(holds: bool) -> Self {
        if holds { Self::Holds } else { Self::Fails }
    }
}

/// The share of the longer name that is in neither a common start nor a common end.
pub(super) fn name_distance(left: &[u8], right: &[u8]) -> f32 {
    let start = left.iter().zip(right).take_while(|(a, b)| a == b).count();
    let end = left.iter().rev().zip(right.iter().rev()).take_while(|(a, b)| a == b).count();
    1.0 - (start + end).min(left.len()).min(right.len()) as f32 / left.len().max(right.len()).max(1) as f32
}

fn of_each(answers: impl IntoIterator<Item = Option<bool>>) -> Test {
    let (mut held, mut failed) = (false, false);
    for answer in answers {
        match answer {
            Some(true) => held = true,
            Some(false) => failed = true,
            None => return Test::Doubt("the argument has the wrong type".into()),
        }
    }
    if held && failed { Test::Partly } else { held.into() }
}

fn test_paths(folders: &[String], input: &Input<'_>) -> Test {
    let call = &input.call;
    let declared = &call.tool.spec().paths;
    if declared.is_empty() {
        return Test::Fails;
    }
    let is_given =
        |name| call.args.get(name).is_some_and(|value| as_list(value).iter().all(Value::is_string));
    if call.paths.is_empty() || !declared.iter().all(is_given) {
        return Test::Doubt("a path is missing".into());
    }
    if !call.paths.iter().all(|path| is_resolved(path)) {
        return Test::Doubt("a path could not be resolved".into());
    }
    let is_inside = |path| folders.iter().any(|folder| std::path::Path::new(path).starts_with(folder));
    of_each(call.paths.iter().map(|path| Some(is_inside(path))))
}

pub(super) fn is_resolved(path: &str) -> bool {
    let parts = || std::path::Path::new(path).components();
    std::path::Path::new(path).is_absolute()
        && !path.contains('\0')
        && parts().all(|part| part != std::path::Component::ParentDir)
}
