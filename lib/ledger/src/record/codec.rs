//! The bytes of a record: its envelope and identity as they are hashed, and the whole as it is journalled.
//!
//! Numbers are big-endian and times are nanoseconds since 1970. A text is its length, as an unsigned LEB128
//! number, and then its UTF-8. An optional number is the byte 0, or the byte 1 and then the number.

use std::str::FromStr;

use reach_schemas::Timestamp;

use super::{FORMAT, Record};
use crate::Hash;
use crate::Seal;
use crate::messages::Messages;

// The flags of format 2.
const ROUTED: u8 = 1;
const HAS_MESSAGES: u8 = 2;

/// Bytes that are not a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// A later release wrote it.
    #[error("a record has stored format {0}, which this release cannot read; use a newer release")]
    Version(u8),
    /// It is cut short, or a field is not of its type.
    #[error("a record is damaged")]
    Damaged,
}

impl Record {
    /// Appends the whole record.
    pub fn encode(&self, out: &mut Vec<u8>) {
        self.write_envelope(out);
        write_bytes(out, self.user_id.as_bytes());
        write_bytes(out, self.session_id.as_bytes());
        write_bytes(out, self.identity_seal.as_bytes());
        write_bytes(out, self.payload.as_bytes());
        write_bytes(out, self.payload_seal.as_bytes());
        if self.format > 1 {
            write_bytes(out, self.approver.as_bytes());
            write_bytes(out, self.approver_seal.as_ref().map_or(&[], Seal::as_bytes));
        }
        if let Some(messages) = &self.messages {
            write_bytes(out, messages.text.as_bytes());
            write_bytes(out, messages.seal.as_bytes());
        }
        out.extend(self.hash.0);
    }

    /// Reads one record from the front of `bytes`, and moves `bytes` past it.
    pub fn decode(bytes: &mut &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader(bytes);
        let format = match reader.array() {
            Some([format @ 1..=FORMAT]) => format,
            Some([other]) => return Err(DecodeError::Version(other)),
            None => return Err(DecodeError::Damaged),
        };
        let record = reader.record(format).ok_or(DecodeError::Damaged)?;
        *bytes = reader.0;
        Ok(record)
    }

    pub(crate) fn write_envelope(&self, out: &mut Vec<u8>) {
        out.push(self.format);
        write_bytes(out, self.log.as_bytes());
        out.extend(self.leaf.to_be_bytes());
        out.extend(nanos(self.received_at).to_be_bytes());
        out.extend(nanos(self.time).to_be_bytes());
        self.write_claims_but_time(out);
        if self.format > 1 {
            out.push(ROUTED * u8::from(self.routed) + HAS_MESSAGES * u8::from(self.messages.is_some()));
            write_bytes(out, self.approval.map_or("", |state| state.as_str()).as_bytes());
            write_bytes(out, self.extended_from.as_bytes());
        }
        if let Some(messages) = &self.messages {
            out.extend(messages.thread.to_be_bytes());
            out.extend(messages.position.to_be_bytes());
        }
    }

    /// The part of the envelope that is the same for a resend.
    pub(crate) fn write_claims(&self, out: &mut Vec<u8>) {
        out.extend(if self.timed { nanos(self.time) } else { 0 }.to_be_bytes());
        self.write_claims_but_time(out);
    }

    fn write_claims_but_time(&self, out: &mut Vec<u8>) {
        out.push(self.timed.into());
        for number in [self.duration_ms.map(f64::to_bits), self.seq] {
            out.push(number.is_some().into());
            out.extend(number.map(u64::to_be_bytes).into_iter().flatten());
        }
        #[rustfmt::skip]
        let texts: [&str; 16] = [
            &self.sender, &self.trace_id, &self.event_id, &self.action_id, &self.parent_id, &self.replay_of,
            &self.source_id, self.kind.as_str(), &self.agent_id, &self.role, &self.scene, &self.tool,
            &self.policy, self.effect.as_str(), self.status.as_str(), &self.code,
        ];
        for text in texts {
            write_bytes(out, text.as_bytes());
        }
    }

