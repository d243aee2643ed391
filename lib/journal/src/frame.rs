//! A frame: the records of one group, behind a header.
//!
//! ```text
//! frame  = magic(4) ‖ first offset(8) ‖ count(8) ‖ body length(8) ‖ body CRC(4) ‖ header CRC(4) ‖ body
//! body   = (length(8) ‖ record)*
//! ```
//!
//! Numbers are little-endian. An empty frame follows each fsync. So a frame that fails its checksum with
//! a later one behind it had reached the disk and is damaged; with none behind it, it was never confirmed.

/// No UTF-8 text holds these bytes, so the search for a later frame does not stop inside one.
const MAGIC: [u8; 4] = [0xff, 0xc0, b'R', b'J'];
pub(crate) const HEADER_BYTES: usize = 36;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Header {
    pub(crate) first: u64,
    pub(crate) count: u64,
    pub(crate) body_bytes: u64,
    body_crc: u32,
}

impl Header {
    pub(crate) fn new(first: u64, count: u64, body: &[u8]) -> Self {
        Self { first, count, body_bytes: body.len() as u64, body_crc: crc32fast::hash(body) }
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(HEADER_BYTES);
        bytes.extend(MAGIC);
        bytes.extend([self.first, self.count, self.body_bytes].into_iter().flat_map(u64::to_le_bytes));
        bytes.extend(self.body_crc.to_le_bytes());
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// Reads the header at the start of `bytes`, if an intact one is there.
    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let (first, rest) = bytes.strip_prefix(&MAGIC)?.split_first_chunk()?;
        let (count, rest) = rest.split_first_chunk()?;
        let (body_bytes, rest) = rest.split_first_chunk()?;
        let (body_crc, rest) = rest.split_first_chunk()?;
        let header_crc = u32::from_le_bytes(*rest.first_chunk()?);
        (crc32fast::hash(bytes.get(..HEADER_BYTES - 4)?) == header_crc).then(|| Self {
            first: u64::from_le_bytes(*first),
            count: u64::from_le_bytes(*count),
            body_bytes: u64::from_le_bytes(*body_bytes),
            body_crc: u32::from_le_bytes(*body_crc),
        })
    }

    /// The offset after this frame's last record.
    pub(crate) fn end(&self) -> u64 {
        self.first.saturating_add(self.count)
    }

    /// Whether this is its body: just so many whole records, with that checksum.
    pub(crate) fn matches(&self, body: &[u8]) -> bool {
        let add = |(count, bytes), record: &[u8]| (count + 1, bytes + size_of::<u64>() + record.len());
        body.len() as u64 == self.body_bytes
            && crc32fast::hash(body) == self.body_crc
            && records(body).fold((0, 0), add) == (self.count, body.len())
    }
}

pub(crate) fn push_record(body: &mut Vec<u8>, record: &[u8]) {
    body.extend((record.len() as u64).to_le_bytes());
    body.extend_from_slice(record);
}

/// The records of one or more bodies laid end to end.
pub(crate) fn records(mut body: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, rest) = body.split_first_chunk()?;
        let (record, rest) = rest.split_at_checked(usize::try_from(u64::from_le_bytes(*length)).ok()?)?;
        body = rest;
        Some(record)
    })
}
