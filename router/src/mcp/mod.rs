//! The Model Context Protocol, both ways: the registry served to MCP clients, and MCP servers as connectors.

mod adopt;
mod bridge;
mod content;
mod numbers;
mod server;
pub(crate) mod upstream;

pub use adopt::{Adoption, ClientConfig};
pub use bridge::{Bridge, bridge_stdio};
#[cfg(feature = "gateway")]
pub(crate) use server::routes;
pub use server::serve_stdio;

/// Why an MCP connection ended badly, or a client's configuration cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct McpError(String);

fn implementation() -> rmcp::model::Implementation {
    rmcp::model::Implementation::new("agent-reach", env!("CARGO_PKG_VERSION"))
}
