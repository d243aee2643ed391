//! The router's errors as HTTP replies.

use axum::response::{IntoResponse, Response};
use reach_http::ApiError;
use reach_router::ControlError;

/// Why a route gave no answer.
pub(crate) struct RouteError(ApiError);

impl From<ApiError> for RouteError {
    fn from(error: ApiError) -> Self {
        Self(error)
    }
}

impl From<ControlError> for RouteError {
    fn from(error: ControlError) -> Self {
        Self(match error {
            ControlError::Invalid(message) => ApiError::bad_request(message),
            ControlError::NotFound(message) => ApiError::not_found(message),
            ControlError::Forbidden(message) => ApiError::forbidden(message),
            ControlError::Conflict(message) => ApiError::conflict(message),
            ControlError::Unavailable(message) => ApiError::unavailable(message),
        })
    }
}

impl IntoResponse for RouteError {
    fn into_response(self) -> Response {
        self.0.into_response()
    }
}
