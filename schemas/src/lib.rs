//! The vocabulary of Agent-Reach: actions, outcomes, events, decisions and chains.
//!
//! Every other crate speaks in these types. This one does no I/O.
//!
//! ```
//! use reach_schemas::{Effect, Event};
//!
//! let event = Event::parse(r#"{"trace_id": "tr_1", "tool": "order.get", "user_id": 204}"#)?;
//! assert_eq!(event.user_id.as_deref(), Some("204"));
//! assert_eq!(event.effect(), Effect::Unchecked);
//! # Ok::<(), reach_schemas::EventError>(())
//! ```

#[macro_use]
mod named;

pub mod action;
pub mod api;
pub mod approval;
pub mod audit;
pub mod chain;
pub mod decision;
mod error;
pub mod event;
pub mod failure;
pub mod failures;
pub mod files;
pub mod gateway;
pub mod ids;
pub mod json;
pub mod keys;
pub mod limits;
pub mod message;
pub mod openapi;
pub mod origin;
pub mod private_files;
pub mod recent;
pub mod redact;
pub mod shell;
pub mod text;
pub mod time;
mod token_usage;
pub mod tool_name;
pub mod traces;
pub mod verdict;
pub mod words;

pub use action::{Action, Actor, Code, DecisionSummary, Outcome, OutcomeError, Status, ToolRequest};
pub use chain::{Cause, Chain, Loop, LoopKind, Step, StepKind};
pub use decision::{Decision, Effect, Risk};
pub use error::root_cause;
pub use event::{Event, EventError, EventKind};
pub use jiff::Timestamp;
pub use json::{Encoded, Json};
pub use named::UnknownName;
pub use redact::Redactor;

/// A JSON object, with its keys in the order they were written.
pub type Object = serde_json::Map<String, serde_json::Value>;
