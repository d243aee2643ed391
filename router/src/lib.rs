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
//! | `gateway` | The HTTP routes. |
//! | `mcp`, `nats`, `models` | MCP in both directions, the NATS connector, and the model vendors' formats. |

pub mod connectors;
#[cfg(feature = "gateway")]
pub mod gateway;
pub mod intent;
#[cfg(feature = "mcp")]
pub mod mcp;
#[cfg(feature = "models")]
pub mod models;
pub mod otel;
pub mod settings;

mod alerts;
mod builder;
mod caller;
mod control;
mod core;
mod events;
mod fail_point;
mod guards;
mod paths;
mod pipeline;
mod registry;
mod router;
mod shape;
mod state;
mod upkeep;

pub use builder::{BuildError, Builder};
pub use caller::{Approver, CallOptions, Caller};
pub use connectors::ConnectorError;
pub use control::ControlError;
pub use events::{Sink, SinkError};
pub use paths::resolve_path;
pub use reach_policy::{Tool, ToolSpec};
pub use reach_schemas as schemas;
pub use reach_schemas::gateway::Situation;
pub use reach_schemas::{Action, Code, Outcome, Risk, Status};
pub use registry::{probe, read_rules, read_settings};
pub use router::Router;
pub use settings::Settings;
