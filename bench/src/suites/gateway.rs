//! Read calls through the gateway to an upstream that answers at once, beside a bare proxy.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tempfile::TempDir;

use super::embedded::results;
use crate::Options;
use crate::load::{Load, Sent};
use crate::payloads::CALLS_PER_TRACE;
use crate::process::{Process, free_port, timed, wait_until};
use crate::report::{Unit, alone, beside, quantile, rounds};
use crate::server::Server;
use crate::text::Words;

const CONNECTIONS: usize = 64;
/// In a sustained run, callers pause while so many calls are not yet stored, indexed and summarised.
const MAX_BACKLOG: usize = 150_000;
const FEW_TOOLS: usize = 10;
const POLICIES: &str = "policies: [{name: all, effect: allow, namespace: shop, conditions: {role: clerk}}]";
/// About 100 bytes, and never the same twice.
const SMALL_ANSWER: &str = r#"return 200 '{"receipt":"$connection-$connection_requests-$msec","served":"$request_uri","at":"$time_iso8601"}';"#;
/// One of sixteen files, picked at random. The detour through an error lets a POST have one too.
const LARGE_ANSWER: &str = "error_page 418 =200 /large/$request_id; return 418; \
                            location ~ ^/large/(.) { root .; try_files /$1.json =404; }";
const PROXY: &str = r#"proxy_pass http://shop; proxy_http_version 1.1; proxy_set_header Connection "";
                       proxy_buffers 8 32k;"#;
const MCP_META: &str = r#""io.modelcontextprotocol/protocolVersion":"2026-07-28",
    "io.modelcontextprotocol/clientCapabilities":{},"io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"}"#;

/// What each request asks for.
#[derive(Clone, Copy)]
pub(super) enum Ask<'a> {
    Http,
    Mcp,
    McpList,
    /// A call over HTTP that gives words in place of a tool's name.
    Intent(&'a Words),
}

/// The load on one server.
pub(super) struct Client {
    port: u16,
    key: String,
    period: Duration,
}

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    let words = Words::new(options.seed);
    small_results(options, &words)?;
    large_results(options, &words)?;
    finding_tools(options, &words)
}

fn small_results(options: &Options, words: &Words) -> anyhow::Result<()> {
    let (upstream_port, proxy_port) = (free_port()?, free_port()?);
    let _upstream = nginx(options, upstream_port, upstream_port, "1", SMALL_ANSWER)?;
    let _proxy = nginx(options, proxy_port, upstream_port, "auto", PROXY)?;

    let peer = |port, rate| Client::of(options, port).flood(Ask::Http, rate, "served");
    let start = |tools| gateway(options, &tools_yaml(words, tools, upstream_port));
    let sustained = |tools, ask, millis| {
        let (server, client) = start(tools)?;
        Client { period: options.period(millis), ..client }.sustain(&server, ask, "served")
    };
    let p99 = |sent: Sent| quantile(&sent.latencies_ms, 0.99);
    let [nginx, http, cpu, many_tools, added, mcp] = rounds(options.rounds, || {
        let nginx = peer(proxy_port, None)?.per_second();
        let [http, cpu] = sustained(FEW_TOOLS, Ask::Http, 60_000)?;
        let [many_tools, _] = sustained(options.scaled(5000), Ask::Http, 10_000)?;
        let direct = p99(peer(upstream_port, Some(http / 2.0))?);
        let (server, client) = start(FEW_TOOLS)?;
        let added = p99(Client { period: options.period(15_000), ..client }.flood(
            Ask::Http,
            Some(http / 2.0),
            "served",
        )?) - direct;
        drop(server);
        Ok([nginx, http, cpu, many_tools, added, sustained(FEW_TOOLS, Ask::Mcp, 10_000)?[0]])
    })?;
    beside("Gateway, HTTP, sustained", Unit::PerSecond, &http, "nginx", &nginx)?;
    alone("Gateway, HTTP: CPU a call, with its storing", Unit::Micros, &cpu)?;
    beside("Gateway, HTTP, 5,000 tools", Unit::PerSecond, &many_tools, "nginx", &nginx)?;
    alone("Gateway, HTTP: p99 added at half load", Unit::Millis, &added)?;
    Ok(beside("Gateway, called over MCP", Unit::PerSecond, &mcp, "nginx", &nginx)?)
}

