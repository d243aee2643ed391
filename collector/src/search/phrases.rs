//! Checks on the rows whether the words of a phrase stand in a row, which the index does not know.
//!
//! That costs microseconds for each event that has all the words. What a row holds never changes, so the answers for
//! the last few searches are kept, and a later page or a refresh checks only the events that are new.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use reach_query::search::{EventWords, Expression, Phrase};
use reach_schemas::Event;
use roaring::RoaringTreemap;

use super::layout::RowId;

const MAX_KEPT_SEARCHES: usize = 16;

/// What is known of the phrases of one search.
#[derive(Clone, Default)]
pub(super) struct CheckedRows {
    checked: RoaringTreemap,
    /// Each phrase of several words, with the checked rows that hold it.
    holders: Vec<(Phrase, Arc<RoaringTreemap>)>,
}

impl CheckedRows {
    pub(super) fn has_phrases(&self) -> bool {
        !self.holders.is_empty()
    }

    pub(super) fn contains(&self, row_id: RowId) -> bool {
        self.checked.contains(row_id.0)
    }

    pub(super) fn holding(&self, phrase: &Phrase) -> Arc<RoaringTreemap> {
        self.holders.iter().find(|(own, _)| own == phrase).map(|(_, rows)| rows.clone()).unwrap_or_default()
    }

    /// A row without an event holds no phrase.
    pub(super) fn check(&mut self, row_id: RowId, event: Option<&Event>) {
        self.checked.insert(row_id.0);
        let Some(words) = event.map(EventWords::of) else { return };
        for (_, rows) in self.holders.iter_mut().filter(|(phrase, _)| words.hold(phrase)) {
            Arc::make_mut(rows).insert(row_id.0);
        }
    }

    fn is_of_same_phrases(&self, other: &Self) -> bool {
        self.holders.iter().map(|(phrase, _)| phrase).eq(other.holders.iter().map(|(phrase, _)| phrase))
    }
}

/// The latest first.
#[derive(Default)]
pub(super) struct RecentSearches(Mutex<VecDeque<CheckedRows>>);

impl RecentSearches {
    /// What is known already of the phrases of this expression.
    pub(super) fn recall(&self, expression: &Expression) -> CheckedRows {
        let mut unchecked = CheckedRows::default();
        expression.visit(true, &mut |part, _| match part {
            Expression::Phrase(phrase) if phrase.words.len() > 1 => {
                unchecked.holders.push((phrase.clone(), Arc::default()));
            }
            _ => {}
        });
        self.0.lock().iter().find(|kept| kept.is_of_same_phrases(&unchecked)).cloned().unwrap_or(unchecked)
    }

    pub(super) fn keep(&self, checked: CheckedRows) {
        let mut recent = self.0.lock();
        recent.retain(|kept| !kept.is_of_same_phrases(&checked));
        recent.push_front(checked);
        recent.truncate(MAX_KEPT_SEARCHES);
    }

    /// A phrase may be a person's name, so an erasure reaches these too.
    pub(super) fn forget(&self) {
        self.0.lock().clear();
    }
}
