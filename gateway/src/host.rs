//! What a request's headers say of a call.

use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::request::Parts;
use reach_connectors::TraceContext;
use reach_http::ApiError;
use reach_router::CallOptions;

/// What the program that hosts an agent says in a request's headers.
#[derive(Clone, Default)]
pub struct Host {
    /// `Reach-User`: the user that the agent acts for.
    pub user: Option<String>,
    /// `traceparent`, `tracestate` and `Reach-User-Token`.
    pub options: CallOptions,
}

impl Host {
    /// Reads the headers.
    pub fn of(headers: &HeaderMap) -> Result<Self, ApiError> {
        let trace_context = TraceContext::from_headers(headers);
        let options = CallOptions {
            trace_context,
            key_id: reach_http::key_id(headers),
            user_token: header_text(headers, "reach-user-token")?,
            ..CallOptions::default()
        };
        Ok(Self { user: header_text(headers, "reach-user")?, options })
    }
}

impl<S: Sync> FromRequestParts<S> for Host {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        Self::of(&parts.headers)
    }
}

pub(crate) fn header_text(headers: &HeaderMap, name: &'static str) -> Result<Option<String>, ApiError> {
    let mut values = headers.get_all(name).iter();
    match (values.next().map(|value| std::str::from_utf8(value.as_bytes())), values.next()) {
        (None | Some(Ok("")), None) => Ok(None),
        (Some(Ok(text)), None) => Ok(Some(text.into())),
        _ => Err(ApiError::bad_request(format!("send the header {name} once, in UTF-8"))),
    }
}
