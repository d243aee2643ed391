//! Sends a reply that may be large from a nameless file, so that a reader who stalls holds no memory.

use std::io::{self, BufWriter, Seek};
use std::path::Path;

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use reach_http::{ApiError, Share};
use serde::Serialize;
use tempfile::SpooledData;
use tokio_util::io::ReaderStream;

const MAX_BYTES_IN_MEMORY: usize = 1 << 20;
const CHUNK_BYTES: usize = 64 << 10;

/// `share` is the memory that `value` holds, which is given back once it is written.
pub(crate) async fn json_reply(
    folder: &Path,
    value: impl Serialize + Send + 'static,
    share: Share,
) -> Result<Response, ApiError> {
    let mut out =
        BufWriter::with_capacity(CHUNK_BYTES, tempfile::spooled_tempfile_in(MAX_BYTES_IN_MEMORY, folder));
    let write = move || -> io::Result<SpooledData> {
        serde_json::to_writer(&mut out, &value)?;
        drop((value, share));
        let mut written = out.into_inner()?;
        written.rewind().map(|()| written.into_inner())
    };
    let unwritable =
        |error| ApiError::unavailable(format!("cannot write the reply in the server's data folder: {error}"));
    let body = match crate::blocking(write).await.map_err(unwritable)? {
        SpooledData::InMemory(bytes) => Body::from(bytes.into_inner()),
        SpooledData::OnDisk(file) => {
            Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file), CHUNK_BYTES))
        }
    };
    Ok(([(CONTENT_TYPE, "application/json")], body).into_response())
}
