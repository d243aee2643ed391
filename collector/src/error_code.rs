//! The stable words by which programs tell the collector's errors apart. Each error type has a `code` method.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ErrorCode {
    BadRequest,
    NotFound,
    Conflict,
    Held,
    Ambiguous,
    TooLarge,
    BadRow,
    Unavailable,
    StoreUnavailable,
    IndexUnavailable,
    JournalFull,
    JournalFailing,
    Overloaded,
}

impl From<&reach_http::NoMemory> for ErrorCode {
    fn from(error: &reach_http::NoMemory) -> Self {
        match error {
            reach_http::NoMemory::Busy => Self::Overloaded,
            reach_http::NoMemory::TooLarge { .. } => Self::TooLarge,
        }
    }
}

impl ErrorCode {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::BadRequest => "bad_request",
            Self::NotFound => "not_found",
            Self::Conflict => "conflict",
            Self::Held => "held",
            Self::Ambiguous => "ambiguous",
            Self::TooLarge => "too_large",
            Self::BadRow => "bad_row",
            Self::Unavailable => "unavailable",
            Self::StoreUnavailable => "store_unavailable",
            Self::IndexUnavailable => "index_unavailable",
            Self::JournalFull => "journal_full",
            Self::JournalFailing => "journal_failing",
            Self::Overloaded => "overloaded",
        }
    }
}
