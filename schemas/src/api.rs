//! Replies that are not about one kind of query.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The body of every HTTP error.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ErrorReply {
    /// A stable word, such as `not_found`.
    pub code: String,
    /// What went wrong, and the way out.
    pub message: String,
}

/// The reply of `POST /v1/events`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IngestReply {
    /// New events, now on disk.
    pub accepted: u64,
    /// Resends, which changed nothing.
    pub duplicates: u64,
    /// Lines that are not events, or that this key may not send.
    pub rejected: Vec<Rejection>,
}

/// One line that was not kept.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rejection {
    /// The line of the input, from 1; in an array, the item.
    pub line: u64,
    /// Why.
    pub error: String,
}

/// The reply of `GET /api/stats`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stats {
    /// Events in the ledger.
    pub accepted: u64,
    /// Events readable in ClickHouse.
    pub stored: u64,
    /// Events that search finds.
    pub indexed: u64,
}
