//! What a question about many runs means: filters, orders, groups of failures and the search language.
//!
//! The debugger answers from a file with the evaluators here. The collector translates the same parsed queries into
//! SQL and index lookups, so both give the same answers.
//!
//! ```
//! use reach_query::{Listing, conditions};
//! use reach_schemas::{Event, traces::TraceFilter};
//!
//! let run = Listing::of(&reach_analysis::chain(vec![Event::new("tr_1", "order.refund")]));
//! let filter = TraceFilter { tool: Some("order.*".into()), ..TraceFilter::default() };
//! assert!(conditions(&filter)?.iter().all(|condition| condition.holds(&run)));
//! # Ok::<(), reach_query::ParamError>(())
//! ```

pub mod failures;
mod filter;
mod listing;
mod order;
mod params;
pub mod search;
pub mod spend;

pub use filter::{Condition, Field, Pattern, conditions, matching};
pub use listing::Listing;
pub use order::{Order, Position, page};
pub use params::{ParamError, TimeRange, given};
