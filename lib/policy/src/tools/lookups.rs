//! The calls that the router makes on a tool's behalf: facts before it, polls after it.

use std::collections::BTreeMap;
use std::time::Duration;

use reach_schemas::Object;
use serde_json::Value;

use super::spec::{FactSpec, PollSpec};

use crate::ConfigError;
use crate::config::Origin;
use crate::expression::{Bindings, EvaluationError, Expression, VARIABLES};
use crate::names::choices;

/// An argument of a fact or a poll could not be computed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("no value for `{argument}`: {why}")]
pub struct LookupError {
    argument: String,
    why: EvaluationError,
}

/// Arguments, each computed or fixed.
#[derive(Debug)]
struct Template {
    computed: Vec<(String, Expression)>,
    fixed: Object,
}

impl Template {
    fn compile(args: &Object, variables: &[&str], origin: &Origin, at: &[&str]) -> Result<Self, ConfigError> {
        let mut template = Self { computed: Vec::new(), fixed: Object::new() };
        for (name, value) in args {
            let Some(text) = value.as_str() else {
                template.fixed.insert(name.clone(), value.clone());
                continue;
            };
            let expression = Expression::compile(text, variables).map_err(|error| {
                (origin.place(&[at, &["args", name]].concat(), error))
                    .with_help("text here is CEL; fixed text needs quotes of its own, as in \"'open'\"")
            })?;
            template.computed.push((name.clone(), expression));
        }
        Ok(template)
    }

    fn fill(
        &self,
        evaluate: impl Fn(&Expression) -> Result<Value, EvaluationError>,
    ) -> Result<Object, LookupError> {
        let mut args = self.fixed.clone();
        for (name, expression) in &self.computed {
            args.insert(
                name.clone(),
                evaluate(expression).map_err(|why| LookupError { argument: name.clone(), why })?,
            );
        }
        Ok(args)
    }
}

/// A read whose result policies see as `facts.NAME`.
#[derive(Debug)]
pub struct Fact {
    /// Its name.
    pub name: String,
    /// The tool that reads it.
    pub tool: String,
    args: Template,
}

impl Fact {
    /// Its arguments, with `evaluate` giving the value of each that is computed.
    pub(crate) fn fill(
        &self,
        evaluate: impl Fn(&Expression) -> Result<Value, EvaluationError>,
    ) -> Result<Object, LookupError> {
        self.args.fill(evaluate)
    }

    pub(crate) fn reads<'a>(&'a self, variable: &'a str) -> impl Iterator<Item = Option<&'a str>> {
        self.args.computed.iter().flat_map(move |(_, expression)| expression.fields_of(variable))
    }

    /// Compiles a tool's facts, each after those that it reads.
    pub(super) fn in_order(
        specs: &BTreeMap<String, FactSpec>,
        origin: &Origin,
    ) -> Result<Vec<Self>, ConfigError> {
        let mut waiting = Vec::new();
        for (name, spec) in specs {
            let args = Template::compile(&spec.args, &VARIABLES, origin, &["facts", name])?;
            let fact = Self { name: name.clone(), tool: spec.tool.clone(), args };
            if let Some(unknown) = fact.reads("facts").flatten().find(|other| !specs.contains_key(*other)) {
                let error = origin.error_at(&["facts", name], format!("unknown fact `{unknown}`"));
                return Err(error.with_help(choices(unknown, specs.keys().map(String::as_str))));
            }
            waiting.push(fact);
        }
        let mut ordered: Vec<Self> = Vec::new();
        while let Some(first) = waiting.first() {
            let is_ready = |fact: &Self| {
                fact.reads("facts").flatten().all(|needed| ordered.iter().any(|done| done.name == needed))
            };
            let Some(ready) = waiting.iter().position(is_ready) else {
                return Err(
                    origin.error_at(&["facts", &first.name], "these facts need one another in a circle")
                );
            };
            ordered.push(waiting.remove(ready));
        }
        Ok(ordered)
    }
}

/// How to learn that accepted work is done.
#[derive(Debug)]
pub struct Poll {
    /// The tool that reads the work's state.
    pub tool: String,
    /// The pause between reads.
    pub every: Duration,
    args: Template,
    done_when: Expression,
    failed_when: Option<Expression>,
}

impl Poll {
    pub(super) fn compile(spec: &PollSpec, origin: &Origin) -> Result<Self, ConfigError> {
        let condition = |key, text: &String| {
            Expression::compile(text, &["result"]).map_err(|error| origin.place(&["poll", key], error))
        };
        Ok(Self {
            tool: spec.tool.clone(),
            every: Duration::from_millis(spec.every_ms.unwrap_or(1000).max(1)),
            args: Template::compile(&spec.args, &["args", "result"], origin, &["poll"])?,
            done_when: condition("done_when", &spec.done_when)?,
            failed_when: spec.failed_when.as_ref().map(|text| condition("failed_when", text)).transpose()?,
        })
    }

    /// The arguments to poll with, from the call's own and the reply that accepted it.
    pub fn arguments(&self, args: &Object, result: &Value) -> Result<Object, LookupError> {
        let mut bindings = Bindings::new();
        bindings.set_object("args", args);
        bindings.set("result", result);
        self.args.fill(|expression| expression.value(&bindings))
    }

    /// Whether a poll's result says that the work is done.
    pub fn is_done(&self, result: &Value) -> bool {
        holds_of_result(&self.done_when, result)
    }

    /// Whether a poll's result says that the work has failed.
    pub fn has_failed(&self, result: &Value) -> bool {
        self.failed_when.as_ref().is_some_and(|expression| holds_of_result(expression, result))
    }
}

/// An expression that fails does not hold: `result.error != null` is asked of results that have no `error`.
pub(super) fn holds_of_result(expression: &Expression, result: &Value) -> bool {
    let mut bindings = Bindings::new();
    bindings.set("result", result);
    expression.test(&bindings).unwrap_or(false)
}
