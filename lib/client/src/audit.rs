//! The audit log.

use futures_util::{Stream, TryStreamExt};
use reach_schemas::audit::{
    AuditCounts, AuditFilter, AuditPage, ErasureReceipt, ErasureRequest, ExportFormat, Hold, HoldList,
    HoldRequest, LogHeads, MANIFEST_HEADER, Manifest, Rebuilt, RemovalStatus,
};
use reqwest::{Method, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Client, ClientError};

impl Client {
    /// One page of audit records.
    pub async fn audit(&self, filter: &AuditFilter) -> Result<AuditPage, ClientError> {
        self.get(&["api", "audit"], filter).await
    }

    /// The records counted by the fields of `filter.group_by`.
    pub async fn audit_counts(&self, filter: &AuditFilter) -> Result<AuditCounts, ClientError> {
        self.get(&["api", "audit", "counts"], filter).await
    }

    /// Every matching record, as it arrives.
    pub async fn audit_records(
        &self,
        filter: &AuditFilter,
    ) -> Result<impl Stream<Item = Result<reach_schemas::Event, ClientError>> + use<>, ClientError> {
        let route = ["api", "audit", "export", ExportFormat::Jsonl.as_str()];
        let (client, lines) =
            (self.clone(), self.lines(self.request(Method::GET, &route).query(filter)).await?);
        Ok(futures_util::StreamExt::map(lines, move |line| client.decode(line?.as_bytes())))
    }

    /// An export's manifest, and its bytes as they arrive.
    pub async fn audit_export(
        &self,
        filter: &AuditFilter,
        format: ExportFormat,
    ) -> Result<
        (Manifest, impl Stream<Item = Result<impl AsRef<[u8]> + use<>, ClientError>> + use<>),
        ClientError,
    > {
        let request = self.request(Method::GET, &["api", "audit", "export", format.as_str()]).query(filter);
        let response = self.send(request).await?;
        let header = response.headers().get(MANIFEST_HEADER).map_or(&[][..], |value| value.as_bytes());
        let manifest = self.decode(&percent_encoding::percent_decode(header).collect::<Vec<_>>())?;
        Ok((manifest, self.chunks(response)))
    }

    /// The report, as one HTML page.
    pub async fn audit_report(&self, filter: &AuditFilter) -> Result<String, ClientError> {
        let response =
            self.send(self.request(Method::GET, &["api", "audit", "report"]).query(filter)).await?;
        response.text().await.map_err(|error| self.unreachable(&error))
    }

    /// The figures and records of the same report.
    pub async fn audit_report_json(&self, filter: &AuditFilter) -> Result<reach_schemas::Json, ClientError> {
        self.get(&["api", "audit", "report.json"], filter).await
    }

    /// The newest checkpoint of every log.
    pub async fn checkpoints(&self) -> Result<LogHeads, ClientError> {
        self.get(&["api", "audit", "checkpoints"], &()).await
    }

    /// The bytes that `reach_ledger::Verifier` takes.
    pub async fn audit_evidence(
        &self,
    ) -> Result<impl Stream<Item = Result<impl AsRef<[u8]> + use<>, ClientError>> + use<>, ClientError> {
        Ok(self.chunks(self.send(self.request(Method::GET, &["api", "audit", "evidence"])).await?))
    }

    /// Has the server work out anew the audit records that verification finds misshown.
    pub async fn rebuild_audit(&self) -> Result<Rebuilt, ClientError> {
        self.post(&["api", "audit", "rebuild"], &()).await
    }

    /// A `reach_ledger::Bundle` of the records that match, which also proves that it extends `earlier`, a
    /// list of `reach_ledger::Checkpoint`.
    pub async fn audit_bundle<Bundle: DeserializeOwned>(
        &self,
        filter: &AuditFilter,
        earlier: &[impl Serialize],
    ) -> Result<Bundle, ClientError> {
        self.json(self.request(Method::POST, &["api", "audit", "bundle"]).query(filter).json(earlier)).await
    }

    /// Erases data, or says what would be erased. It returns when the data is gone.
    pub async fn erase(&self, request: &ErasureRequest) -> Result<ErasureReceipt, ClientError> {
        self.post(&["api", "audit", "erasures"], request).await
    }

    /// The erasures and expiries that the server has not finished, and how far the running one is.
    pub async fn removals(&self) -> Result<RemovalStatus, ClientError> {
        self.get(&["api", "audit", "removals"], &()).await
    }

    /// The legal holds in force.
    pub async fn holds(&self) -> Result<HoldList, ClientError> {
        self.get(&["api", "audit", "holds"], &()).await
    }

    /// Places a legal hold.
    pub async fn add_hold(&self, request: &HoldRequest) -> Result<Hold, ClientError> {
        self.post(&["api", "audit", "holds"], request).await
    }

    /// Releases a legal hold.
    pub async fn release_hold(&self, id: &str) -> Result<Hold, ClientError> {
        self.json(self.request(Method::DELETE, &["api", "audit", "holds", id])).await
    }

    fn chunks(
        &self,
        response: Response,
    ) -> impl Stream<Item = Result<impl AsRef<[u8]> + use<>, ClientError>> + use<> {
        let client = self.clone();
        response.bytes_stream().map_err(move |error| client.unreachable(&error))
    }
}
