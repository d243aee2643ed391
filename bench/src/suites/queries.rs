//! Queries on a large store, when it is quiet and while it takes events at half its rate.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{anyhow, ensure};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use reach_schemas::Chain;
use reach_schemas::audit::AuditPage;
use reach_schemas::failures::Failures;
use reach_schemas::traces::{Overview, SearchReply, TracePage};

use super::ingest::{PER_REQUEST, send};
use crate::Options;
use crate::payloads::{CALLS_PER_TRACE, SampleCalls, USERS};
use crate::process::timed;
use crate::report::{Unit, alone, quantile};
use crate::server::Server;
use crate::wire::Format;

/// Asks about the call with this number, and says whether the answer is right.
type Query = fn(&Server, &SampleCalls, usize) -> anyhow::Result<bool>;

const QUERIES: [(&str, Query); 13] = [
    ("open a trace", |server, calls, number| {
        let chain: Chain =
            server.get(&format!("/api/traces/{}", hex::encode(calls.get(number).trace_id)), &[])?;
        Ok(chain.steps.len() == CALLS_PER_TRACE)
    }),
    ("first page of the list", |server, _, _| {
        Ok(!server.get::<TracePage>("/api/traces", &[])?.traces.is_empty())
    }),
    ("the list, by duration", |server, _, _| {
        Ok(server
            .get::<TracePage>("/api/traces", &[("sort", "duration")])?
            .traces
            .is_sorted_by(|a, b| a.duration_ms >= b.duration_ms))
    }),
    // One call in fifty fails, so about a third of the runs have an error.
    ("the failures of everything", |server, calls, _| failures(server, calls, &[])),
    ("the failures, by agent", |server, calls, _| failures(server, calls, &[("by", "agent")])),
    ("search a rare word", |server, calls, number| {
        let found = search(server, &calls.order_id(number))?;
        Ok(found.total == 1 && found.hits.iter().all(|hit| hit.event_id == hex::encode(calls.get(number).id)))
    }),
    ("search a common word", |server, calls, number| {
        Ok(search(server, calls.words.word(number % 20))?.hits.len() == 20)
    }),
    ("search a phrase of two rare words", |server, calls, number| {
        let [first, second] = [2000, 3000].map(|rank| calls.words.word(rank + number % 1000));
        Ok(search(server, &format!("\"{first} {second}\""))?.total < calls.count() as u64 / 100)
    }),
    ("search a Chinese word", |server, calls, number| {
        Ok(search(server, calls.words.chinese_word(number % 20))?.hits.len() == 20)
    }),
    ("audit by user and month", audit),
    // During ingest these two must wait for the newest events: the first for the user's, and the second for all.
    ("audit by user, up to now", |server, calls, number| {
        let user = calls.get(number).user;
        Ok(server.get::<AuditPage>("/api/audit", &[("user", &user)])?.total >= CALLS_PER_TRACE as u64)
    }),
    ("the audit page, with no filter", |server, calls, _| {
        Ok(server.get::<AuditPage>("/api/audit", &[])?.total >= calls.count() as u64)
    }),
    ("the overview of everything", |server, calls, _| {
        Ok(server.get::<Overview>("/api/overview", &[])?.total.calls >= calls.count() as u64)
    }),
];

