//! Any supported file as a stream of events. Memory holds one record at a time, or one run of a history.

use std::borrow::BorrowMut;
use std::io::{self, Cursor, Read};

use flate2::read::MultiGzDecoder;
use reach_schemas::Event;
use reach_schemas::json::View;

#[cfg(feature = "archives")]
use super::archive::EvalArchive;
use super::folder::Input;
use super::formats::EXPECTED;
use super::non_finite;
use super::output::{MAX_RECORD_BYTES, Output, ReadError, Reader, Ready};
use super::record::Dispatcher;
use super::spans;
use super::split::{RecordError, Splitter};

const CHUNK_BYTES: usize = 256 << 10;

type Source<'a> = Box<dyn Read + 'a>;

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        Self::File(match error.kind() {
            io::ErrorKind::UnexpectedEof => "the file was cut short; copy it again".into(),
            _ => error.to_string(),
        })
    }
}

/// Reads one file of any supported format, plain or compressed. A [`Reader`] also says what it passed over.
pub fn events<'a>(source: impl Read + 'a) -> Events<'a> {
    Events::new(Reader::default(), Box::new(source), None)
}

impl Reader {
    /// Reads `source`, which is the content of `input`.
    pub fn events<'a>(&mut self, input: &Input, source: impl Read + 'a) -> Events<'a, &mut Self> {
        let name_of = |path: &std::path::Path| Some(path.file_name()?.to_string_lossy().into_owned());
        self.folder_name = input.path.parent().and_then(name_of);
        Events::new(self, Box::new(source), name_of(&input.path).filter(|_| input.is_in_folder))
    }
}

#[derive(Clone, Copy)]
enum Format {
    Json,
    /// One OTLP request, or several end to end.
    Protobuf,
    /// Requests that each follow their length, as the OpenTelemetry Collector's file exporter writes them.
    FramedProtobuf,
    #[cfg(feature = "archives")]
    Zip,
}

/// The iterator that [`events`] returns.
pub struct Events<'a, R = Reader> {
    reader: R,
    /// The file's name, if it was found in a folder. It is then only counted if it holds no run.
    name_in_folder: Option<String>,
    source: Source<'a>,
    buffer: Vec<u8>,
    /// How the source ended, once it has.
    end: Option<Result<(), ReadError>>,
    has_more: bool,
    format: Option<Format>,
    splitter: Splitter,
    dispatcher: Dispatcher,
    #[cfg(feature = "archives")]
    archive: Option<EvalArchive>,
    is_in_array: bool,
    line: u64,
    ready: Ready,
}

impl<R: BorrowMut<Reader>> Iterator for Events<'_, R> {
    type Item = Result<Event, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.has_more && self.ready.is_empty() {
            self.has_more = self.read_record().unwrap_or_else(|error| {
                self.ready.push_back(Err(error));
                false
            });
            if let Some(name) =
                self.name_in_folder.as_ref().filter(|_| !self.has_more && !self.dispatcher.has_runs)
            {
                self.reader.borrow_mut().skip_file(name);
                self.ready.clear();
            }
        }
        self.ready.pop_front()
    }
}

