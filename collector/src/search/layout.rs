//! What the index holds of an event: its words, its fields, its time and its row id.
//!
//! No text is stored but the trace id, which leads to the row. Snippets are made from ClickHouse, and phrases are
//! checked there, since the positions of words would more than double the index.

use std::ops::{Range, RangeInclusive};

use tantivy::schema::{FAST, Field, IndexRecordOption, STORED, Schema, TextFieldIndexing, TextOptions};

/// Raise this when words, tags or fields change: an index of another version is rebuilt.
pub(super) const VERSION: u32 = 3;

pub(super) const TIME_COLUMN: &str = "time";
pub(super) const ROW_ID_COLUMN: &str = "place";

// In the order that `schema` adds them.
pub(super) const WORDS: Field = Field::from_field_id(0);
pub(super) const TAGS: Field = Field::from_field_id(1);
pub(super) const TRACE: Field = Field::from_field_id(2);
pub(super) const TIME: Field = Field::from_field_id(3);
pub(super) const ROW_ID: Field = Field::from_field_id(4);

pub(super) fn schema() -> Schema {
    let indexing = TextFieldIndexing::default().set_index_option(IndexRecordOption::Basic);
    let indexed = TextOptions::default().set_indexing_options(indexing.set_fieldnorms(false));
    let mut schema = Schema::builder();
    schema.add_text_field("words", indexed.clone());
    schema.add_text_field("tags", indexed);
    schema.add_text_field("trace", STORED);
    schema.add_i64_field(TIME_COLUMN, FAST);
    schema.add_u64_field(ROW_ID_COLUMN, FAST);
    schema.build()
}

/// A row as one number: which of this collector's logs, and the leaf.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct RowId(pub(super) u64);

impl RowId {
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

    /// The ranges are in order, and do not overlap.
    pub(super) fn is_among(self, ranges: &[RangeInclusive<Self>]) -> bool {
        ranges.get(ranges.partition_point(|range| *range.end() < self)).is_some_and(|it| it.contains(&self))
    }
}

/// A split: a run of one log's leaves, and so a stretch of time, that has a tantivy index of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SplitId {
    pub(super) log: usize,
    pub(super) first_leaf: u64,
}

impl SplitId {
    /// This bounds what a merge, an erasure or a rebuild has to rewrite. Tests cross a few borders with few events.
    pub(super) const LEAVES: u64 = if cfg!(test) { 64 } else { 1 << 20 };

    pub(super) fn holding(row: RowId) -> Self {
        Self { log: row.log(), first_leaf: row.leaf() - row.leaf() % Self::LEAVES }
    }

    pub(super) fn leaves(self) -> Range<u64> {
        self.first_leaf..self.first_leaf + Self::LEAVES
    }

    pub(super) fn row_ids(self) -> Range<RowId> {
        RowId::new(self.log, self.leaves().start)..RowId::new(self.log, self.leaves().end)
    }
}
