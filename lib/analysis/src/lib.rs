//! Turns recorded agent runs into chains, and finds their loops, origins, causes and differences.
//!
//! Everything here is pure, so the router, the collector and the debugger reach the same answers.
//!
//! ```
//! let file = r#"{"trace_id": "tr_1", "tool": "order.refund", "error": "the order is not paid"}"#;
//! let events = reach_analysis::read::events(file.as_bytes()).collect::<Result<_, _>>()?;
//! let cause = reach_analysis::chain(events).cause.map(|cause| cause.summary);
//! assert_eq!(cause.as_deref(), Some("order.refund failed: the order is not paid."));
//! # Ok::<(), reach_analysis::read::ReadError>(())
//! ```

pub mod action;
mod cause;
mod chain;
mod diff;
mod fields;
mod fingerprint;
pub mod handling;
mod leaves;
pub mod loops;
pub mod origins;
pub mod passing;
mod prices;
pub mod read;
pub mod recording;
mod risk;
mod scripts;
mod steps;

pub use chain::{Analyser, ErrorRule, LongRun, chain, chains, session, spend, summary};
pub use diff::diff;
pub use fields::changed_fields;
pub use prices::Price;
pub use risk::{ToolTraits, name_suggests_a_write};
pub use scripts::is_unspaced;
