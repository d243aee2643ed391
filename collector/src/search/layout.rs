//! What the index holds of an event: its words with their positions, its fields, its time and its place.
//!
//! No text is stored but the trace id, which leads to the row; snippets are made from ClickHouse.

use reach_schemas::{Event, Timestamp};
use tantivy::TantivyDocument;
use tantivy::schema::{FAST, Field, IndexRecordOption, STORED, Schema, TextFieldIndexing, TextOptions};

use super::tag::Tag;
use super::text::passages;

/// Raise this when words, tags or fields change: an index of another version is rebuilt.
pub(super) const VERSION: u32 = 1;
pub(super) const TOKENIZER: &str = "words";

pub(super) const TIME_COLUMN: &str = "time";
pub(super) const PLACE_COLUMN: &str = "place";

// In the order that `schema` adds them.
pub(super) const WORDS: Field = Field::from_field_id(0);
pub(super) const TAGS: Field = Field::from_field_id(1);
pub(super) const TRACE: Field = Field::from_field_id(2);
const TIME: Field = Field::from_field_id(3);
const PLACE: Field = Field::from_field_id(4);

pub(super) fn schema() -> Schema {
    let indexed = |tokenizer, record| {
        let indexing = TextFieldIndexing::default().set_tokenizer(tokenizer).set_index_option(record);
        TextOptions::default().set_indexing_options(indexing.set_fieldnorms(false))
    };
    let mut schema = Schema::builder();
    schema.add_text_field("words", indexed(TOKENIZER, IndexRecordOption::WithFreqsAndPositions));
    schema.add_text_field("tags", indexed("raw", IndexRecordOption::Basic));
    schema.add_text_field("trace", STORED);
    schema.add_i64_field(TIME_COLUMN, FAST);
    schema.add_u64_field(PLACE_COLUMN, FAST);
    schema.build()
}

/// A row as one number: which of this collector's logs, and the leaf.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place(pub(super) u64);

impl Place {
    const LEAF_BITS: u32 = 48;

    pub(super) fn new(log: usize, leaf: u64) -> Self {
        Self((log as u64) << Self::LEAF_BITS | leaf.min((1 << Self::LEAF_BITS) - 1))
    }

    pub(super) fn log(self) -> usize {
        (self.0 >> Self::LEAF_BITS) as usize
    }

    pub(super) fn leaf(self) -> u64 {
        self.0 & ((1 << Self::LEAF_BITS) - 1)
    }
}

pub(super) fn document(event: &Event, time: Timestamp, place: Place) -> TantivyDocument {
    let mut document = TantivyDocument::with_capacity(2048);
    passages(event).for_each(|passage| document.add_text(WORDS, passage));
    Tag::terms_of(event, |term| document.add_text(TAGS, term));
    document.add_text(TRACE, &event.trace_id);
    document.add_i64(TIME, time.as_microsecond());
    document.add_u64(PLACE, place.0);
    document
}
