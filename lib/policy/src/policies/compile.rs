//! A policy's text made into conditions.

use std::sync::Arc;

use reach_schemas::{Effect, Json, Risk};
use serde_json::Value;

use super::comparison::{Comparison, Operator};
use super::condition::{Condition, Kind, NameSet, is_resolved};
use super::policy::Policy;
use super::spec::PolicySpec;
use super::target::Coverage;
use crate::ConfigError;

use crate::config::Names;
use crate::config::Origin;
use crate::expression::{Expression, VARIABLES};
use crate::names::{choices, suggest};

const KEYWORDS: [&str; 5] = ["role", "operation", "when", "paths_under", "max_risk"];

pub(super) fn compile(
    spec: PolicySpec,
    text: String,
    coverage: Arc<Coverage>,
    origin: Origin,
    resolve_folder: &dyn Fn(&str) -> String,
) -> Result<Policy, ConfigError> {
    let effect = Effect::from(spec.effect);
    let condition = |key: &str, wanted: Value, kind| Condition {
        key: key.into(),
        recorded: Json::of(&(key, &wanted)),
        wanted,
        kind,
    };
    let Some(role) = spec.conditions.get("role") else {
        let misspelt = suggest("role", spec.conditions.keys().map(String::as_str)).unwrap_or_default();
        let error = origin.error_at(&["conditions", misspelt], format!("policy `{}` has no role", spec.name));
        return Err(
            error.with_help("add `role: NAME` under `conditions`; for every role write `role: \"*\"`")
        );
    };
    let name_set = |value: &Value, path: &[&str]| {
        let names = Names::read(value).map_err(|error| origin.place(path, error))?;
        // On a deny, such a name would quietly stop nobody.
        match names.iter().find(|name| *name != "*" && name.contains([',', '*', '|'])) {
            Some(name) => Err(origin
                .error_at(path, format!("`{name}` would be read as one name"))
                .with_help("write a list, as in [a, b]; only \"*\" by itself stands for any")),
            None => Ok(NameSet::new(&names)),
        }
    };
    let roles = name_set(role, &["conditions", "role"])?;
    let scenes =
        spec.scene.as_ref().map(|scene| name_set(scene, &["scene"])).transpose()?.unwrap_or_default();

    let mut conditions = vec![condition("role", role.clone(), Kind::Role(roles.clone()))];
    let scene = spec.scene.clone().filter(|_| !scenes.is_any());
    conditions.extend(scene.map(|scene| condition("scene", scene, Kind::Scene(scenes.clone()))));
    conditions
        .extend(spec.max_risk.map(|risk| condition("max_risk", risk.as_str().into(), Kind::MaxRisk(risk))));
    for (key, wanted) in spec.conditions.iter().filter(|(key, _)| *key != "role") {
        let kind = read_condition(key, wanted, &coverage, resolve_folder)
            .map_err(|error| origin.place(&["conditions", key], error))?;
        conditions.push(condition(key, wanted.clone(), kind));
    }
    for (argument, source) in spec.data.scope.iter().filter(|_| effect == Effect::Allow) {
        if coverage.is_partial || !coverage.tools.iter().all(|tool| tool.takes(argument)) {
            conditions.push(condition(
                &format!("scope.{argument}"),
                source.clone(),
                Kind::Scopable(argument.clone()),
            ));
        }
    }
    // Expressions cost the most, so they come last.
    conditions.sort_by_key(|condition| matches!(condition.kind, Kind::When(_)));
    let matched_conditions = Json::of(&spec.conditions);
    let overridden_by = Vec::new();
    Ok(Policy {
        effect,
        roles,
        scenes,
        conditions,
        overridden_by,
        coverage,
        matched_conditions,
        text,
        origin,
        spec,
    })
}

