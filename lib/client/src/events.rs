//! Sending events.

use bytes::Bytes;
use reach_schemas::api::{Backup, IngestReply, Stats};
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;

use crate::{Client, ClientError};

impl Client {
    /// Sends events as JSON lines. Those that the reply counts as accepted are on the collector's disk.
    pub async fn send_events(&self, json_lines: Bytes) -> Result<IngestReply, ClientError> {
        let request =
            self.request(Method::POST, &["v1", "events"]).header(CONTENT_TYPE, "application/x-ndjson");
        self.json(request.body(json_lines)).await
    }

    /// Has the server write a backup on its own disk, and returns when it is whole.
    pub async fn back_up(&self) -> Result<Backup, ClientError> {
        self.post(&["api", "backup"], &()).await
    }

    /// How many events are in the ledger, in ClickHouse and in the index.
    pub async fn stats(&self) -> Result<Stats, ClientError> {
        self.get(&["api", "stats"], &()).await
    }
}
