use reach_router::{Action, Code};
use serde_json::{Value, json};

use crate::rig::{ALLOW_ALL, Rig, TOOLS, data, is_on_disk, read, write};

fn rows() -> Value {
    (0..300).map(|id| json!({"id": id, "total": 2, "phone": "555-0100"})).collect()
}

#[tokio::test]
async fn the_caller_gets_a_cut_result_without_hidden_fields_and_the_event_keeps_the_whole() {
    let policies = ALLOW_ALL.replace("}}]", "}, data: {hide: [phone]}, resource_limits: {max_records: 50}}]");
    let rig = Rig::new(TOOLS, &policies, "").await;
    let refund = write(json!({"result": rows()}));
    for action in [read(json!({"result": rows()})), refund.clone(), refund] {
        let outcome = rig.expect(Code::Ok, action).await;
        assert_eq!(data(&outcome)["records"].as_array().unwrap().len(), 50);
        assert_eq!(data(&outcome)["_shown"], "50 of 300 records");
        assert!(!format!("{outcome:?}").contains("555-0100"));
        assert_eq!(rig.last_event_of(&outcome).await["output_snapshot"], rows());
    }
    for _ in 0..6 {
        let failed = rig
            .call(read(json!({"act": "reject", "error": r#"409: {"phone": "555-0100"}"#})).in_trace("t"))
            .await;
        assert!(!format!("{failed:?}").contains("555-0100"), "{failed:?}");
    }
}

#[tokio::test]
async fn a_tool_can_declare_a_summary_and_what_an_error_looks_like() {
    let tools = "
- {name: get, namespace: order, risk: read, summary: {count: true, sum: [total], top: {by: id, n: 1}}}
- {name: refund, namespace: order, error_when: 'result.ok == false'}";
    let rig = Rig::new(tools, &ALLOW_ALL.replace("}}]", "}, data: {hide: [phone]}}]"), "").await;
    let summary = data(&rig.expect(Code::Ok, read(json!({"result": rows()}))).await);
    assert_eq!(summary, json!({"count": 300, "sum": {"total": 600}, "top": [{"id": 299, "total": 2}]}));
    let failed =
        rig.expect(Code::UpstreamError, write(json!({"result": {"ok": false, "phone": "555-0100"}}))).await;
    assert!(data(&failed) == json!({"ok": false}) && !failed.message.contains("555-0100"));
}

#[tokio::test]
async fn a_long_error_becomes_one_line_and_an_id() {
    let rig = Rig::plain().await;
    let error = format!("Traceback\n{}the end", "  at frame\n".repeat(500));
    let outcome = rig.expect(Code::UpstreamError, read(json!({"act": "reject", "error": error}))).await;
    assert!(
        outcome.message.len() < 450
            && !outcome.message.contains('\n')
            && outcome.message.contains(&outcome.action_id)
    );
    assert_eq!(rig.last_event_of(&outcome).await["error"], error);
}

#[tokio::test]
async fn secrets_reach_no_event_reply_or_file_and_ordinary_ids_are_left_alone() {
    let vault = tempfile::tempdir().unwrap();
    std::fs::write(vault.path().join("token"), "plain-looking-credential\n").unwrap();
    let settings = format!("credentials: {{orders: {{file: '{}'}}}}", vault.path().join("token").display());
    let rig = Rig::new("[{name: refund, namespace: order, sensitive: [card]}]", ALLOW_ALL, &settings).await;
    let hash = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08";
    let error = format!(
        "card 4111-2222 refused at https://shop.test/?access_token=t0ps3cr3t-t0k3n by plain-looking-credential, {hash}"
    );

    let failed = rig.call(write(json!({"card": "4111-2222", "act": "fail", "error": error}))).await;
    let echoed = rig
        .call(write(json!({"result": {"auth": "plain-looking-credential", "next_page_token": "p-2"}})))
        .await;
    let invalid =
        rig.call(Action { operation: Some("none".into()), ..write(json!({"card": "4111-2222"})) }).await;
    let denied = rig.call(Action { role: Some("boss".into()), ..write(json!({"card": "4111-2222"})) }).await;
    assert!(failed.message.contains(hash) && data(&echoed)["next_page_token"] == "p-2");
    rig.router.flush().await.unwrap();
    for secret in ["4111-2222", "t0ps3cr3t-t0k3n", "plain-looking-credential"] {
        assert!(!format!("{failed:?}{echoed:?}{invalid:?}{denied:?}").contains(secret), "{secret}");
        assert!(!is_on_disk(rig.folder.path(), secret), "{secret}");
    }
}
