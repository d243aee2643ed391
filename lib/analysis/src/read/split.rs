//! Splits JSON text into records: its lines, the items of its array, or values that span lines.
//!
//! A bad record never causes a good one to be lost, and the work is linear whatever the input.

use std::ops::Range;

use reach_schemas::text::without_position;
use serde::de::IgnoredAny;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Why a part of the input is not the text of a record.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant means")]
pub enum RecordError {
    #[error("not UTF-8 text; save it as UTF-8")]
    NotUtf8,
    #[error("the array has no closing `]`; the input may have been cut short")]
    UnclosedArray,
    #[error("not JSON: {0}")]
    NotJson(String),
}

/// The records of a request body, each with its line from 1, or in an array its place from 1.
///
/// A record is only text: whether it is JSON, and an event, is for [`reach_schemas::Event::parse`] to say.
pub fn records(body: &[u8]) -> impl Iterator<Item = (u64, Result<&str, RecordError>)> {
    split(body).map(|record| (record.item.unwrap_or(record.line), record.text(body)))
}

/// The records of a file, each with the line that it begins on, in an array too.
pub fn records_by_line(file: &[u8]) -> impl Iterator<Item = (u64, Result<&str, RecordError>)> {
    split(file).map(|record| (record.line, record.text(file)))
}

fn split(input: &[u8]) -> impl Iterator<Item = RawRecord> {
    let mut splitter = Splitter::default();
    std::iter::from_fn(move || splitter.next(input, true))
}

/// Where one record lies in the input, before it is parsed.
pub(super) struct RawRecord {
    pub(super) line: u64,
    /// Its place in the array, if it is in one.
    pub(super) item: Option<u64>,
    bytes: Result<Range<usize>, RecordError>,
}

impl RawRecord {
    pub(super) fn text(self, input: &[u8]) -> Result<&str, RecordError> {
        std::str::from_utf8(&input[self.bytes?]).map_err(|_| RecordError::NotUtf8)
    }
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Place {
    #[default]
    Start,
    /// In the array that the input began with, after this many items.
    Array(u64),
    Lines,
}

#[derive(Default)]
pub(super) struct Splitter {
    /// How many bytes of the input have been dealt with.
    position: usize,
    lines_passed: u64,
    place: Place,
    /// A value that began on an earlier line broke this many bytes ahead; up to there, each line stands alone.
    broken_for: usize,
    /// The last value ended before its line did, so more may follow it there.
    is_mid_line: bool,
}

impl Splitter {
    /// The next record. `None` means that more input is needed, or if it is `complete`, that it has ended.
    pub(super) fn next(&mut self, input: &[u8], complete: bool) -> Option<RawRecord> {
        loop {
            let is_gap = |byte: &u8| byte.is_ascii_whitespace() || *byte == b',';
            let gap = input[self.position..].iter().take_while(|byte| is_gap(byte)).count();
            // A carriage return at the very end may be half of a line end.
            let held_back = usize::from(!complete && gap > 0 && self.position + gap == input.len());
            self.advance(input, gap - held_back);
            let rest = &input[self.position..];
            if !complete && rest.len() < BYTE_ORDER_MARK.len() {
                return None;
            }
            match (self.place, rest.first()) {
                // Files that were joined end to end have a mark at each joint.
                _ if rest.starts_with(BYTE_ORDER_MARK) => self.advance(input, BYTE_ORDER_MARK.len()),
                (Place::Start, Some(b'[')) => {
                    self.place = Place::Array(0);
                    self.advance(input, 1);
                }
                (Place::Array(_), Some(b']')) => {
                    self.place = Place::Lines;
                    self.advance(input, 1);
                }
                (Place::Array(count), None) => {
                    self.place = Place::Lines;
                    let bytes = Err(RecordError::UnclosedArray);
                    return Some(RawRecord { line: self.lines_passed + 1, item: Some(count + 1), bytes });
                }
                (Place::Array(count), Some(_)) => {
                    let length = item_length(rest).or(complete.then_some(rest.len()))?;
                    self.place = if length == rest.len() { Place::Lines } else { Place::Array(count + 1) };
                    return Some(RawRecord { item: Some(count + 1), ..self.take(input, length) });
                }
                (_, None) => return None,
                (_, Some(_)) => {
                    self.place = Place::Lines;
                    return self.value(input, complete);
                }
            }
        }
    }

    /// Forgets the input that has been dealt with, and returns how many bytes that was.
    pub(super) fn release(&mut self) -> usize {
        std::mem::take(&mut self.position)
    }

