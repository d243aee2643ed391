//! Kills the collector and ClickHouse at random moments under load.
//!
//! `REACH_FAULT_ROUNDS=200` makes it long, and `REACH_FAULT_SEED` picks other moments.

use std::fs::File;
use std::io::Write;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use reqwest::blocking::Client;
use rustix::process::{Signal, kill_process};

use super::{assert_counted_once, calls, engine_pid, journal_segments};
use crate::support::{ADMIN_KEY, Server, eventually};

const BATCH: u64 = 20;

pub(super) fn number_from(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |number| number.parse().unwrap())
}

/// Sends each batch until it is acknowledged and never again, so an event that is lost stays lost.
fn send_until(done: &AtomicBool, url: &str, next: &AtomicU64) {
    let http = Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    while !done.load(SeqCst) {
        let first = next.fetch_add(BATCH, SeqCst);
        let request = || http.post(url).bearer_auth(ADMIN_KEY).json(&calls(first..first + BATCH));
        eventually("an acknowledgement", || request().send().ok()?.error_for_status().ok());
        thread::sleep(Duration::from_millis(60));
    }
}

/// Stops the senders when the test ends, by a panic too.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

fn kill_engine(server: &Server) {
    eventually("an engine to kill", || kill_process(engine_pid(server)?, Signal::KILL).ok());
}

/// Leaves what a power cut in the middle of a write leaves: the start of a frame.
fn tear_tail(server: &Server, length: usize) {
    let segment = journal_segments(server).pop().unwrap();
    let first_frame = std::fs::read(&segment).unwrap().split_off(8);
    File::options()
        .append(true)
        .open(segment)
        .unwrap()
        .write_all(&first_frame[..length.min(first_frame.len())])
        .unwrap();
}

#[test]
fn every_acknowledged_event_survives_and_counts_once() {
    let mut random = StdRng::seed_from_u64(number_from("REACH_FAULT_SEED", 1));
    let mut server = Server::start();
    let (url, next, done) = (format!("{}/v1/events", server.url), AtomicU64::new(0), AtomicBool::new(false));
    thread::scope(|scope| {
        let _stop_senders = SetOnDrop(&done);
        for _ in 0..3 {
            scope.spawn(|| send_until(&done, &url, &next));
        }
        for round in 0..number_from("REACH_FAULT_ROUNDS", 4) {
            thread::sleep(Duration::from_millis(random.random_range(0..1200)));
            match round % 4 {
                0 => server.restart(),
                1 => {
                    server.kill();
                    tear_tail(&server, random.random_range(1..200));
                    server.restart();
                }
                2 => {
                    kill_engine(&server);
                    server.restart();
                }
                _ => kill_engine(&server),
            }
        }
    });
    let (sent, accepted) = (next.into_inner(), server.settle());
    assert_eq!(accepted, sent, "resends are dropped, and nothing else is");
    let counts = "SELECT count(), uniqExact(leaf), uniqExact(event_id) FROM reach.events";
    eventually("the engine's last restart", || {
        (super::get_open(&server, "/readyz").status == 200).then_some(())
    });
    assert_eq!(server.sql(counts), format!("{sent}\t{sent}\t{sent}\n"));
    assert_counted_once(&server, sent);
    let steps = server.get("/api/overview")["total"]["calls"].clone();
    assert_eq!(steps, sent, "the overview");
    println!("{sent} events");
}