impl<'a, R: BorrowMut<Reader>> Events<'a, R> {
    fn new(reader: R, source: Source<'a>, name_in_folder: Option<String>) -> Self {
        Self {
            reader,
            name_in_folder,
            source,
            buffer: Vec::new(),
            end: None,
            has_more: true,
            format: None,
            splitter: Splitter::default(),
            dispatcher: Dispatcher::default(),
            #[cfg(feature = "archives")]
            archive: None,
            is_in_array: false,
            line: 0,
            ready: Ready::new(),
        }
    }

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
            #[cfg(feature = "archives")]
            Format::Zip => self.read_archive()?,
        };
        if has_read && !self.dispatcher.has_given_up() {
            return Ok(true);
        }
        self.buffer.drain(..self.splitter.release());
        let end = match self.end.take() {
            None if self.dispatcher.has_given_up() => Some(Ok(())),
            None if self.buffer.len() > MAX_RECORD_BYTES => {
                let limit = MAX_RECORD_BYTES >> 20;
                Some(Err(ReadError::File(format!("a record is over {limit} MiB; split it into JSON lines"))))
            }
            end => end,
        };
        if let Some(end) = end {
            self.buffer = Vec::new();
            let (line, reader) = (self.line, self.reader.borrow_mut());
            self.dispatcher.finish(&mut Output { line, item: None, ready: &mut self.ready, reader });
            return end.map(|()| false);
        }
        self.fill();
        if matches!(format, Format::Json) {
            non_finite::replace_with_null(&mut self.buffer);
        }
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
            self.unpack(|packed| Ok(Box::new(MultiGzDecoder::new(packed))))?;
        }
        #[cfg(feature = "archives")]
        match self.buffer.as_slice() {
            [0x28, 0xb5, 0x2f, 0xfd, ..] => {
                self.unpack(|packed| Ok(Box::new(zstd::Decoder::new(packed)?)))?
            }
            [b'P', b'K', 3, 4, ..] => return Ok(Format::Zip),
            _ => {}
        }
        // Every OTLP message with a span holds this field tag, which text never does.
        let is_binary = self.buffer.contains(&0x12);
        let refuse = |what: &str| Err(ReadError::File(format!("{what}; {EXPECTED}")));
        match self.buffer.as_slice() {
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'{' | b'[', 0, ..] => {
                Err(ReadError::File("the file is UTF-16; save it as UTF-8".into()))
            }
            [b'\n', ..] if is_binary => Ok(Format::Protobuf),
            [0..=8, _, _, _, b'\n', ..] if is_binary => Ok(Format::FramedProtobuf),
            [b'P', b'K', 3, 4, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] => Err(packed_in_archive()),
            [b'P', b'A', b'R', b'1', ..] => {
                Err(ReadError::File("this is a Parquet file; save its rows as JSON lines".into()))
            }
            head if head.starts_with(b"SQLite format 3\0") => refuse("this is a SQLite database"),
            head if head.split(|byte| *byte == b'\n').next().is_some_and(|line| line.contains(&0)) => {
                refuse("this is not a text file")
            }
            _ => {
                non_finite::replace_with_null(&mut self.buffer);
                Ok(Format::Json)
            }
        }
    }

    fn unpack(&mut self, decoder: fn(Source<'a>) -> io::Result<Source<'a>>) -> io::Result<()> {
        let head = Cursor::new(std::mem::take(&mut self.buffer));
        let rest = std::mem::replace(&mut self.source, Box::new(io::empty()));
        (self.source, self.end) = (decoder(Box::new(head.chain(rest)))?, None);
        self.fill();
        Ok(())
    }

    fn read_json(&mut self) -> bool {
        let input =
            if self.end.is_some() { &self.buffer } else { non_finite::without_cut_word(&self.buffer) };
        let Some(record) = self.splitter.next(input, self.end.is_some()) else { return false };
        let (line, item, reader) = (record.line, record.item, self.reader.borrow_mut());
        let may_be_unfinished =
            (reader.allows_unfinished_line && self.dispatcher.has_runs) || self.dispatcher.is_in_history();
        let is_last_line =
            item.is_none() && self.end == Some(Ok(())) && self.splitter.unread(&self.buffer).is_empty();
        let mut output = Output { line, item, ready: &mut self.ready, reader };
        if self.is_in_array && item.is_none() {
            self.dispatcher.end_list(&mut output);
        }
        (self.line, self.is_in_array) = (line, item.is_some());
        let text = record.text(&self.buffer);
        let is_cut = |text: &&str| View::parse(text).is_err_and(|error| error.is_eof());
        if may_be_unfinished
            && is_last_line
            && text.as_ref().map_or_else(|error| *error == RecordError::NotUtf8, is_cut)
        {
            output.skip("a last line that is cut short or still being written");
        } else {
            self.dispatcher.add(text, &mut output);
        }
        true
    }

    /// A zip's index is at its end, so it is read whole.
    #[cfg(feature = "archives")]
    fn read_archive(&mut self) -> Result<bool, ReadError> {
        if self.archive.is_none() && self.end == Some(Ok(())) {
            self.archive =
                Some(EvalArchive::open(std::mem::take(&mut self.buffer))?.ok_or_else(packed_in_archive)?);
            self.dispatcher.has_runs = true;
        }
        let Some(archive) = &mut self.archive else { return Ok(false) };
        self.line += 1;
        let (line, reader) = (self.line, self.reader.borrow_mut());
        Ok(archive.read_entry(&mut Output { line, item: None, ready: &mut self.ready, reader }))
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
        let mut output =
            Output { line: self.line, item: None, ready: &mut self.ready, reader: self.reader.borrow_mut() };
        // Requests of spans and of logs begin alike, and differ in the types of their records' fields.
        let spans = spans::otlp_protobuf(message);
        let logs = spans.is_err().then(|| spans::otlp_logs_protobuf(message).ok()).flatten();
        self.dispatcher.has_runs |= spans.is_ok() || logs.is_some();
        match logs {
            Some(logs) => output.logs(Ok(logs)),
            None => output.spans(spans),
        }
        self.splitter.skip(length);
        Ok(true)
    }
}

fn packed_in_archive() -> ReadError {
    ReadError::File("this is an archive, so unpack it first".into())
}
