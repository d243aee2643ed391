//! Refuses a request that is small on the wire and huge once decoded.
//!
//! An empty span is two bytes of protobuf and 300 of memory, so the limit on a body's size is not enough.

use prost::encoding::{WireType, decode_key, decode_varint};
use reach_schemas::json::{TokenKind, tokens};

use super::Signal;

/// The largest body, filled with ordinary spans, has about 3 million values.
const MAX_VALUES: usize = 4 << 20;
/// Protobuf's decoder refuses anything deeper.
const MAX_DEPTH: usize = 100;

/// Holds the limit that was passed, in words.
#[derive(Debug, thiserror::Error)]
#[error("the request has over {0}; send smaller batches")]
pub(super) struct TooDense(&'static str);

#[derive(Clone, Copy)]
enum Message {
    Request(Signal),
    /// `ResourceSpans` or `ResourceLogs`, which have the same fields.
    ResourceGroup(Signal),
    ScopeGroup(Signal),
    Span,
    LogRecord,
    /// One whose only inner messages are the attributes in this field.
    Attributed(u32),
    KeyValue,
    AnyValue,
    ArrayValue,
}

impl Message {
    /// The message that a field holds, and how many values it counts for.
    fn inner(self, field: u32) -> Option<(Self, usize)> {
        Some(match (self, field) {
            (Self::Request(signal), 1) => (Self::ResourceGroup(signal), 2),
            (Self::ResourceGroup(_), 1) | (Self::AnyValue, 6) => (Self::Attributed(1), 1),
            (Self::ResourceGroup(signal), 2) => (Self::ScopeGroup(signal), 2),
            (Self::ScopeGroup(_), 1) | (Self::Span, 11) => (Self::Attributed(3), 2),
            (Self::ScopeGroup(Signal::Logs), 2) => (Self::LogRecord, 16),
            (Self::ScopeGroup(_), 2) => (Self::Span, 16),
            (Self::Span, 9) | (Self::LogRecord, 6) => (Self::KeyValue, 1),
            (Self::Span, 13) => (Self::Attributed(4), 2),
            (Self::Attributed(attributes), _) if field == attributes => (Self::KeyValue, 1),
            // A resource's references to entities.
            (Self::Attributed(1), 3) => (Self::Attributed(0), 2),
            (Self::KeyValue, 2) | (Self::ArrayValue, 1) | (Self::LogRecord, 5) => (Self::AnyValue, 1),
            (Self::AnyValue, 5) => (Self::ArrayValue, 1),
            _ => return None,
        })
    }

    /// Counts what the decoder would make before it finished or failed. `None` if that is too much.
    fn count(self, mut bytes: &[u8], depth: usize) -> Option<usize> {
        let mut values = 0;
        while let Ok((field, wire_type)) = decode_key(&mut bytes) {
            let length = match wire_type {
                WireType::Varint => decode_varint(&mut bytes).map(|_| 0),
                WireType::LengthDelimited => decode_varint(&mut bytes),
                WireType::SixtyFourBit => Ok(8),
                WireType::ThirtyTwoBit => Ok(4),
                // OTLP has no groups. The decoder skips their fields, and counting those does no harm.
                WireType::StartGroup | WireType::EndGroup => Ok(0),
            };
            let length = length.ok().and_then(|length| usize::try_from(length).ok());
            let Some((content, rest)) = length.and_then(|length| bytes.split_at_checked(length)) else {
                break;
            };
            bytes = rest;
            values += match self.inner(field).filter(|_| depth <= MAX_DEPTH) {
                Some((inner, weight)) => weight + inner.count(content, depth + 1)?,
                None => usize::from(matches!(self, Self::Attributed(0))),
            };
            if values > MAX_VALUES {
                return None;
            }
        }
        Some(values)
    }
}

/// Returns how many values it has, or 0 if it is too small for that to matter.
pub(super) fn check_protobuf(signal: Signal, body: &[u8]) -> Result<usize, TooDense> {
    if body.len() <= MAX_VALUES / 8 {
        return Ok(0);
    }
    Message::Request(signal)
        .count(body, 0)
        .ok_or(TooDense("4 million values, counting 16 for a span or a log record"))
}

/// The same for JSON.
pub(super) fn check_json(body: &[u8]) -> Result<usize, TooDense> {
    if body.len() <= 2 * MAX_VALUES {
        return Ok(0);
    }
    let text = String::from_utf8_lossy(body);
    let values = tokens(&text).filter(|token| token.kind == TokenKind::Open || token.text == ",").count();
    if values <= 2 * MAX_VALUES { Ok(values) } else { Err(TooDense("8 million values")) }
}
