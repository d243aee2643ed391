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
mod output;
mod process;
mod rest;
mod template;

pub use binder::{BindError, Binder, Connectors, ToolSpec};
pub use call::{Callback, Connector, ConnectorError, Fault, Progress, ProgressSink, Reply, Request};
pub use credentials::{ClientAuth, Credential, CredentialConfig, Credentials, Grant, OAuthConfig, Secret};
pub use handler::handler;
