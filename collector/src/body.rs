//! Reads the body of a request that brings events, and decompresses it.

use std::io::{self, Read};

use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode, header};
use reach_http::{ApiError, HeldBody, Memory};
use reach_schemas::limits::MAX_REQUEST_BYTES;

use crate::cpu::CpuPool;

/// The window that a zstd frame may ask for: 2²⁶ bytes, the size of the largest body.
const ZSTD_WINDOW_LOG: u32 = 26;
/// How many more copies of a body are made as its events are read, and put in the journal.
pub(crate) const COPIES_OF_BODY: usize = 2;

#[derive(Clone)]
pub(crate) struct BodyReader {
    pub(crate) memory: Memory,
    pub(crate) cpu: CpuPool,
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
    /// The whole body of a request, decompressed.
    pub(crate) async fn read(&self, request: Request) -> Result<HeldBody, ApiError> {
        let encoding = Encoding::of(request.headers())?;
        let body = HeldBody::read(request.into_body(), &self.memory, MAX_REQUEST_BYTES).await?;
        let Some(encoding) = encoding else { return Ok(body) };
        let inflated = HeldBody::new(&self.memory, MAX_REQUEST_BYTES);
        self.cpu.run(move || inflate(&body, encoding, inflated)).await
    }
}

fn inflate(body: &[u8], encoding: Encoding, mut inflated: HeldBody) -> Result<HeldBody, ApiError> {
    let corrupt =
        |error: io::Error| ApiError::bad_request(format!("the body cannot be decompressed: {error}"));
    let mut decoder: Box<dyn Read> = match encoding {
        Encoding::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(body)),
        Encoding::Zstd => {
            let mut decoder = zstd::Decoder::with_buffer(body).map_err(corrupt)?;
            decoder.window_log_max(ZSTD_WINDOW_LOG).map_err(corrupt)?;
            Box::new(decoder)
        }
    };
    let mut chunk = Vec::new();
    while decoder.by_ref().take(256 << 10).read_to_end(&mut chunk).map_err(corrupt)? > 0 {
        inflated.push(&chunk)?;
        chunk.clear();
    }
    Ok(inflated)
}
