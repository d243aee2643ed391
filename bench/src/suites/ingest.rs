//! A burst of events, timed until it is acknowledged and until it is stored and searchable.

use std::time::Instant;

use anyhow::ensure;
use bytes::Bytes;
use reach_schemas::Chain;
use reach_schemas::traces::SearchReply;

use crate::Options;
use crate::jaeger::Jaeger;
use crate::load::{Load, Sent};
use crate::payloads::{CALLS_PER_TRACE, SampleCalls};
use crate::process::Process;
use crate::report::{Unit, alone, beside, rounds};
use crate::server::{ADMIN_KEY, Server};
use crate::wire::Format;

pub(crate) const PER_REQUEST: usize = 500;

#[derive(Clone, Copy)]
enum Way {
    Http(Format),
    Grpc,
}

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    let [ready, idle] = rounds(options.rounds, || {
        let server = Server::start(&[])?;
        std::thread::sleep(options.period(3000));
        Ok([server.ready_millis, server.process.resident_megabytes()])
    })?;
    alone("`reach serve`: start to ready", Unit::Millis, &ready)?;
    alone("`reach serve`: memory when idle", Unit::Megabytes, &idle)?;

    let calls = SampleCalls::new(options.seed, options.events);
    let [_, jaeger_stored, jaeger_cpu, jaeger_memory, jaeger_disk] =
        rounds(options.rounds, || jaeger(&calls))?;
    let ways =
        [("JSON", Way::Http(Format::Events)), ("OTLP", Way::Http(Format::Otlp)), ("OTLP, gRPC", Way::Grpc)];
    for (name, way) in ways {
        let [acknowledged, stored, cpu, memory, disk] =
            rounds(options.rounds, || reach(&calls, way, PER_REQUEST))?;
        beside(
            &format!("Ingest {name}: stored and searchable"),
            Unit::PerSecond,
            &stored,
            "Jaeger",
            &jaeger_stored,
        )?;
        beside(
            &format!("Ingest {name}: acknowledged"),
            Unit::PerSecond,
            &acknowledged,
            "Jaeger stores",
            &jaeger_stored,
        )?;
        beside(&format!("Ingest {name}: CPU an event"), Unit::Micros, &cpu, "Jaeger", &jaeger_cpu)?;
        beside(&format!("Ingest {name}: disk an event"), Unit::Bytes, &disk, "Jaeger", &jaeger_disk)?;
        beside(&format!("Ingest {name}: peak memory"), Unit::Megabytes, &memory, "Jaeger", &jaeger_memory)?;
    }

    let variant = |count: usize, change: fn(&mut SampleCalls)| {
        let mut calls = SampleCalls::new(options.seed, count.max(CALLS_PER_TRACE));
        change(&mut calls);
        calls
    };
    for (name, calls, per_request) in [
        ("one event a request", variant(options.events / 20, |_| ()), 1),
        ("all Chinese", variant(options.events / 10, |calls| calls.chinese_share = 1.0), PER_REQUEST),
        ("100 KB results", variant(options.events / 500, |calls| calls.text_bytes = 100_000), 10),
    ] {
        let [_, stored, ..] =
            rounds(options.rounds, || reach(&calls, Way::Http(Format::Events), per_request))?;
        alone(&format!("Ingest JSON, {name}: stored and searchable"), Unit::PerSecond, &stored)?;
    }
    Ok(())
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

fn reach(calls: &SampleCalls, way: Way, per_request: usize) -> anyhow::Result<[f64; 5]> {
    let server = Server::start(&[])?;
    let port = if matches!(way, Way::Grpc) { server.grpc_port } else { server.port };
    let [acknowledged, stored, cpu, memory] =
        burst(calls, way, per_request, port, &server.process, || server.wait_for(calls.count()))?;
    let chain: Chain = server.get(&format!("/api/traces/{}", hex::encode(calls.get(0).trace_id)), &[])?;
    let found: SearchReply = server.get("/api/search", &[("q", &calls.order_id(calls.count() - 1))])?;
    ensure!(chain.steps.len() == CALLS_PER_TRACE && found.total == 1, "the collector lost or doubled events");
    Ok([acknowledged, stored, cpu, memory, server.process.stop_and_measure_disk()? / calls.count() as f64])
}

fn jaeger(calls: &SampleCalls) -> anyhow::Result<[f64; 5]> {
    let jaeger = Jaeger::start(calls.count())?;
    let [acknowledged, stored, cpu, memory] =
        burst(calls, Way::Http(Format::Zipkin), PER_REQUEST, jaeger.zipkin_port, &jaeger.process, || {
            jaeger.wait_for(calls.count())
        })?;
    ensure!(jaeger.spans_of(&hex::encode(calls.get(0).trace_id))? == CALLS_PER_TRACE, "Jaeger lost spans");
    Ok([acknowledged, stored, cpu, memory, jaeger.process.stop_and_measure_disk()? / calls.count() as f64])
}

/// Events a second acknowledged, and stored; microseconds of CPU an event; peak megabytes.
fn burst(
    calls: &SampleCalls,
    way: Way,
    per_request: usize,
    port: u16,
    process: &Process,
    wait_until_stored: impl Fn() -> anyhow::Result<()>,
) -> anyhow::Result<[f64; 4]> {
    let format = if let Way::Http(format) = way { format } else { Format::Otlp };
    let bodies: Vec<_> = format.bodies(calls, 0..calls.count(), per_request).collect();
    let (count, connections) = (calls.count() as f64, if per_request == 1 { 64 } else { 4 });
    let (started, cpu_before) = (Instant::now(), process.cpu_seconds());
    let acknowledged = match way {
        Way::Http(_) => send(port, format, connections, None, bodies.into_iter())?.seconds,
        Way::Grpc => crate::grpc::export(port, bodies.into_iter())?,
    };
    wait_until_stored()?;
    let stored = started.elapsed().as_secs_f64();
    process.wait_until_idle()?;
    let cpu_micros = (process.cpu_seconds() - cpu_before) * 1e6;
    Ok([count / acknowledged, count / stored, cpu_micros / count, process.peak_megabytes()])
}
