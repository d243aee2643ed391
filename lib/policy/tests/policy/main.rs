//! The crate through its public API.
#![expect(clippy::unwrap_used, reason = "the helpers of tests")]

mod arguments;
mod budgets;
mod crowds;
mod deciding;
mod importing;
mod loading;
mod naive;
mod recorded;
mod reviewing;

use reach_policy::{Answer, Question, Rules};
use reach_schemas::{Effect, Object};
use serde_json::Value;

const TOOLS: &str = "
tools:
  - name: get
    namespace: order
    method: GET
    parameters: {order_id: {type: string, required: true}}
  - name: list
    namespace: order
    method: GET
    parameters: {customer_id: {type: string, required: true}, state: {type: string, enum: [open, paid]}}
  - name: refund
    namespace: order
    parameters:
      order_id: {type: string}
      amount: {type: number}
      customer_id: {type: string}
      pin: {type: string}
    sensitive: [pin]
    facts:
      order: {tool: order.get, args: {order_id: args.order_id}}
    operations: [single, batch]
    permission_tags: [money]
  - {name: purge, namespace: order.admin, method: DELETE}
  - {name: reboot, namespace: host, risk: system}
  - name: send
    namespace: mail
    parameters: {to: {type: array, items: {type: string}}, check_in: {type: string}}
  - name: move
    namespace: files
    parameters: {from: {type: array}, to: {type: string}}
    paths: [from, to]
";

/// The tools above, under policies given one a line without their braces.
fn rules(policies: &str) -> Rules {
    Rules::from_yaml(TOOLS, &policies_yaml(policies)).map_err(|error| error.to_string()).unwrap()
}

fn policies_yaml(policies: &str) -> String {
    let lines = policies.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.fold("policies:\n".into(), |text: String, line| format!("{text}  - {{{line}}}\n"))
}

fn object(value: Value) -> Object {
    serde_json::from_value(value).unwrap()
}

/// A call by `support` for the user `ann`.
fn call(tool: &str, payload: Value) -> Question {
    let (tool, role, user) = (tool.into(), "support".into(), Some("ann".into()));
    Question { tool, agent: "bot".into(), role, user, payload: object(payload), ..Question::default() }
}

fn ask(rules: &Rules, question: &Question) -> Answer {
    rules.answer(question, &str::to_owned).unwrap()
}

fn effect(rules: &Rules, question: &Question) -> Effect {
    ask(rules, question).decision.effect
}
