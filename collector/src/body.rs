//! Reads a request's body within limits of size and shared memory.
//!
//! Memory is charged as bytes arrive or inflate, never from `Content-Length`, so a client that only
//! announces a large body holds nothing.

use std::error::Error;
use std::io::{self, Read};
use std::ops::Deref;
use std::sync::Arc;

use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode, header};
use http_body_util::BodyExt;
use reach_http::{ApiError, TooSlow};
use reach_schemas::limits::MAX_REQUEST_BYTES;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::cpu::CpuPool;

/// All the bodies in memory at once: two of the largest, compressed and inflated.
const BUDGET_BYTES: usize = 4 * MAX_REQUEST_BYTES;
/// Room is made for a body that says its length, up to this much before any of it has come.
const MAX_RESERVED_BYTES: usize = 4 << 20;
/// The window that a zstd frame may ask for: 2²⁶ bytes, the size of the largest body.
const ZSTD_WINDOW_LOG: u32 = 26;

/// Clones share one budget.
#[derive(Clone)]
pub(crate) struct BodyReader {
    budget: Arc<Semaphore>,
    cpu: CpuPool,
}

/// A body, which holds its share of the budget until it is dropped.
pub(crate) struct Body {
    bytes: Vec<u8>,
    budget: Arc<Semaphore>,
    share: Option<OwnedSemaphorePermit>,
}

impl Deref for Body {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Body {
    fn new(budget: &Arc<Semaphore>) -> Self {
        Self { bytes: Vec::new(), budget: budget.clone(), share: None }
    }

    fn push(&mut self, chunk: &[u8]) -> Result<(), ApiError> {
        if self.bytes.len() + chunk.len() > MAX_REQUEST_BYTES {
            return Err(too_large());
        }
        let more = self.budget.clone().try_acquire_many_owned(chunk.len() as u32).map_err(|_| {
            let message = "the collector is reading as much as it can hold; send this again shortly";
            ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "overloaded", message)
        })?;
        match &mut self.share {
            Some(share) => share.merge(more),
            None => self.share = Some(more),
        }
        self.bytes.extend_from_slice(chunk);
        Ok(())
    }

    fn inflate(self, encoding: Encoding) -> Result<Self, ApiError> {
        let corrupt =
            |error: io::Error| ApiError::bad_request(format!("the body cannot be decompressed: {error}"));
        let mut decoder: Box<dyn Read> = match encoding {
            Encoding::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(&*self)),
            Encoding::Zstd => {
                let mut decoder = zstd::Decoder::with_buffer(&*self).map_err(corrupt)?;
                decoder.window_log_max(ZSTD_WINDOW_LOG).map_err(corrupt)?;
                Box::new(decoder)
            }
        };
        let (mut inflated, mut chunk) = (Self::new(&self.budget), Vec::new());
        while decoder.by_ref().take(256 << 10).read_to_end(&mut chunk).map_err(corrupt)? > 0 {
            inflated.push(&chunk)?;
            chunk.clear();
        }
        Ok(inflated)
    }
}

#[derive(Clone, Copy)]
enum Encoding {
    Gzip,
    Zstd,
}

impl Encoding {
    fn of(headers: &HeaderMap) -> Result<Option<Self>, ApiError> {
        let name = headers.get(header::CONTENT_ENCODING).map(|name| name.as_bytes().to_ascii_lowercase());
        match name.as_deref() {
            None | Some(b"" | b"identity") => Ok(None),
            Some(b"gzip" | b"x-gzip") => Ok(Some(Self::Gzip)),
            Some(b"zstd") => Ok(Some(Self::Zstd)),
            Some(_) => {
                let message = "Content-Encoding must be gzip, zstd or identity";
                Err(ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_encoding", message))
            }
        }
    }
}

impl BodyReader {
    pub(crate) fn new(cpu: CpuPool) -> Self {
        Self { budget: Arc::new(Semaphore::new(BUDGET_BYTES)), cpu }
    }

    /// The whole body of a request, decompressed.
    pub(crate) async fn read(&self, request: Request) -> Result<Body, ApiError> {
        let encoding = Encoding::of(request.headers())?;
        let mut incoming = request.into_body();
        let announced = axum::body::HttpBody::size_hint(&incoming).lower();
        if announced > MAX_REQUEST_BYTES as u64 {
            return Err(too_large());
        }
        let mut body = Body::new(&self.budget);
        body.bytes.reserve_exact(MAX_RESERVED_BYTES.min(announced as usize));
        while let Some(frame) = incoming.frame().await {
            body.push(frame.map_err(cut_short)?.data_ref().map_or(&[], |chunk| chunk))?;
        }
        match encoding {
            Some(encoding) => self.cpu.run(move || body.inflate(encoding)).await,
            None => Ok(body),
        }
    }
}

fn too_large() -> ApiError {
    let message =
        format!("the body is over {} MiB once decompressed; send smaller batches", MAX_REQUEST_BYTES >> 20);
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
