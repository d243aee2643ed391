//! Queries on a large store, when it is quiet and while it takes events at half its rate.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{anyhow, ensure};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use reach_schemas::Chain;
use reach_schemas::audit::AuditPage;
use reach_schemas::traces::{SearchReply, TracePage};

use super::ingest::{PER_REQUEST, send};
use crate::Options;
use crate::payloads::{CALLS_PER_TRACE, Calls, USERS};
use crate::report::{Unit, alone, quantile};
use crate::server::Server;
use crate::wire::Format;

/// Asks about the call with this number, and says whether the answer is right.
type Query = fn(&Server, &Calls, usize) -> anyhow::Result<bool>;

const QUERIES: [(&str, Query); 6] = [
    ("open a trace", |server, calls, number| {
        let chain: Chain =
            server.get(&format!("/api/traces/{}", hex::encode(calls.get(number).trace_id)), &[])?;
        Ok(chain.steps.len() == CALLS_PER_TRACE)
    }),
    ("first page of the list", |server, _, _| {
        Ok(!server.get::<TracePage>("/api/traces", &[])?.traces.is_empty())
    }),
    ("search a rare word", |server, calls, number| {
        let found = search(server, &calls.order_id(number))?;
        Ok(found.total == 1 && found.hits.iter().all(|hit| hit.event_id == hex::encode(calls.get(number).id)))
    }),
    ("search a common word", |server, calls, number| {
        Ok(search(server, calls.word(number % 20))?.hits.len() == 20)
    }),
    ("search a Chinese word", |server, calls, number| {
        Ok(search(server, calls.chinese_word(number % 20))?.hits.len() == 20)
    }),
    ("audit by user and month", audit),
];

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    let (server, calls) = (Server::start(&[])?, Calls::new(options.seed, options.stored));
    let started = Instant::now();
    send(server.port, Format::Events, 4, None, Format::Events.bodies(&calls, 0..calls.count(), PER_REQUEST))?;
    server.wait_for(calls.count())?;
    let per_second = calls.count() as f64 / started.elapsed().as_secs_f64();
    let store = format!("At {} events", calls.count());
    alone(&format!("{store}: filling it, the generator on the same cores"), Unit::PerSecond, &[per_second])?;
    std::thread::sleep(options.period(20_000));
    ask_all(options, &server, &calls, &store)?;

    let is_asking = AtomicBool::new(true);
    std::thread::scope(|scope| {
        let more = Format::Events.bodies(&calls, calls.count()..calls.count() * 2, PER_REQUEST);
        let more = more.take_while(|_| is_asking.load(Ordering::Relaxed));
        let half_rate = Some(per_second / 2.0 / PER_REQUEST as f64);
        let sender = scope.spawn(move || send(server.port, Format::Events, 4, half_rate, more));
        let asked = ask_all(options, &server, &calls, &format!("{store}, during ingest"));
        is_asking.store(false, Ordering::Relaxed);
        sender.join().map_err(|_| anyhow!("the sender failed"))?.and(asked)
    })?;
    alone(&format!("{store}: peak memory"), Unit::Megabytes, &[server.process.peak_megabytes()])?;
    Ok(())
}

fn ask_all(options: &Options, server: &Server, calls: &Calls, label: &str) -> anyhow::Result<()> {
    let mut random = SmallRng::seed_from_u64(options.seed + label.len() as u64);
    for (name, query) in QUERIES {
        let mut p95s = Vec::new();
        for _ in 0..options.rounds {
            let mut millis = Vec::new();
            for _ in 0..options.scaled(60) {
                let started = Instant::now();
                ensure!(
                    query(server, calls, random.random_range(0..calls.count()))?,
                    "a wrong answer: {name}"
                );
                millis.push(started.elapsed().as_secs_f64() * 1e3);
            }
            p95s.push(quantile(&millis, 0.95));
        }
        alone(&format!("{label}: {name}, p95"), Unit::Millis, &p95s)?;
    }
    Ok(())
}

fn search(server: &Server, words: &str) -> anyhow::Result<SearchReply> {
    server.get("/api/search", &[("q", words), ("limit", "20")])
}

/// The events that arrive meanwhile are dated after March, so the count for January stays as it is.
fn audit(server: &Server, calls: &Calls, number: usize) -> anyhow::Result<bool> {
    let first_trace = number / CALLS_PER_TRACE % USERS;
    let user = format!("u_{first_trace}");
    let page: AuditPage =
        server.get("/api/audit", &[("user", &user), ("since", "2026-01-01"), ("until", "2026-01-31")])?;
    let february = "2026-02-01T00:00:00Z".parse()?;
    let traces = (first_trace..calls.count() / CALLS_PER_TRACE).step_by(USERS);
    let numbers = traces.flat_map(|trace| trace * CALLS_PER_TRACE..(trace + 1) * CALLS_PER_TRACE);
    Ok(page.total == numbers.filter(|&number| calls.began(number) < february).count() as u64)
}
