//! The other collectors that share this one's ClickHouse. Each has a log and a search index of its own.

use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::future::join_all;
use futures_util::{Stream, TryStreamExt};
use reach_schemas::api::ErrorReply;
use reach_schemas::root_cause;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};
use tokio_util::io::StreamReader;
use url::Url;

use crate::StartError;

/// Names the asker's log, so that a collector can tell when it is asking itself.
const ASKER_HEADER: &str = "reach-peer";
const IS_SELF: StatusCode = StatusCode::LOOP_DETECTED;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
const LONGEST_STREAM: Duration = Duration::from_hours(24);

/// Why another collector gave no answer.
#[derive(Debug, thiserror::Error)]
pub(crate) enum PeerError {
    #[error("{}", root_cause(.0))]
    Request(#[from] reqwest::Error),
    #[error(transparent)]
    TimedOut(#[from] tokio::time::error::Elapsed),
    #[error("it refused the key; give every collector the same REACH_ADMIN_KEY")]
    WrongKey,
    #[error("{}", .0.message)]
    Refused(ErrorReply),
    #[error("{0}")]
    Status(StatusCode),
}

pub(crate) struct Peers {
    urls: Vec<String>,
    key: String,
    own_log: String,
    http: reqwest::Client,
}

impl Peers {
    pub(crate) fn new(urls: &[String], key: String, own_log: &str) -> Result<Self, StartError> {
        let origin = |text: &String| match Url::parse(text) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url.origin().ascii_serialization()),
            _ => Err(StartError::Settings(format!(
                "`peers`: write {text:?} as a URL, such as http://collector-2:4318"
            ))),
        };
        let mut urls = urls.iter().map(origin).collect::<Result<Vec<_>, _>>()?;
        urls.sort();
        urls.dedup();
        let mut http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).no_proxy();
        if !urls.iter().any(|url| url.starts_with("https:")) {
            http = http.tls_certs_only([]);
        }
        let http = http
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(ANSWER_TIMEOUT)
            .pool_idle_timeout(Duration::from_secs(10));
        let http =
            http.build().map_err(|error| StartError::Settings(format!("`peers`: {}", root_cause(&error))))?;
        Ok(Self { urls, key, own_log: own_log.into(), http })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.urls.is_empty()
    }

    /// Posts a request to every other collector at once, and returns each one's URL and answer.
    pub(crate) async fn ask<Q: Serialize, R: DeserializeOwned>(
        &self,
        path: &str,
        body: &Q,
    ) -> Vec<(String, Result<R, PeerError>)> {
        self.ask_within(ANSWER_TIMEOUT, path, body).await
    }

    /// Like [`Self::ask`], with this timeout.
    pub(crate) async fn ask_within<Q: Serialize, R: DeserializeOwned>(
        &self,
        timeout: Duration,
        path: &str,
        body: &Q,
    ) -> Vec<(String, Result<R, PeerError>)> {
        let requests = self.urls.iter().map(|url| {
            let request = self.http.post(format!("{url}{path}")).bearer_auth(&self.key);
            answer(request.header(ASKER_HEADER, &self.own_log).timeout(timeout).json(body))
        });
        let answers = join_all(Vec::from_iter(requests)).await;
        self.urls
            .iter()
            .zip(answers)
            .filter_map(|(url, answer)| Some((url.clone(), answer.transpose()?)))
            .collect()
    }

    /// Opens an endless reply at every other collector, and returns each one's URL and lines.
    pub(crate) async fn follow<Q: Serialize>(
        &self,
        path: &str,
        body: &Q,
    ) -> Vec<(String, Result<impl Stream<Item = Result<String, LinesCodecError>> + use<Q>, PeerError>)> {
        let open = async |url: &String| {
            let request = self.http.post(format!("{url}{path}")).bearer_auth(&self.key).json(body);
            let request = request.header(ASKER_HEADER, &self.own_log).timeout(LONGEST_STREAM);
            let head = tokio::time::timeout(2 * CONNECT_TIMEOUT, reply(request)).await;
            let lines = head.unwrap_or_else(|late| Err(late.into())).transpose()?.map(|response| {
                let bytes = StreamReader::new(response.bytes_stream().map_err(std::io::Error::other));
                FramedRead::new(bytes, LinesCodec::new_with_max_length(64 << 10))
            });
            Some((url.clone(), lines))
        };
        join_all(Vec::from_iter(self.urls.iter().map(open))).await.into_iter().flatten().collect()
    }
}

async fn answer<R: DeserializeOwned>(request: reqwest::RequestBuilder) -> Result<Option<R>, PeerError> {
    let Some(response) = reply(request).await? else { return Ok(None) };
    Ok(Some(response.json().await?))
}

/// `None` if the peer turned out to be this collector.
async fn reply(request: reqwest::RequestBuilder) -> Result<Option<reqwest::Response>, PeerError> {
    let response = request.send().await?;
    match response.status() {
        IS_SELF => Ok(None),
        StatusCode::UNAUTHORIZED => Err(PeerError::WrongKey),
        status if status.is_success() => Ok(Some(response)),
        status => Err(response.json().await.map_or(PeerError::Status(status), PeerError::Refused)),
    }
}

/// Refuses a request that this collector sent to itself, so that all collectors can share one `peers` list.
pub(crate) async fn refuse_requests_from_self(
    State(own_log): State<std::sync::Arc<str>>,
    request: Request,
    next: Next,
) -> Response {
    if request.headers().get(ASKER_HEADER).map(HeaderValue::as_bytes) == Some(own_log.as_bytes()) {
        return IS_SELF.into_response();
    }
    next.run(request).await
}
