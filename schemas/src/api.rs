//! Replies that are not about one kind of query.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// The header by which a router says that the events of a request are its own.
pub const ROUTER_HEADER: &str = "reach-router";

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
    /// How many more were rejected after `rejected` reached its limit of 10,000.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub rejected_unlisted: u64,
}

impl IngestReply {
    const MAX_LISTED: usize = 10_000;

    /// Notes a line that was not kept.
    pub fn reject(&mut self, line: u64, error: String) {
        if self.rejected.len() < Self::MAX_LISTED {
            self.rejected.push(Rejection { line, error });
        } else {
            self.rejected_unlisted += 1;
        }
    }

    /// How many lines were not kept, listed or not.
    pub fn rejected_count(&self) -> u64 {
        self.rejected_unlisted.saturating_add(self.rejected.len() as u64)
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// One line that was not kept.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rejection {
    /// The line of the input, from 1; in an array, the item.
    pub line: u64,
    /// Why.
    pub error: String,
}

/// The reply of `GET /api/stats`, summed over all collectors.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stats {
    /// Events in the ledger.
    pub accepted: u64,
    /// Events readable in ClickHouse.
    pub stored: u64,
    /// Events that search finds.
    pub indexed: u64,
    /// Events that audit queries reflect.
    #[serde(default)]
    pub auditable: u64,
    /// Events that the list of traces and the overview reflect.
    #[serde(default)]
    pub summarised: u64,
    /// The collectors that did not answer, whose events are missing from these counts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unanswered: Vec<String>,
}

impl Stats {
    /// Whether every query reflects every event.
    pub fn has_caught_up(&self) -> bool {
        [self.stored, self.indexed, self.auditable, self.summarised]
            .iter()
            .all(|&count| count >= self.accepted)
    }
}

/// The reply of `POST /api/backup`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Backup {
    /// The file, on the server's machine.
    pub path: PathBuf,
    /// Its size.
    pub bytes: u64,
    /// The events of this collector's logs that it holds.
    pub events: u64,
}

/// What `reach restore` did. It is also the first record of the new log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Restored {
    /// When the backup was taken. It knows of no later event, erasure, hold or idempotency key.
    #[schemars(with = "String")]
    pub taken_at: Timestamp,
    /// The events in the restored logs.
    pub events: u64,
    /// The last checkpoint of each restored log.
    pub checkpoints: Vec<String>,
    /// The new log.
    pub log: String,
}
