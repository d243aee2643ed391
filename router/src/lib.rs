//! Decides every tool call of an AI agent by policy, runs it safely and records why.
//!
//! ```no_run
#![doc = include_str!("../examples/embed.rs")]
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `sqlite` (default) | The state store in the data folder. With no state store, only reads run. |
//! | `postgres` | A state store that replicas share. |
//! | `mcp`, `nats` | The connectors to MCP servers and to NATS. |
//! | `models`, `local-embeddings` | The model vendors' formats, and models that route a request in words. |
//!
//! The router knows no protocol. `reach-gateway` serves one over HTTP and MCP, and makes the calls of a model's turn.

pub mod otel;
pub mod settings;

mod alerts;
mod builder;
mod caller;
mod core;
mod definitions;
mod error;
mod events;
mod fail_point;
mod guards;
mod metrics;
mod operator;
mod outcomes;
mod paths;
mod pipeline;
mod registry;
mod router;
mod shape;
mod state;
mod tools;
mod transport;
mod upkeep;
#[cfg(feature = "mcp")]
mod upstreams;

pub use builder::{BuildError, Builder};
pub use caller::{Approver, CallOptions, Caller, NotPermitted};
pub use error::{ControlError, NotReady};
pub use events::{LocalLog, Sink, SinkError};
pub use operator::Operator;
pub use outcomes::WITHDRAWN;
pub use paths::resolve_path;
pub use reach_connectors as connectors;
pub use reach_connectors::{CallContext, ConnectorError, ToolError};
pub use reach_intent as intent;
#[cfg(feature = "models")]
pub use reach_models as models;
pub use reach_policy::{Tool, ToolSpec};
pub use reach_schemas as schemas;
pub use reach_schemas::gateway::Situation;
pub use reach_schemas::{Action, Code, Decision, Effect, Outcome, OutcomeError, Risk, Status, ToolRequest};
pub use registry::{PROGRESS_TOOL, probe, read_rules, read_settings};
pub use router::Router;
pub use settings::Settings;
