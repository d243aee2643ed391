use reach_router::{Action, Approver, Caller, Code, ControlError, Outcome, Situation, Status};
use reach_schemas::gateway::{CallbackReport, Finding, Settlement};
use serde_json::json;

use crate::rig::{ALLOW_ALL, Rig, agent, data, eventually, write};

const CALLED_BACK: &str = "[{name: refund, namespace: order, risk: write, callback: true}]";

fn report(pending: &Outcome, token: Option<String>, status: Status) -> CallbackReport {
    let data = Some(json!({"id": "R-9", "phone": "555"}).into());
    CallbackReport { action_id: pending.action_id.clone(), token, status, data, message: None }
}

#[tokio::test]
async fn a_signed_callback_ends_the_call_once_and_a_forged_one_changes_nothing() {
    let rig = Rig::new(CALLED_BACK, &ALLOW_ALL.replace("}}]", "}, data: {hide: [phone]}}]"), "").await;
    rig.expect(Code::Ok, write(json!({}))).await;
    let of_another_action = rig.last_run().token;
    let refund = write(json!({}));
    let pending = rig.expect(Code::Ok, refund.clone()).await;
    let token = rig.last_run().token;
    assert_eq!((pending.status, &data(&pending)["echo"]), (Status::Pending, &json!("[REDACTED]")));

    let twin = rig.twin().await;
    for forged in [None, Some(String::new()), Some("00".repeat(32)), of_another_action] {
        let refused = twin.router.callback(report(&pending, forged, Status::Success)).await;
        assert!(matches!(refused, Err(ControlError::Forbidden(_))));
    }
    twin.router.callback(report(&pending, token.clone(), Status::Pending)).await.unwrap();
    assert_eq!(rig.call(refund.clone()).await.status, Status::Pending);

    twin.router.callback(report(&pending, token.clone(), Status::Success)).await.unwrap();
    let again = twin.router.callback(report(&pending, token, Status::Error)).await;
    assert!(matches!(again, Err(ControlError::Conflict(_))));
    assert_eq!((data(&rig.expect(Code::Ok, refund).await), rig.runs()), (json!({"id": "R-9"}), 2));

    let ask = Action::new("reach.progress", json!({"action_id": pending.action_id}));
    assert_eq!(data(&rig.expect(Code::Ok, ask.clone()).await)["data"], json!({"id": "R-9"}));
    assert_eq!(
        rig.router.call(&Caller::new("other", "support"), ask.clone()).await.code,
        Code::InvalidArguments
    );
    rig.expect(Code::InvalidArguments, ask.for_user("someone")).await;
    let tools = rig.router.tools(&agent(), &Situation::default()).await;
    assert_eq!(tools.last().unwrap().name(), "reach.progress");
}

#[tokio::test]
async fn a_callback_may_overtake_the_upstreams_own_answer() {
    let rig = Rig::new(CALLED_BACK, ALLOW_ALL, "").await;
    let named = Outcome { action_id: "a-1".into(), ..Outcome::default() };
    let worker = async {
        rig.until_runs(1).await;
        rig.router.callback(report(&named, rig.last_run().token, Status::Success)).await.unwrap();
        rig.upstream.gate.add_permits(1);
    };
    let refund = Action { action_id: Some("a-1".into()), ..write(json!({"act": "hold"})) };
    let (outcome, ()) = tokio::join!(rig.call(refund), worker);
    assert_eq!(
        (outcome.status, &rig.last_event_of(&named).await["status"]),
        (Status::Success, &json!("success"))
    );
}

#[tokio::test]
async fn a_callback_that_never_comes_is_reported_and_settled_by_hand() {
    let rig = Rig::new(CALLED_BACK, ALLOW_ALL, "guards: {stuck_after: 1ms}").await;
    let pending = rig.expect(Code::Ok, write(json!({}))).await;
    eventually(async || rig.last_event_of(&pending).await["warnings"][0].as_str()?.find("stuck")).await;
    assert!(rig.router.operator().unsettled().await.unwrap()[0].accepted);
    let settlement = Settlement { finding: Finding::Failed, reason: "the worker died".into(), data: None };
    rig.router
        .operator()
        .settle(&pending.action_id, &Approver::person("olga", "ops"), settlement)
        .await
        .unwrap();
    assert_eq!(rig.end_of(&pending).await.code, Code::UpstreamError);
    assert!(rig.router.operator().unsettled().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_poll_goes_on_after_a_restart() {
    let tools = r#"
- {name: job, namespace: order, risk: read}
- name: refund
  namespace: order
  poll: {tool: order.job, args: {id: result.job}, done_when: "result.state == 'done'",
         failed_when: "result.state == 'failed'", every_ms: 10}"#;
    let rig = Rig::new(tools, ALLOW_ALL, "").await;
    for (state, code) in [("done", Code::Ok), ("failed", Code::UpstreamError)] {
        let first = rig.twin().await;
        rig.router.shutdown().await;
        *rig.upstream.answers.lock() = json!({"order.job": {"state": "working"}});
        let pending = first.expect(Code::Ok, write(json!({}))).await;
        rig.until_runs(rig.runs() + 2).await;
        first.router.shutdown().await;
        assert_eq!((rig.last_run().tool.as_str(), rig.last_run().args), ("order.job", json!({"id": "J-1"})));

        *rig.upstream.answers.lock() = json!({"order.job": {"state": state}});
        let second = rig.twin().await;
        let ended = second.end_of(&pending).await;
        assert_eq!((ended.code, &data(&ended)["state"]), (code, &json!(state)));
        second.router.shutdown().await;
    }
}
