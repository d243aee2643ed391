//! How many records each day has. Counting ten million takes longer than a page should, so the counts are kept.
//!
//! A day's count stands for as long as its stamp does, as the overview's counts do in [`totals`].

use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde::Deserialize;

use super::Selection;
use crate::actions::totals::{self, HOUR};
use crate::actions::{IS_CURRENT, listed_within, nanos};
use crate::audit::AuditError;

const DAY: i64 = 24 * HOUR;
/// Past this many separate runs of days, all those between the first and the last are counted.
const MAX_RANGES: usize = 100;

/// By day since 1970.
#[derive(Default)]
pub(crate) struct DayCounts(Mutex<BTreeMap<i64, Kept>>);

#[derive(Clone, Copy, Default)]
struct Kept {
    stamp: u64,
    records: u64,
    /// The time of receipt of the last event to change which rows are records. An earlier selection sees others.
    settled_at: i64,
}

#[derive(clickhouse::Row, Deserialize, Default)]
struct Counted {
    day: i64,
    selected: u64,
    records: u64,
    settled_at: i64,
}

/// The records of a selection, by day.
pub(super) struct Days(BTreeMap<i64, u64>);

impl Days {
    /// `selection` must be by action, and narrowed by nothing but its period.
    pub(super) async fn of(selection: &Selection) -> Result<Self, AuditError> {
        let queries = &selection.queries;
        let period = selection.since.map_or(0, nanos)..=selection.until.map_or(i64::MAX, nanos);
        let (mut days, mut unknown) = (BTreeMap::new(), BTreeMap::new());
        let stamps = totals::stamps(&queries.store, DAY, &period).await?;
        for (day, stamp) in stamps {
            let is_whole = period.contains(&(day * DAY)) && period.contains(&last_instant(day));
            let stands = |kept: &Kept| kept.stamp == stamp && kept.settled_at <= nanos(selection.frozen_at);
            match queries.day_counts.0.lock().get(&day).copied().filter(|kept| is_whole && stands(kept)) {
                Some(kept) => drop(days.insert(day, kept.records)),
                None => drop(unknown.insert(day, stamp)),
            }
        }
        if unknown.is_empty() {
            return Ok(Self(days));
        }
        let sql = format!(
            "SELECT toInt64(intDiv(toUnixTimestamp64Nano(listed_at), {DAY})) AS day, countIf({}) AS selected,
                 countIf({IS_CURRENT}) AS records, max(if({IS_CURRENT}, shown_from, shown_until)) AS settled_at
             FROM actions FINAL WHERE {} GROUP BY day",
            selection.condition(),
            on_any_of(&Vec::from_iter(unknown.keys().copied()))
        );
        let counted: Vec<Counted> = selection.query(&sql).fetch_all().await?;
        let mut counted: BTreeMap<_, _> = counted.into_iter().map(|counted| (counted.day, counted)).collect();
        let mut kept = queries.day_counts.0.lock();
        for (day, stamp) in unknown {
            let Counted { selected, records, settled_at, .. } = counted.remove(&day).unwrap_or_default();
            days.insert(day, selected);
            kept.insert(day, Kept { stamp, records, settled_at });
        }
        Ok(Self(days))
    }

    pub(super) fn total(&self) -> u64 {
        self.0.values().sum()
    }

    /// A condition on `actions` that holds for the newest `count` records, and for few more.
    pub(super) fn newest(&self, count: u64) -> String {
        let mut so_far = 0;
        let earliest = self.0.iter().rev().find(|&(_, records)| {
            so_far += records;
            so_far >= count
        });
        listed_within(&(earliest.map_or(0, |(day, _)| day * DAY)..=i64::MAX))
    }
}

fn last_instant(day: i64) -> i64 {
    (day * DAY).saturating_add(DAY - 1)
}

/// A condition that holds for the rows of these days, which are in order.
fn on_any_of(days: &[i64]) -> String {
    let mut runs: Vec<_> = days.chunk_by(|day, next| day + 1 == *next).collect();
    if runs.len() > MAX_RANGES {
        runs = vec![days];
    }
    let ends = runs.iter().filter_map(|run| run.first().zip(run.last()));
    crate::store::any_of(ends.map(|(first, last)| listed_within(&(first * DAY..=last_instant(*last)))))
}
