use std::collections::BTreeMap;

use reach_router::{Action, CallOptions, Caller, Code, Risk, Router, Situation};
use serde_json::json;

use crate::rig::{ALLOW_ALL, Rig, agent, data, eventually, read, write};

async fn names(rig: &Rig, caller: &Caller, situation: &Situation) -> Vec<String> {
    rig.router.tools(caller, situation).await.iter().map(|tool| tool.name().into()).collect()
}

#[tokio::test]
async fn a_typed_closure_gets_its_schema_and_with_no_state_store_only_reads_run() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Pair {
        left_side: i64,
    }
    let folder = tempfile::tempdir().unwrap();
    let double = |pair: Pair| async move { Ok(pair.left_side * 2) };
    let builder = || {
        Router::builder()
            .tool("order.get", "", Risk::Read, double)
            .policies_yaml(format!("policies: {ALLOW_ALL}"))
    };
    let file = folder.path().join("events.jsonl");
    let router =
        builder().tool("order.refund", "", Risk::Write, double).event_file(&file).build().await.unwrap();
    assert_eq!(data(&router.call(&agent(), read(json!({"leftSide": 21}))).await), 42);
    assert_eq!(router.call(&agent(), read(json!({"left_side": "many"}))).await.code, Code::InvalidArguments);
    let refused = router.call(&agent(), write(json!({"left_side": 1}))).await;
    assert_eq!((refused.code, refused.retryable), (Code::Unavailable, false));

    let duplicate = builder().tool("order.get", "", Risk::Read, double).event_file(&file).build().await;
    assert!(duplicate.err().unwrap().to_string().contains("duplicate"));
    assert!(builder().build().await.err().unwrap().to_string().contains("data_dir"));
}

#[tokio::test]
async fn versions_share_the_traffic_by_trace_and_a_retired_one_takes_none() {
    let tools = "
- {name: get, namespace: order, risk: read, version: '1', retired: true}
- {name: get, namespace: order, risk: read, version: '2', default: true}
- {name: get, namespace: order, risk: read, version: '3', share: 25}";
    let rig = Rig::new(tools, ALLOW_ALL, "").await;
    for call in 0..400 {
        rig.expect(Code::Ok, read(json!({"call": call})).in_trace(format!("t{}", call % 200))).await;
    }
    let mut versions = BTreeMap::new();
    for event in rig.events().await.iter().filter(|event| event["kind"] == "call") {
        let version = event["handling"]["version"].to_string();
        assert_eq!(*versions.entry(event["trace_id"].to_string()).or_insert(version.clone()), version);
    }
    assert!((30..70).contains(&versions.values().filter(|version| version.contains('3')).count()));
    rig.expect(Code::ToolNotFound, Action { version: Some("1".into()), ..read(json!({})) }).await;
    rig.expect(Code::Ok, Action { reach: Some("order".into()), ..Action::new("get", json!({})) }).await;
}

#[tokio::test]
async fn a_disabled_tool_stops_at_once_everywhere_and_stays_stopped() {
    let rig = Rig::plain().await;
    let twin = rig.twin().await;
    rig.router.operator().set_disabled("order.get", true, "olga").await.unwrap();
    assert!(rig.expect(Code::PolicyDenied, read(json!({}))).await.message.contains("disabled"));
    assert_eq!(names(&rig, &agent(), &Situation::default()).await, ["order.refund"]);
    eventually(async || (twin.call(read(json!({}))).await.code == Code::PolicyDenied).then_some(())).await;
    rig.twin().await.expect(Code::PolicyDenied, read(json!({}))).await;
    rig.router.operator().set_disabled("order.get", false, "olga").await.unwrap();
    rig.expect(Code::Ok, read(json!({}))).await;
    assert!(
        rig.events()
            .await
            .iter()
            .any(|event| event["tool"] == "reach.tool_disabled" && event["agent_id"] == "olga")
    );
}

