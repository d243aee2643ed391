//! Sending events.

use bytes::Bytes;
use reach_schemas::api::{Backup, IngestReply, ROUTER_HEADER, Stats};
use reach_schemas::verdict::NewVerdict;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder};

use crate::{Client, ClientError};

impl Client {
    /// Sends events as JSON lines. Those that the reply counts as accepted are on the collector's disk.
    pub async fn send_events(&self, json_lines: Bytes) -> Result<IngestReply, ClientError> {
        self.json(self.events_request(json_lines)).await
    }

    /// The same for a router's own events. With a key that cannot `route` the reply is 403, and none is kept.
    pub async fn send_router_events(&self, json_lines: Bytes) -> Result<IngestReply, ClientError> {
        self.json(self.events_request(json_lines).header(ROUTER_HEADER, "true")).await
    }

    /// Records whether a run did its task. Of several verdicts on one run, the latest counts.
    pub async fn give_verdict(&self, verdict: &NewVerdict) -> Result<IngestReply, ClientError> {
        self.post(&["v1", "verdicts"], verdict).await
    }

    fn events_request(&self, json_lines: Bytes) -> RequestBuilder {
        self.request(Method::POST, &["v1", "events"])
            .header(CONTENT_TYPE, "application/x-ndjson")
            .body(json_lines)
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
