//! Turns an [`Expression`] into tantivy's query.

use std::ops::Bound;

use reach_query::search::{Expression, Phrase, Tag};
use tantivy::query::doc_predicate_query::{DocPredicateQuery, FunctionPredicate};
use tantivy::query::{
    AllQuery, BooleanQuery, EmptyQuery, InvertedIndexRangeQuery, Occur, Query, TermQuery, TermSetQuery,
};
use tantivy::schema::{Field, IndexRecordOption};
use tantivy::{DocId, SegmentReader, Term};

use super::layout::{ROW_ID_COLUMN, RowId, TAGS, WORDS};
use super::phrases::CheckedRows;

/// The traces of a user or session. Their events that name none are that user's or session's too.
pub(super) struct OwnerTraces {
    pub(super) tag: Tag,
    pub(super) value: String,
    pub(super) traces: Vec<String>,
}

/// What to assume of an event that has all the words of a phrase. The index cannot tell whether they stand in a row.
#[derive(Clone, Copy)]
enum InARow<'a> {
    Always,
    Never,
    AsChecked(&'a CheckedRows),
}

impl InARow<'_> {
    fn under_not(self) -> Self {
        match self {
            Self::Always => Self::Never,
            Self::Never => Self::Always,
            checked => checked,
        }
    }
}

/// The events that match. Those that [`in_doubt`] selects must have been checked.
pub(super) fn matches(
    expression: &Expression,
    inherited: &[OwnerTraces],
    checked: &CheckedRows,
) -> Box<dyn Query> {
    compile(expression, inherited, InARow::AsChecked(checked))
}

/// The events that match or not by the order of their words.
pub(super) fn in_doubt(expression: &Expression, inherited: &[OwnerTraces]) -> Box<dyn Query> {
    let [at_most, at_least] = [InARow::Always, InARow::Never].map(|it| compile(expression, inherited, it));
    Box::new(BooleanQuery::new(vec![(Occur::Must, at_most), (Occur::MustNot, at_least)]))
}

fn compile(expression: &Expression, inherited: &[OwnerTraces], in_a_row: InARow<'_>) -> Box<dyn Query> {
    match expression {
        Expression::Phrase(phrase) => compile_phrase(phrase, in_a_row),
        Expression::Field(tag, value) => compile_field(*tag, value, inherited),
        Expression::Any(parts) => Box::new(BooleanQuery::union(
            parts.iter().map(|part| compile(part, inherited, in_a_row)).collect(),
        )),
        Expression::All(parts) => conjunction(parts, inherited, in_a_row),
        Expression::Not(_) => conjunction(std::slice::from_ref(expression), inherited, in_a_row),
    }
}

fn conjunction(parts: &[Expression], inherited: &[OwnerTraces], in_a_row: InARow<'_>) -> Box<dyn Query> {
    let clause = |part: &Expression| match part {
        Expression::Not(inner) => (Occur::MustNot, compile(inner, inherited, in_a_row.under_not())),
        _ => (Occur::Must, compile(part, inherited, in_a_row)),
    };
    let mut clauses: Vec<_> = parts.iter().map(clause).collect();
    if clauses.iter().all(|(occur, _)| *occur == Occur::MustNot) {
        clauses.push((Occur::Must, Box::new(AllQuery)));
    }
    Box::new(BooleanQuery::new(clauses))
}

fn compile_phrase(phrase: &Phrase, in_a_row: InARow<'_>) -> Box<dyn Query> {
    let Some((last, before)) = phrase.words.split_last() else { return Box::new(EmptyQuery) };
    let last = if phrase.open_ended { starting_with(WORDS, last) } else { exactly(WORDS, last) };
    if before.is_empty() {
        return last;
    }
    let mut needs: Vec<_> = before.iter().map(|word| exactly(WORDS, word)).chain([last]).collect();
    match in_a_row {
        InARow::Always => {}
        InARow::Never => return Box::new(EmptyQuery),
        InARow::AsChecked(checked) => {
            let holders = checked.holding(phrase);
            needs.push(rows_where(move |row_id| holders.contains(row_id.0)));
        }
    }
    Box::new(BooleanQuery::intersection(needs))
}

/// The events whose row ids pass a test.
pub(super) fn rows_where(test: impl Fn(RowId) -> bool + Clone + Send + Sync + 'static) -> Box<dyn Query> {
    Box::new(DocPredicateQuery::from(FunctionPredicate::from(move |segment: &SegmentReader| {
        let (row_ids, test) = (segment.fast_fields().u64(ROW_ID_COLUMN)?.values, test.clone());
        Ok(move |doc: DocId| test(RowId(row_ids.get_val(doc))))
    })))
}

fn compile_field(tag: Tag, value: &str, inherited: &[OwnerTraces]) -> Box<dyn Query> {
    let own = match value.strip_suffix('*') {
        Some(start) => starting_with(TAGS, &tag.term(start)),
        None => tagged(tag, value),
    };
    let Some(OwnerTraces { traces, .. }) = inherited.iter().find(|it| it.tag == tag && it.value == value)
    else {
        return own;
    };
    let traces = traces.iter().map(|trace| Term::from_field_text(TAGS, &Tag::Trace.term(trace)));
    let through_trace =
        BooleanQuery::intersection(vec![tagged(tag, ""), Box::new(TermSetQuery::new(traces))]);
    Box::new(BooleanQuery::union(vec![own, Box::new(through_trace)]))
}

pub(super) fn tagged(tag: Tag, value: &str) -> Box<dyn Query> {
    exactly(TAGS, &tag.term(value))
}

fn exactly(field: Field, text: &str) -> Box<dyn Query> {
    Box::new(TermQuery::new(Term::from_field_text(field, text), IndexRecordOption::Basic))
}

/// Terms that start with `start`. A bare tag is left out: it marks a missing value.
fn starting_with(field: Field, start: &str) -> Box<dyn Query> {
    let first = Term::from_field_text(field, start);
    let first =
        if field == TAGS && start.len() == 1 { Bound::Excluded(first) } else { Bound::Included(first) };
    let last = Term::from_field_text(field, &format!("{start}{}", char::MAX));
    Box::new(InvertedIndexRangeQuery::new(first, Bound::Included(last)))
}