fn large_results(options: &Options, words: &Words) -> anyhow::Result<()> {
    let (upstream_port, proxy_port) = (free_port()?, free_port()?);
    let upstream = nginx(options, upstream_port, upstream_port, "1", LARGE_ANSWER)?;
    let _proxy = nginx(options, proxy_port, upstream_port, "auto", PROXY)?;
    // Its worker may run as another user.
    fs::set_permissions(upstream.folder(), Permissions::from_mode(0o755))?;
    for (digit, result) in results(options, 16, 100_000)?.iter().enumerate() {
        fs::write(upstream.folder().join(format!("{digit:x}.json")), result.get())?;
    }
    // Short, as each second of calls leaves the collector many seconds of words to index.
    let period = options.period(1000);
    let flood = |client| Client { period, ..client }.flood(Ask::Http, None, "receipt");
    let [nginx, answered, finished] = rounds(options.rounds, || {
        let nginx = flood(Client::of(options, proxy_port))?.per_second();
        let (server, client) = gateway(options, &tools_yaml(words, FEW_TOOLS, upstream_port))?;
        let (started, sent) = (Instant::now(), flood(client)?);
        server.wait_until_finished(sent.latencies_ms.len())?;
        Ok([nginx, sent.per_second(), sent.latencies_ms.len() as f64 / started.elapsed().as_secs_f64()])
    })?;
    beside("Gateway, 100 KB results, with their storing", Unit::PerSecond, &finished, "nginx", &nginx)?;
    Ok(beside(
        "Gateway, 100 KB results, answered in a burst of 1 s",
        Unit::PerSecond,
        &answered,
        "nginx",
        &nginx,
    )?)
}

fn finding_tools(options: &Options, words: &Words) -> anyhow::Result<()> {
    let upstream_port = free_port()?;
    let _upstream = nginx(options, upstream_port, upstream_port, "1", SMALL_ANSWER)?;
    for (name, count) in [("10 tools", FEW_TOOLS), ("5,000 tools", options.scaled(5000))] {
        let (_server, client) = gateway(options, &tools_yaml(words, count, upstream_port))?;
        let client = Client { period: options.period(1000), ..client };
        let median =
            |ask, expect| anyhow::Ok(quantile(&client.send(ask, 1, None, expect, |_| ())?.latencies_ms, 0.5));
        let last_tool = format!("shop__other_{}", count - 1);
        let [list, intent] = rounds(options.rounds, || {
            Ok([median(Ask::McpList, &last_tool)?, median(Ask::Intent(words), "/items/")?])
        })?;
        alone(&format!("MCP `tools/list`, {name}"), Unit::Millis, &list)?;
        alone(&format!("A call by intent, {name}"), Unit::Millis, &intent)?;
    }
    Ok(())
}

pub(super) fn gateway(options: &Options, tools: &str) -> anyhow::Result<(Server, Client)> {
    let server = Server::start(&[("tools.yaml", tools), ("policies.yaml", POLICIES)])?;
    let (key, _) = timed(&mut server.command(&["keys", "add", "bench", "--can", "call", "--role", "clerk"]))?;
    let client = Client { key, ..Client::of(options, server.port) };
    Ok((server, client))
}

impl Client {
    pub(super) fn of(options: &Options, port: u16) -> Self {
        Self { port, key: String::new(), period: options.period(5000) }
    }

    pub(super) fn flood(&self, ask: Ask<'_>, rate: Option<f64>, expect: &str) -> anyhow::Result<Sent> {
        self.send(ask, CONNECTIONS, rate, expect, |_| ())
    }

    /// Calls a second, and microseconds of the server's CPU for each. The clock stops when nothing is left to do.
    pub(super) fn sustain(&self, server: &Server, ask: Ask<'_>, expect: &str) -> anyhow::Result<[f64; 2]> {
        let (started, cpu_before) = (Instant::now(), server.process.cpu_seconds());
        let keep_pace = |number: usize| {
            // The load runs on an async runtime, on whose thread the blocking client cannot be used.
            let has_room = || server.finished().map(|finished| number < finished as usize + MAX_BACKLOG);
            if number.is_multiple_of(4096) {
                std::thread::scope(|scope| drop(scope.spawn(|| wait_until(has_room))));
            }
        };
        let calls = self.send(ask, CONNECTIONS, None, expect, keep_pace)?.latencies_ms.len();
        server.wait_until_finished(calls)?;
        Ok([
            calls as f64 / started.elapsed().as_secs_f64(),
            (server.process.cpu_seconds() - cpu_before) * 1e6 / calls as f64,
        ])
    }

