//! Sets up OpenTelemetry's OTLP/HTTP exporter. What the settings leave open, its `OTEL_*` variables decide.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{env, fmt};

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use opentelemetry_http::HttpError;
use opentelemetry_otlp::{
    OTEL_EXPORTER_OTLP_TIMEOUT, OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, OTEL_EXPORTER_OTLP_TRACES_TIMEOUT,
    RetryPolicy, SpanExporter, WithExportConfig, WithHttpConfig,
};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::EnvResourceDetector;
use opentelemetry_sdk::trace::SpanExporter as _;
use prost::Message;
use reach_connectors::http_client::{HttpClient, parse_headers, parse_url, read_body, transport_error};
use reach_connectors::{Credential, Credentials, SetupError};

use super::OtelSettings;

/// The exporter adds to `rejected` the spans that a receiver takes and then refuses.
pub(super) fn span_exporter(
    settings: &OtelSettings,
    credentials: &Credentials,
    rejected: Arc<AtomicU64>,
) -> Result<SpanExporter, SetupError> {
    let timeout = [OTEL_EXPORTER_OTLP_TRACES_TIMEOUT, OTEL_EXPORTER_OTLP_TIMEOUT]
        .iter()
        .find_map(|name| env::var(name).ok()?.parse().ok())
        .map_or(OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, Duration::from_millis);
    let transport = Transport {
        http: HttpClient::new(),
        headers: parse_headers(&settings.headers)?,
        credential: credentials.optional(settings.credentials.as_ref())?,
        timeout,
        rejected,
    };
    let retries =
        RetryPolicy::recommended().with_max_retries(5).with_initial_delay(Duration::from_millis(250));
    let mut builder =
        SpanExporter::builder().with_http().with_http_client(transport).with_retry_policy(retries);
    if !settings.endpoint.is_empty() {
        let mut url = parse_url(&settings.endpoint)?;
        if !url.path().ends_with("/traces") {
            url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
        }
        builder = builder.with_endpoint(url);
    }
    let mut exporter = builder.build().map_err(|error| SetupError::Exporter(error.to_string()))?;
    exporter.set_resource(&resource(settings));
    Ok(exporter)
}

/// A later source of the service's name replaces an earlier one.
fn resource(settings: &OtelSettings) -> Resource {
    let mut resource = Resource::builder_empty()
        .with_service_name("agent-reach")
        .with_detector(Box::new(EnvResourceDetector::new()));
    let named = settings.service_name.clone().or_else(|| env::var("OTEL_SERVICE_NAME").ok());
    if let Some(name) = named.filter(|name| !name.is_empty()) {
        resource = resource.with_service_name(name);
    }
    resource.build()
}

/// Sends the exporter's requests with a credential that may be renewed, and follows no redirect.
struct Transport {
    http: HttpClient,
    headers: HeaderMap,
    credential: Option<Arc<Credential>>,
    timeout: Duration,
    rejected: Arc<AtomicU64>,
}

impl fmt::Debug for Transport {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Transport").finish_non_exhaustive()
    }
}

#[async_trait::async_trait]
impl opentelemetry_http::HttpClient for Transport {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (mut head, body) = request.into_parts();
        head.headers.extend(self.headers.clone());
        if let Some(credential) = &self.credential {
            head.headers.extend([credential.secret().await?.header()?]);
        }
        let request = self.http.get()?.post(head.uri.to_string()).headers(head.headers).body(body);
        let mut answer = request.timeout(self.timeout).send().await.map_err(transport_error)?;
        let mut response = Response::new(Bytes::from(read_body(&mut answer).await.unwrap_or_default()));
        (*response.status_mut(), *response.headers_mut()) = (answer.status(), answer.headers().clone());
        if answer.status().is_success()
            && let Ok(ExportTraceServiceResponse { partial_success: Some(partial) }) =
                ExportTraceServiceResponse::decode(response.body().clone())
        {
            self.rejected.fetch_add(partial.rejected_spans.unsigned_abs(), Ordering::Relaxed);
        }
        Ok(response)
    }
}
