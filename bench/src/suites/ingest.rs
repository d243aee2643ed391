//! A burst of events, timed until it is stored and searchable, and until nothing is left to do.

use std::time::Instant;

use anyhow::ensure;
use bytes::Bytes;
use reach_schemas::Chain;
use reach_schemas::traces::SearchReply;

use crate::Options;
use crate::conversations::{self, SPANS_PER_RUN};
use crate::jaeger::Jaeger;
use crate::load::{Load, Sent};
use crate::payloads::{CALLS_PER_TRACE, SampleCalls};
use crate::process::Process;
use crate::report::{Samples, Unit, alone, beside, quantile, rounds};
use crate::server::{ADMIN_KEY, Server};
use crate::victoria::{self, Victoria};
use crate::wire::Format;

pub(crate) const PER_REQUEST: usize = 500;
const CONNECTIONS: usize = 4;

#[derive(Clone, Copy)]
enum Way {
    Http(Format, usize),
    Grpc,
}

const OTLP: Way = Way::Http(Format::Otlp, CONNECTIONS);

/// Requests, with how many events they carry, and a trace with how many steps it has.
struct Burst {
    bodies: Vec<Bytes>,
    events: usize,
    trace: (String, usize),
    /// Words that one event has.
    rare: Option<String>,
}

impl Burst {
    fn of_calls(calls: &SampleCalls, format: Format, per_request: usize) -> Self {
        Self {
            bodies: format.bodies(calls, 0..calls.count(), per_request).collect(),
            events: calls.count(),
            trace: (hex::encode(calls.get(0).trace_id), CALLS_PER_TRACE),
            rare: Some(calls.order_id(calls.count() - 1)),
        }
    }
}

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    let [ready, idle] = rounds(options.rounds, || {
        let server = Server::start(&[])?;
        std::thread::sleep(options.period(3000));
        Ok([server.ready_millis, server.process.resident_megabytes()])
    })?;
    alone("`reach serve`: start to ready", Unit::Millis, &ready)?;
    alone("`reach serve`: memory when idle", Unit::Megabytes, &idle)?;

    let calls = SampleCalls::new(options.seed, options.events / 2);
    let stored = beside_victoria(options, "Tool calls", &Burst::of_calls(&calls, Format::Otlp, PER_REQUEST))?;
    let (size, best) = jaeger_at_its_best(options)?;
    beside(
        "Tool calls: stored and searchable",
        Unit::PerSecond,
        &stored,
        &format!("Jaeger, {size} spans"),
        &best,
    )?;
    let runs = options.events / 200;
    let trace = (hex::encode(conversations::trace_id(0)), SPANS_PER_RUN);
    let bodies = conversations::bodies(options.seed, runs);
    beside_victoria(
        options,
        "Conversations",
        &Burst { bodies, events: runs * SPANS_PER_RUN, trace, rare: None },
    )?;

    let variant = |count: usize, change: fn(&mut SampleCalls)| {
        let mut calls = SampleCalls::new(options.seed, count.max(CALLS_PER_TRACE));
        change(&mut calls);
        calls
    };
    let json = Way::Http(Format::Events, CONNECTIONS);
    for (name, calls, way, per_request) in [
        ("over gRPC", variant(options.events / 5, |_| ()), Way::Grpc, PER_REQUEST),
        ("as JSON", variant(options.events / 5, |_| ()), json, PER_REQUEST),
        ("as JSON, one a request", variant(options.events / 20, |_| ()), Way::Http(Format::Events, 64), 1),
        (
            "as JSON, all Chinese",
            variant(options.events / 10, |calls| calls.chinese_share = 1.0),
            json,
            PER_REQUEST,
        ),
        (
            "as JSON, 100 KB results",
            variant(options.events / 500, |calls| calls.text_bytes = 100_000),
            json,
            10,
        ),
    ] {
        let format = if let Way::Http(format, _) = way { format } else { Format::Otlp };
        let burst = Burst::of_calls(&calls, format, per_request);
        let [stored, ..] = rounds(options.rounds, || reach(&burst, way))?;
        alone(&format!("Tool calls {name}: stored and searchable"), Unit::PerSecond, &stored)?;
    }
    Ok(())
}

/// Reports a burst over OTLP, and returns the rates at which it was stored and searchable.
fn beside_victoria(options: &Options, name: &str, burst: &Burst) -> anyhow::Result<Samples> {
    let (has_peer, mut peer_rounds) = (Victoria::is_installed(), Vec::new());
    let [stored, finished, cpu, disk, memory] = rounds(options.rounds, || {
        peer_rounds.extend(has_peer.then(|| victoria(burst)).transpose()?);
        reach(burst, OTLP)
    })?;
    for (what, unit, ours, figure) in [
        ("stored and searchable", Unit::PerSecond, &stored, 0),
        ("summarised too", Unit::PerSecond, &finished, 0),
        ("CPU a span", Unit::Micros, &cpu, 2),
        ("disk a span", Unit::Bytes, &disk, 3),
        ("peak memory", Unit::Megabytes, &memory, 4),
    ] {
        let work = format!("{name}: {what}");
        if has_peer {
            let theirs = Vec::from_iter(peer_rounds.iter().map(|round| round[figure]));
            beside(&work, unit, ours, "VictoriaTraces", &theirs)?;
        } else {
            alone(&work, unit, ours)?;
        }
    }
    Ok(stored)
}

