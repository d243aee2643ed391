//! Calls over MCP, through the gateway and through FastMCP's proxy, to the same MCP server.

use std::process::Command;

use tempfile::TempDir;

use super::gateway::{Ask, Client, gateway};
use crate::process::{Process, free_port};
use crate::report::{Unit, beside, rounds};
use crate::{Options, mcp_server};

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    let ((_upstream, upstream_port), proxy_port) = (mcp_server::start()?, free_port()?);
    let url = format!("http://127.0.0.1:{upstream_port}/mcp");
    let mut fastmcp = Command::new("python");
    fastmcp.arg(options.peers.join("mcp_proxy.py")).args([&proxy_port.to_string(), &url]);
    let _fastmcp = Process::listening(&mut fastmcp, TempDir::new()?, proxy_port)?;
    let tools = format!("connectors: {{shop: {{mcp: {{url: '{url}', tools: {{get: {{risk: read}}}}}}}}}}");
    let [ours, theirs] = rounds(options.rounds, || {
        let theirs = Client::of(options, proxy_port).flood(Ask::Mcp, None, "served")?.per_second();
        let (server, client) = gateway(options, &tools)?;
        Ok([client.sustain(&server, Ask::Mcp, "served")?[0], theirs])
    })?;
    Ok(beside("Gateway, MCP to an MCP server", Unit::PerSecond, &ours, "FastMCP", &theirs)?)
}