    fn send(
        &self,
        ask: Ask<'_>,
        connections: usize,
        rate: Option<f64>,
        expect: &str,
        before_each: impl Fn(usize),
    ) -> anyhow::Result<Sent> {
        let authorization = format!("Bearer {}", self.key);
        let headers = [
            ("content-type", "application/json"),
            ("authorization", authorization.trim()),
            ("accept", "application/json, text/event-stream"),
            ("mcp-protocol-version", "2026-07-28"),
            ("mcp-method", if matches!(ask, Ask::McpList) { "tools/list" } else { "tools/call" }),
            ("mcp-name", "shop__get"),
        ];
        let (path, headers) = match ask {
            Ask::Http | Ask::Intent(_) => ("/v1/actions", &headers[..2]),
            Ask::McpList => ("/mcp", &headers[..5]),
            Ask::Mcp => ("/mcp", &headers[..]),
        };
        let started = Instant::now();
        let bodies = (1..)
            .take_while(|&number| number == 1 || started.elapsed() < self.period)
            .inspect(|&number| before_each(number))
            .map(|number| body(ask, number));
        Load { port: self.port, path, headers, connections, rate, expect }.post(bodies)
    }
}

fn body(ask: Ask<'_>, number: usize) -> Bytes {
    let trace = number / CALLS_PER_TRACE + 1;
    Bytes::from(match ask {
        Ask::Http => {
            format!(r#"{{"type":"shop.get","payload":{{"id":{number}}},"trace_id":"{trace:032x}"}}"#)
        }
        Ask::Intent(words) => {
            format!(
                r#"{{"intent":"show me {}","payload":{{"id":{number}}}}}"#,
                subject(words, number % FEW_TOOLS)
            )
        }
        Ask::McpList => {
            format!(
                r#"{{"jsonrpc":"2.0","id":{number},"method":"tools/list","params":{{"_meta":{{{MCP_META}}}}}}}"#
            )
        }
        Ask::Mcp => format!(
            r#"{{"jsonrpc":"2.0","id":{number},"method":"tools/call","params":{{"name":"shop__get",
            "arguments":{{"id":{number}}},"_meta":{{"traceparent":"00-{trace:032x}-{number:016x}-01",{MCP_META}}}}}}}"#
        ),
    })
}

/// What a tool reads: two rare words, and one that it shares with a fiftieth of the others.
fn subject(words: &Words, tool: usize) -> String {
    let [first, second, shared] =
        [50_000 + tool, 100_000 + tool, 1000 + tool % 50].map(|rank| words.word(rank));
    format!("the {first} {second} of a {shared}")
}

/// Only the first ten are ever asked for, and only they lead to `/items/`.
fn tools_yaml(words: &Words, count: usize, port: u16) -> String {
    let tools = (0..count).map(|number| {
        let name = if number == 0 { "get".into() } else { format!("other_{number}") };
        let (subject, path) = (subject(words, number), if number < FEW_TOOLS { "items" } else { "wrong" });
        format!(
            "  - {{name: {name}, namespace: shop, description: Reads {subject}., method: GET, \
             endpoint: 'http://127.0.0.1:{port}/{path}/{{id}}', parameters: {{id: {{type: integer, required: true}}}}}}\n"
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
    let config = fs::read_to_string(options.peers.join("nginx.conf"))?
        .replace("$PORT", &port.to_string())
        .replace("$UPSTREAM", &upstream_port.to_string())
        .replace("$WORKERS", workers)
        .replace("$ANSWER", answer);
    fs::write(folder.path().join("nginx.conf"), config)?;
    Process::listening(
        Command::new("nginx").args(["-p", ".", "-e", "stderr", "-c", "nginx.conf"]),
        folder,
        port,
    )
}
