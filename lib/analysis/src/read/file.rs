//! Any supported file as a stream of events. Memory holds one record at a time.

use std::collections::VecDeque;
use std::io::{self, Cursor, Read};

use flate2::read::MultiGzDecoder;
use reach_schemas::Event;

use super::record::{Messages, Ready, Sink};
use super::spans;
use super::split::Splitter;

/// The largest single record: a line, an array's item, a whole JSON document or a protobuf message.
pub(super) const MAX_RECORD_BYTES: usize = 512 << 20;
const CHUNK_BYTES: usize = 256 << 10;
pub(super) const FORMATS: &str = "reach events, OTLP, Jaeger JSON or a chat transcript";

/// Why part of a file gave no events.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    /// One record is bad, and reading goes on.
    #[error("line {line}: {error}")]
    Record {
        /// The line of the file, from 1; in protobuf, the message.
        line: u64,
        /// What is wrong.
        error: String,
    },
    /// The rest of the file cannot be read.
    #[error("{0}")]
    File(String),
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        Self::File(match error.kind() {
            io::ErrorKind::UnexpectedEof => "the file was cut short; copy it again".into(),
            _ => error.to_string(),
        })
    }
}

/// Reads reach events, OTLP as JSON or protobuf, a Jaeger download or chat transcripts, plain or gzip.
pub fn events<'a>(source: impl Read + 'a) -> Events<'a> {
    Events {
        source: Box::new(source),
        buffer: Vec::new(),
        end: None,
        has_more: true,
        format: None,
        splitter: Splitter::default(),
        messages: Messages::default(),
        line: 0,
        ready: VecDeque::new(),
    }
}

#[derive(Clone, Copy)]
enum Format {
    Json,
    /// One OTLP request, or several end to end.
    Protobuf,
    /// Requests that each follow their length, as the OpenTelemetry Collector's file exporter writes them.
    FramedProtobuf,
}

/// The iterator that [`events`] returns.
pub struct Events<'a> {
    source: Box<dyn Read + 'a>,
    buffer: Vec<u8>,
    /// How the source ended, once it has.
    end: Option<Result<(), ReadError>>,
    has_more: bool,
    format: Option<Format>,
    splitter: Splitter,
    messages: Messages,
    line: u64,
    ready: Ready,
}

impl Iterator for Events<'_> {
    type Item = Result<Event, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.has_more && self.ready.is_empty() {
            self.has_more = self.read_record().unwrap_or_else(|error| {
                self.ready.push_back(Err(error));
                false
            });
        }
        self.ready.pop_front()
    }
}

impl Events<'_> {
    /// The line of the record that the last event came from, counted as in [`ReadError::Record`].
    pub fn line(&self) -> u64 {
        self.line
    }

    /// Returns whether there may be more.
    fn read_record(&mut self) -> Result<bool, ReadError> {
        let format = self.format.map_or_else(|| self.detect(), Ok)?;
        self.format = Some(format);
        let has_read = match format {
            Format::Json => self.read_json(),
            Format::Protobuf | Format::FramedProtobuf => self.read_protobuf(format)?,
        };
        if has_read {
            return Ok(true);
        }
        if let Some(end) = self.end.take() {
            self.messages.finish(&mut self.ready);
            return end.map(|()| false);
        }
        self.buffer.drain(..self.splitter.release());
        if self.buffer.len() > MAX_RECORD_BYTES {
            let limit = MAX_RECORD_BYTES >> 20;
            return Err(ReadError::File(format!("a record is over {limit} MiB; split it into JSON lines")));
        }
        self.fill();
        Ok(true)
    }

    /// Doubles what is buffered, so that a long record is scanned only a few times.
    fn fill(&mut self) {
        let room = (MAX_RECORD_BYTES + 1).saturating_sub(self.buffer.len());
        let wanted = self.buffer.len().min(room).max(CHUNK_BYTES);
        match self.source.by_ref().take(wanted as u64).read_to_end(&mut self.buffer) {
            Ok(count) if count < wanted => self.end = Some(Ok(())),
            Ok(_) => {}
            Err(error) => self.end = Some(Err(error.into())),
        }
    }

    fn detect(&mut self) -> Result<Format, ReadError> {
        self.fill();
        if self.buffer.starts_with(b"\x1f\x8b") {
            let head = Cursor::new(std::mem::take(&mut self.buffer));
            let rest = std::mem::replace(&mut self.source, Box::new(io::empty()));
            (self.source, self.end) = (Box::new(MultiGzDecoder::new(head.chain(rest))), None);
            self.fill();
        }
        // Every OTLP message with a span holds this field tag, which text never does.
        let is_binary = self.buffer.contains(&0x12);
        let refuse = |what: &str| Err(ReadError::File(format!("{what}; expected {FORMATS}, plain or gzip")));
        match self.buffer.as_slice() {
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'{' | b'[', 0, ..] => {
                Err(ReadError::File("the file is UTF-16; save it as UTF-8".into()))
            }
            [b'\n', ..] if is_binary => Ok(Format::Protobuf),
            [0..=8, _, _, _, b'\n', ..] if is_binary => Ok(Format::FramedProtobuf),
            [b'P', b'K', 3, 4, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] => {
                refuse("this is an archive, so unpack it first")
            }
            head if head.split(|byte| *byte == b'\n').next().is_some_and(|line| line.contains(&0)) => {
                refuse("this is not a text file")
            }
            _ => Ok(Format::Json),
        }
    }

    fn read_json(&mut self) -> bool {
        let Some(record) = self.splitter.next(&self.buffer, self.end.is_some()) else { return false };
        let (line, item) = (record.line, record.item);
        self.line = line;
        if self.messages.in_array && item.is_none() {
            self.messages.finish(&mut self.ready);
        }
        self.messages.in_array = item.is_some();
        let mut sink = Sink { line, item, ready: &mut self.ready, messages: &mut self.messages };
        match record.text(&self.buffer) {
            Ok(text) if text.starts_with('[') => sink.list(text),
            Ok(text) => sink.object(text),
            Err(error) => sink.reject(error),
        }
        true
    }

    /// Reads one `ResourceSpans` of a request, or one framed request. Either is a valid request by itself.
    fn read_protobuf(&mut self, format: Format) -> Result<bool, ReadError> {
        let rest = self.splitter.unread(&self.buffer);
        let bounds = match (format, rest) {
            (Format::FramedProtobuf, [a, b, c, d, ..]) => {
                Some((4, (u32::from_be_bytes([*a, *b, *c, *d]) as usize).saturating_add(4)))
            }
            (Format::Protobuf, [b'\n', after_tag @ ..]) => prost::decode_length_delimiter(after_tag)
                .ok()
                .map(|length| (0, length.saturating_add(1 + prost::length_delimiter_len(length)))),
            _ => None,
        };
        let Some((message, length)) = bounds.and_then(|(start, end)| Some((rest.get(start..end)?, end)))
        else {
            let is_cut = self.end.is_some() && !rest.trim_ascii().is_empty();
            return if is_cut {
                Err(ReadError::File("the protobuf is damaged or cut short".into()))
            } else {
                Ok(false)
            };
        };
        self.line += 1;
        let mut sink =
            Sink { line: self.line, item: None, ready: &mut self.ready, messages: &mut self.messages };
        sink.spans(spans::otlp_protobuf(message));
        self.splitter.skip(length);
        Ok(true)
    }
}
