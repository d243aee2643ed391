use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use reach_router::{Action, Code, Sink, SinkError};
use reach_schemas::api::{IngestReply, Rejection};
use serde_json::{Value, json};

use crate::rig::{ALLOW_ALL, Rig, TOOLS, agent, eventually, is_on_disk, read, write};

/// Takes at most three events at once, and rejects those that say `unwanted`.
#[derive(Default)]
struct Fussy {
    is_away: AtomicBool,
    events: Mutex<Vec<Value>>,
}

#[async_trait]
impl Sink for Fussy {
    async fn send(&self, json_lines: Bytes) -> Result<IngestReply, SinkError> {
        let lines: Vec<_> = std::str::from_utf8(&json_lines).unwrap().lines().collect();
        if self.is_away.load(Ordering::Relaxed) {
            return Err(SinkError::Unavailable("away".into()));
        }
        if lines.len() > 3 {
            return Err(SinkError::TooLarge);
        }
        let mut reply = IngestReply::default();
        for (line, text) in (1..).zip(lines) {
            match text.contains("unwanted") {
                true => reply.rejected.push(Rejection { line, error: "no".into() }),
                false => self.events.lock().push(serde_json::from_str(text).unwrap()),
            }
        }
        Ok(reply)
    }
}

#[tokio::test]
async fn every_way_out_leaves_a_numbered_event_and_a_write_is_on_disk_before_it_runs() {
    let rig = Rig::plain().await;
    let outcomes = [
        rig.expect(Code::Ok, read(json!({}))).await,
        rig.expect(Code::ToolNotFound, Action::new("order.nothing", json!({}))).await,
        rig.expect(Code::InvalidArguments, Action::default()).await,
        rig.expect(Code::InvalidArguments, read(json!({})).in_trace("t".repeat(129))).await,
        rig.expect(Code::InvalidArguments, Action { action_id: Some("a\0".into()), ..read(json!({})) }).await,
    ];
    for outcome in &outcomes {
        assert_eq!(rig.last_event_of(outcome).await["code"], outcome.code.as_str());
    }
    let watching = async {
        rig.until_runs(2).await;
        assert!(is_on_disk(rig.folder.path(), r#""kind":"started""#));
        rig.upstream.gate.add_permits(1);
    };
    let (refund, ()) = tokio::join!(rig.call(write(json!({"act": "hold"}))), watching);
    let [started, ended] = &rig.events_of(&refund).await[..] else { panic!("two events") };
    assert_eq!(started["time"], ended["time"]);

    let events = rig.events().await;
    assert!(
        (0..)
            .zip(&events)
            .all(|(seq, event)| event["seq"] == seq && event["source_id"] == events[0]["source_id"])
    );
    assert_eq!(events[0]["input_snapshot"]["hash"], ended["decision"]["policy_set"]);
}

#[tokio::test]
async fn what_other_processes_spool_is_delivered_in_pieces_with_a_stub_for_a_rejected_event() {
    let rig = Rig::plain().await;
    let start = || rig.builder().data_dir(rig.folder.path().join("shared"));
    let sink = Arc::new(Fussy::default());
    let server = start().sink(sink.clone()).build().await.unwrap();
    let (ended, running) = (start().build().await.unwrap(), start().build().await.unwrap());
    for router in [&ended, &running] {
        for note in ["a", "b", "unwanted", "c", "d"] {
            router.call(&agent(), read(json!({"note": note}))).await;
        }
    }
    ended.shutdown().await;
    drop(ended);
    eventually(async || (sink.events.lock().len() >= 13).then_some(())).await;
    server.flush().await.unwrap();
    let events = sink.events.lock().clone();
    let mut numbers: Vec<_> = events.iter().map(|event| event["seq"].as_u64().unwrap()).collect();
    numbers.sort_unstable();
    assert_eq!(numbers, [0, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]);
    assert_eq!(events.iter().filter(|event| event["tool"] == "reach.rejected_event").count(), 2);
    assert!(!is_on_disk(&rig.folder.path().join("shared"), "order.get"));
}

#[tokio::test]
async fn while_the_collector_is_away_calls_are_spooled_and_then_refused_but_never_lost() {
    let rig = Rig::new(TOOLS, ALLOW_ALL, "guards: {max_spool_bytes: 50000}").await;
    let sink = Arc::new(Fussy { is_away: true.into(), ..Fussy::default() });
    let router =
        rig.builder().data_dir(rig.folder.path().join("small")).sink(sink.clone()).build().await.unwrap();
    let filling = async {
        rig.until_runs(1).await;
        while router.call(&agent(), read(json!({}))).await.code == Code::Ok {}
        assert_eq!(router.call(&agent(), write(json!({}))).await.code, Code::Unavailable);
        assert!(router.check_ready().is_err());
        rig.upstream.gate.add_permits(1);
    };
    let caller = agent();
    tokio::join!(router.call(&caller, write(json!({"act": "hold"}))), filling);

    sink.is_away.store(false, Ordering::Relaxed);
    let successes = || sink.events.lock().iter().filter(|event| event["status"] == "success").count();
    eventually(async || (successes() == rig.runs()).then_some(())).await;
    eventually(async || router.check_ready().ok()).await;
}

#[tokio::test]
async fn a_write_that_meets_a_full_spool_never_has_a_start_without_an_ending() {
    let rig = Rig::new(TOOLS, ALLOW_ALL, "guards: {max_spool_bytes: 20000}").await;
    let sink = Arc::new(Fussy { is_away: true.into(), ..Fussy::default() });
    let router =
        rig.builder().data_dir(rig.folder.path().join("small")).sink(sink.clone()).build().await.unwrap();
    let caller = agent();
    let writes = (0..60).map(|_| router.call(&caller, write(json!({"note": "x".repeat(1000)}))));
    let outcomes = futures_util::future::join_all(writes).await;
    assert!(outcomes.iter().any(|outcome| outcome.code == Code::Unavailable));

    sink.is_away.store(false, Ordering::Relaxed);
    router.flush().await.unwrap();
    let events = sink.events.lock().clone();
    let count = |kind: &str, id: &str| {
        events.iter().filter(|event| event["kind"] == kind && event["action_id"] == id).count()
    };
    for outcome in &outcomes {
        assert!(
            count("call", &outcome.action_id) >= count("started", &outcome.action_id).max(1),
            "{outcome:?}"
        );
    }
}
