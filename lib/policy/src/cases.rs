//! policy-tests.yaml: calls, each with the decision that it must get.

use reach_schemas::time::parse_instant;
use reach_schemas::{Decision, Effect, Object, Step, StepKind, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::config::{Origin, to_yaml};
use crate::names::choices;
use crate::recorded::{arguments_of, as_sent};
use crate::{Answer, ConfigError, Question, Rules, Source};

/// The cases that `reach policy test` runs.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "policy-tests.yaml")]
pub(crate) struct TestsYaml {
    /// The cases.
    #[serde(deserialize_with = "crate::config::or_empty")]
    tests: Vec<Case>,
}

/// A call, and the decision that it must get.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Case {
    /// What the case shows.
    name: String,
    /// The tool's full name.
    tool: String,
    /// The agent.
    agent: Option<String>,
    /// Its role.
    role: String,
    /// The scene.
    scene: Option<String>,
    /// The user.
    user: Option<String>,
    /// The operation.
    operation: Option<String>,
    /// The arguments, as a model would send them.
    #[serde(default)]
    payload: Object,
    /// What the tool's facts would be.
    #[serde(default)]
    facts: Object,
    /// What conditions see as `now`; by default the present.
    #[serde(default, deserialize_with = "any_spelling")]
    #[schemars(with = "Option<String>")]
    time: Option<Timestamp>,
    /// The decision.
    expect: Expectation,
    /// The policy that must win.
    policy: Option<String>,
    /// Arguments that the tool must get, after any scope.
    #[serde(default)]
    args: Object,
    /// Fields that must be hidden.
    #[serde(default)]
    hidden: Vec<String>,
}

fn any_spelling<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Timestamp>, D::Error> {
    let text = Option::<String>::deserialize(from)?;
    text.as_deref().map(parse_instant).transpose().map_err(serde::de::Error::custom)
}

/// What must become of a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Expectation {
    /// It runs.
    Allow,
    /// It waits for approval.
    Approve,
    /// Policy refuses it.
    Deny,
    /// It does not fit its tool. This is not `deny`, so that a misspelt payload cannot pass a case.
    Invalid,
}

impl Expectation {
    fn of(effect: Effect) -> Self {
        match effect {
            Effect::Allow | Effect::Unchecked => Self::Allow,
            Effect::Approve => Self::Approve,
            Effect::Deny => Self::Deny,
        }
    }
}

/// How one case came out.
#[derive(Debug, Clone, Serialize)]
pub struct CaseResult {
    /// Its name.
    pub name: String,
    /// What it got wrong, if anything.
    pub failure: Option<ConfigError>,
    /// The decision that its call got.
    pub decision: Decision,
}

impl Rules {
    /// Runs the cases of a policy-tests.yaml.
    pub fn test(
        &self,
        source: &Source,
        now: Timestamp,
        resolve_path: &dyn Fn(&str) -> String,
    ) -> Result<Vec<CaseResult>, ConfigError> {
        let run = |(place, case): (usize, Case)| {
            let origin = Origin::item(source, "tests", place);
            let question = Question {
                tool: case.tool.clone(),
                agent: case.agent.clone().unwrap_or_default(),
                role: case.role.clone(),
                scene: case.scene.clone(),
                user: case.user.clone(),
                operation: case.operation.clone(),
                payload: case.payload.clone(),
                facts: case.facts.clone(),
                time: case.time.unwrap_or(now),
            };
            let answer =
                self.answer(&question, resolve_path).map_err(|error| origin.place(&["tool"], error))?;
            let failure = self.fault(&case, &answer).map(|(key, error)| origin.place(&[key], error));
            Ok(CaseResult { name: case.name, failure, decision: answer.decision })
        };
        source.parse::<TestsYaml>()?.tests.into_iter().enumerate().map(run).collect()
    }

    fn fault(&self, case: &Case, answer: &Answer) -> Option<(&'static str, ConfigError)> {
        let fault = |key, problem: String| Some((key, ConfigError::new(problem)));
        let decision = &answer.decision;
        let got = if answer.is_valid { Expectation::of(decision.effect) } else { Expectation::Invalid };
        if got != case.expect {
            return fault("expect", format!("expected {:?}, got {got:?}", case.expect).to_lowercase());
        }
        if let Some(wanted) = case.policy.as_ref().filter(|wanted| decision.policy.as_ref() != Some(wanted)) {
            let names = || self.policies.policies.iter().map(|policy| policy.name());
            if !names().any(|name| name == wanted) {
                return fault("policy", format!("unknown policy `{wanted}`; {}", choices(wanted, names())));
            }
            let winner = decision.policy.as_deref().unwrap_or("none");
            return fault("policy", format!("expected `{wanted}` to win, got `{winner}`"));
        }
        if let Some((name, wanted)) =
            case.args.iter().find(|(name, wanted)| answer.args.get(*name) != Some(wanted))
        {
            let got = answer.args.get(name).cloned().unwrap_or_default();
            return fault("args", format!("expected `{name}` to be {wanted}, got {got}"));
        }
        let shown = case.hidden.iter().find(|field| !answer.hidden.contains(field))?;
        fault("hidden", format!("expected `{shown}` to be hidden, and it is not"))
    }
}

/// The text of a policy-tests.yaml with one more case, which expects the decision that `step` carries.
pub fn add_test_case(file_text: &str, step: &Step) -> Result<String, ConfigError> {
    if step.kind != StepKind::Tool {
        return Err(ConfigError::new("only a tool call can be a test case"));
    }
    let args =
        arguments_of(step).ok_or_else(|| ConfigError::new("this step's arguments were not recorded"))?;
    let input = step.decision.input.clone().unwrap_or_default();
    let expect = Expectation::of(step.decision.effect);
    let case = Case {
        name: format!("{} at step {}", step.tool, step.index),
        tool: step.tool.clone(),
        agent: step.agent_id.clone(),
        role: step.role.clone().unwrap_or_else(|| "unknown".into()),
        scene: step.scene.clone(),
        user: step.user_id.clone(),
        operation: step.operation.clone(),
        payload: as_sent(step, args),
        facts: input.facts,
        time: input.time.or(step.time),
        expect: if step.code.as_deref() == Some("invalid_arguments") { Expectation::Invalid } else { expect },
        policy: step.decision.policy.clone(),
        args: Object::new(),
        hidden: Vec::new(),
    };
    let count =
        |text: &str| Source::new("policy-tests.yaml", text).parse::<TestsYaml>().map(|file| file.tests.len());
    let before = count(file_text)?;
    let extended = crate::config::append_items(file_text, "tests", &to_yaml(&[case]));
    if count(&extended) != Ok(before + 1) {
        return Err(ConfigError::new(
            "a case can be added only where `tests:` lists its cases one below another",
        ));
    }
    Ok(extended)
}
