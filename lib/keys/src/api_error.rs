//! HTTP errors as JSON with `code` and `message`, and extractors that refuse in that shape.

use axum::body::Bytes;
use axum::extract::rejection::{JsonRejection, PathRejection, QueryRejection};
use axum::extract::{DefaultBodyLimit, FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use reach_schemas::api::ErrorReply;
use reach_schemas::limits::MAX_VALUE_BYTES;
use serde::de::DeserializeOwned;

/// A refusal or a failure, ready to send.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status.
    pub status: StatusCode,
    /// A stable word for programs. It is also put in the response's extensions, for metrics.
    pub code: &'static str,
    /// What went wrong, and the way out.
    pub message: String,
}

impl ApiError {
    /// Any error.
    pub fn new(status: StatusCode, code: &'static str, message: impl ToString) -> Self {
        Self { status, code, message: message.to_string() }
    }

    /// 400: the request cannot be understood.
    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", message)
    }

    /// 403: the key is good, but not for this.
    pub fn forbidden(message: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", message)
    }

    /// 404.
    pub fn not_found(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", message)
    }

    /// 409.
    pub fn conflict(message: impl ToString) -> Self {
        Self::new(StatusCode::CONFLICT, "conflict", message)
    }

    /// 503: try again. OTLP exporters drop their data on a 500, so nothing here answers with one.
    pub fn unavailable(message: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", message)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let reply = ErrorReply { code: self.code.into(), message: self.message.clone() };
        let mut response = (self.status, axum::Json(reply)).into_response();
        let advice = match self.status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response.extensions_mut().insert(self);
        response
    }
}

/// A query string.
#[derive(Debug)]
pub struct ApiQuery<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for ApiQuery<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let refuse = |error: QueryRejection| ApiError::bad_request(error.body_text());
        Query::try_from_uri(&parts.uri).map(|Query(query)| Self(query)).map_err(refuse)
    }
}

/// The parameters in a path.
#[derive(Debug)]
pub struct ApiPath<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for ApiPath<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let refuse = |error: PathRejection| ApiError::bad_request(error.body_text());
        Path::from_request_parts(parts, state).await.map(|Path(path)| Self(path)).map_err(refuse)
    }
}

/// A JSON body, whatever its `Content-Type`: `curl -d` names another, and keys are never sent as cookies.
#[derive(Debug)]
pub struct ApiJson<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for ApiJson<T> {
    type Rejection = ApiError;

    async fn from_request(mut request: Request, state: &S) -> Result<Self, ApiError> {
        DefaultBodyLimit::max(MAX_VALUE_BYTES).apply(&mut request);
        let body = Bytes::from_request(request, state).await.map_err(|error| match error.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                ApiError::new(status, "too_large", format!("the body is over {} MiB", MAX_VALUE_BYTES >> 20))
            }
            _ => ApiError::bad_request(error.body_text()),
        })?;
        let refuse = |error: JsonRejection| ApiError::new(error.status(), "bad_request", error.body_text());
        axum::Json::from_bytes(&body).map(|axum::Json(value)| Self(value)).map_err(refuse)
    }
}
