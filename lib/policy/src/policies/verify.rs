//! Refuses a policy that can never match, or whose limits would silently do nothing.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use reach_schemas::Effect;
use serde_json::Value;

use super::ResourceLimits;
use super::comparison::{Comparison, Operator, order};
use super::condition::{Condition, Kind};
use super::policy::Policy;
use super::spec::DataRules;
use crate::expression::{Bindings, Expression};
use crate::names::{choices, fold_name};
use crate::tools::schema::{Shape, type_name};
use crate::{ConfigError, Principal};

pub(super) fn verify(policy: &Policy) -> Result<(), ConfigError> {
    if policy.name().trim().is_empty() {
        return Err(policy.origin.error_at(&["name"], "a policy needs a name"));
    }
    for condition in &policy.conditions {
        let against_tools = || mismatch(policy, condition).filter(|_| !policy.coverage.is_partial);
        if let Some(problem) = contradiction(policy, condition).or_else(against_tools) {
            let key = condition.key.as_str();
            let path: &[&str] =
                if policy.spec.conditions.contains_key(key) { &["conditions", key] } else { &[key] };
            return Err(policy
                .origin
                .error_at(path, format!("`{}` can never match: {problem}", policy.name())));
        }
    }
    verify_obligations(policy)
}

/// Why a condition cannot hold, whatever the tools.
fn contradiction(policy: &Policy, condition: &Condition) -> Option<String> {
    match &condition.kind {
        Kind::When(expression) if expression.reads.is_empty() => {
            (expression.test(&Bindings::new()) != Ok(true)).then(|| "this is never true".into())
        }
        Kind::Argument(path, own) => policy.conditions.iter().find_map(|other| match &other.kind {
            Kind::Argument(same, theirs) if same == path && excludes(own, theirs) => {
                Some(format!("no value satisfies both `{}` and `{}`", condition.key, other.key))
            }
            _ => None,
        }),
        _ => None,
    }
}

fn excludes(own: &Comparison, other: &Comparison) -> bool {
    if matches!(own.operator, Operator::Equal | Operator::In) {
        return !own.operands().iter().any(|value| other.test(value) == Some(true));
    }
    let both_inclusive = own.operator == Operator::AtMost && other.operator == Operator::AtLeast;
    own.operator.is_upper_bound()
        && other.operator.is_lower_bound()
        && match order(&own.wanted, &other.wanted) {
            Some(Ordering::Greater) => false,
            Some(Ordering::Equal) => !both_inclusive,
            Some(Ordering::Less) | None => true,
        }
}

/// Why a condition cannot hold of any tool that the policy covers.
fn mismatch(policy: &Policy, condition: &Condition) -> Option<String> {
    let tools = || policy.coverage.tools.iter();
    let target = || policy.coverage.target.text();
    match &condition.kind {
        Kind::MaxRisk(limit) => {
            tools().all(|tool| tool.risk() > *limit).then(|| format!("{} is riskier than {limit}", target()))
        }
        Kind::PathsUnder(_) => (tools().all(|tool| tool.spec().paths.is_empty()))
            .then(|| format!("{} declares no `paths` in tools.yaml", target())),
        Kind::Operation(names) => {
            let declared: BTreeSet<&str> =
                tools().flat_map(|tool| &tool.spec().operations).map(|n| &**n).collect();
            let unknown =
                names.0.iter().find(|name| !declared.iter().any(|known| fold_name(known) == *name))?;
            Some(format!("{} has no operation `{unknown}`; {}", target(), choices(unknown, declared)))
        }
        Kind::Argument(path, comparison) => {
            let shapes =
                tools().filter_map(|tool| path.iter().try_fold(tool.shape(), |shape, n| shape.field(n)));
            let shapes: Vec<_> = shapes.collect();
            comparison.operands().iter().find_map(|operand| {
                let problems = shapes.iter().map(|shape| unfit_value(*shape, comparison.operator, operand));
                problems.collect::<Option<Vec<_>>>()?.pop()
            })
        }
        Kind::When(expression) => unknown_name(policy, expression),
        Kind::Role(_) | Kind::Scene(_) | Kind::Scopable(_) => None,
    }
}

