//! The API as a program's own test would use it.

use reach_router::{
    Action, CallContext, Caller, Code, ConnectorError, Effect, Outcome, OutcomeError, Risk, Router,
};
use reach_router::{Status, ToolRequest};
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Deserialize, schemars::JsonSchema)]
struct Refund {
    amount: String,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Receipt {
    cents: u32,
    user: Option<String>,
}

async fn shop() -> (Router, Caller) {
    let refund = async |args: Refund, context: CallContext| {
        assert!(context.idempotency_key.is_some() && context.deadline.is_some());
        if args.amount == "0" {
            return Err(ConnectorError::rejected("nothing to refund").into());
        }
        Ok(Receipt { cents: args.amount.parse()?, user: context.user })
    };
    let policies = "policies:
  - {name: refunds, effect: allow, tool: order.refund, conditions: {role: support}}
  - {name: large, effect: approve, tool: order.refund, conditions: {role: support, amount: '900'}}";
    let builder = Router::builder().tool_with_context("order.refund", "Refund.", Risk::Write, refund);
    (builder.policies_yaml(policies).in_memory().build().await.unwrap(), Caller::new("bot", "support"))
}

fn refund(amount: &str) -> Action {
    Action::new("order.refund", json!({"amount": amount})).with_key(amount).for_user("ann")
}

#[tokio::test]
async fn an_outcome_carries_its_decision_and_becomes_a_typed_result() {
    let (router, agent) = shop().await;
    let outcome = router.call(&agent, refund("120")).await;
    assert_eq!(outcome.decision.as_ref().unwrap().policy.as_deref(), Some("refunds"));
    assert_eq!(outcome.into_result::<Receipt>().unwrap(), Receipt { cents: 120, user: Some("ann".into()) });
    assert!(matches!(
        router.call(&agent, refund("120")).await.into_result::<u8>(),
        Err(OutcomeError::Data(_))
    ));
    assert!(matches!(
        router.call(&agent, refund("900")).await.into_result::<Receipt>(),
        Err(OutcomeError::Pending(_))
    ));
    assert_eq!(router.operator().approvals().await.unwrap().len(), 1);
    assert_eq!(router.recorded_events().iter().filter(|event| event.replay_of.is_some()).count(), 1);
    assert_eq!(Outcome::default().status, Status::Error);
}

#[tokio::test]
async fn an_error_of_no_known_kind_leaves_a_write_unknown() {
    let (router, agent) = shop().await;
    assert_eq!(router.call(&agent, refund("0")).await.code, Code::UpstreamError);
    let failed = router.call(&agent, refund("many")).await;
    assert!(failed.code == Code::OutcomeUnknown && failed.message.contains("invalid digit"), "{failed:?}");
}

#[tokio::test]
async fn a_call_can_be_decided_without_being_made() {
    let (router, agent) = shop().await;
    let before = router.recorded_events().len();
    assert_eq!(router.check(&agent, refund("120")).await.unwrap().effect, Effect::Allow);
    assert_eq!(router.check(&agent, refund("900")).await.unwrap().effect, Effect::Approve);
    assert_eq!(router.check(&Caller::new("bot", "guest"), refund("120")).await.unwrap().effect, Effect::Deny);
    let unknown = router.check(&agent, Action::new("order.nothing", json!({}))).await;
    assert!(matches!(unknown, Err(OutcomeError::Failed(outcome)) if outcome.code == Code::ToolNotFound));
    assert_eq!(
        (router.recorded_events().len(), router.operator().approvals().await.unwrap().len()),
        (before, 0)
    );
}

#[tokio::test]
async fn what_a_model_writes_cannot_choose_the_user() {
    let (router, agent) = shop().await;
    let mut written = json!({"name": "order__refund", "arguments": {"amount": "5"}});
    let action = router.action_for(ToolRequest::deserialize(&written).unwrap()).with_key("k");
    assert_eq!(router.call(&agent, action).await.into_result::<Receipt>().unwrap().user, None);
    written["actor"] = json!({"delegated_by": "bob"});
    assert!(ToolRequest::deserialize(&written).is_err());
}

#[tokio::test]
async fn the_programs_current_span_is_the_calls_parent() {
    use opentelemetry::context::FutureExt;
    use opentelemetry::trace::{SpanContext, TraceContextExt, TraceFlags, TraceState};

    let (router, agent) = shop().await;
    let span = SpanContext::new(7.into(), 9.into(), TraceFlags::SAMPLED, false, TraceState::NONE);
    let context = opentelemetry::Context::new().with_remote_span_context(span);
    let last_ids = || router.recorded_events().pop().map(|event| (event.trace_id, event.parent_id)).unwrap();

    let _ = router.call(&agent, refund("1")).with_context(context.clone()).await;
    assert_eq!(last_ids(), (format!("{:032x}", 7), Some(format!("{:016x}", 9))));
    let elsewhere = Action { trace_id: Some("another".into()), ..refund("2") };
    let _ = router.call(&agent, elsewhere).with_context(context).await;
    assert_eq!(last_ids(), ("another".into(), None));
}
