use reach_router::{Action, Approver, CallOptions, Code, ControlError, Outcome, Status};
use reach_schemas::approval::{Answer, ApprovalDecision};
use serde_json::json;

use crate::rig::{ALLOW_ALL, Rig, TOOLS, agent, data, read, write};

const SUPERVISED: &str =
    "[{name: ask, effect: approve, namespace: order, conditions: {role: support}, approvers: [supervisor]}]";

fn sam() -> Approver {
    Approver::person("sam", "Supervisor")
}

fn extending(any: &[&str]) -> ApprovalDecision {
    let any = any.iter().map(ToString::to_string).collect();
    ApprovalDecision { extend: true, any, ..ApprovalDecision::new(Answer::Approve, None) }
}

async fn answer(
    rig: &Rig,
    pending: &Outcome,
    by: &Approver,
    decision: Answer,
) -> Result<Outcome, ControlError> {
    let decision = ApprovalDecision::new(decision, Some("checked".into()));
    rig.router.operator().decide(&pending.action_id, by, decision).await
}

#[tokio::test]
async fn a_request_outlives_its_router_and_runs_with_the_arguments_that_were_shown() {
    let rig = Rig::new(TOOLS, SUPERVISED, "").await;
    let args = json!({"amount": 900, "password": "hunter2-hunter2"});
    let refund = write(args.clone()).for_user("ann");
    let pending = rig.expect(Code::ApprovalRequired, refund.clone()).await;
    assert_eq!((pending.status, pending.http_status()), (Status::Pending, 202));
    assert_eq!(rig.expect(Code::ApprovalRequired, refund.clone()).await.action_id, pending.action_id);
    rig.router.shutdown().await;

    let rig = rig.twin().await;
    let requests = rig.router.operator().approvals().await.unwrap();
    assert_eq!((requests.len(), requests[0].args.to_value(), rig.runs()), (1, args.clone(), 0));
    for outsider in [
        Approver::person("eve", "intern"),
        Approver::person("bot", "supervisor"),
        Approver::User("ann".into()),
    ] {
        assert!(matches!(
            answer(&rig, &pending, &outsider, Answer::Approve).await,
            Err(ControlError::Forbidden(_))
        ));
    }
    assert_eq!(answer(&rig, &pending, &sam(), Answer::Approve).await.unwrap().status, Status::Success);
    rig.expect(Code::Ok, refund).await;
    assert_eq!((rig.runs(), rig.last_run().args), (1, args));

    let events = rig.events_of(&pending).await;
    let kinds: Vec<_> = events.iter().map(|event| event["kind"].as_str().unwrap()).collect();
    assert_eq!(kinds, ["call", "approval", "started", "call"]);
    let last = &events[3];
    assert_eq!(
        (&last["approval"]["approver"], &last["approval"]["reason"]),
        (&json!("sam"), &json!("checked"))
    );
    assert_eq!(
        (&last["user_id"], &last["status"], &last["allowed"]),
        (&json!("ann"), &json!("success"), &json!(true))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn of_two_reviewers_at_the_same_moment_one_wins() {
    let rig = Rig::new(TOOLS, SUPERVISED, "").await;
    let (twin, sam) = (rig.twin().await, sam());
    for (round, second) in [&rig, &twin].iter().cycle().take(10).enumerate() {
        let pending = rig.expect(Code::ApprovalRequired, write(json!({}))).await;
        let answers = tokio::join!(
            answer(&rig, &pending, &sam, Answer::Approve),
            answer(second, &pending, &sam, Answer::Approve)
        );
        assert!(matches!(
            answers,
            (Ok(_), Err(ControlError::Conflict(_))) | (Err(ControlError::Conflict(_)), Ok(_))
        ));
        assert_eq!(rig.runs(), round + 1);
    }
}

#[tokio::test]
async fn a_rejection_is_what_the_agent_hears_and_gives_the_budget_back() {
    let policies = SUPERVISED.replace("]}]", "], resource_limits: {max_calls: 1, window: 1h}}]");
    let rig = Rig::new(TOOLS, &policies, "").await;
    let refund = write(json!({}));
    let pending = rig.expect(Code::ApprovalRequired, refund.clone()).await;
    rig.expect(Code::BudgetExceeded, write(json!({}))).await;
    answer(&rig, &pending, &sam(), Answer::Reject).await.unwrap();
    assert!(rig.expect(Code::ApprovalRejected, refund).await.message.contains("checked"));

    let next = rig.expect(Code::ApprovalRequired, write(json!({}))).await;
    assert_eq!((answer(&rig, &next, &sam(), Answer::Approve).await.unwrap().code, rig.runs()), (Code::Ok, 1));
    rig.expect(Code::BudgetExceeded, write(json!({}))).await;
}

#[tokio::test]
async fn policy_is_checked_again_before_an_approved_call_runs() {
    let rig = Rig::new(TOOLS, SUPERVISED, "").await;
    let first = rig.expect(Code::ApprovalRequired, write(json!({}))).await;
    let second = rig.expect(Code::ApprovalRequired, write(json!({}))).await;
    rig.edit_policies(&SUPERVISED.replace("[supervisor]", "[director]")).await;
    assert_eq!(answer(&rig, &first, &sam(), Answer::Approve).await.unwrap().code, Code::PolicyDenied);
    rig.edit_policies(&ALLOW_ALL.replace("allow", "deny")).await;
    assert_eq!(answer(&rig, &second, &sam(), Answer::Approve).await.unwrap().code, Code::PolicyDenied);
    assert_eq!((rig.end_of(&second).await.code, rig.runs()), (Code::PolicyDenied, 0));
}

#[tokio::test]
async fn a_request_expires() {
    let rig = Rig::new(TOOLS, SUPERVISED, "guards: {approval_expiry: 1ms}").await;
    let pending = rig.expect(Code::ApprovalRequired, write(json!({}))).await;
    assert!(rig.end_of(&pending).await.message.contains("expired"));
    assert!(matches!(answer(&rig, &pending, &sam(), Answer::Approve).await, Err(ControlError::Conflict(_))));
    assert_eq!(rig.runs(), 0);
}

#[tokio::test]
async fn an_extended_approval_covers_no_larger_call_and_no_other_tool_user_or_trace() {
    let rig = Rig::new(TOOLS, &SUPERVISED.replace("supervisor", "user"), "").await;
    let refund = |amount| write(json!({"amount": amount})).in_trace("t").for_user("ann");
    let pending = rig.expect(Code::ApprovalRequired, refund(900)).await;
    assert!(answer(&rig, &pending, &Approver::User("bob".into()), Answer::Approve).await.is_err());
    let decision = extending(&[]);
    rig.router.operator().decide(&pending.action_id, &Approver::User("ann".into()), decision).await.unwrap();

    let like = rig.expect(Code::Ok, refund(2)).await;
    assert_eq!(rig.last_event_of(&like).await["approval"]["extended_from"], pending.action_id);
    rig.expect(Code::ApprovalRequired, refund(9000)).await;
    rig.expect(Code::ApprovalRequired, Action { scene: Some("other".into()), ..refund(6) }).await;
    rig.expect(Code::ApprovalRequired, refund(3).in_trace("other")).await;
    rig.expect(Code::ApprovalRequired, refund(4).for_user("bob")).await;
    rig.expect(Code::ApprovalRequired, read(json!({})).in_trace("t").for_user("ann")).await;
    let guessed = CallOptions { trace_inferred: true, ..CallOptions::default() };
    assert_eq!(rig.router.call_with(&agent(), refund(5), guessed).await.code, Code::ApprovalRequired);
}

#[tokio::test]
async fn an_approved_read_is_handed_over_once() {
    let rig = Rig::new(TOOLS, SUPERVISED, "").await;
    let pending = rig.expect(Code::ApprovalRequired, read(json!({"result": 7}))).await;
    answer(&rig, &pending, &sam(), Answer::Approve).await.unwrap();
    assert_eq!(data(&rig.expect(Code::Ok, read(json!({"result": 7}))).await), 7);
    rig.expect(Code::ApprovalRequired, read(json!({"result": 7}))).await;
}

#[tokio::test]
async fn a_dangerous_tool_asks_even_when_a_policy_allows_it() {
    let rig =
        Rig::new("[{name: purge, namespace: order, risk: dangerous, idempotent: true}]", ALLOW_ALL, "").await;
    let pending = rig
        .expect(Code::ApprovalRequired, Action::new("order.purge", json!({"act": "fail"})).with_key("k"))
        .await;
    let failed = answer(&rig, &pending, &Approver::person("anyone", ""), Answer::Approve).await.unwrap();
    assert_eq!((failed.code, rig.runs()), (Code::UpstreamError, 1), "and it is never retried");
}

#[tokio::test]
async fn a_caller_can_withdraw_its_own_request() {
    let rig = Rig::new(TOOLS, SUPERVISED, "").await;
    let pending = rig.expect(Code::ApprovalRequired, write(json!({}))).await;
    let other = reach_router::Caller::new("other", "support");
    assert!(matches!(rig.router.withdraw(&other, &pending.action_id).await, Err(ControlError::NotFound(_))));
    rig.router.withdraw(&agent(), &pending.action_id).await.unwrap();
    assert!(matches!(answer(&rig, &pending, &sam(), Answer::Approve).await, Err(ControlError::Conflict(_))));
}

#[tokio::test]
async fn a_restored_backup_keeps_its_keys_and_voids_its_requests() {
    let rig = Rig::new(TOOLS, SUPERVISED, "").await;
    let (approved, waiting) = (write(json!({})), write(json!({})));
    answer(&rig, &rig.call(approved.clone()).await, &sam(), Answer::Approve).await.unwrap();
    let pending = rig.expect(Code::ApprovalRequired, waiting).await;
    let restored = rig.folder.path().join("restored");
    std::fs::create_dir_all(restored.join("router")).unwrap();
    let is_copied = rig.router.operator().copy_state(&restored.join("router/state.db")).await.unwrap();
    assert_eq!(is_copied, std::env::var_os("REACH_TEST_POSTGRES").is_none());

    let router = rig.builder().data_dir(restored).build().await.unwrap();
    assert_eq!((router.call(&agent(), approved).await.code, rig.runs()), (Code::Ok, 1));
    assert_eq!(
        router
            .operator()
            .approvals()
            .await
            .unwrap()
            .iter()
            .any(|request| request.action_id == pending.action_id),
        !is_copied
    );
}

#[tokio::test]
async fn an_extension_covers_other_text_only_where_the_approver_names_it() {
    let tools = "[{name: refund, namespace: order, risk: write, parameters: {id: {type: string}, to: {type: string}}}]";
    let rig = Rig::new(tools, SUPERVISED, "").await;
    let refund = |id: &str, to: &str| write(json!({"id": id, "to": to})).in_trace("t");
    let pending = rig.expect(Code::ApprovalRequired, refund("SO-1", "ann")).await;
    let decide = async |any| rig.router.operator().decide(&pending.action_id, &sam(), extending(any)).await;
    assert!(matches!(decide(&["order"]).await, Err(ControlError::Invalid(_))));
    assert!(decide(&["id"]).await.unwrap().warnings[0].contains("with any `id`, and all else the same"));
    rig.expect(Code::Ok, refund("SO-2", "ann")).await;
    rig.expect(Code::ApprovalRequired, refund("SO-1", "eve")).await;

    rig.edit_policies(&SUPERVISED.replace("]}]", "], extend: false}]")).await;
    let pending = rig.expect(Code::ApprovalRequired, refund("SO-3", "ann")).await;
    let alone = rig.router.operator().decide(&pending.action_id, &sam(), extending(&["id"])).await.unwrap();
    assert!(alone.code == Code::Ok && alone.warnings[0].contains("this call alone"));
}
