use reach_router::Code;
use serde_json::json;
use sqlx::Executor;

use crate::rig::{Rig, data, postgres_url, write};

#[tokio::test]
async fn erasure_leaves_no_bytes_and_frees_no_key() {
    let rig = Rig::plain().await;
    let refund = write(json!({"note": "marker-of-ann"})).for_user("user-ann");
    rig.expect(Code::Ok, refund.clone()).await;
    rig.expect(Code::OutcomeUnknown, write(json!({"act": "drop", "note": "marker-of-ann"})).in_trace("t-1"))
        .await;
    let kept = write(json!({"note": "marker-of-bob"})).for_user("user-bob");
    rig.expect(Code::Ok, kept.clone()).await;
    assert!(rig.stores("marker-of-ann"));

    let traces: Vec<String> = (1..30_000).rev().map(|number| format!("t-{number}")).collect();
    assert_eq!(rig.router.erase(&["user-ann".into()], &traces).await.unwrap(), 2);
    assert!(!rig.stores("marker-of-ann") && !rig.stores("user-ann"));
    rig.expect(Code::IdempotencyConflict, refund).await;
    assert_eq!(
        (data(&rig.expect(Code::Ok, kept).await)["note"].as_str(), rig.runs()),
        (Some("marker-of-bob"), 3)
    );
}

#[tokio::test]
async fn an_erasure_that_finds_nothing_rewrites_nothing() {
    let rig = Rig::plain().await;
    rig.expect(Code::Ok, write(json!({})).for_user("bob")).await;
    let before = rig.state_files();
    assert_eq!(rig.router.erase(&[], &[]).await.unwrap(), 0);
    assert_eq!(rig.router.erase(&["ann".into()], &["t-1".into()]).await.unwrap(), 0);
    assert_eq!(rig.state_files(), before);
}

#[tokio::test]
async fn an_erasure_and_later_writes_do_not_wait_for_a_vacuum() {
    let rig = Rig::plain().await;
    rig.expect(Code::Ok, write(json!({})).for_user("ann")).await;
    // On PostgreSQL, this is the lock that a long autovacuum holds. SQLite has no such thing.
    let mut _other_vacuum = None;
    if postgres_url(&rig.folder).is_some() {
        let connection = _other_vacuum.insert(rig.connect().await);
        connection.execute("BEGIN; LOCK reach_calls IN SHARE UPDATE EXCLUSIVE MODE").await.unwrap();
    }
    assert_eq!(rig.router.erase(&["ann".into()], &[]).await.unwrap(), 1);
    rig.expect(Code::Ok, write(json!({}))).await;
}