/// Asked once a round: the command line, a narrower overview, and a search that must read many rows.
const TASKS: [(&str, Query); 6] = [
    ("search a phrase of two common words", |server, calls, number| {
        let [first, second] = [40, 60].map(|rank| calls.words.word(rank + number % 20));
        let in_any_order = search(server, &format!("{first} {second}"))?.total;
        Ok(search(server, &format!("\"{first} {second}\""))?.total <= in_any_order)
    }),
    ("`reach replay ID`", |server, calls, number| {
        let call = calls.get(number);
        prints(server, &["replay", &hex::encode(call.trace_id)], &call.tool)
    }),
    ("`reach traces`", |server, _, _| prints(server, &["traces"], "agent-")),
    ("`reach search`", |server, calls, number| {
        let order_id = calls.order_id(number);
        prints(server, &["search", &order_id], &order_id)
    }),
    ("`reach audit query --user`", |server, calls, number| {
        let user = calls.get(number).user;
        prints(server, &["audit", "query", "--user", &user], &user)
    }),
    ("the overview of one day", |server, _, _| {
        let day = [("since", "2026-03-01"), ("until", "2026-03-01")];
        Ok(server.get::<Overview>("/api/overview", &day)?.total.calls > 0)
    }),
];

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    let (server, calls) = (Server::start(&[])?, SampleCalls::new(options.seed, options.stored));
    let started = Instant::now();
    send(server.port, Format::Events, 4, None, Format::Events.bodies(&calls, 0..calls.count(), PER_REQUEST))?;
    server.wait_until_finished(calls.count())?;
    let per_second = calls.count() as f64 / started.elapsed().as_secs_f64();
    let store = format!("At {} events", calls.count());
    alone(&format!("{store}: filling it, the generator on the same cores"), Unit::PerSecond, &[per_second])?;
    server.process.wait_until_idle()?;
    let overview = Instant::now();
    ensure!(
        server.get::<Overview>("/api/overview", &[])?.total.calls == calls.count() as u64,
        "a wrong overview"
    );
    alone(
        &format!("{store}: the first overview of everything"),
        Unit::Millis,
        &[overview.elapsed().as_secs_f64() * 1e3],
    )?;
    ensure!(server.get::<AuditPage>("/api/audit", &[])?.total == calls.count() as u64, "a wrong audit total");
    ask_all(options, &server, &calls, &store)?;
    for (name, query) in TASKS {
        let millis = times(
            &server,
            &calls,
            (name, query),
            options.rounds,
            &mut SmallRng::seed_from_u64(options.seed),
        )?;
        alone(&format!("{store}: {name}"), Unit::Millis, &millis)?;
    }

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
    server.process.wait_until_idle()?;
    alone(&format!("{store}: start to ready"), Unit::Millis, &[server.restart()?.ready_millis])?;
    Ok(())
}

fn ask_all(options: &Options, server: &Server, calls: &SampleCalls, label: &str) -> anyhow::Result<()> {
    let mut random = SmallRng::seed_from_u64(options.seed + label.len() as u64);
    for (name, query) in QUERIES {
        let mut p95s = Vec::new();
        for _ in 0..options.rounds {
            p95s.push(quantile(&times(server, calls, (name, query), options.scaled(60), &mut random)?, 0.95));
        }
        alone(&format!("{label}: {name}, p95"), Unit::Millis, &p95s)?;
    }
    Ok(())
}

/// Asks so many times, and returns the milliseconds that each took.
fn times(
    server: &Server,
    calls: &SampleCalls,
    (name, query): (&str, Query),
    count: usize,
    random: &mut SmallRng,
) -> anyhow::Result<Vec<f64>> {
    let once = |_| {
        let started = Instant::now();
        ensure!(query(server, calls, random.random_range(0..calls.count()))?, "a wrong answer: {name}");
        Ok(started.elapsed().as_secs_f64() * 1e3)
    };
    (0..count).map(once).collect()
}

fn prints(server: &Server, args: &[&str], expected: &str) -> anyhow::Result<bool> {
    Ok(timed(&mut server.command(args))?.0.contains(expected))
}

fn failures(server: &Server, calls: &SampleCalls, query: &[(&str, &str)]) -> anyhow::Result<bool> {
    let found: Failures = server.get("/api/failures", query)?;
    Ok(found.runs >= (calls.count() / CALLS_PER_TRACE) as u64
        && found.groups.first().is_some_and(|it| it.count > 0))
}

fn search(server: &Server, words: &str) -> anyhow::Result<SearchReply> {
    server.get("/api/search", &[("q", words), ("limit", "20")])
}

/// The events that arrive meanwhile are dated after March, so the count for January stays as it is.
fn audit(server: &Server, calls: &SampleCalls, number: usize) -> anyhow::Result<bool> {
    let first_trace = number / CALLS_PER_TRACE % USERS;
    let user = format!("u_{first_trace}");
    let page: AuditPage =
        server.get("/api/audit", &[("user", &user), ("since", "2026-01-01"), ("until", "2026-01-31")])?;
    let february = "2026-02-01T00:00:00Z".parse()?;
    let traces = (first_trace..calls.count() / CALLS_PER_TRACE).step_by(USERS);
    let numbers = traces.flat_map(|trace| trace * CALLS_PER_TRACE..(trace + 1) * CALLS_PER_TRACE);
    Ok(page.total == numbers.filter(|&number| calls.began(number) < february).count() as u64)
}
