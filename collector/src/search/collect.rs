//! Runs a query over the index: an exact count, and the newest matches.

use std::cmp::Reverse;
use std::ops::RangeInclusive;
use std::sync::Arc;

use reach_query::search::Tag;
use reach_schemas::EventKind;
use roaring::RoaringTreemap;
use tantivy::columnar::ColumnValues;
use tantivy::query::{BooleanQuery, EnableScoring, Occur, Query, Weight};
use tantivy::schema::Value;
use tantivy::{DocAddress, DocId, Searcher, SegmentReader, TantivyDocument};

use super::compile::tagged;
use super::layout::{self, ROW_ID_COLUMN, RowId, TIME_COLUMN, TRACE};
use super::rows::Wanted;
use crate::traces::IDS_PER_QUERY;

/// Orders matches: the time in microseconds, then the row id.
pub(super) type Rank = (i64, RowId);

/// Which of a query's matches are wanted.
pub(super) struct HitFilter<'a> {
    pub(super) times: RangeInclusive<i64>,
    /// Rows that repeat an earlier one, in order. They are neither counted nor returned.
    pub(super) resent: &'a [RowId],
    /// For a pinned key, the only rows that are, in order.
    pub(super) visible: Option<&'a [RowId]>,
    /// Only matches below this rank are returned, though all are counted.
    pub(super) below: Option<Rank>,
    pub(super) limit: usize,
}

#[derive(Debug, Default)]
pub(super) struct Matches {
    pub(super) total: u64,
    /// With their trace ids, newest first.
    pub(super) newest: Vec<(Rank, String)>,
}

/// Admin events are left out: they are the audit log's, and an audit read holds the words of its query.
pub(super) fn newest(splits: &[Searcher], query: &dyn Query, wanted: &HitFilter) -> tantivy::Result<Matches> {
    let admin = |occur| {
        let clauses =
            vec![(Occur::Must, query.box_clone()), (occur, tagged(Tag::Kind, EventKind::Admin.as_str()))];
        weigh(&BooleanQuery::new(clauses))
    };
    let (all, only_admin, visible) = (weigh(query)?, admin(Occur::Must)?, admin(Occur::MustNot)?);

    let mut total = 0;
    let mut best = Best { limit: wanted.limit, floor: None, kept: Vec::new() };
    let segments = Segment::newest_first(splits)?;
    for segment in &segments {
        let (earliest, latest) = (segment.times.min_value(), segment.times.max_value());
        if latest < *wanted.times.start() || earliest > *wanted.times.end() {
            continue;
        }
        let resent = segment.among(wanted.resent);
        let within_pins = wanted.visible.map(|row_ids| segment.among(row_ids));
        if within_pins.is_some_and(<[RowId]>::is_empty) {
            continue;
        }
        let is_all_counted = resent.is_empty()
            && within_pins.is_none()
            && [earliest, latest].iter().all(|end| wanted.times.contains(end));
        let is_off_the_page = best.floor.is_some_and(|(floor, _)| latest < floor)
            || wanted.below.is_some_and(|(ceiling, _)| earliest > ceiling);
        if is_all_counted && is_off_the_page {
            // For one word this reads a stored count, however common the word is.
            total += u64::from(all.count(segment.reader)?.saturating_sub(only_admin.count(segment.reader)?));
            continue;
        }
        segment.for_each(&*visible, |doc, rank @ (time, row_id)| {
            let is_visible = within_pins.is_none_or(|row_ids| row_ids.binary_search(&row_id).is_ok());
            if is_visible && wanted.times.contains(&time) && resent.binary_search(&row_id).is_err() {
                total += 1;
                if wanted.below.is_none_or(|ceiling| rank < ceiling) {
                    best.offer(rank, (segment, doc));
                }
            }
        })?;
        best.trim();
    }

    best.kept.sort_unstable_by_key(|&(rank, _)| Reverse(rank));
    let with_trace = |(rank, (segment, doc)): (_, (&Segment, _))| Ok((rank, segment.trace_of(doc)?));
    Ok(Matches { total, newest: best.kept.into_iter().map(with_trace).collect::<tantivy::Result<_>>()? })
}

