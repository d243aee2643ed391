//! What rmcp would get wrong in a message. It would round long numbers, so they are [wrapped](exact) before it
//! reads one and unwrapped after it has written one. It would drop one that holds half a surrogate pair, so that
//! becomes U+FFFD.

use std::borrow::Cow;
use std::io;

use bytes::{Bytes, BytesMut};
use reach_schemas::json::{exact, replace_lone_surrogates};
use reach_schemas::limits::MAX_VALUE_BYTES;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::codec::{Decoder, FramedRead};
use tokio_util::io::StreamReader;

const PIPE_BYTES: usize = 64 << 10;

/// Replaces a client's lone surrogates, and wraps the long numbers of a `tools/call`.
pub fn wrap_call(message: Bytes) -> Bytes {
    let message = without_lone_surrogates(message);
    #[derive(serde::Deserialize)]
    struct Head {
        method: String,
    }
    let is_call =
        |text: &str| serde_json::from_str::<Head>(text).is_ok_and(|head| head.method == "tools/call");
    match str::from_utf8(&message).map(exact::wrap) {
        Ok(Cow::Owned(wrapped)) if is_call(&wrapped) => wrapped.into(),
        _ => message,
    }
}

/// A client's lines, with the long numbers of its calls wrapped.
pub fn wrapping(input: impl AsyncRead + Unpin + Send) -> impl AsyncRead + Unpin + Send {
    edit_lines(input, wrap_call)
}

/// A server's lines, with their lone surrogates replaced.
pub(crate) fn readable(output: impl AsyncRead + Unpin + Send) -> impl AsyncRead + Unpin + Send {
    edit_lines(output, without_lone_surrogates)
}

fn without_lone_surrogates(message: Bytes) -> Bytes {
    match replace_lone_surrogates(&message) {
        Cow::Owned(replaced) => replaced.into(),
        Cow::Borrowed(_) => message,
    }
}

/// A writer that passes lines on to `output` with their numbers unwrapped. Dropping it closes `output`.
pub(crate) fn unwrapping(
    mut output: impl AsyncWrite + Unpin + Send + 'static,
) -> impl AsyncWrite + Unpin + Send {
    let unwrap = |line: Bytes| match str::from_utf8(&line).map(exact::unwrap) {
        Ok(Cow::Owned(unwrapped)) => unwrapped.into(),
        _ => line,
    };
    let (writer, written) = tokio::io::duplex(PIPE_BYTES);
    tokio::spawn(async move { tokio::io::copy(&mut edit_lines(written, unwrap), &mut output).await });
    writer
}

fn edit_lines(
    input: impl AsyncRead + Unpin + Send,
    edit: fn(Bytes) -> Bytes,
) -> impl AsyncRead + Unpin + Send {
    StreamReader::new(FramedRead::new(input, Lines { edit, searched: 0, is_overlong: false }))
}

/// Splits at line ends and edits each line. One over the limit passes in pieces, for its reader to refuse.
struct Lines {
    edit: fn(Bytes) -> Bytes,
    /// How much of the buffer is known to hold no line end.
    searched: usize,
    is_overlong: bool,
}

impl Decoder for Lines {
    type Item = Bytes;
    type Error = io::Error;

    fn decode(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Bytes>> {
        let unsearched = buffer.get(self.searched..).unwrap_or_default();
        if let Some(offset) = memchr::memchr(b'\n', unsearched) {
            let line = buffer.split_to(std::mem::take(&mut self.searched) + offset + 1).freeze();
            return Ok(Some(if std::mem::take(&mut self.is_overlong) { line } else { (self.edit)(line) }));
        }
        self.is_overlong |= buffer.len() > 2 * MAX_VALUE_BYTES;
        let piece = (self.is_overlong && !buffer.is_empty()).then(|| buffer.split().freeze());
        self.searched = buffer.len();
        Ok(piece)
    }

    fn decode_eof(&mut self, buffer: &mut BytesMut) -> io::Result<Option<Bytes>> {
        let line = self.decode(buffer)?;
        self.searched = 0;
        Ok(line.or_else(|| (!buffer.is_empty()).then(|| (self.edit)(buffer.split().freeze()))))
    }
}