fn unfit_value(shape: Shape<'_>, operator: Operator, value: &Value) -> Option<String> {
    let is_of_items = !value.is_array() && shape.types() == ["array"];
    let shape = if is_of_items { shape.items()? } else { shape };
    let types = shape.types();
    let is_typed = types.contains(&type_name(value)) || (value.is_number() && types.contains(&"integer"));
    if !types.is_empty() && !is_typed {
        return Some(format!("the argument is of type {}, and {value} is not", types.join(" or ")));
    }
    let is_exact = matches!(operator, Operator::Equal | Operator::NotEqual | Operator::In);
    let options = shape.choices().filter(|options| is_exact && !options.contains(value))?;
    let help = choices(value.as_str()?, options.iter().filter_map(Value::as_str));
    Some(format!("the argument is never {value}; {help}"))
}

fn unknown_name(policy: &Policy, expression: &Expression) -> Option<String> {
    let tools = || policy.coverage.tools.iter();
    if let Some(problem) =
        expression.fields_of("args").flatten().find_map(|name| unknown_argument(policy, name))
    {
        return Some(problem);
    }
    let facts: BTreeSet<&str> =
        tools().flat_map(|tool| tool.facts()).map(|fact| fact.name.as_str()).collect();
    let unknown = expression.fields_of("facts").flatten().find(|name| !facts.contains(name))?;
    Some(format!("{} has no fact `{unknown}`; {}", policy.coverage.target.text(), choices(unknown, facts)))
}

fn unknown_argument(policy: &Policy, name: &str) -> Option<String> {
    let coverage = &policy.coverage;
    (!coverage.is_partial && !coverage.tools.iter().any(|tool| tool.takes(name))).then(|| {
        let known: BTreeSet<&str> = coverage.tools.iter().flat_map(|tool| tool.argument_names()).collect();
        format!("{} has no argument `{name}`; {}", coverage.target.text(), choices(name, known))
    })
}

fn verify_obligations(policy: &Policy) -> Result<(), ConfigError> {
    let (data, limits) = (&policy.spec.data, &policy.spec.resource_limits);
    let fail = |path: &[&str], problem: &str| Err(policy.origin.error_at(path, problem));
    let obligations = [
        ("data", *data != DataRules::default()),
        ("resource_limits", *limits != ResourceLimits::default()),
        ("approvers", !policy.spec.approvers.is_empty()),
    ];
    if let Some((key, _)) = obligations.iter().find(|(_, is_set)| *is_set && policy.effect == Effect::Deny) {
        return fail(
            &[key],
            &format!("a deny lets nothing run, so `{key}` would do nothing; put it on an allow"),
        );
    }
    for (argument, source) in &data.scope {
        let is_near = |field: &&str| {
            let word = source.as_str().map(|word| word.trim_matches(['$', '{', '}', ' '])).map(fold_name);
            source != *field
                && word.is_some_and(|word| strsim::osa_distance(&word, &fold_name(field)) <= field.len() / 6)
        };
        // `customer_id: user` is a slip; `kind: user` is a fixed value.
        let lacks_id = |field: &&str| {
            fold_name(argument).ends_with("id")
                && field.strip_suffix("_id") == source.as_str()
                && source.is_string()
        };
        let misspelt = Principal::FIELDS.into_iter().find(|field| is_near(field) || lacks_id(field));
        let problem =
            misspelt.map(|field| format!("{source} would be sent as it is; did you mean `{field}`?"));
        let problem = problem.or_else(|| source.is_null().then(|| "this scope has no value".into()));
        if let Some(problem) = problem.or_else(|| unknown_argument(policy, argument)) {
            return fail(&["data", "scope", argument], &problem);
        }
    }
    for (argument, total) in &limits.max_sum {
        let negative = (!(0.0..).contains(total)).then(|| "expected a number that is not negative".into());
        if let Some(problem) = unknown_argument(policy, argument).or(negative) {
            return fail(&["resource_limits", "max_sum", argument], &problem);
        }
    }
    let rates = [limits.rate_per_minute.map(u64::from), limits.concurrency.map(u64::from), limits.timeout_ms];
    if rates.contains(&Some(0)) {
        return fail(&["resource_limits"], "a limit of 0 lets nothing run; write `effect: deny`");
    }
    match (limits.max_calls.is_some() || !limits.max_sum.is_empty(), limits.window) {
        (true, None) => fail(&["resource_limits"], "`max_calls` and `max_sum` need a `window`, such as 24h"),
        (false, Some(_)) => fail(&["resource_limits", "window"], "`window` needs `max_calls` or `max_sum`"),
        _ => Ok(()),
    }
}
