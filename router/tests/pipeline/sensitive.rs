use reach_router::{Action, Approver, Code};
use reach_schemas::approval::{Answer, ApprovalDecision};
use serde_json::json;
use sqlx::Executor;

use crate::rig::{Rig, agent, data, eventually, is_on_disk, postgres_url, write};

const NUMBER: &str = "078-05-1120";
const TOOLS: &str = "
- {name: get, namespace: order, risk: read}
- {name: refund, namespace: order, risk: write, sensitive: [ssn], parameters: {ssn: {type: string}, amount: {type: number}}}";
const POLICIES: &str = "[{name: all, effect: allow, namespace: order, conditions: {role: support}},
    {name: large, effect: approve, tool: order.refund, conditions: {role: support, amount_gt: 500}}]";

fn refund(amount: u32) -> Action {
    write(json!({"ssn": NUMBER, "amount": amount}))
}

async fn approve(router: &reach_router::Router, action_id: &str) -> reach_router::Outcome {
    let decision = ApprovalDecision::new(Answer::Approve, None);
    router.operator().decide(action_id, &Approver::person("sam", ""), decision).await.unwrap()
}

#[tokio::test]
async fn outcomes_and_waiting_arguments_are_encrypted_under_a_key_that_replicas_share_and_backups_lack() {
    let rig = Rig::new(TOOLS, POLICIES, "").await;
    let done = refund(1);
    rig.expect(Code::Ok, done.clone()).await;
    let pending = rig.expect(Code::ApprovalRequired, refund(900)).await;
    assert!(!rig.stores(NUMBER));

    // On PostgreSQL a replica has a data folder of its own, and gets the key from the router that runs.
    let folder = rig.folder.path().join(if postgres_url(&rig.folder).is_some() { "replica" } else { "data" });
    let replica = rig.builder().data_dir(folder).build().await.unwrap();
    assert_eq!(data(&replica.call(&agent(), done.clone()).await)["ssn"], NUMBER);
    assert_eq!(data(&approve(&replica, &pending.action_id).await)["ssn"], NUMBER);
    assert!(!rig.stores(NUMBER));

    let restored = rig.folder.path().join("restored");
    std::fs::create_dir_all(restored.join("router")).unwrap();
    if rig.router.operator().copy_state(&restored.join("router/state.db")).await.unwrap() {
        assert!(!is_on_disk(&restored, NUMBER));
        let replay = rig.builder().data_dir(restored).build().await.unwrap().call(&agent(), done).await;
        assert_eq!((replay.code, replay.data), (Code::Ok, None));
    }
    assert_eq!(rig.runs(), 2);
}

#[tokio::test]
async fn neither_outlives_the_retention_of_payloads_and_the_key_stays_used() {
    let rig = Rig::new(TOOLS, POLICIES, "retention: {payloads: 1s}").await;
    let done = refund(1);
    rig.expect(Code::Ok, done.clone()).await;
    let pending = rig.expect(Code::ApprovalRequired, refund(900)).await;
    assert_eq!(rig.end_of(&pending).await.code, Code::ApprovalRejected);
    assert_eq!((rig.expect(Code::Ok, done).await.data, rig.runs()), (None, 1));

    let restarted = rig.twin().await;
    let kept = "SELECT count(*) FROM reach_calls WHERE result <> ''";
    let mut connection = restarted.connect().await;
    eventually(async || {
        (sqlx::query_scalar::<_, i64>(kept).fetch_one(&mut connection).await.unwrap() == 0).then_some(())
    })
    .await;
}

#[tokio::test]
async fn the_arguments_of_an_unsettled_call_expire_too() {
    let rig = Rig::new(
        "- {name: refund, namespace: order, risk: write}",
        "[{name: all, effect: allow, namespace: order, conditions: {role: support}}]",
        "retention: {payloads: 1s}",
    )
    .await;
    rig.expect(Code::OutcomeUnknown, write(json!({"act": "drop", "note": NUMBER}))).await;
    let unsettled = async || rig.router.operator().unsettled().await.unwrap().remove(0);
    // The first round of expiry, two seconds after a start, finds a call that is over a second old.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    let _restarted = rig.twin().await;
    eventually(async || unsettled().await.args.is_none().then_some(())).await;
    assert_eq!(unsettled().await.tool, "order.refund");
}

#[tokio::test]
async fn rows_of_the_first_release_still_work_and_are_encrypted() {
    let rig = Rig::new(TOOLS, POLICIES, "").await;
    rig.router.shutdown().await;
    let mut connection = rig.connect().await;
    connection.execute(include_str!("state-0.1.0.sql")).await.unwrap();
    sqlx::Connection::close(connection).await.unwrap();
    assert!(rig.stores(NUMBER));

    let rig = rig.twin().await;
    let replayed = async || data(&rig.expect(Code::Ok, refund(1).with_key("done")).await);
    assert_eq!(replayed().await["ssn"], NUMBER);
    eventually(async || (!rig.stores(NUMBER)).then_some(())).await;
    assert_eq!(replayed().await["ssn"], NUMBER);
    let waiting = rig.router.operator().approvals().await.unwrap().remove(0);
    assert_eq!(
        (data(&approve(&rig.router, &waiting.action_id).await)["ssn"].as_str(), rig.runs()),
        (Some(NUMBER), 1)
    );
}

#[tokio::test]
async fn a_value_sent_to_a_misspelt_tool_or_argument_is_masked() {
    let rig = Rig::new(TOOLS, POLICIES, "").await;
    let broken = format!(r#"{{"ssn": "{NUMBER}", "amo"#);
    for action in [
        Action::new("order.refnud", json!({"customer": {"SSN": NUMBER}, "amount": 12345})),
        Action::new("order.refnud", json!({"snn": NUMBER, "amount": 12345})),
        write(json!({"social_security": NUMBER, "amount": 12345})),
        Action { model_output: Some(broken.clone()), ..write(broken.into()) },
    ] {
        let is_readable = action.payload.is_object();
        let event = rig.last_event_of(&rig.call(action).await).await.to_string();
        assert!(!event.contains(NUMBER) && event.contains("\"amount\":12345") == is_readable, "{event}");
    }
}
