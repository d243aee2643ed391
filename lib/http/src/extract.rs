//! Extractors that refuse a request with an [`ApiError`].

use axum::body::Bytes;
use axum::extract::rejection::{JsonRejection, PathRejection, QueryRejection};
use axum::extract::{DefaultBodyLimit, FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use reach_schemas::limits::MAX_VALUE_BYTES;
use serde::de::DeserializeOwned;

use crate::ApiError;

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
        Self::parse(&body).map(Self)
    }
}

impl<T: DeserializeOwned> ApiJson<T> {
    /// The value of a body that has been read.
    pub fn parse(body: &[u8]) -> Result<T, ApiError> {
        let refuse = |error: JsonRejection| ApiError::new(error.status(), "bad_request", error.body_text());
        axum::Json::from_bytes(body).map(|axum::Json(value)| value).map_err(refuse)
    }
}
