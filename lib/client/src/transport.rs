//! Requests with a key, and replies as types, lines or errors.

use std::time::Duration;

use futures_util::{Stream, TryStreamExt};
use reach_schemas::api::ErrorReply;
use reach_schemas::root_cause;
use reach_schemas::text::one_line;
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, redirect};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;
use url::{Host, Url};

use crate::ClientError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a server may say nothing. An erasure or a slow tool can take minutes.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(15 * 60);
/// Sooner than the server closes an idle connection, or a request could cross its closing and be lost.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
/// An event of the largest size, with room for escapes.
const MAX_LINE_BYTES: usize = 4 * reach_schemas::limits::MAX_REQUEST_BYTES;

/// A connection to one server. Clones share it.
#[derive(Debug, Clone)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
    authorization: Option<HeaderValue>,
}

impl Client {
    /// A client of the server at `url`. Nothing is sent yet.
    pub fn new(url: &str, key: Option<&str>) -> Result<Self, ClientError> {
        let base =
            Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
                ClientError::Setup(format!(
                    "{url:?} is not a server's address; write it like http://127.0.0.1:4318"
                ))
            })?;
        // A redirect or a proxy in front of loopback would carry the key elsewhere.
        let mut builder = reqwest::Client::builder().redirect(redirect::Policy::none());
        if is_loopback(&base) {
            builder = builder.no_proxy();
        }
        // Reading the system's certificates takes longer than most commands do.
        if base.scheme() == "http" {
            builder = builder.tls_certs_only([]);
        }
        let http = builder.connect_timeout(CONNECT_TIMEOUT).read_timeout(SILENCE_TIMEOUT);
        let http = http.pool_idle_timeout(IDLE_TIMEOUT).build();
        let http = http.map_err(|error| ClientError::Setup(root_cause(&error)))?;
        Ok(Self { http, base, authorization: key.map(bearer).transpose()? })
    }

    /// The same connection, with another key.
    pub fn with_key(&self, key: &str) -> Result<Self, ClientError> {
        Ok(Self { authorization: Some(bearer(key)?), ..self.clone() })
    }

    /// The server's address, with no final slash.
    pub fn url(&self) -> &str {
        self.base.as_str().trim_end_matches('/')
    }

    /// Starts a request. Each segment of `path` is escaped, so an id may hold any text.
    pub(crate) fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        let request = self.http.request(method, url);
        match &self.authorization {
            Some(key) => request.header(AUTHORIZATION, key),
            None => request,
        }
    }

    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &impl Serialize,
    ) -> Result<T, ClientError> {
        self.json(self.request(Method::GET, path).query(query)).await
    }

    pub(crate) async fn post<T: DeserializeOwned>(
        &self,
        path: &[&str],
        body: &impl Serialize,
    ) -> Result<T, ClientError> {
        self.json(self.request(Method::POST, path).json(body)).await
    }

    pub(crate) async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, ClientError> {
        let body = self.send(request).await?.bytes().await.map_err(|error| self.unreachable(&error))?;
        self.decode(&body)
    }

    /// The lines of a streamed reply. One that is cut short ends with an error.
    pub(crate) async fn lines(
        &self,
        request: RequestBuilder,
    ) -> Result<impl Stream<Item = Result<String, ClientError>> + Send + use<>, ClientError> {
        let chunks = self.send(request).await?.bytes_stream().map_err(std::io::Error::other);
        let lines =
            FramedRead::new(StreamReader::new(chunks), LinesCodec::new_with_max_length(MAX_LINE_BYTES));
        let client = self.clone();
        Ok(lines.map_err(move |error| client.unreachable(&error)))
    }

    /// Sends a request, and turns any status but success into an error.
    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Response, ClientError> {
        let response = request.send().await.map_err(|error| self.unreachable(&error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let status = response.status();
        Err(self.refusal(status, &response.bytes().await.unwrap_or_default()))
    }

    pub(crate) fn refusal(&self, status: reqwest::StatusCode, body: &[u8]) -> ClientError {
        let ErrorReply { code, mut message } = serde_json::from_slice(body).unwrap_or_else(|_| ErrorReply {
            code: "http_error".into(),
            message: format!(
                "{} answered {status} {}",
                self.url(),
                one_line(&String::from_utf8_lossy(body), 200)
            ),
        });
        if status == reqwest::StatusCode::UNAUTHORIZED {
            message.push_str("; `reach` commands take their key from REACH_KEY");
        }
        ClientError::Refused { status: status.as_u16(), code, message }
    }

    pub(crate) fn decode<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T, ClientError> {
        let unreadable = |error: serde_json::Error| ClientError::Unreadable {
            url: self.url().into(),
            cause: error.to_string(),
        };
        serde_json::from_slice(body).map_err(unreadable)
    }

    pub(crate) fn unreachable(&self, error: &(dyn std::error::Error + 'static)) -> ClientError {
        ClientError::Unreachable { url: self.url().into(), cause: root_cause(error) }
    }
}

fn bearer(key: &str) -> Result<HeaderValue, ClientError> {
    let mut value = HeaderValue::try_from(format!("Bearer {}", key.trim()))
        .map_err(|_| ClientError::Setup("the key holds characters that no key has; copy it again".into()))?;
    value.set_sensitive(true);
    Ok(value)
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}