/// Sends bodies as exporters would: a few large batches at a time, or many small ones.
pub(crate) fn send(
    port: u16,
    format: Format,
    connections: usize,
    rate: Option<f64>,
    bodies: impl Iterator<Item = Bytes>,
) -> anyhow::Result<Sent> {
    let headers =
        [("authorization", &*format!("Bearer {ADMIN_KEY}")), ("content-type", format.content_type())];
    let expect = if matches!(format, Format::Events) { r#""rejected":[]"# } else { "" };
    Load { port, path: format.path(), headers: &headers, connections, rate, expect }.post(bodies)
}

fn reach(burst: &Burst, way: Way) -> anyhow::Result<[f64; 5]> {
    let (server, bodies) = (Server::start(&[])?, burst.bodies.iter().cloned());
    let store = || {
        match way {
            Way::Http(format, connections) => drop(send(server.port, format, connections, None, bodies)?),
            Way::Grpc => crate::grpc::export(server.grpc_port, bodies)?,
        }
        server.wait_for(burst.events)
    };
    let timed = time(burst, &server.process, store, || server.wait_until_finished(burst.events))?;
    let chain: Chain = server.get(&format!("/api/traces/{}", burst.trace.0), &[])?;
    let found = burst
        .rare
        .as_ref()
        .map(|words| server.get::<SearchReply>("/api/search", &[("q", words)]))
        .transpose()?;
    let is_whole = chain.steps.len() == burst.trace.1 && found.is_none_or(|found| found.total == 1);
    ensure!(is_whole, "the collector lost or doubled events");
    with_disk(timed, burst, server.process)
}

fn victoria(burst: &Burst) -> anyhow::Result<[f64; 5]> {
    let peer = Victoria::start()?;
    let headers = [("content-type", Format::Otlp.content_type())];
    let load = Load {
        port: peer.port,
        path: victoria::OTLP_PATH,
        headers: &headers,
        connections: CONNECTIONS,
        rate: None,
        expect: "",
    };
    let store = || load.post(burst.bodies.iter().cloned()).and_then(|_| peer.wait_for(burst.events));
    with_disk(time(burst, &peer.process, store, || Ok(()))?, burst, peer.process)
}

/// Jaeger slows down as its store grows. Returns the size of burst that it stores fastest, and its rates for that.
fn jaeger_at_its_best(options: &Options) -> anyhow::Result<(usize, Samples)> {
    let mut best = (0, vec![0.0]);
    for size in [100, 20, 5].map(|share| (options.events / share).max(CALLS_PER_TRACE)) {
        let burst = Burst::of_calls(&SampleCalls::new(options.seed, size), Format::Zipkin, PER_REQUEST);
        let [rates] = rounds(options.rounds, || {
            let (peer, started) = (Jaeger::start(size)?, Instant::now());
            send(peer.zipkin_port, Format::Zipkin, CONNECTIONS, None, burst.bodies.iter().cloned())?;
            peer.wait_for(size)?;
            let rate = size as f64 / started.elapsed().as_secs_f64();
            ensure!(peer.spans_of(&burst.trace.0)? == burst.trace.1, "Jaeger lost spans");
            Ok([rate])
        })?;
        if quantile(&rates, 0.5) > quantile(&best.1, 0.5) {
            best = (size, rates);
        }
    }
    Ok(best)
}

/// Events a second until `store` returns, and until `finish` does; microseconds of CPU an event; peak megabytes.
fn time(
    burst: &Burst,
    process: &Process,
    store: impl FnOnce() -> anyhow::Result<()>,
    finish: impl FnOnce() -> anyhow::Result<()>,
) -> anyhow::Result<[f64; 4]> {
    let (started, cpu_before, count) = (Instant::now(), process.cpu_seconds(), burst.events as f64);
    let stored = store().map(|()| count / started.elapsed().as_secs_f64())?;
    let finished = finish().map(|()| count / started.elapsed().as_secs_f64())?;
    process.wait_until_idle()?;
    Ok([stored, finished, (process.cpu_seconds() - cpu_before) * 1e6 / count, process.peak_megabytes()])
}

fn with_disk(
    [stored, finished, cpu, memory]: [f64; 4],
    burst: &Burst,
    process: Process,
) -> anyhow::Result<[f64; 5]> {
    Ok([stored, finished, cpu, process.stop_and_measure_disk()? / burst.events as f64, memory])
}