    /// The input that has not been dealt with, for a caller that splits it in another way.
    pub(super) fn unread<'a>(&self, input: &'a [u8]) -> &'a [u8] {
        &input[self.position..]
    }

    pub(super) fn skip(&mut self, length: usize) {
        self.position += length;
    }

    fn value(&mut self, input: &[u8], complete: bool) -> Option<RawRecord> {
        let rest = &input[self.position..];
        // Looking for the end of the line before each of its values would be quadratic.
        if let Some(length) = self.is_mid_line.then(|| length_before_comma(rest)).flatten() {
            return Some(self.take(input, length));
        }
        let line = &rest[..line_length(rest, complete)?];
        let following = rest[line.len()..].trim_ascii_start().first();
        if following.is_none() && !complete {
            return None;
        }
        self.is_mid_line = false;
        let stands_alone = line.trim_ascii_end().ends_with(b"}") && matches!(following, None | Some(b'{'));
        if stands_alone || self.broken_for > 0 || !matches!(line.first(), Some(b'{' | b'[')) {
            return Some(self.take(input, line.len()));
        }
        let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
        match values.next()? {
            Ok(_) => {
                let length = values.byte_offset();
                let after = rest[length..].iter().find(|byte| !matches!(byte, b' ' | b'\t'));
                let ends_cleanly = length > line.len() || matches!(after, None | Some(b',' | b'\r' | b'\n'));
                self.is_mid_line = ends_cleanly && length < line.len();
                Some(self.take(input, if ends_cleanly { length } else { line.len() }))
            }
            Err(error) if error.is_eof() && !complete => None,
            Err(error) if matches!(line.trim_ascii(), b"{" | b"[") => {
                // An indented document: one fault, not one for each of its lines.
                let next_value = memchr::memmem::find(rest, b"\n{").or(complete.then_some(rest.len()))?;
                let lines = memchr::memchr_iter(b'\n', &rest[..next_value]).count();
                let line = self.lines_passed + error.line().clamp(1, lines + 1) as u64;
                let passed = lines_before_fault(rest, &error);
                // One that was cut short runs on into the next. Any further, and each might run to the end.
                if memchr::memmem::find_iter(passed, b"\n{").nth(1).is_some() {
                    self.broken_for = passed.len();
                }
                self.advance(input, next_value);
                Some(RawRecord {
                    line,
                    item: None,
                    bytes: Err(RecordError::NotJson(without_position(&error))),
                })
            }
            Err(error) => {
                self.broken_for = lines_before_fault(rest, &error).len();
                Some(self.take(input, line.len()))
            }
        }
    }

    fn take(&mut self, input: &[u8], length: usize) -> RawRecord {
        let record = RawRecord {
            line: self.lines_passed + 1,
            item: None,
            bytes: Ok(self.position..self.position + length),
        };
        self.advance(input, length);
        record
    }

    fn advance(&mut self, input: &[u8], length: usize) {
        let line_ends = memchr::memchr2_iter(b'\n', b'\r', &input[self.position..self.position + length]);
        let counted = line_ends.filter(|at| !input[self.position + at..].starts_with(b"\r\n"));
        self.lines_passed += counted.count() as u64;
        self.position += length;
        self.broken_for = self.broken_for.saturating_sub(length);
    }
}

fn line_length(text: &[u8], complete: bool) -> Option<usize> {
    memchr::memchr2(b'\n', b'\r', text).or(complete.then_some(text.len()))
}

/// The length of the object or array that `text` begins with, if a comma follows it.
fn length_before_comma(text: &[u8]) -> Option<usize> {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
    values.next()?.ok().filter(|_| matches!(text.first(), Some(b'{' | b'[')))?;
    let length = values.byte_offset();
    text[length..].trim_ascii_start().starts_with(b",").then_some(length)
}

/// The whole lines that serde passed before it failed. It counts only line feeds as line ends.
fn lines_before_fault<'a>(text: &'a [u8], error: &serde_json::Error) -> &'a [u8] {
    let line_feed = error.line().checked_sub(2).and_then(|count| memchr::memchr_iter(b'\n', text).nth(count));
    let passed = text.get(..line_feed.map_or(0, |at| at + 1) + error.column()).unwrap_or(text);
    &text[..memchr::memrchr2(b'\n', b'\r', passed).unwrap_or(0)]
}

/// The bytes up to the comma or bracket that ends an array's item.
fn item_length(text: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (0, 0_usize);
    loop {
        match text.get(at)? {
            b',' | b']' if depth == 0 => return Some(at),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            b'"' => loop {
                // A string cannot span lines, so an unclosed one spoils no more than its own.
                at += 1 + memchr::memchr3(b'"', b'\\', b'\n', text.get(at + 1..)?)?;
                if text[at] != b'\\' {
                    break;
                }
                at += 1;
            },
            _ => {}
        }
        at += 1;
    }
}
