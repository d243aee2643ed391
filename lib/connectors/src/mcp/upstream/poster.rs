//! rmcp's HTTP client, except that `tools/call` and `tools/list` are posted here. rmcp would turn a 5xx with a
//! JSON-RPC body into a plain error, which hides that the write may have run. It also cannot write a long number, or
//! read half a surrogate pair.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderName, HeaderValue, StatusCode};
use reach_schemas::json::{exact, replace_lone_surrogates};
use reach_schemas::limits::MAX_VALUE_BYTES;
use reach_schemas::text::one_line;
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::streamable_http_client::{
    HttpStatusError, SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
};
use sse_stream::{Sse, SseStream};

const SESSION_HEADER: &str = "mcp-session-id";
/// A stream holds a call's progress as well as its result.
const MAX_STREAM_BYTES: usize = 4 * MAX_VALUE_BYTES;
const MAX_ERROR_CHARS: usize = 4096;

type Headers = HashMap<HeaderName, HeaderValue>;
type HttpError = StreamableHttpError<reqwest::Error>;

#[derive(Clone)]
pub(super) struct Poster(pub(super) reqwest::Client);

impl StreamableHttpClient for Poster {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let is_about_tools = matches!(&message, JsonRpcMessage::Request(sent)
            if matches!(sent.request, ClientRequest::CallToolRequest(_) | ClientRequest::ListToolsRequest(_)));
        if !is_about_tools {
            return self.0.post_message(uri, message, session, token, headers).await;
        }
        let mut request = self.0.post(&*uri).header(ACCEPT, "text/event-stream, application/json");
        request = request.headers(headers.into_iter().collect()).json(&exact::to_json(&message));
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        if let Some(session) = &session {
            request = request.header(SESSION_HEADER, &**session);
        }
        read_reply(request.send().await?, session.is_some()).await
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<(), HttpError> {
        self.0.delete_session(uri, session, token, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event_id: Option<String>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<BoxStream<'static, Result<Sse, SseError>>, HttpError> {
        self.0.get_stream(uri, session, last_event_id, token, headers).await
    }
}

async fn read_reply(
    mut response: reqwest::Response,
    has_session: bool,
) -> Result<StreamableHttpPostResponse, HttpError> {
    let header = |name: &str| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
    let (status, session) = (response.status(), header(SESSION_HEADER));
    let content_type = header(CONTENT_TYPE.as_str()).unwrap_or_default().to_ascii_lowercase();
    match status {
        StatusCode::ACCEPTED | StatusCode::NO_CONTENT => return Ok(StreamableHttpPostResponse::Accepted),
        StatusCode::NOT_FOUND if has_session => return Err(HttpError::SessionExpired),
        StatusCode::TOO_MANY_REQUESTS => {
            return Err(HttpStatusError::new(status.as_u16(), header(RETRY_AFTER.as_str())).into());
        }
        _ if status.is_success() && content_type.starts_with("text/event-stream") => {
            return Ok(StreamableHttpPostResponse::Sse(events(response), session));
        }
        _ => {}
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_VALUE_BYTES && status.is_success() {
            return Err(HttpError::ResponseBodyTooLarge { max_size: MAX_VALUE_BYTES });
        } else if body.len() > MAX_VALUE_BYTES {
            break;
        }
    }
    let is_refusal =
        status.is_client_error() && !matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
    match serde_json::from_slice::<ServerJsonRpcMessage>(&replace_lone_surrogates(&body)) {
        Ok(message) if status.is_success() => Ok(StreamableHttpPostResponse::Json(message, session)),
        Ok(error @ JsonRpcMessage::Error(_)) if is_refusal => {
            Ok(StreamableHttpPostResponse::Json(error, session))
        }
        _ => {
            let said = one_line(&String::from_utf8_lossy(&body), MAX_ERROR_CHARS);
            Err(HttpError::UnexpectedServerResponse(format!("HTTP {status}: {said}").into()))
        }
    }
}

fn events(response: reqwest::Response) -> BoxStream<'static, Result<Sse, SseError>> {
    let mut received = 0;
    let chunks = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(std::io::Error::other)?;
        received += chunk.len();
        if received > MAX_STREAM_BYTES {
            Err(std::io::Error::other("the reply is too long"))
        } else {
            Ok(chunk)
        }
    });
    let readable = |event: Sse| {
        let data = event
            .data
            .map(|data| String::from_utf8_lossy(&replace_lone_surrogates(data.as_bytes())).into_owned());
        Sse { data, ..event }
    };
    SseStream::from_bytes_stream(chunks).map(move |event| event.map(readable)).boxed()
}
