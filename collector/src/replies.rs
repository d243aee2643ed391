//! Turns the collector's errors into HTTP replies, so that a route can use `?` on any of them.

use axum::http::StatusCode;
use reach_http::ApiError;

use crate::audit::{AuditError, FilterError, RemovalError};
use crate::backup::BackupError;
use crate::error_code::ErrorCode;
use crate::log::LogError;
use crate::search::SearchError;
use crate::status::NotReady;
use crate::store::StoreError;
use crate::traces::TraceError;

fn status_of(code: ErrorCode) -> StatusCode {
    match code {
        ErrorCode::BadRequest => StatusCode::BAD_REQUEST,
        ErrorCode::NotFound => StatusCode::NOT_FOUND,
        ErrorCode::Conflict | ErrorCode::Held | ErrorCode::Ambiguous => StatusCode::CONFLICT,
        ErrorCode::TooLarge => StatusCode::UNPROCESSABLE_ENTITY,
        ErrorCode::BadRow => StatusCode::BAD_GATEWAY,
        ErrorCode::Unavailable
        | ErrorCode::StoreUnavailable
        | ErrorCode::IndexUnavailable
        | ErrorCode::JournalFull
        | ErrorCode::JournalFailing
        | ErrorCode::Overloaded => StatusCode::SERVICE_UNAVAILABLE,
    }
}

fn reply(code: ErrorCode, message: impl ToString) -> ApiError {
    ApiError::new(status_of(code), code.as_str(), message)
}

/// Each error type is listed with the function that gives its code.
macro_rules! convert {
    ($($error:ty => $code_of:expr,)*) => {$(
        impl From<$error> for ApiError {
            fn from(error: $error) -> Self {
                reply($code_of(&error), error)
            }
        }
    )*};
}

convert! {
    AuditError => AuditError::code,
    BackupError => BackupError::code,
    FilterError => |_| ErrorCode::BadRequest,
    LogError => LogError::code,
    NotReady => NotReady::code,
    RemovalError => RemovalError::code,
    SearchError => SearchError::code,
    StoreError => |_| ErrorCode::StoreUnavailable,
    TraceError => TraceError::code,
}
