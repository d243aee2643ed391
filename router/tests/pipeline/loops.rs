use reach_router::{Action, Code};
use serde_json::json;

use crate::rig::{ALLOW_ALL, Rig, eventually, read, write};

#[tokio::test]
async fn a_refused_read_gets_another_try_and_sees_what_has_changed() {
    let rig = Rig::plain().await;
    let status = || read(json!({})).in_trace("t");
    eventually(async || (rig.call(status()).await.code == Code::LoopDetected).then_some(())).await;
    *rig.upstream.answers.lock() = json!({"order.get": "modified"});
    eventually(async || (rig.call(status()).await.code == Code::Ok).then_some(())).await;
    assert!(rig.expect(Code::Ok, status()).await.warnings.is_empty());
}

#[tokio::test]
async fn only_a_new_message_from_the_user_ends_a_loop() {
    let rig = Rig::plain().await;
    let after = |words: &str| Action { user_said: Some(words.into()), ..write(json!({})).in_trace("t") };
    for code in [Code::Ok, Code::Ok, Code::Ok, Code::LoopDetected] {
        rig.expect(code, after("Send it.")).await;
    }
    rig.expect(Code::Ok, after("Once more, please.")).await;
}

#[tokio::test]
async fn the_guard_can_only_warn_or_be_off_for_all_tools_or_for_one() {
    let tools = "
- {name: a, namespace: order, risk: write}
- {name: b, namespace: order, risk: write, loops: off}
- {name: c, namespace: order, risk: write, loops: refuse}";
    let rig = Rig::new(tools, ALLOW_ALL, "guards: {loops: warn}").await;
    for (tool, code, warnings) in
        [("order.a", Code::Ok, 1), ("order.b", Code::Ok, 0), ("order.c", Code::LoopDetected, 0)]
    {
        let again = || Action { tool: Some(tool.into()), ..write(json!({})).in_trace(tool) };
        for _ in 0..5 {
            rig.call(again()).await;
        }
        assert_eq!(rig.expect(code, again()).await.warnings.len(), warnings, "{tool}");
    }
}
