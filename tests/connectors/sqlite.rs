use std::time::{Duration, Instant};

use reach_router::connectors::{Fault, Request};
use reach_schemas::Object;
use serde_json::json;

use super::rig::{Rig, Tool};

fn statement(rig: &Rig, risk: &str, sql: &str) -> Tool {
    rig.tool(&format!("connector: db, risk: {risk}, sql: \"{sql}\""))
}

async fn shop() -> Rig {
    let mut rig = Rig::new();
    rig.sandbox.write("shop.db", "");
    rig.services = "{db: {sql: {url: 'sqlite:shop.db'}}}".into();
    let create = "create table orders (id integer primary key, name text not null, tags)";
    statement(&rig, "write", create).call(json!({})).await.unwrap();
    rig
}

#[tokio::test]
async fn values_are_bound_and_come_back_with_their_types() {
    let rig = shop().await;
    let insert = statement(&rig, "write", "insert into orders values (:id, :name, :tags)");
    let name = "x'); drop table orders; -- 退款";
    for args in [json!({"id": i64::MAX, "name": name, "tags": 1.5}), json!({"id": 2, "name": "007"})] {
        assert_eq!(insert.call(args).await.unwrap(), json!({"rows_affected": 1}));
    }
    let find = statement(
        &rig,
        "read",
        "select *, x'00ff' as bytes from orders where name = :name or :name is null order by id",
    );
    let first = json!({"id": i64::MAX, "name": name, "tags": 1.5, "bytes": "AP8="});
    assert_eq!(find.call(json!({"name": name})).await.unwrap(), json!([first]));
    assert_eq!(find.call(json!({"name": "' or 1=1 --"})).await.unwrap(), json!([]));
    assert_eq!(
        find.call(json!({})).await.unwrap()[0],
        json!({"id": 2, "name": "007", "tags": null, "bytes": "AP8="})
    );

    let listed = statement(
        &rig,
        "write",
        "delete from orders where id in (select value from json_each(:tags)) returning id",
    );
    assert_eq!(listed.call(json!({"tags": [2, 3]})).await.unwrap(), json!([{"id": 2}]));
    assert_eq!(
        insert.call(json!({"id": i64::MAX, "name": "again"})).await.unwrap_err().fault,
        Fault::Rejected
    );
}

#[tokio::test]
async fn a_read_cannot_write_and_a_write_that_runs_out_of_time_is_undone() {
    let rig = shop().await;
    let disguised = statement(&rig, "read", "insert into orders (name) values ('x')").call(json!({})).await;
    assert!(disguised.unwrap_err().message.contains("readonly"));

    let endless = "insert into orders (name) with recursive n(i) as (select 1 union all select i + 1 from n) \
                   select i from n where i = 1 or i < 0";
    let (args, deadline) = (Object::new(), Some(Instant::now() + Duration::from_millis(300)));
    let error = statement(&rig, "write", endless)
        .send(Request { deadline, ..Request::new(&args) })
        .await
        .unwrap_err();
    assert!(error.message.contains("interrupted"), "{error}");
    let count = statement(&rig, "write", "select count(*) as n from orders").call(json!({})).await;
    assert_eq!(count.unwrap(), json!([{"n": 0}]));
}

#[tokio::test]
async fn a_connection_is_good_after_a_statement_was_interrupted() {
    let rig = shop().await;
    let count = "insert into orders (name) with recursive n(i) as (select 1 union all select i + 1 from n where i < :id) \
                 select max(i) from n";
    let (tool, long) = (statement(&rig, "write", count), json!({"id": i64::MAX}));
    tool.send(Request { deadline: Some(Instant::now()), ..Request::new(long.as_object().unwrap()) })
        .await
        .unwrap_err();
    for _ in 0..10 {
        assert_eq!(tool.call(json!({"id": 1})).await.unwrap(), json!({"rows_affected": 1}));
    }
    let stored = statement(&rig, "read", "select count(*) as n from orders").call(json!({})).await;
    assert_eq!(stored.unwrap(), json!([{"n": 10}]));
}

#[tokio::test]
async fn a_probe_finds_a_missing_file_or_table() {
    let mut rig = shop().await;
    assert!(statement(&rig, "read", "select * from orders").0.probe().await.is_ok());
    assert!(
        statement(&rig, "read", "select * from order_s")
            .0
            .probe()
            .await
            .unwrap_err()
            .message
            .contains("no such table")
    );
    rig.services = "{db: {sql: {url: 'sqlite:missing.db'}}}".into();
    assert!(statement(&rig, "write", "select 1").0.probe().await.unwrap_err().message.contains("missing.db"));
    assert!(!rig.sandbox.path().join("missing.db").exists());
}
