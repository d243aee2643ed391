//! What a collector sends to be verified, as a stream of frames: a tag, a 32-bit length, and that many bytes.
//!
//! The order is [`Evidence::Heads`], every row in any order, `Heads` again, and then for each log its older
//! checkpoints and its leaf hashes in order. Rows need no sorting, and writers need not stop: the first heads
//! say which rows must be there, and the second which may be.

use reach_schemas::audit::LogHeads;
use serde::{Deserialize, Serialize};

use super::Inconclusive;
use crate::{Hash, Record};

/// Above the largest record that a request can hold.
const MAX_FRAME_BYTES: usize = 256 << 20;

/// One frame.
#[derive(Debug, Clone, PartialEq)]
pub enum Evidence {
    /// The newest checkpoint of every log.
    Heads(LogHeads),
    /// A row, with its `fingerprint` column.
    Row(Box<Record>, u64),
    /// The log and leaf of a row that is not a record at all.
    Unreadable(String, u64),
    /// A log, with some of its older checkpoints. Its hashes follow.
    Log(String, Vec<String>),
    /// The stored hashes of the next leaves, those of expired rows included.
    Hashes(Vec<(u64, Hash)>),
    /// The collector's own check of the table that audit queries select from.
    Misshown(TableCheck),
    /// The collector could not go on, and why.
    Failed(String),
    /// Nothing follows.
    End,
}

/// What came of comparing the `actions` table with the log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum TableCheck {
    /// How many traces the table shows wrongly, and the ids of some of them.
    #[serde(rename = "Ok")]
    Compared(u64, Vec<String>),
    /// Why the collector could not compare them.
    #[serde(rename = "Err")]
    Failed(String),
}

impl Evidence {
    /// Appends the frame.
    pub fn encode(&self, out: &mut Vec<u8>) {
        fn json(tag: u8, value: &impl Serialize, out: &mut Vec<u8>) -> u8 {
            out.extend(reach_schemas::Json::of(value).get().as_bytes());
            tag
        }
        let start = out.len();
        out.extend([0; 5]);
        let tag = match self {
            Self::Heads(heads) => json(b'C', heads, out),
            Self::Row(record, fingerprint) => {
                out.extend(fingerprint.to_be_bytes());
                record.encode(out);
                b'R'
            }
            Self::Unreadable(log, leaf) => json(b'U', &(log, leaf), out),
            Self::Log(log, notes) => json(b'L', &(log, notes), out),
            Self::Hashes(hashes) => {
                for (leaf, hash) in hashes {
                    out.extend(leaf.to_be_bytes());
                    out.extend(hash.0);
                }
                b'H'
            }
            Self::Misshown(traces) => json(b'M', traces, out),
            Self::Failed(why) => json(b'F', why, out),
            Self::End => b'E',
        };
        let length = u32::try_from(out.len() - start - 5).unwrap_or(u32::MAX);
        out[start] = tag;
        out[start + 1..start + 5].copy_from_slice(&length.to_be_bytes());
    }

    /// Takes one frame off the front of `bytes`. `None` if it is not all there yet.
    pub(super) fn decode(bytes: &mut &[u8]) -> Result<Option<Self>, Inconclusive> {
        let Some(([tag, length @ ..], rest)) = bytes.split_first_chunk::<5>() else { return Ok(None) };
        let length = u32::from_be_bytes(*length) as usize;
        if length > MAX_FRAME_BYTES {
            return Err(Inconclusive::Garbled);
        }
        let Some((body, rest)) = rest.split_at_checked(length) else { return Ok(None) };
        *bytes = rest;
        Self::read(*tag, body).map(Some).ok_or(Inconclusive::Garbled)
    }

    fn read(tag: u8, body: &[u8]) -> Option<Self> {
        let numbered =
            |bytes| <[u8]>::split_first_chunk(bytes).map(|(n, rest)| (u64::from_be_bytes(*n), rest));
        match tag {
            b'C' => serde_json::from_slice(body).ok().map(Self::Heads),
            b'R' => {
                let (fingerprint, mut record) = numbered(body)?;
                Some(Self::Row(Box::new(Record::decode(&mut record).ok()?), fingerprint))
            }
            b'U' => serde_json::from_slice(body).ok().map(|(log, leaf)| Self::Unreadable(log, leaf)),
            b'L' => serde_json::from_slice(body).ok().map(|(log, notes)| Self::Log(log, notes)),
            b'H' => {
                let pair = |bytes| {
                    numbered(bytes).and_then(|(leaf, hash)| Some((leaf, Hash(hash.try_into().ok()?))))
                };
                body.chunks(40).map(pair).collect::<Option<_>>().map(Self::Hashes)
            }
            b'M' => serde_json::from_slice(body).ok().map(Self::Misshown),
            b'F' => serde_json::from_slice(body).ok().map(Self::Failed),
            b'E' => Some(Self::End),
            _ => None,
        }
    }
}
