//! A segment that is still in memory.

use reach_query::search::{Tag, Words, passages};
use reach_schemas::{Event, Timestamp};
use tantivy::index::SegmentComponent;
use tantivy::indexer::{AddOperation, SegmentWriter};
use tantivy::postings::InvertedIndexSerializer;
use tantivy::{Directory, Segment, SegmentMeta, TantivyDocument, TantivyError};

use super::layout::{ROW_ID, RowId, TAGS, TIME, TRACE, WORDS};
use super::postings::Postings;

/// tantivy sizes its table of terms by this, and gets none.
const UNUSED_TABLE_BYTES: usize = 64 << 10;

pub(super) struct NewSegment {
    segment: Segment,
    /// Takes the fields that are stored, rather than searched.
    columns: SegmentWriter,
    words: Postings,
    tags: Postings,
}

impl NewSegment {
    pub(super) fn new(segment: Segment) -> tantivy::Result<Self> {
        let columns = SegmentWriter::for_segment(UNUSED_TABLE_BYTES, segment.clone())?;
        Ok(Self { segment, columns, words: Postings::default(), tags: Postings::default() })
    }

    pub(super) fn add(&mut self, event: &Event, time: Timestamp, row_id: RowId) -> tantivy::Result<()> {
        let doc = self.columns.max_doc();
        let mut document = TantivyDocument::with_capacity(64);
        document.add_text(TRACE, &event.trace_id);
        document.add_i64(TIME, time.as_microsecond());
        document.add_u64(ROW_ID, row_id.0);
        self.columns.add_document(AddOperation { opstamp: 0, document })?;

        let (mut word, mut position) = (String::with_capacity(64), 0);
        for passage in passages(event) {
            let mut words = Words::new(&passage);
            while words.next_into(&mut word).is_some() {
                self.words.add(&word, doc, position);
                position += 1;
            }
            // No phrase spans two passages.
            position += 1;
        }
        Tag::terms_of(event, |term| self.tags.add(&term, doc, 0));
        Ok(())
    }

    pub(super) fn bytes(&self) -> usize {
        self.words.bytes() + self.tags.bytes() + self.columns.mem_usage()
    }

    /// Writes its files.
    pub(super) fn finish(self) -> tantivy::Result<SegmentMeta> {
        let Self { segment, columns, words, tags } = self;
        let docs = columns.max_doc();
        columns.finalize()?;
        for empty in [SegmentComponent::Terms, SegmentComponent::Postings, SegmentComponent::Positions] {
            let deleted = segment.index().directory().delete(&segment.relative_path(empty));
            deleted.map_err(|error| TantivyError::SystemError(error.to_string()))?;
        }
        let mut files = InvertedIndexSerializer::open(&segment)?;
        for (field, postings) in [(WORDS, words), (TAGS, tags)] {
            let occurrences = postings.occurrences();
            postings.write(files.new_field(field, occurrences, None)?)?;
        }
        files.close()?;
        let meta = segment.with_max_doc(docs).meta().clone();
        meta.untrack_temp_docstore();
        Ok(meta)
    }
}
