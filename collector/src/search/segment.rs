//! The segment that is still in memory.

use reach_query::search::{Tag, Word, for_each_word, passages};
use reach_schemas::Event;
use tantivy::index::SegmentComponent;
use tantivy::indexer::{AddOperation, SegmentWriter};
use tantivy::postings::InvertedIndexSerializer;
use tantivy::{Directory, IndexWriter, Segment, SegmentMeta, TantivyDocument, TantivyError};

use super::layout::{ROW_ID, RowId, TAGS, TIME, TRACE, WORDS};
use super::postings::Postings;

/// tantivy sizes its table of terms by this, and gets none.
const UNUSED_TABLE_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct NewSegment {
    /// `None` while it is empty. The writer takes the fields that are stored, rather than searched.
    files: Option<(Segment, SegmentWriter)>,
    words: Postings,
    tags: Postings,
}

impl NewSegment {
    /// `time` is in microseconds.
    pub(super) fn add(
        &mut self,
        index: &IndexWriter,
        event: &Event,
        time: i64,
        row_id: RowId,
    ) -> tantivy::Result<()> {
        let (_, columns) = match &mut self.files {
            Some(files) => files,
            none => {
                let segment = index.new_segment();
                none.insert((segment.clone(), SegmentWriter::for_segment(UNUSED_TABLE_BYTES, segment)?))
            }
        };
        let mut document = TantivyDocument::with_capacity(64);
        document.add_text(TRACE, &event.trace_id);
        document.add_i64(TIME, time);
        document.add_u64(ROW_ID, row_id.0);
        columns.add_document(AddOperation { opstamp: 0, document })?;

        for passage in passages(event) {
            for_each_word(&passage, |word| self.words.add(word));
        }
        Tag::terms_of(event, |term| self.tags.add(Word::of(term)));
        self.words.end_document();
        self.tags.end_document();
        Ok(())
    }

    pub(super) fn bytes(&self) -> usize {
        self.words.bytes() + self.tags.bytes()
    }

    /// Writes its files, unless it is empty, and begins another.
    pub(super) fn finish(&mut self) -> tantivy::Result<Option<SegmentMeta>> {
        let Some((segment, columns)) = self.files.take() else { return Ok(None) };
        let docs = columns.max_doc();
        columns.finalize()?;
        for empty in [SegmentComponent::Terms, SegmentComponent::Postings, SegmentComponent::Positions] {
            let deleted = segment.index().directory().delete(&segment.relative_path(empty));
            deleted.map_err(|error| TantivyError::SystemError(error.to_string()))?;
        }
        let mut files = InvertedIndexSerializer::open(&segment)?;
        for (field, postings) in [(WORDS, &mut self.words), (TAGS, &mut self.tags)] {
            // The count of words only serves ranking.
            postings.write(files.new_field(field, 0, None)?)?;
        }
        files.close()?;
        let meta = segment.with_max_doc(docs).meta().clone();
        meta.untrack_temp_docstore();
        Ok(Some(meta))
    }
}
