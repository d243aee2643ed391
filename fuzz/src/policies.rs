//! The YAML files and the expressions in them. An input's content says which it is.

use std::sync::LazyLock;

use reach_policy::{Catalogue, ConfigError, PolicySet, Question, Rules, Source};
use reach_schemas::{Effect, Timestamp};
use serde_json::json;

const TOOLS: &str = include_str!("../seeds/policies/tools.yaml");
const POLICIES: &str = include_str!("../seeds/policies/policies.yaml");
const TESTS: &str = include_str!("../seeds/policies/policy-tests.yaml");
const TOOL_WITH_FACTS: &str = "
  - name: cancel
    namespace: order
    parameters: {order_id: {type: string}, amount: {type: number}, items: {type: array}, paid: {type: boolean}}
    facts: {order: {tool: order.get, args: {order_id: args.order_id}}}
";

static STARTER: LazyLock<Rules> =
    LazyLock::new(|| Rules::from_yaml(&[TOOLS, TOOL_WITH_FACTS].concat(), POLICIES).unwrap());

pub(crate) fn check(text: &str) {
    let source = Source::new("file.yaml", text);
    let outcome = match text.strip_prefix("when ") {
        Some(expression) => check_expression(expression),
        None if text.contains("policies:") => check_policies(&source),
        None if text.contains("tools:") => {
            Rules::from_yaml(text, "").map(|rules| drop(call_each_tool(&rules)))
        }
        None if text.contains("tests:") => {
            STARTER.test(&source, Timestamp::UNIX_EPOCH, &str::to_owned).map(drop)
        }
        None => source.parse::<reach_router::Settings>().map(drop),
    };
    if let Err(error) = outcome {
        assert!(!error.to_string().contains(|letter: char| letter.is_control() && letter != '\n'));
    }
}

fn with_policies(source: &Source) -> Result<Rules, ConfigError> {
    let catalogue = Catalogue::new(STARTER.catalogue.tools().cloned().collect(), Vec::new())?;
    Ok(Rules { policies: PolicySet::parse(source, &catalogue)?, catalogue })
}

fn check_policies(source: &Source) -> Result<(), ConfigError> {
    let rules = with_policies(source)?;
    rules.policies.lint();
    let decisions = |rules: &Rules| {
        let cases = rules.test(&Source::new("tests.yaml", TESTS), Timestamp::UNIX_EPOCH, &str::to_owned);
        cases
            .unwrap()
            .into_iter()
            .map(|case| (case.decision.effect, case.decision.policy))
            .collect::<Vec<_>>()
    };
    // An old trace shows each policy's recorded text, so that must be the whole rule.
    let texts: Vec<String> = rules.policies.record().policies.into_values().collect();
    let recorded = with_policies(&Source::new("recorded.yaml", format!("policies:\n{}\n", texts.join("\n"))));
    assert_eq!(decisions(&recorded.unwrap()), decisions(&rules));
    Ok(())
}

/// Plain comparisons are answered without CEL. Inside `?:` they are not, and the two must agree.
fn check_expression(expression: &str) -> Result<(), ConfigError> {
    let decide = |when: &str| {
        let policies = json!({"policies": [
            {"name": "if", "effect": "allow", "tool": "order.cancel", "conditions": {"role": "support", "when": when}},
        ]});
        with_policies(&Source::new("policies.yaml", policies.to_string())).map(|rules| call_each_tool(&rules))
    };
    assert_eq!(decide(expression)?, decide(&format!("({expression}\n) ? true : false"))?);
    Ok(())
}

fn call_each_tool(rules: &Rules) -> Vec<Effect> {
    let object = |value| serde_json::from_value(value).unwrap();
    let call = |tool: &str| Question {
        tool: tool.into(),
        role: "support".into(),
        user: Some("u_204".into()),
        payload: object(json!({"orderId": "SO-7", "amount": 120, "items": [1, "a", 2.5], "paid": true})),
        facts: object(json!({"order": {"customer": "u_204", "total": 120.0, "id": u64::MAX, "note": null}})),
        ..Question::default()
    };
    let answers = rules.catalogue.tools().flat_map(|tool| rules.answer(&call(tool.name()), &str::to_owned));
    answers.map(|answer| answer.decision.effect).collect()
}