    /// Writes nothing for an event with neither a user nor a session.
    pub(crate) fn write_identity(&self, out: &mut Vec<u8>) {
        if !(self.user_id.is_empty() && self.session_id.is_empty()) {
            write_bytes(out, self.user_id.as_bytes());
            write_bytes(out, self.session_id.as_bytes());
        }
    }
}

/// A time that does not fit was never stored, so any value that no stored time has will do for it.
pub(crate) fn nanos(time: Timestamp) -> i64 {
    time.as_nanosecond().try_into().unwrap_or(i64::MIN)
}

fn write_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    let mut length = bytes.len();
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
    out.extend_from_slice(bytes);
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    /// The fields stand in the order of their bytes.
    fn record(&mut self, format: u8) -> Option<Record> {
        let (flags, place);
        Some(Record {
            format,
            log: self.text()?.into(),
            leaf: u64::from_be_bytes(self.array()?),
            received_at: self.time()?,
            time: self.time()?,
            timed: self.flag()?,
            duration_ms: self.optional()?.map(f64::from_bits),
            seq: self.optional()?,
            sender: self.text()?.into(),
            trace_id: self.text()?.into(),
            event_id: self.text()?.into(),
            action_id: self.text()?.into(),
            parent_id: self.text()?.into(),
            replay_of: self.text()?.into(),
            source_id: self.text()?.into(),
            kind: self.named()?,
            agent_id: self.text()?.into(),
            role: self.text()?.into(),
            scene: self.text()?.into(),
            tool: self.text()?.into(),
            policy: self.text()?.into(),
            effect: self.named()?,
            status: self.named()?,
            code: self.text()?.into(),
            routed: {
                [flags] = if format > 1 {
                    self.array().filter(|&[all]| all <= ROUTED | HAS_MESSAGES)?
                } else {
                    [0]
                };
                flags & ROUTED != 0
            },
            approval: match self.text_since_format_2(format)? {
                "" => None,
                state => Some(state.parse().ok()?),
            },
            extended_from: self.text_since_format_2(format)?.into(),
            user_id: {
                place = match flags & HAS_MESSAGES {
                    0 => None,
                    _ => Some((u64::from_be_bytes(self.array()?), u32::from_be_bytes(self.array()?))),
                };
                self.text()?.into()
            },
            session_id: self.text()?.into(),
            identity_seal: Seal::from_bytes(self.bytes()?)?,
            payload: self.text()?.into(),
            payload_seal: Seal::from_bytes(self.bytes()?)?,
            approver: self.text_since_format_2(format)?.into(),
            approver_seal: match if format > 1 { self.bytes()? } else { &[] } {
                [] => None,
                seal => Some(Seal::from_bytes(seal)?),
            },
            messages: match place {
                None => None,
                Some((thread, position)) => {
                    let (text, seal) = (self.text()?.into(), Seal::from_bytes(self.bytes()?)?);
                    Some(Messages { thread, position, text, seal })
                }
            },
            hash: Hash(self.array()?),
        })
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (array, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(*array)
    }

    fn flag(&mut self) -> Option<bool> {
        self.array().filter(|&[byte]| byte <= 1).map(|[byte]| byte == 1)
    }

    fn optional(&mut self) -> Option<Option<u64>> {
        Some(if self.flag()? { Some(u64::from_be_bytes(self.array()?)) } else { None })
    }

    fn time(&mut self) -> Option<Timestamp> {
        Timestamp::from_nanosecond(i64::from_be_bytes(self.array()?).into()).ok()
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let mut length = 0;
        for shift in [0, 7, 14, 21, 28] {
            let [byte] = self.array()?;
            length |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return self.0.split_off(..length);
            }
        }
        None
    }

    fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }

    fn text_since_format_2(&mut self, format: u8) -> Option<&'a str> {
        if format > 1 { self.text() } else { Some("") }
    }

    fn named<T: FromStr>(&mut self) -> Option<T> {
        self.text()?.parse().ok()
    }
}
