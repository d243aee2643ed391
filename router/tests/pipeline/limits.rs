use futures_util::future::join_all;
use reach_router::{Action, Code};
use serde_json::json;

use crate::rig::{ALLOW_ALL, Rig, TOOLS, eventually, read, write};

const NO_RETRIES: &str = "
- {name: get, namespace: order, risk: read, retry_policy: {max_retries: 0}}
- {name: other, namespace: order, risk: read}";

fn limited(limits: &str) -> String {
    ALLOW_ALL.replace("}}]", &format!("}}, resource_limits: {limits}}}]"))
}

#[tokio::test]
async fn retries_follow_the_risk() {
    let tools = "
- {name: get, namespace: order, risk: read, retry_policy: {backoff_ms: 1}}
- {name: refund, namespace: order, risk: write, retry_policy: {backoff_ms: 1, max_retries: 3}}
- {name: set, namespace: order, risk: write, idempotent: true, retry_policy: {backoff_ms: 1}}";
    let rig = Rig::new(tools, ALLOW_ALL, "").await;
    for (tool, act, attempts) in
        [("get", "fail", 3), ("get", "reject", 1), ("refund", "fail", 1), ("set", "fail", 2)]
    {
        let action = Action { tool: Some(format!("order.{tool}")), ..write(json!({"act": act})) };
        let outcome = rig.expect(Code::UpstreamError, action).await;
        assert_eq!(
            rig.last_event_of(&outcome).await["attempts"].as_array().unwrap().len(),
            attempts,
            "{tool} {act}"
        );
    }
    let waited = rig.expect(Code::UpstreamError, read(json!({"act": "busy", "wait_ms": 100}))).await;
    assert!(waited.elapsed_ms >= 200.0, "Retry-After is honoured twice");
    let before = rig.runs();
    rig.expect(Code::UpstreamError, read(json!({"act": "busy", "wait_ms": 3_600_000}))).await;
    assert_eq!(rig.runs(), before + 1, "but not beyond the deadline");
}

