//! The HTTP client that connectors share. It follows no redirect, so a credential goes only where it was sent.

use std::sync::LazyLock;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use reach_schemas::{Timestamp, root_cause};
use url::Url;

use super::output::{MAX_REPLY_BYTES, too_large, with_causes};
use super::{ConnectorError, SetupError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// The settings of every client: no redirects, and a time limit on connecting.
pub fn builder() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .user_agent(concat!("agent-reach/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
}

/// One pool of connections for each set of connectors, made on first use because it reads the system's certificates.
pub struct HttpClient(LazyLock<reqwest::Result<reqwest::Client>>);

impl Default for HttpClient {
    fn default() -> Self {
        Self::new()
    }
}

impl HttpClient {
    /// A client that is not made yet.
    pub fn new() -> Self {
        Self(LazyLock::new(|| builder().build()))
    }

    /// The client, made now if this is its first use.
    pub fn get(&self) -> Result<&reqwest::Client, ConnectorError> {
        self.0.as_ref().map_err(|error| ConnectorError::not_sent(with_causes(error)).lasting())
    }
}

/// The URL is left out of the message, since it may hold a secret.
pub fn transport_error(error: reqwest::Error) -> ConnectorError {
    let origin = error.url().map(|url| url.origin().ascii_serialization());
    let origin = origin.unwrap_or_else(|| "the upstream".to_owned());
    let error = error.without_url();
    if error.is_connect() || error.is_builder() {
        return ConnectorError::not_sent(format!("cannot reach {origin}: {}", root_cause(&error)));
    }
    ConnectorError::unknown(format!("no whole answer from {origin}: {}", with_causes(&error)))
}

/// A whole reply, within the limit on replies.
pub async fn read_body(response: &mut reqwest::Response) -> Result<Vec<u8>, ConnectorError> {
    let promised = response.content_length().unwrap_or_default().min(MAX_REPLY_BYTES as u64);
    let mut body = Vec::with_capacity(promised as usize);
    while let Some(chunk) = response.chunk().await.map_err(transport_error)? {
        if body.len() + chunk.len() > MAX_REPLY_BYTES {
            return Err(too_large());
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// `Retry-After`, in seconds or as a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(http::header::RETRY_AFTER)?.to_str().ok()?.trim();
    if let Ok(seconds) = text.parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let date = jiff::fmt::rfc2822::parse(text).ok()?.timestamp();
    Some(date.duration_since(Timestamp::now()).try_into().unwrap_or_default())
}

/// An address from the configuration.
pub fn parse_url(text: &str) -> Result<Url, SetupError> {
    refuse_inline_password(text)?;
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or(SetupError::NotAUrl)
}

/// The address of one route of a model's API, given that of the API, its host, or the route itself.
pub fn api_url(text: &str, route: &str) -> Result<Url, SetupError> {
    let mut url = parse_url(text)?;
    let base = url.path().trim_end_matches('/').trim_end_matches(route);
    url.set_path(&format!("{}{route}", if base.is_empty() { "/v1" } else { base }));
    Ok(url)
}

pub(crate) fn parse_header_name(name: &str) -> Result<HeaderName, SetupError> {
    name.parse().map_err(|_| SetupError::HeaderName(name.into()))
}

/// Fixed headers from the configuration.
pub fn parse_headers<'a>(
    headers: impl IntoIterator<Item = (&'a String, &'a String)>,
) -> Result<HeaderMap, SetupError> {
    let parse = |(name, value): (&String, &String)| {
        let value = HeaderValue::from_str(value).map_err(|_| SetupError::HeaderValue(name.clone()))?;
        Ok((parse_header_name(name)?, value))
    };
    headers.into_iter().map(parse).collect()
}

/// tools.yaml is shared and recorded, so it may hold no secret.
pub(crate) fn refuse_inline_password(url: &str) -> Result<(), SetupError> {
    let has_password =
        |url: url::Url| url.password().is_some() || url.query_pairs().any(|(name, _)| name == "password");
    if url.parse().is_ok_and(has_password) {
        return Err(SetupError::InlinePassword);
    }
    Ok(())
}
