//! Where each term of one field occurs, gathered for one segment.
//!
//! tantivy's own gatherer looks every word up in one large table, and most of its time goes on waiting for
//! memory. Here a word is appended to the bucket of its first two bytes, and each bucket, which fits in the
//! processor's cache, is grouped by itself. tantivy still writes, merges and searches the segment.

use std::io;

use foldhash::HashMap;
use tantivy::DocId;
use tantivy::postings::FieldSerializer;

#[derive(Default)]
pub(super) struct Postings {
    /// Each occurrence is its document, its position, the length of its term, and the term.
    buckets: HashMap<[u8; 2], Vec<u8>>,
    occurrences: u64,
    bytes: usize,
}

const HEAD_BYTES: usize = 10;

impl Postings {
    /// Occurrences must come in order of document, and then of position. A term of over 64 KiB is left out.
    pub(super) fn add(&mut self, term: &str, doc: DocId, position: u32) {
        let (term, Ok(length)) = (term.as_bytes(), u16::try_from(term.len())) else { return };
        let start = [0, 1].map(|index| term.get(index).copied().unwrap_or_default());
        let bucket = self.buckets.entry(start).or_default();
        bucket.reserve(HEAD_BYTES + term.len());
        bucket.extend_from_slice(&doc.to_le_bytes());
        bucket.extend_from_slice(&position.to_le_bytes());
        bucket.extend_from_slice(&length.to_le_bytes());
        bucket.extend_from_slice(term);
        self.occurrences += 1;
        self.bytes += HEAD_BYTES + term.len();
    }

    pub(super) fn occurrences(&self) -> u64 {
        self.occurrences
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn write(self, mut field: FieldSerializer<'_>) -> io::Result<()> {
        let mut buckets = Vec::from_iter(self.buckets);
        buckets.sort_unstable_by_key(|&(start, _)| start);
        let mut gaps = Vec::new();
        for (_, bucket) in buckets {
            let mut by_term: HashMap<&[u8], Vec<(DocId, u32)>> = HashMap::default();
            let mut rest = bucket.as_slice();
            while let Some((term, occurrence)) = take_occurrence(&mut rest) {
                by_term.entry(term).or_default().push(occurrence);
            }
            let mut by_term = Vec::from_iter(by_term);
            by_term.sort_unstable_by_key(|&(term, _)| term);
            for (term, occurrences) in by_term {
                let by_doc = || occurrences.chunk_by(|a, b| a.0 == b.0);
                field.new_term(term, by_doc().count() as u32, true)?;
                for in_doc in by_doc() {
                    let mut last = 0;
                    gaps.clear();
                    gaps.extend(in_doc.iter().map(|&(_, at)| at - std::mem::replace(&mut last, at)));
                    field.write_doc(in_doc[0].0, gaps.len() as u32, &gaps);
                }
                field.close_term()?;
            }
        }
        field.close()
    }
}

fn take_occurrence<'a>(bucket: &mut &'a [u8]) -> Option<(&'a [u8], (DocId, u32))> {
    let (doc, rest) = bucket.split_first_chunk()?;
    let (position, rest) = rest.split_first_chunk()?;
    let (length, rest) = rest.split_first_chunk()?;
    let term;
    (term, *bucket) = rest.split_at_checked(u16::from_le_bytes(*length).into())?;
    Some((term, (u32::from_le_bytes(*doc), u32::from_le_bytes(*position))))
}