#[tokio::test]
async fn rates_hold_overall_by_tool_by_policy_and_by_user() {
    let rated_tool = "[{name: get, namespace: order, risk: read, rate_per_minute: 1}]";
    for (tools, policies, settings, of_another_user) in [
        (TOOLS, ALLOW_ALL.into(), "guards: {rate_per_minute: 1}", Code::RateLimited),
        (rated_tool, ALLOW_ALL.into(), "", Code::RateLimited),
        (TOOLS, limited("{rate_per_minute: 1}"), "", Code::RateLimited),
        (TOOLS, limited("{rate_per_minute: 1, per: user}"), "", Code::Ok),
        (TOOLS, ALLOW_ALL.into(), "guards: {user_rate_per_minute: 1}", Code::Ok),
    ] {
        let rig = Rig::new(tools, &policies, settings).await;
        rig.expect(Code::Ok, read(json!({})).for_user("ann")).await;
        let refused = rig.expect(Code::RateLimited, read(json!({})).for_user("ann")).await;
        assert!(refused.retryable && refused.message.contains("Try again in"));
        assert_eq!(rig.last_event_of(&refused).await["handling"]["limits"][0]["exceeded"], true);
        rig.expect(of_another_user, read(json!({})).for_user("bob")).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sum_holds_across_routers_and_restarts() {
    let tools =
        "[{name: refund, namespace: order, parameters: {amount: {type: number}, act: {type: string}}}]";
    let rig = Rig::new(tools, &limited("{max_sum: {amount: 500}, window: 1d, per: user}"), "").await;
    let twin = rig.twin().await;
    let refund = |amount: f64| write(json!({"amount": amount})).for_user("ann");
    rig.expect(Code::UpstreamError, write(json!({"amount": 500, "act": "unreachable"})).for_user("ann"))
        .await;
    let outcomes = join_all([&rig, &twin].iter().cycle().take(30).map(|rig| rig.call(refund(45.5)))).await;
    assert_eq!(outcomes.iter().filter(|outcome| outcome.code == Code::Ok).count(), 10);
    rig.router.shutdown().await;
    twin.router.shutdown().await;

    let rig = rig.twin().await;
    rig.expect(Code::InvalidArguments, refund(-400.0)).await;
    rig.expect(Code::InvalidArguments, write(json!({})).for_user("ann")).await;
    assert!(rig.expect(Code::BudgetExceeded, refund(45.5)).await.message.contains("455 is used"));
    rig.expect(Code::Ok, refund(45.0)).await;
    rig.expect(Code::Ok, refund(500.0).for_user("bob")).await;
}

#[tokio::test]
async fn a_slow_tool_starves_no_other() {
    let rig = Rig::new(NO_RETRIES, ALLOW_ALL, "guards: {concurrency: 2}").await;
    let meanwhile = async {
        rig.until_runs(2).await;
        rig.expect(Code::RateLimited, read(json!({}))).await;
        rig.expect(Code::Ok, Action::new("order.other", json!({}))).await;
        rig.upstream.gate.add_permits(2);
    };
    let held = || rig.expect(Code::Ok, read(json!({"act": "hold"})));
    tokio::join!(held(), held(), meanwhile);
}

#[tokio::test]
async fn the_breaker_opens_on_the_tools_failures_and_never_on_the_callers() {
    let rig = Rig::new(NO_RETRIES, ALLOW_ALL, "guards: {breaker: {within: 1h, rest: 1h}}").await;
    for _ in 0..10 {
        rig.expect(Code::UpstreamError, read(json!({"act": "reject"}))).await;
        rig.expect(Code::Timeout, Action { timeout_ms: Some(1), ..read(json!({"act": "hold"})) }).await;
    }
    for _ in 0..6 {
        rig.expect(Code::UpstreamError, read(json!({"act": "fail"}))).await;
    }
    rig.expect(Code::CircuitOpen, read(json!({}))).await;
    rig.expect(Code::Ok, Action::new("order.other", json!({}))).await;
    rig.edit_policies(&format!("{ALLOW_ALL} # edited")).await;
    rig.expect(Code::CircuitOpen, read(json!({}))).await;

    let rig = Rig::new(NO_RETRIES, ALLOW_ALL, "guards: {breaker: {failures: 0, rest: 50ms}}").await;
    rig.expect(Code::UpstreamError, read(json!({"act": "fail"}))).await;
    eventually(async || (rig.call(read(json!({}))).await.code == Code::Ok).then_some(())).await;
    rig.expect(Code::Ok, read(json!({}))).await;
}

#[tokio::test]
async fn budgets_of_time_depth_and_calls_are_reported_as_budgets() {
    let rig = Rig::new(TOOLS, ALLOW_ALL, "guards: {calls_per_trace: 3}").await;
    rig.expect(Code::Ok, read(json!({"act": "slow"}))).await;
    rig.expect(Code::BudgetExceeded, Action { budget_ms: Some(10), ..read(json!({})) }).await;

    let mut parent_id = None;
    for depth in 0..=6 {
        let code = if depth <= 5 { Code::Ok } else { Code::BudgetExceeded };
        parent_id = Some(rig.expect(code, Action { parent_id, ..read(json!({})) }).await.action_id);
    }
    for page in 1..=4 {
        let code = if page <= 3 { Code::Ok } else { Code::BudgetExceeded };
        rig.expect(code, read(json!({"page": page})).in_trace("t")).await;
    }
}

#[tokio::test]
async fn an_agent_that_moves_the_same_file_five_times_into_the_same_error_is_stopped() {
    let rig = Rig::plain().await;
    let moving =
        |file| write(json!({"from": file, "act": "reject", "error": "no such folder"})).in_trace("t");
    let mut outcomes = Vec::new();
    for _ in 0..5 {
        outcomes.push(rig.call(moving("a.pdf")).await);
    }
    let refused = outcomes.iter().position(|outcome| outcome.code == Code::LoopDetected).unwrap();
    assert!(!outcomes[refused - 1].warnings.is_empty(), "it is warned first");
    assert_eq!(rig.runs(), refused);
    rig.expect(Code::Ok, write(json!({"make": "folder"})).in_trace("t")).await;
    rig.expect(Code::UpstreamError, moving("a.pdf").in_trace("another")).await;
}

#[tokio::test]
async fn paging_is_no_loop_but_polling_without_a_pause_is() {
    let rig = Rig::plain().await;
    for page in 1..=50 {
        assert!(rig.expect(Code::Ok, read(json!({"page": page})).in_trace("t")).await.warnings.is_empty());
    }
    for _ in 0..1500 {
        rig.call(read(json!({"job": 1})).in_trace("t")).await;
    }
    assert!(rig.runs() < 100, "{}", rig.runs());
}
