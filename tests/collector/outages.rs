//! ClickHouse or the disk fails while the collector stays up.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use reqwest::Method;
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit};
use serde_json::json;

use super::clickhouse::{ClickHouse, LossyProxy, PausingProxy, login_at};
use super::faults::number_from;
use super::{assert_counted_once, calls, engine_pid, get_open, send};
use crate::support::{ADMIN_KEY, Reply, Sandbox, Server, eventually};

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

fn clickhouse_is_up(server: &Server) -> bool {
    get_open(server, "/metrics").body.as_str().unwrap().contains("reach_clickhouse_up 1\n")
}

/// Asks every kind of reader at once. A frozen ClickHouse never lets one end by itself.
fn assert_readers_are_refused(server: &Server) {
    let paths =
        ["traces", "traces/tr_0", "search?q=parcel", "overview", "audit", "audit/export/csv", "audit/holds"];
    std::thread::scope(|threads| {
        for path in paths {
            threads.spawn(move || {
                let reply =
                    Reply::of(server.request(Method::GET, &format!("/api/{path}"), ADMIN_KEY)).expect(503);
                assert!(reply["message"].as_str().unwrap().contains("stopped answering"), "{path}: {reply}");
            });
        }
    });
    assert!(!clickhouse_is_up(server));
}

#[test]
fn a_frozen_clickhouse_gets_readers_a_503_while_ingest_goes_on() {
    let clickhouse = ClickHouse::start();
    let server = Server::start_in(Sandbox::new(), &["--clickhouse", &clickhouse.url()], &[]);
    server.ingest(&calls(0..10));
    kill_process(clickhouse.pid(), Signal::STOP).unwrap();
    assert_readers_are_refused(&server);
    assert!(server.reach(&["audit", "verify"]).exits(2).stderr.contains("stopped answering"));
    assert_eq!(send(&server, 10..20)["accepted"], 10);
    get_open(&server, "/api/traces").expect(401);

    kill_process(clickhouse.pid(), Signal::CONT).unwrap();
    eventually("ClickHouse to be up", || clickhouse_is_up(&server).then_some(()));
    assert_counted_once(&server, 20);
}

#[test]
fn an_embedded_engine_that_stays_frozen_is_replaced() {
    let server = Server::start();
    server.ingest(&calls(0..10));
    let frozen = engine_pid(&server).unwrap();
    kill_process(frozen, Signal::STOP).unwrap();
    assert_readers_are_refused(&server);
    send(&server, 10..20);
    eventually("a new engine", || {
        engine_pid(&server).filter(|&pid| pid != frozen && clickhouse_is_up(&server))
    });
    assert_counted_once(&server, 20);
}

#[test]
fn a_slow_query_is_not_cut_off_while_clickhouse_answers() {
    let clickhouse = ClickHouse::start();
    let proxy = PausingProxy::before(&clickhouse);
    let server = Server::start_in(Sandbox::new(), &["--clickhouse", &login_at(proxy.port)], &[]);
    server.ingest(&calls(0..10));
    proxy.pause_at("reach:holds");
    std::thread::scope(|threads| {
        let slow = threads.spawn(|| server.get("/api/audit/holds"));
        proxy.wait_until_paused();
        // Longer than a frozen ClickHouse is given.
        std::thread::sleep(Duration::from_secs(16));
        assert!(clickhouse_is_up(&server));
        proxy.resume();
        assert_eq!(slow.join().unwrap(), json!({"holds": []}));
    });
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