#[tokio::test]
async fn a_caller_sees_and_reaches_only_what_its_role_mode_and_conversation_allow() {
    let tools = "
- {name: get, namespace: order, risk: read, grants: [looked]}
- {name: refund, namespace: order, risk: write, requires: [looked]}";
    let rig = Rig::new(tools, ALLOW_ALL, "").await;
    let in_session = |action: Action| Action { session_id: Some("s".into()), ..action.for_user("ann") };
    let situation =
        Situation { user: Some("ann".into()), session_id: Some("s".into()), ..Situation::default() };
    assert!(names(&rig, &Caller::new("bot", "guest"), &situation).await.is_empty());
    assert_eq!(names(&rig, &agent(), &situation).await, ["order.get"]);
    rig.expect(Code::UpstreamError, in_session(read(json!({"act": "reject"})))).await;
    assert!(rig.expect(Code::PolicyDenied, in_session(write(json!({})))).await.message.contains("order.get"));

    rig.expect(Code::Ok, in_session(read(json!({})))).await;
    assert_eq!(names(&rig, &agent(), &situation).await, ["order.get", "order.refund"]);
    rig.twin().await.expect(Code::Ok, in_session(write(json!({})))).await;
    rig.expect(Code::PolicyDenied, in_session(write(json!({}))).for_user("bob")).await;
    let reader = Caller { read_only: true, ..agent() };
    assert_eq!(names(&rig, &reader, &situation).await, ["order.get"]);
    assert_eq!(rig.router.call(&reader, in_session(write(json!({})))).await.code, Code::PolicyDenied);

    let guessed = CallOptions { trace_inferred: true, ..CallOptions::default() };
    rig.router.call_with(&agent(), read(json!({})).in_trace("t"), guessed).await;
    rig.expect(Code::PolicyDenied, write(json!({})).in_trace("t")).await;
    rig.expect(Code::Ok, read(json!({"again": 1})).in_trace("t")).await;
    rig.expect(Code::Ok, write(json!({})).in_trace("t")).await;
}

#[tokio::test]
async fn a_changed_schema_comes_into_force_and_a_bad_edit_does_not() {
    let rig = Rig::plain().await;
    let put = |name: &str, text: &[u8]| std::fs::write(rig.folder.path().join(name), text).unwrap();
    let answers = async |code, args: serde_json::Value| {
        eventually(async || {
            (rig.call(Action::new("order.find", args.clone())).await.code == code).then_some(())
        })
        .await;
    };
    put("find.json", br#"{"type": "object"}"#);
    put("tools.yaml", b"\xef\xbb\xbftools:\r\n- {name: find, namespace: order, risk: read, command: ['true'], schema_ref: find.json}\r\n");
    answers(Code::Ok, json!({})).await;
    put("find.json", br#"{"type": "object", "properties": {"id": {}}, "required": ["id"]}"#);
    answers(Code::InvalidArguments, json!({})).await;

    put("tools.yaml", b"tools:\n- {name: caf\xe9}");
    assert!(eventually(async || rig.router.config_error()).await.contains("line 2 is not UTF-8"));
    rig.expect(Code::Ok, Action::new("order.find", json!({"id": 1}))).await;
    assert_eq!(rig.events().await.iter().filter(|event| event["tool"] == "reach.policy_set").count(), 1);
}

#[tokio::test]
async fn a_file_that_never_stands_still_is_loaded_all_the_same() {
    let rig = Rig::plain().await;
    let (draft, file) = (rig.folder.path().join("draft"), rig.folder.path().join("policies.yaml"));
    crate::rig::eventually(async || {
        std::fs::write(&draft, format!("policies: {}", crate::rig::ALLOW_ALL.replace("allow", "deny")))
            .unwrap();
        std::fs::rename(&draft, &file).unwrap();
        (rig.call(crate::rig::read(json!({}))).await.code == Code::PolicyDenied).then_some(())
    })
    .await;
}
