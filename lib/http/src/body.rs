//! Reads a request's body within a limit of size, and within the server's memory.
//!
//! Memory is charged as bytes arrive, never from `Content-Length`, so a client that only announces a large body
//! holds nothing.

use std::error::Error;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use reach_schemas::json::tokens;
use reach_schemas::limits::{MAX_ACTION_VALUES, MAX_VALUE_BYTES};

use crate::{ApiError, Memory, Share, TooSlow};

/// Room is made for a body that says its length, up to this much before any of it has come.
const MAX_RESERVED_BYTES: usize = 4 << 20;
/// What a call takes for each value of its arguments, which it holds as a tree and copies once.
const BYTES_PER_VALUE: usize = 400;
/// How many copies of their text it makes, for the tool, the record and the journal.
const COPIES_OF_TEXT: usize = 8;

/// A whole body.
#[derive(Debug)]
pub struct HeldBody {
    /// Its content.
    pub bytes: Vec<u8>,
    /// The memory that it holds, to which its request may add.
    pub share: Share,
    max_bytes: usize,
}

impl std::ops::Deref for HeldBody {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl HeldBody {
    /// An empty one, which may grow to `max_bytes`.
    pub fn new(memory: &Memory, max_bytes: usize) -> Self {
        Self { bytes: Vec::new(), share: memory.share(), max_bytes }
    }

    /// Adds to its end.
    pub fn push(&mut self, chunk: &[u8]) -> Result<(), ApiError> {
        self.check_room(chunk.len())?;
        self.share.try_grow(chunk.len())?;
        self.bytes.extend_from_slice(chunk);
        Ok(())
    }

    /// Reads a body to its end.
    pub async fn read(mut incoming: Body, memory: &Memory, max_bytes: usize) -> Result<Self, ApiError> {
        let (mut body, announced) = (Self::new(memory, max_bytes), incoming.size_hint().lower() as usize);
        body.check_room(announced)?;
        body.bytes.reserve_exact(MAX_RESERVED_BYTES.min(announced));
        while let Some(frame) = incoming.frame().await {
            body.push(frame.map_err(cut_short)?.data_ref().map_or(&[], |chunk| chunk))?;
        }
        Ok(body)
    }

    /// Reads JSON that holds the arguments of calls, and takes the memory that those calls will need.
    pub async fn read_calls(incoming: Body, memory: &Memory) -> Result<Self, ApiError> {
        let mut body = Self::read(incoming, memory, MAX_VALUE_BYTES).await?;
        let values = count_values(&String::from_utf8_lossy(&body));
        if values > MAX_ACTION_VALUES {
            return Err(too_large(format!(
                "the body has over {MAX_ACTION_VALUES} JSON values, counting 3 for an object or a list; send fewer in one \
                 call, or send the data as one string"
            )));
        }
        body.share.try_grow_up_to(values * BYTES_PER_VALUE + body.bytes.len() * COPIES_OF_TEXT)?;
        Ok(body)
    }

    fn check_room(&self, more_bytes: usize) -> Result<(), ApiError> {
        if self.bytes.len().saturating_add(more_bytes) <= self.max_bytes {
            return Ok(());
        }
        Err(too_large(format!(
            "the body is over {} MiB, uncompressed; send less at a time",
            self.max_bytes >> 20
        )))
    }
}

fn count_values(json: &str) -> usize {
    let weight = |token: &str| match token {
        "{" | "[" => 3,
        "," => 1,
        _ => 0,
    };
    tokens(json).map(|token| weight(token.text)).sum()
}

fn too_large(message: String) -> ApiError {
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message)
}

fn cut_short(error: axum::Error) -> ApiError {
    let mut causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    if causes.any(<dyn Error>::is::<TooSlow>) {
        ApiError::new(StatusCode::REQUEST_TIMEOUT, "too_slow", TooSlow)
    } else {
        ApiError::bad_request(format!("the body was cut short: {error}"))
    }
}
