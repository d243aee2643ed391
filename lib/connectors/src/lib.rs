//! The ways from the router to tools: REST, commands, SQL, NATS and MCP servers, and their credentials.
//!
//! A [`Connector`] makes one attempt and says truthfully what became of it. Timeouts, retries and records
//! are the router's.

mod bind_error;
mod binder;
mod call;
mod command;
mod credentials;
mod environment;
mod field_map;
mod handler;
pub mod http_client;
#[cfg(feature = "mcp")]
pub mod mcp;
#[cfg(feature = "nats")]
mod nats;
mod output;
mod process;
mod rest;
mod retry;
#[cfg(any(feature = "sqlite", feature = "postgres", feature = "nats", feature = "mcp"))]
mod shared;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod sql;
mod template;
mod trace_context;

pub use bind_error::{BindError, SetupError};
pub use binder::{Binder, Connectors};
pub use call::{
    Callback, Connector, ConnectorError, Definition, Fault, Progress, ProgressSink, Reply, Request,
};
#[cfg(feature = "mcp")]
pub(crate) use credentials::header_value;
pub use credentials::{
    ClientAuth, Credential, CredentialConfig, Credentials, GrantType, OAuthConfig, Secret,
};
pub use handler::{CallContext, ToolError, handler, handler_with_context};
pub use retry::{backoff, endless_backoff};
pub use trace_context::{TraceContext, wire_id};
