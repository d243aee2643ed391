//! MCP servers as connectors, and what a server of the router's own tools shares with them.

mod adopt;
mod content;
pub(crate) mod upstream;
pub mod wire;

pub use adopt::{Adoption, ClientConfig};
pub use content::to_result;
pub use upstream::{MAX_CONCURRENT_REQUESTS, Notice, Upstreams, http_failure};

/// Why an MCP connection ended badly, or a client's configuration cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct McpError(pub String);

/// How the router introduces itself, as a client or a server.
pub fn implementation() -> rmcp::model::Implementation {
    rmcp::model::Implementation::new("agent-reach", env!("CARGO_PKG_VERSION"))
}
