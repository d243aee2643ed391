//! The peak memory of a server that is given the most demanding input of each kind.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use anyhow::ensure;
use bytes::Bytes;
use reach_schemas::Chain;
use reach_schemas::limits::MAX_ACTION_VALUES;
use reach_schemas::traces::TracePage;

use super::ingest::send;
use crate::Options;
use crate::payloads::SampleCalls;
use crate::process::timed;
use crate::report::{Unit, alone, rounds};
use crate::server::{ADMIN_KEY, Server, http_client};
use crate::wire::Format;

const TOOLS: &str = "tools: [{name: load, namespace: shop, risk: write, command: ['true'], parameters: {rows: {type: array}}}]";
const POLICIES: &str = "policies: [{name: all, effect: allow, namespace: shop, conditions: {role: clerk}}]";
const READERS: usize = 20;

type Work = fn(&Options, &Server) -> anyhow::Result<()>;

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    let cases: [(&str, Work); 5] = [
        ("An action of 15 MiB of `{\"a\":0}` rows, which is refused", |_, server| {
            action(server, (15 << 20) / 8, 413)
        }),
        ("The largest such action that is allowed", |options, server| {
            action(server, options.scaled(MAX_ACTION_VALUES / 4 - 10), 200)
        }),
        ("A trace of 450,000 steps, summarised", |options, server| {
            long_trace(server, options.scaled(450_000))
        }),
        ("A trace of 140,000 steps, opened", |options, server| {
            long_trace(server, options.scaled(140_000))?;
            ensure!(
                server.get::<Chain>("/api/traces/long", &[])?.steps.len() == options.scaled(140_000),
                "steps are missing"
            );
            Ok(())
        }),
        ("Twenty readers of 60 MB audit pages that stall", stalled_readers),
    ];
    for (name, work) in cases {
        let [own, engine] = rounds(options.rounds, || {
            let server = Server::start(&[("tools.yaml", TOOLS), ("policies.yaml", POLICIES)])?;
            work(options, &server)?;
            let own = server.process.own_peak_megabytes()?;
            Ok([own, server.process.peak_megabytes() - own])
        })?;
        alone(&format!("{name}: peak memory of `reach`"), Unit::Megabytes, &own)?;
        alone(&format!("{name}: peak memory of ClickHouse"), Unit::Megabytes, &engine)?;
    }
    Ok(())
}

fn action(server: &Server, rows: usize, expected: u16) -> anyhow::Result<()> {
    let (key, _) = timed(&mut server.command(&["keys", "add", "bench", "--can", "call", "--role", "clerk"]))?;
    let rows = vec![r#"{"a":0}"#; rows].join(",");
    let body = format!(r#"{{"type":"shop.load","idempotency_key":"1","payload":{{"rows":[{rows}]}}}}"#);
    let reply = http_client()?
        .post(format!("http://127.0.0.1:{}/v1/actions", server.port))
        .bearer_auth(key)
        .body(body)
        .send()?;
    ensure!(reply.status() == expected, "a wrong answer: {:.500}", reply.text()?);
    server.wait_until_finished(0)
}

fn long_trace(server: &Server, steps: usize) -> anyhow::Result<()> {
    let line = |n| {
        format!(
            "{{\"trace_id\":\"long\",\"event_id\":\"e{n}\",\"tool\":\"get\",\"input_snapshot\":{{\"n\":{n}}}}}\n"
        )
    };
    let bodies = (0..steps)
        .step_by(5000)
        .map(|first| Bytes::from(String::from_iter((first..steps.min(first + 5000)).map(line))));
    send(server.port, Format::Events, 1, None, bodies)?;
    server.wait_until_finished(steps)?;
    let listed: TracePage = server.get("/api/traces", &[])?;
    ensure!(listed.traces.iter().map(|trace| trace.steps).eq([steps as u64]), "a wrong summary: {listed:?}");
    Ok(())
}

fn stalled_readers(options: &Options, server: &Server) -> anyhow::Result<()> {
    let mut calls = SampleCalls::new(options.seed, 100);
    calls.text_bytes = options.scaled(550_000);
    send(server.port, Format::Events, 1, None, Format::Events.bodies(&calls, 0..calls.count(), 5))?;
    server.wait_until_finished(calls.count())?;
    let ask = |_| {
        let mut reader = TcpStream::connect((Ipv4Addr::LOCALHOST, server.port))?;
        write!(reader, "GET /api/audit HTTP/1.1\r\nhost: bench\r\nauthorization: Bearer {ADMIN_KEY}\r\n\r\n")
            .map(|()| reader)
    };
    let mut readers = (0..READERS).map(ask).collect::<Result<Vec<_>, _>>()?;
    for reader in &mut readers {
        let mut status = *b"HTTP/1.1 000";
        reader.read_exact(&mut status)?;
        ensure!(status.ends_with(b"200"), "a reader got {}", String::from_utf8_lossy(&status));
    }
    Ok(())
}
