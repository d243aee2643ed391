//! Sends spans over OTLP/HTTP.
//!
//! They are a copy: the audit trail goes through the spool. So a back end that is slow or away never holds
//! up a call. Its spans are dropped when the queue is full, and counted.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use backon::Retryable;
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};
use prost::Message;
use reach_connectors::backoff;
use reach_connectors::http_client::{
    HttpClient, parse_headers, parse_url, read_body, retry_after, transport_error,
};
use reach_connectors::{BindError, ConnectorError, Credential, Credentials};
use reach_schemas::Event;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::{mpsc, oneshot};
use url::Url;

use super::span::{span_of, text_attribute};

const MAX_QUEUED_SPANS: usize = 8192;
const BATCH_BYTES: usize = 1 << 20;
/// How long the first span of a batch waits for others.
const GATHERING: Duration = Duration::from_millis(50);
const TIMEOUT: Duration = Duration::from_secs(10);

/// Where events also go, as OpenTelemetry spans.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OtelSettings {
    /// An OTLP/HTTP receiver, such as `http://127.0.0.1:4318`. `/v1/traces` is added unless it ends in `/traces`.
    pub endpoint: String,
    /// Headers sent with every request. Secrets belong in `credentials`.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// The alias of the receiver's key.
    pub credentials: Option<String>,
    /// The `service.name`; by default `agent-reach`.
    pub service_name: Option<String>,
    /// Also send arguments, results, errors and explanations, redacted as in events. Erasure cannot reach them there.
    #[serde(default)]
    pub content: bool,
}

enum Item {
    Span(Box<Span>),
    Flush(oneshot::Sender<()>),
}

pub(crate) struct Exporter {
    queue: mpsc::Sender<Item>,
    content: bool,
    dropped: Arc<AtomicU64>,
}

impl Exporter {
    pub(crate) fn start(settings: &OtelSettings, credentials: &Credentials) -> Result<Self, BindError> {
        let receiver = Receiver::new(settings, credentials);
        let receiver = receiver.map_err(|problem| BindError::new("the setting", "otel", problem))?;
        let (queue, items) = mpsc::channel(MAX_QUEUED_SPANS);
        let dropped = Arc::<AtomicU64>::default();
        tokio::spawn(receiver.feed(items, dropped.clone()));
        Ok(Self { queue, content: settings.content, dropped })
    }

    /// Queues an event that is already redacted.
    pub(crate) fn send(&self, event: &Event) {
        let Some(span) = span_of(event, self.content) else { return };
        if self.queue.try_send(Item::Span(span.into())).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Returns when all that is queued has been sent or given up.
    pub(crate) async fn flush(&self) {
        let (done, waiting) = oneshot::channel();
        self.queue.send(Item::Flush(done)).await.ok();
        waiting.await.ok();
    }

    pub(crate) fn dropped(&self) -> u64 {
        self.dropped.load(Ordering::Relaxed)
    }
}

struct Receiver {
    url: Url,
    headers: HeaderMap,
    credential: Option<Arc<Credential>>,
    resource: Resource,
    http: HttpClient,
}

impl Receiver {
    fn new(settings: &OtelSettings, credentials: &Credentials) -> Result<Self, String> {
        let mut url = parse_url(&settings.endpoint)?;
        if !url.path().ends_with("/traces") {
            url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
        }
        let mut headers = parse_headers(&settings.headers)?;
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-protobuf"));
        let service =
            text_attribute("service.name", settings.service_name.as_deref().unwrap_or("agent-reach"));
        Ok(Self {
            url,
            headers,
            credential: credentials.optional(settings.credentials.as_ref())?,
            resource: Resource { attributes: vec![service], ..Resource::default() },
            http: HttpClient::new(),
        })
    }

    async fn feed(self, mut items: mpsc::Receiver<Item>, dropped: Arc<AtomicU64>) {
        let mut was_failing = false;
        while let Some(first) = items.recv().await {
            if items.is_empty() {
                tokio::time::sleep(GATHERING).await;
            }
            let (mut spans, mut flushes, mut bytes) = (Vec::new(), Vec::new(), 0);
            for item in [first].into_iter().chain(std::iter::from_fn(|| items.try_recv().ok())) {
                match item {
                    Item::Flush(done) => flushes.push(done),
                    Item::Span(span) => {
                        bytes += span.encoded_len();
                        spans.push(*span);
                    }
                }
                if bytes >= BATCH_BYTES {
                    break;
                }
            }
            let count = spans.len() as u64;
            let refused = if spans.is_empty() { Ok(0) } else { self.export(spans).await };
            if let (Err(error), false) = (&refused, was_failing) {
                tracing::warn!("spans are being dropped: {error}");
            }
            was_failing = refused.is_err();
            dropped.fetch_add(refused.unwrap_or(count), Ordering::Relaxed);
            for done in flushes {
                done.send(()).ok();
            }
        }
    }

    /// Returns how many of the spans the receiver refused.
    async fn export(&self, spans: Vec<Span>) -> Result<u64, ConnectorError> {
        let (name, version) = (env!("CARGO_PKG_NAME").to_owned(), env!("CARGO_PKG_VERSION").to_owned());
        let scope = Some(InstrumentationScope { name, version, ..InstrumentationScope::default() });
        let scope_spans = vec![ScopeSpans { scope, spans, ..ScopeSpans::default() }];
        let resource_spans =
            ResourceSpans { resource: Some(self.resource.clone()), scope_spans, ..ResourceSpans::default() };
        let body =
            Bytes::from(ExportTraceServiceRequest { resource_spans: vec![resource_spans] }.encode_to_vec());
        (|| self.post(body.clone()))
            .retry(backoff(Duration::from_millis(500), 5))
            .when(|error| error.retryable)
            .adjust(|error, pause| {
                pause.map(|pause| pause.max(error.retry_after.unwrap_or_default().min(TIMEOUT)))
            })
            .await
    }

    async fn post(&self, body: Bytes) -> Result<u64, ConnectorError> {
        let mut headers = self.headers.clone();
        if let Some(credential) = &self.credential {
            headers.extend([credential.secret().await?.header()?]);
        }
        let request = self.http.get()?.post(self.url.clone()).headers(headers).timeout(TIMEOUT).body(body);
        let mut response = request.send().await.map_err(transport_error)?;
        let status = response.status();
        if !status.is_success() {
            let error = ConnectorError::failed(format!("the receiver answered {status}"));
            let retryable = matches!(status.as_u16(), 429 | 502..=504);
            return Err(ConnectorError { retryable, retry_after: retry_after(response.headers()), ..error });
        }
        let reply =
            ExportTraceServiceResponse::decode(read_body(&mut response).await.unwrap_or_default().as_slice());
        let partial = reply.ok().and_then(|reply| reply.partial_success);
        Ok(partial.map_or(0, |partial| partial.rejected_spans.unsigned_abs()))
    }
}