fn read_condition(
    key: &str,
    wanted: &Value,
    coverage: &Coverage,
    resolve_folder: &dyn Fn(&str) -> String,
) -> Result<Kind, ConfigError> {
    let text = || wanted.as_str().map_or_else(|| wanted.to_string(), str::to_owned);
    match key {
        "operation" => Names::read(wanted).map(|names| Kind::Operation(NameSet::new(&names))),
        "max_risk" => {
            text().parse::<Risk>().map(Kind::MaxRisk).map_err(|error| ConfigError::new(error.to_string()))
        }
        "when" => Expression::compile(&text(), &VARIABLES)
            .map(|expression| Kind::When(Box::new(expression.strict()))),
        "paths_under" => Names::read(wanted).and_then(|folders| {
            let folders: Vec<String> = folders.iter().map(|folder| resolve_folder(folder)).collect();
            match folders.iter().find(|folder| !is_resolved(folder)) {
                Some(folder) => {
                    Err(ConfigError::new(format!("`{folder}` is not a full path; write it from the root")))
                }
                None => Ok(Kind::PathsUnder(folders)),
            }
        }),
        _ => {
            let (path, operator) =
                split_key(key, wanted, coverage).ok_or_else(|| unknown_key(key, coverage))?;
            Comparison::new(operator, wanted).map(|comparison| Kind::Argument(path, comparison))
        }
    }
}

/// `check_in` is an argument if a tool declares it, and otherwise `check` with the operator `_in`.
fn split_key(key: &str, wanted: &Value, coverage: &Coverage) -> Option<(Vec<String>, Operator)> {
    let suffixed =
        Operator::SUFFIXES.iter().find_map(|(end, operator)| Some((key.strip_suffix(end)?, *operator)));
    let bare = Some((key, Operator::Equal));
    let readings = |order: [Option<(&str, Operator)>; 2]| -> Vec<(Vec<String>, Operator)> {
        let paths = |name: &str| [name.split('.').map(String::from).collect(), vec![name.to_owned()]];
        order
            .into_iter()
            .flatten()
            .flat_map(|(name, operator)| paths(name).map(|path| (path, operator)))
            .collect()
    };
    let shapes = || coverage.tools.iter().map(|tool| tool.shape());
    let is_declared = |path: &[String]| {
        shapes().any(|shape| path.iter().try_fold(shape, |shape, field| shape.field(field)).is_some())
    };
    let may_exist = |path: &[String]| {
        // The walk stops at the first part of the schema that lacks the field.
        let walks = |shape| {
            path.iter()
                .try_fold(shape, |shape: crate::tools::schema::Shape<'_>, field| {
                    shape.field(field).ok_or(shape.is_unspecified())
                })
                .err()
        };
        coverage.is_partial || shapes().any(|shape| walks(shape) == Some(true))
    };
    let likeliest_first = if wanted.is_array() { [suffixed, bare] } else { [bare, suffixed] };
    let declared = readings(likeliest_first).into_iter().find(|(path, _)| is_declared(path));
    declared.or_else(|| readings([suffixed, bare]).into_iter().find(|(path, _)| may_exist(path)))
}

fn unknown_key(key: &str, coverage: &Coverage) -> ConfigError {
    let arguments: std::collections::BTreeSet<&str> =
        coverage.tools.iter().flat_map(|tool| tool.argument_names()).collect();
    let suffixed: Vec<String> = (arguments.iter())
        .flat_map(|name| Operator::SUFFIXES.map(|(suffix, _)| format!("{name}{suffix}")))
        .collect();
    let plain = || arguments.iter().copied().chain(KEYWORDS);
    let help = match (key, suggest(key, plain().chain(suffixed.iter().map(String::as_str)))) {
        ("scene", _) => "`scene` goes beside `effect`, not under `conditions`".into(),
        ("user_id" | "agent_id", _) => format!("to test the caller, write `when: {key} == '...'`"),
        (_, Some(meant)) => format!("did you mean `{meant}`?"),
        (_, None) => choices(key, plain()),
    };
    ConfigError::new(format!("`{key}` is neither a condition nor an argument of {}", coverage.target.text()))
        .with_help(help)
}
