//! What a transport's error says of the call: whether it surely never ran, or may have.

use std::error::Error;

use http::header::RETRY_AFTER;
use http::{HeaderMap, StatusCode};
use rmcp::transport::DynamicTransportError;
use rmcp::transport::streamable_http_client::StreamableHttpError;

use crate::ConnectorError;
use crate::http_client::{retry_after, transport_error};
use crate::output::too_large;

pub(super) fn unauthorised() -> ConnectorError {
    ConnectorError::not_sent("the server wants a valid credential, with enough rights").lasting()
}

pub(super) fn transport_failure(error: DynamicTransportError) -> ConnectorError {
    match error.error.downcast::<StreamableHttpError<reqwest::Error>>() {
        Ok(error) => http_failure(*error),
        Err(error) => ConnectorError::unknown(error as Box<dyn Error>),
    }
}

/// What an error of the HTTP transport says of the call.
pub fn http_failure(error: StreamableHttpError<reqwest::Error>) -> ConnectorError {
    use StreamableHttpError as Http;
    match error {
        Http::Client(error) => transport_error(error),
        Http::HttpStatus(refusal) if refusal.status == 429 => {
            let header =
                refusal.retry_after.as_ref().and_then(|pause| Some((RETRY_AFTER, pause.parse().ok()?)));
            let retry_after = retry_after(&HeaderMap::from_iter(header));
            ConnectorError { retry_after, ..ConnectorError::not_sent(refusal) }
        }
        Http::AuthRequired(_) | Http::InsufficientScope(_) => unauthorised(),
        Http::SessionExpired => ConnectorError::not_sent(error),
        Http::ResponseBodyTooLarge { .. } => too_large(),
        Http::UnexpectedServerResponse(text) => match status_in(&text) {
            Some(StatusCode::UNAUTHORIZED) => unauthorised(),
            Some(StatusCode::FORBIDDEN) => ConnectorError::not_sent(text).lasting(),
            Some(status) if status.is_client_error() => ConnectorError::rejected(text),
            _ => ConnectorError::unknown(text),
        },
        other => ConnectorError::unknown(other),
    }
}

/// rmcp gives the status of most refusals only as text: "HTTP 413 Payload Too Large: ...".
fn status_in(text: &str) -> Option<StatusCode> {
    text.strip_prefix("HTTP ")?.get(..3)?.parse().ok()
}
