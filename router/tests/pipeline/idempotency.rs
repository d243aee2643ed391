use futures_util::future::join_all;
use reach_router::{Action, Approver, CallOptions, Caller, Code, ControlError, Status};
use reach_schemas::gateway::{Finding, Settlement};
use serde_json::json;

use crate::rig::{ALLOW_ALL, Rig, agent, data, eventually, read, write};

fn settlement(finding: Finding) -> Settlement {
    Settlement { finding, reason: "looked at the ledger".into(), data: Some(json!({"id": "R-9"}).into()) }
}

#[tokio::test]
async fn a_key_belongs_to_one_call_of_one_agent_and_user() {
    let rig = Rig::plain().await;
    rig.expect(Code::InvalidArguments, Action::new("order.refund", json!({}))).await;
    let refund = |args| write(args).with_key("k").for_user("ann");
    let first = rig.expect(Code::Ok, refund(json!({"a": 1, "b": 2}))).await;
    let again = rig.expect(Code::Ok, refund(json!({"b": 2, "a": 1}))).await;
    assert_eq!((&again.action_id, &again.data, rig.runs()), (&first.action_id, &first.data, 1));
    assert_eq!(rig.events().await.pop().unwrap()["replay_of"], first.action_id);

    rig.expect(Code::IdempotencyConflict, refund(json!({"a": 9}))).await;
    rig.expect(Code::Ok, refund(json!({"a": 9})).for_user("bob")).await;
    rig.router.call(&Caller::new("other", "support"), refund(json!({"a": 9}))).await;
    assert_eq!(rig.runs(), 3);

    rig.edit_policies("[]").await;
    assert_eq!(rig.expect(Code::NoPolicy, refund(json!({"a": 1, "b": 2}))).await.data, None);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hundred_at_once_on_two_routers_run_the_tool_once_and_use_up_no_limit() {
    let policies = ALLOW_ALL.replace("}}]", "}, resource_limits: {rate_per_minute: 1, concurrency: 1}}]");
    let rig = Rig::new(crate::rig::TOOLS, &policies, "").await;
    let twin = rig.twin().await;
    let action = write(json!({"act": "slow"})).in_trace("t");
    let outcomes = join_all([&rig, &twin].iter().cycle().take(100).map(|rig| rig.call(action.clone()))).await;
    assert!(
        outcomes.iter().all(|outcome| outcome.code == Code::Ok && outcome.action_id == outcomes[0].action_id)
    );
    assert_eq!(rig.runs(), 1);
}

#[tokio::test]
async fn a_refund_that_timed_out_stays_unknown_until_a_person_settles_it() {
    let rig = Rig::plain().await;
    let refund = Action { timeout_ms: Some(20), ..write(json!({"act": "hold"})) };
    let unknown = rig.expect(Code::OutcomeUnknown, refund.clone()).await;
    assert!(!unknown.retryable);
    rig.twin().await.expect(Code::OutcomeUnknown, refund.clone()).await;
    assert_eq!(rig.router.operator().unsettled().await.unwrap()[0].action_id, unknown.action_id);

    let settle = async |by, finding| {
        rig.router
            .operator()
            .settle(&unknown.action_id, &Approver::person(by, "ops"), settlement(finding))
            .await
    };
    assert!(matches!(settle("bot", Finding::NotRun).await, Err(ControlError::Forbidden(_))));
    settle("olga", Finding::Succeeded).await.unwrap();
    assert!(matches!(settle("olga", Finding::NotRun).await, Err(ControlError::Conflict(_))));
    assert_eq!((data(&rig.expect(Code::Ok, refund).await), rig.runs()), (json!({"id": "R-9"}), 1));
    assert_eq!(rig.last_event_of(&unknown).await["settlement"]["by"], "olga");
}

#[tokio::test]
async fn only_a_call_that_surely_never_ran_frees_its_key() {
    let rig = Rig::plain().await;
    for (act, code, runs) in [
        ("unreachable", Code::UpstreamError, 2),
        ("fail", Code::UpstreamError, 1),
        ("reject", Code::UpstreamError, 1),
        ("drop", Code::OutcomeUnknown, 1),
        ("panic", Code::OutcomeUnknown, 1),
    ] {
        let (before, action) = (rig.runs(), write(json!({"act": act})));
        assert_eq!(rig.expect(code, action.clone()).await.retryable, runs == 2, "{act}");
        rig.expect(code, action).await;
        assert_eq!(rig.runs() - before, runs, "{act}");
    }
    let lost = rig.router.operator().unsettled().await.unwrap().remove(0);
    let settled = rig
        .router
        .operator()
        .settle(&lost.action_id, &Approver::person("olga", "ops"), settlement(Finding::NotRun))
        .await;
    assert!(settled.unwrap().retryable);
}

#[tokio::test]
async fn a_write_that_a_limit_refused_runs_when_it_is_sent_again() {
    let rig =
        Rig::new("[{name: refund, namespace: order, risk: write, concurrency: 1}]", ALLOW_ALL, "").await;
    let second = Action { action_id: Some("a-2".into()), ..write(json!({})) };
    let refusing = async {
        rig.until_runs(1).await;
        rig.expect(Code::RateLimited, second.clone()).await;
        rig.upstream.gate.add_permits(1);
    };
    tokio::join!(rig.expect(Code::Ok, write(json!({"act": "hold"}))), refusing);
    assert_eq!((rig.expect(Code::Ok, second).await.action_id.as_str(), rig.runs()), ("a-2", 2));
}

#[tokio::test]
async fn a_caller_that_hangs_up_cancels_a_read_but_not_a_write_and_both_are_recorded() {
    let rig = Rig::plain().await;
    let refund = write(json!({"act": "hold"}));
    tokio::select! {
        _ = rig.call(refund.clone()) => panic!("the write is held"),
        _ = rig.call(read(json!({"act": "hold"}))) => panic!("the read is held"),
        () = rig.until_runs(2) => {}
    }
    let is_cancelled =
        |event: &serde_json::Value| event["error"].as_str().is_some_and(|error| error.contains("hung up"));
    eventually(async || rig.events().await.into_iter().find(is_cancelled)).await;
    rig.upstream.gate.add_permits(1);
    let outcome = rig.expect(Code::Ok, refund).await;
    eventually(async || (rig.last_event_of(&outcome).await["status"] == "success").then_some(())).await;
    assert_eq!(rig.runs(), 2);
}

#[tokio::test]
async fn a_keyless_write_is_new_only_once_its_reply_was_delivered() {
    let rig = Rig::plain().await;
    let send = async || {
        let options = CallOptions { keyless: true, ..CallOptions::default() };
        rig.router.call_with(&agent(), Action::new("order.refund", json!({"a": 1})), options).await
    };
    let first = send().await;
    assert_eq!((send().await.action_id, rig.runs()), (first.action_id.clone(), 1));
    rig.router.delivered(&first).await.unwrap();
    assert_eq!((send().await.status, rig.runs()), (Status::Success, 2));

    for _turn in 0..2 {
        let made_up_key = CallOptions { keyless: true, ..CallOptions::default() };
        let outcome = rig.router.call_with(&agent(), write(json!({"act": "drop"})), made_up_key).await;
        assert_eq!((outcome.code, rig.runs()), (Code::OutcomeUnknown, 3));
    }
}

#[tokio::test]
async fn a_later_call_cannot_take_over_the_record_of_an_action_id() {
    let rig = Rig::plain().await;
    let with_id = |action| Action { action_id: Some("a-1".into()), ..action };
    let refund = rig.expect(Code::Ok, with_id(write(json!({})))).await;
    let cover = rig.twin().await.expect(Code::Ok, with_id(read(json!({})))).await;
    assert!(refund.action_id == "a-1" && cover.action_id != "a-1" && !cover.warnings.is_empty());
}

#[tokio::test]
async fn a_key_is_forgotten_after_its_stated_time() {
    let rig = Rig::new(crate::rig::TOOLS, ALLOW_ALL, "guards: {keep_keys: 1ms}").await;
    let refund = write(json!({}));
    let first = rig.expect(Code::Ok, refund.clone()).await;
    eventually(async || {
        rig.router.outcome(&agent(), &first.action_id).await.unwrap().is_none().then_some(())
    })
    .await;
    rig.expect(Code::Ok, refund).await;
    assert_eq!(rig.runs(), 2);
}

#[tokio::test]
async fn a_lease_that_ran_out_neither_repeats_the_write_nor_loses_its_result() {
    let rig = Rig::plain().await;
    let refund = write(json!({"act": "hold"}));
    let meanwhile = async {
        rig.until_runs(1).await;
        // The first router shares this thread, so it stands still until the second has given it up for dead.
        let resend = async || {
            let twin = rig.twin().await;
            twin.expect(Code::OutcomeUnknown, refund.clone()).await;
            eventually(async || twin.router.operator().unsettled().await.unwrap().pop()).await;
        };
        std::thread::scope(|scope| {
            drop(scope.spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(resend())))
        });
        rig.upstream.gate.add_permits(1);
    };
    tokio::join!(rig.expect(Code::Ok, refund.clone()), meanwhile);
    rig.expect(Code::Ok, refund).await;
    assert_eq!(rig.runs(), 1);
}