/// Every match in order of row id, resends and admin events included; `None` if there are more than `limit`.
pub(super) fn every(
    splits: &[Searcher],
    query: &dyn Query,
    limit: usize,
) -> tantivy::Result<Option<Vec<RowId>>> {
    let (weight, mut row_ids) = (weigh(query)?, Vec::new());
    for segment in Segment::newest_first(splits)? {
        segment.for_each(&*weight, |_, (_, row_id)| row_ids.push(row_id))?;
        if row_ids.len() > limit {
            return Ok(None);
        }
    }
    row_ids.sort_unstable();
    Ok(Some(row_ids))
}

/// The rows of the matches that pass a test.
pub(super) fn rows(
    splits: &[Searcher],
    query: &dyn Query,
    test: impl Fn(Rank) -> bool,
) -> tantivy::Result<Wanted> {
    let (weight, segments) = (weigh(query)?, Segment::newest_first(splits)?);
    let (mut all, mut first) = (RoaringTreemap::new(), Vec::new());
    for segment in &segments {
        segment.for_each(&*weight, |doc, rank @ (_, row_id)| {
            if test(rank) {
                all.insert(row_id.0);
                first.extend((first.len() <= IDS_PER_QUERY).then_some((row_id, segment, doc)));
            }
        })?;
    }
    if first.len() > IDS_PER_QUERY {
        return Ok(Wanted::Many(all));
    }
    let with_trace = |(row_id, segment, doc): (_, &Segment, _)| Ok((row_id, segment.trace_of(doc)?));
    first.into_iter().map(with_trace).collect::<tantivy::Result<_>>().map(Wanted::Few)
}

fn weigh(query: &dyn Query) -> tantivy::Result<Box<dyn Weight>> {
    query.weight(EnableScoring::disabled_from_schema(&layout::schema()))
}

struct Segment<'a> {
    split: &'a Searcher,
    ordinal: u32,
    reader: &'a SegmentReader,
    times: Arc<dyn ColumnValues<i64>>,
    row_ids: Arc<dyn ColumnValues<u64>>,
}

impl<'a> Segment<'a> {
    fn newest_first(splits: &'a [Searcher]) -> tantivy::Result<Vec<Self>> {
        let mut segments = Vec::new();
        for split in splits {
            for (ordinal, reader) in (0..).zip(split.segment_readers()) {
                let times = reader.fast_fields().i64(TIME_COLUMN)?.values;
                let row_ids = reader.fast_fields().u64(ROW_ID_COLUMN)?.values;
                segments.push(Self { split, ordinal, reader, times, row_ids });
            }
        }
        segments.sort_by_key(|segment| Reverse(segment.times.max_value()));
        Ok(segments)
    }

    fn trace_of(&self, doc: DocId) -> tantivy::Result<String> {
        let document: TantivyDocument = self.split.doc(DocAddress::new(self.ordinal, doc))?;
        Ok(document.get_first(TRACE).and_then(|value| value.as_str()).unwrap_or_default().into())
    }

    /// Those of the ordered `row_ids` that may be in this segment.
    fn among<'p>(&self, row_ids: &'p [RowId]) -> &'p [RowId] {
        let start = row_ids.partition_point(|row_id| row_id.0 < self.row_ids.min_value());
        let end = row_ids.partition_point(|row_id| row_id.0 <= self.row_ids.max_value());
        row_ids.get(start..end).unwrap_or_default()
    }

    fn for_each(&self, weight: &dyn Weight, mut visit: impl FnMut(DocId, Rank)) -> tantivy::Result<()> {
        weight.for_each_no_score(self.reader, &mut |docs| {
            for &doc in docs.iter().filter(|&&doc| !self.reader.is_deleted(doc)) {
                visit(doc, (self.times.get_val(doc), RowId(self.row_ids.get_val(doc))));
            }
        })
    }
}

/// The highest ranks so far. Matches come oldest first, which is a heap's worst case, so this trims in bulk.
struct Best<T> {
    limit: usize,
    /// A rank that enough others are above.
    floor: Option<Rank>,
    kept: Vec<(Rank, T)>,
}

impl<T> Best<T> {
    fn offer(&mut self, rank: Rank, address: T) {
        if self.floor.is_none_or(|floor| rank > floor) {
            self.kept.push((rank, address));
        }
        if self.kept.len() > self.limit + 4096 {
            self.trim();
        }
    }

    fn trim(&mut self) {
        if self.kept.len() > self.limit {
            self.floor =
                Some(self.kept.select_nth_unstable_by_key(self.limit, |&(rank, _)| Reverse(rank)).1.0);
            self.kept.truncate(self.limit);
        }
    }
}
