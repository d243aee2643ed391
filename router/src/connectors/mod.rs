//! The last step of a call: reaching the tool.
//!
//! A [`Connector`] makes one attempt and says truthfully what became of it. Timeouts, retries and records
//! are the pipeline's.

mod binder;
mod call;
mod command;
mod credentials;
mod field_map;
mod handler;
pub(crate) mod http_client;
#[cfg(feature = "nats")]
mod nats;
pub(crate) mod output;
pub(crate) mod process;
mod rest;
#[cfg(any(feature = "sqlite", feature = "postgres", feature = "nats", feature = "mcp"))]
pub(crate) mod shared;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
mod sql;
pub(crate) mod template;

pub use binder::{BindError, Binder, Connectors};
pub use call::{
    Callback, Connector, ConnectorError, Definition, Fault, Progress, ProgressSink, Reply, Request,
};
#[cfg(feature = "mcp")]
pub(crate) use credentials::header_value;
pub use credentials::{ClientAuth, Credential, CredentialConfig, Credentials, Grant, OAuthConfig, Secret};
pub use handler::handler;