#[tokio::test]
async fn a_write_may_run_for_longer_than_a_lease() {
    let rig = Rig::plain().await;
    let refund = Action { action_id: Some("a-1".into()), ..write(json!({"act": "hold"})) };
    let meanwhile = async {
        rig.until_runs(1).await;
        let asked = rig.router.wait(&agent(), "a-1", std::time::Duration::from_secs(5)).await;
        assert_eq!(asked.unwrap().unwrap().status, Status::Pending);
        rig.upstream.gate.add_permits(1);
    };
    tokio::join!(rig.expect(Code::Ok, refund), meanwhile);
}

#[tokio::test]
async fn a_finished_keyless_write_is_joined_only_by_its_own_conversation_and_for_minutes() {
    let rig = Rig::plain().await;
    let send = async |trace: &str| {
        let options = CallOptions { keyless: true, ..CallOptions::default() };
        let action = Action::new("order.refund", json!({"a": 1})).in_trace(trace);
        rig.router.call_with(&agent(), action, options).await;
        rig.runs()
    };
    assert_eq!(
        [send("first").await, send("first").await, send("second").await, send("second").await],
        [1, 1, 2, 2]
    );
    let long_ago = r#"UPDATE reach_calls SET call = replace(call, '"finished_at":1', '"finished_at":-1')"#;
    sqlx::Executor::execute(&mut rig.connect().await, long_ago).await.unwrap();
    assert_eq!(send("second").await, 3);
}

#[tokio::test]
async fn a_call_that_is_refused_before_it_starts_leaves_no_row() {
    for (limit, code) in
        [("rate_per_minute: 1", Code::RateLimited), ("max_calls: 1, window: 1h", Code::BudgetExceeded)]
    {
        let policies = ALLOW_ALL.replace("}}]", &format!("}}, resource_limits: {{{limit}}}}}]"));
        let rig = Rig::new(crate::rig::TOOLS, &policies, "").await;
        let first = write(json!({}));
        rig.expect(Code::Ok, first.clone()).await;
        for _ in 0..5 {
            rig.expect(code, write(json!({}))).await;
        }
        rig.expect(Code::Ok, first).await;
        assert_eq!((rig.rows().await, rig.runs()), (1, 1));
    }
}
