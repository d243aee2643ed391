//! Turns an [`Expression`] into tantivy's query.

use std::ops::Bound;

use reach_query::search::{Expression, Phrase, Tag};
use tantivy::Term;
use tantivy::query::{
    AllQuery, BooleanQuery, InvertedIndexRangeQuery, Occur, PhraseQuery, Query, RegexPhraseQuery, TermQuery,
    TermSetQuery,
};
use tantivy::schema::{Field, IndexRecordOption};

use super::layout::{TAGS, WORDS};

/// How many words of one segment the open end of a phrase may stand for.
const MAX_EXPANSIONS: u32 = 100_000;

/// The traces of a user or session. Their events that name none are that user's or session's too.
pub(super) struct OwnerTraces {
    pub(super) tag: Tag,
    pub(super) value: String,
    pub(super) traces: Vec<String>,
}

pub(super) fn compile(expression: &Expression, inherited: &[OwnerTraces]) -> Box<dyn Query> {
    match expression {
        Expression::Phrase(phrase) => compile_phrase(phrase),
        Expression::Field(tag, value) => compile_field(*tag, value, inherited),
        Expression::Any(parts) => {
            Box::new(BooleanQuery::union(parts.iter().map(|part| compile(part, inherited)).collect()))
        }
        Expression::All(parts) => conjunction(parts, inherited),
        Expression::Not(_) => conjunction(std::slice::from_ref(expression), inherited),
    }
}

fn conjunction(parts: &[Expression], inherited: &[OwnerTraces]) -> Box<dyn Query> {
    let clause = |part: &Expression| match part {
        Expression::Not(inner) => (Occur::MustNot, compile(inner, inherited)),
        _ => (Occur::Must, compile(part, inherited)),
    };
    let mut clauses: Vec<_> = parts.iter().map(clause).collect();
    if clauses.iter().all(|(occur, _)| *occur == Occur::MustNot) {
        clauses.push((Occur::Must, Box::new(AllQuery)));
    }
    Box::new(BooleanQuery::new(clauses))
}

fn compile_phrase(phrase: &Phrase) -> Box<dyn Query> {
    match (phrase.words.as_slice(), phrase.open_ended) {
        ([word], false) => exactly(WORDS, word),
        ([start], true) => starting_with(WORDS, start),
        (words, false) => {
            Box::new(PhraseQuery::new(words.iter().map(|word| Term::from_field_text(WORDS, word)).collect()))
        }
        (words, true) => {
            // Unlike tantivy's phrase-prefix query, this one fails rather than leave words out.
            // Words hold no ASCII punctuation, so each is its own pattern.
            let mut patterns = words.to_vec();
            patterns.last_mut().into_iter().for_each(|last| last.push_str(".*"));
            let mut query = RegexPhraseQuery::new(WORDS, patterns);
            query.set_max_expansions(MAX_EXPANSIONS);
            Box::new(query)
        }
    }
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
