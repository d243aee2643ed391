//! ClickHouse or the disk fails while the collector stays up.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::json;

use super::clickhouse::{ClickHouse, LossyProxy, login_at};
use super::faults::number_from;
use super::{assert_counted_once, calls, get_open, send};
use crate::support::{ADMIN_KEY, Sandbox, Server, eventually};

#[test]
fn an_insert_whose_reply_is_lost_is_not_repeated() {
    let clickhouse = ClickHouse::start();
    let proxy = LossyProxy::before(&clickhouse);
    let server = Server::start_in(Sandbox::new(), &["--clickhouse", &login_at(proxy.port)], &[]);
    for round in 0..3 {
        proxy.to_lose.store(1, SeqCst);
        send(&server, round * 20..round * 20 + 5);
        eventually("a reply to be lost", || (proxy.to_lose.load(SeqCst) == 0).then_some(()));
        // The retry is cut differently from the batch that was stored.
        send(&server, round * 20 + 5..round * 20 + 20);
        server.settle();
    }
    assert_eq!(clickhouse.sql("SELECT count(), uniqExact(leaf) FROM reach.events"), "60\t60");
    assert_counted_once(&server, 60);
    let traces = server.get("/api/traces");
    let tokens = traces["traces"].as_array().unwrap().iter().map(|trace| trace["tokens"].as_u64().unwrap());
    assert_eq!(tokens.sum::<u64>(), 60 * 7);
}

/// `REACH_OUTAGE_SECONDS=600` makes it ten minutes.
#[test]
fn while_clickhouse_is_away_events_wait_even_through_a_restart() {
    let mut clickhouse = ClickHouse::start();
    let mut server = Server::start_in(Sandbox::new(), &["--clickhouse", &clickhouse.url()], &[]);
    server.ingest(&calls(0..10));
    clickhouse.kill();
    let (back_at, mut sent) =
        (Instant::now() + Duration::from_secs(number_from("REACH_OUTAGE_SECONDS", 1)), 10);
    while Instant::now() < back_at || sent == 10 {
        send(&server, sent..sent + 10);
        sent += 10;
        std::thread::sleep(Duration::from_millis(250));
    }
    get_open(&server, "/readyz").expect(503);
    get_open(&server, "/healthz").expect(200);
    assert_eq!(server.get("/api/stats")["stored"], 10);

    server.restart();
    assert_eq!(send(&server, sent - 10..sent + 10)["accepted"], 10);
    clickhouse.restart();
    assert_counted_once(&server, sent + 10);
    get_open(&server, "/readyz").expect(200);
}

#[test]
fn a_full_journal_pushes_back_and_opens_again() {
    let mut clickhouse = ClickHouse::start();
    let sandbox = Sandbox::new();
    sandbox.write("reach.yaml", "journal_limit_mib: 1");
    let server = Server::start_in(sandbox, &["--clickhouse", &clickhouse.url()], &[]);
    clickhouse.kill();
    let offer =
        |batch: u64| server.post("/v1/events", ADMIN_KEY, &calls(batch * 500..(batch + 1) * 500).into());
    let refused = (0..100).find(|&batch| offer(batch).status != 200).unwrap();
    assert_eq!(offer(refused).expect(503)["code"], "journal_full");
    assert_eq!(server.get("/api/stats")["accepted"], refused * 500);

    clickhouse.restart();
    eventually("room in the journal", || (offer(refused).status == 200).then_some(()));
    assert_counted_once(&server, (refused + 1) * 500);
}

/// A limit on the size of files fails writes partway, as a full disk does, and needs no privilege.
#[test]
fn on_a_full_disk_nothing_is_acknowledged_until_there_is_room() {
    let server = Server::start();
    server.ingest(&calls(0..10));
    let pid = Pid::from_raw(server.pid().try_into().unwrap());
    let limit_files =
        |bytes| prlimit(pid, Resource::Fsize, Rlimit { current: bytes, maximum: None }).unwrap();
    limit_files(Some(8192));
    let batch = json!(calls(10..200));
    for _ in 0..2 {
        assert_eq!(server.post("/v1/events", ADMIN_KEY, &batch).expect(503)["code"], "journal_failing");
    }
    get_open(&server, "/readyz").expect(503);
    assert_eq!(server.get("/api/stats")["accepted"], 10);

    limit_files(None);
    eventually("the journal to recover", || {
        (server.post("/v1/events", ADMIN_KEY, &batch).status == 200).then_some(())
    });
    assert_counted_once(&server, 200);
}
