//! Read calls through the gateway to a no-op upstream, beside a bare proxy and an MCP proxy.

use std::process::Command;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tempfile::TempDir;

use crate::Options;
use crate::load::{Load, Sent};
use crate::payloads::CALLS_PER_TRACE;
use crate::process::{Process, free_port, timed};
use crate::report::{Unit, alone, beside, quantile, rounds};
use crate::server::Server;

const CONNECTIONS: usize = 64;
const POLICIES: &str = "policies: [{name: all, effect: allow, namespace: shop, conditions: {role: clerk}}]";
const ANSWER: &str = r#"return 200 '{"served":"$request_uri"}';"#;
const PROXY: &str = r#"proxy_pass http://shop; proxy_http_version 1.1; proxy_set_header Connection "";"#;

#[derive(Clone, Copy)]
enum Protocol {
    Http,
    Mcp,
}

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    let (upstream_port, proxy_port, fastmcp_port) = (free_port()?, free_port()?, free_port()?);
    let _upstream = nginx(options, upstream_port, upstream_port, "1", ANSWER)?;
    let _proxy = nginx(options, proxy_port, upstream_port, "auto", PROXY)?;
    let mut fastmcp = Command::new("python");
    fastmcp.arg(options.peers.join("mcp_proxy.py")).arg(fastmcp_port.to_string());
    let _fastmcp = Process::listening(&mut fastmcp, TempDir::new()?, fastmcp_port)?;

    let period = options.period(5000);
    let through_reach = |tools, protocol, rate| {
        let server =
            Server::start(&[("tools.yaml", &tools_yaml(tools, upstream_port)), ("policies.yaml", POLICIES)])?;
        let (key, _) =
            timed(&mut server.command(&["keys", "add", "bench", "--can", "call", "--role", "clerk"]))?;
        let sent = call(server.port, protocol, &key, rate, period)?;
        server.wait_for(sent.latencies_ms.len())?;
        anyhow::Ok(sent)
    };
    let p99 = |sent: Sent| quantile(&sent.latencies_ms, 0.99);
    let [nginx, http, many_tools, added, fastmcp, mcp] = rounds(options.rounds, || {
        let nginx = call(proxy_port, Protocol::Http, "", None, period)?.per_second();
        let http = through_reach(10, Protocol::Http, None)?.per_second();
        let many_tools = through_reach(options.scaled(5000), Protocol::Http, None)?.per_second();
        let direct = p99(call(upstream_port, Protocol::Http, "", Some(http / 2.0), period)?);
        let added = p99(through_reach(10, Protocol::Http, Some(http / 2.0))?) - direct;
        let fastmcp = call(fastmcp_port, Protocol::Mcp, "", None, period)?.per_second();
        Ok([nginx, http, many_tools, added, fastmcp, through_reach(10, Protocol::Mcp, None)?.per_second()])
    })?;
    beside("Gateway, HTTP", Unit::PerSecond, &http, "nginx", &nginx)?;
    beside("Gateway, HTTP, 5,000 tools", Unit::PerSecond, &many_tools, "nginx", &nginx)?;
    alone("Gateway, HTTP: p99 added at half load", Unit::Millis, &added)?;
    beside("Gateway, MCP", Unit::PerSecond, &mcp, "nginx", &nginx)?;
    Ok(beside("Gateway, MCP", Unit::PerSecond, &mcp, "FastMCP", &fastmcp)?)
}

fn call(
    port: u16,
    protocol: Protocol,
    key: &str,
    rate: Option<f64>,
    period: Duration,
) -> anyhow::Result<Sent> {
    let authorization = format!("Bearer {key}");
    let headers = [
        ("content-type", "application/json"),
        ("authorization", authorization.trim()),
        ("accept", "application/json, text/event-stream"),
        ("mcp-protocol-version", "2026-07-28"),
        ("mcp-method", "tools/call"),
        ("mcp-name", "shop__get"),
    ];
    let (path, headers) = match protocol {
        Protocol::Http => ("/v1/actions", &headers[..2]),
        Protocol::Mcp => ("/mcp", &headers[..]),
    };
    let started = Instant::now();
    let bodies = (1..)
        .take_while(|&number| number == 1 || started.elapsed() < period)
        .map(|number| body(protocol, number));
    Load { port, path, headers, connections: CONNECTIONS, rate, expect: "served" }.post(bodies)
}

fn body(protocol: Protocol, number: usize) -> Bytes {
    let trace = number / CALLS_PER_TRACE + 1;
    Bytes::from(match protocol {
        Protocol::Http => {
            format!(r#"{{"type":"shop.get","payload":{{"id":{number}}},"trace_id":"{trace:032x}"}}"#)
        }
        Protocol::Mcp => format!(
            r#"{{"jsonrpc":"2.0","id":{number},"method":"tools/call","params":{{"name":"shop__get",
            "arguments":{{"id":{number}}},"_meta":{{"traceparent":"00-{trace:032x}-{number:016x}-01",
            "io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{{}},
            "io.modelcontextprotocol/clientInfo":{{"name":"bench","version":"1"}}}}}}}}"#
        ),
    })
}

fn tools_yaml(count: usize, port: u16) -> String {
    let names = std::iter::once("get".into()).chain((1..count).map(|number| format!("other_{number}")));
    let tools = names.map(|name| {
        format!(
            "  - {{name: {name}, namespace: shop, description: Reads an item., method: GET, \
             endpoint: 'http://127.0.0.1:{port}/items/{{id}}', parameters: {{id: {{type: integer, required: true}}}}}}\n"
        )
    });
    format!("tools:\n{}", tools.collect::<String>())
}

fn nginx(
    options: &Options,
    port: u16,
    upstream_port: u16,
    workers: &str,
    answer: &str,
) -> anyhow::Result<Process> {
    let folder = TempDir::new()?;
    let config = std::fs::read_to_string(options.peers.join("nginx.conf"))?
        .replace("$PORT", &port.to_string())
        .replace("$UPSTREAM", &upstream_port.to_string())
        .replace("$WORKERS", workers)
        .replace("$ANSWER", answer);
    std::fs::write(folder.path().join("nginx.conf"), config)?;
    Process::listening(
        Command::new("nginx").args(["-p", ".", "-e", "stderr", "-c", "nginx.conf"]),
        folder,
        port,
    )
}
