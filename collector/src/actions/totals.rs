//! Calls counted by period, tool and policy, for the overview.
//!
//! Counting ten million rows takes most of a second, so a long range is cut into slots, and each slot's counts are
//! kept in `action_totals`. Whatever changes a count adds to its hour's number in `action_hours`. A slot's counts
//! are stamped with the sum of those numbers, read before counting, and are used only while that sum stands.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use clickhouse::error::Result;
use reach_schemas::keys::Pins;
use serde::{Deserialize, Serialize};

use super::{IS_CURRENT, listed_within, pins};
use crate::store::{Store, insert};

const MILLISECOND: i64 = 1_000_000;
pub(crate) const HOUR: i64 = 3_600_000 * MILLISECOND;
/// The lengths that a slot may have, in seconds.
const SLOT_LENGTHS: [i64; 16] =
    [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400, 4 * 86_400];
/// A range with fewer rows than this is counted directly.
const FEW_ROWS: u64 = 200_000;
/// How many tools, and how many policies, are named.
const MAX_NAMES: u32 = 1000;
/// Slots keep their durations in a sketch that is right to 1%.
const SKETCH: (&str, &str) = ("quantilesDD", "0.01, 0.5, 0.95");
const EXACT_WHEN_FEW: (&str, &str) = ("quantiles", "0.5, 0.95");

#[derive(clickhouse::Row, Serialize)]
struct Hour {
    hour: i64,
    /// Only grows, by one for each call whose row is written and each trace that is analysed.
    changes: u64,
}

/// Invalidates the cached counts for calls listed at these times, in nanoseconds. Call it after the change is readable.
pub(crate) async fn note_changes(store: &Store, times: Vec<i64>) -> Result<()> {
    let mut hours = BTreeMap::new();
    times.into_iter().for_each(|time| *hours.entry(time / HOUR).or_default() += 1);
    let hours: Vec<_> = hours.into_iter().map(|(hour, changes)| Hour { hour, changes }).collect();
    insert(&store.client(), "action_hours", &hours).await
}

/// Invalidates all the cached counts, after rows were deleted.
pub(crate) async fn forget(store: &Store) -> Result<()> {
    store
        .client()
        .query_raw("INSERT INTO action_hours SELECT DISTINCT hour, 1 FROM action_hours")
        .execute()
        .await?;
    for node in store.nodes() {
        node.query_raw(&format!("TRUNCATE TABLE {}", store.local("action_totals"))).execute().await?;
    }
    Ok(())
}

/// The calls with one key: a period's number, a tool or a policy.
#[derive(clickhouse::Row, Deserialize)]
pub(crate) struct Group {
    pub(crate) dimension: String,
    pub(crate) name: String,
    /// The median and the 95th percentile, in milliseconds.
    pub(crate) latency: Vec<f64>,
    pub(crate) call_count: u64,
    pub(crate) error_count: u64,
    pub(crate) denial_count: u64,
    pub(crate) loop_count: u64,
}

/// The calls of a range. Times are nanoseconds since 1970.
pub(crate) struct Totals {
    /// The start of period 0, and the length of each.
    pub(crate) start: i64,
    pub(crate) period: i64,
    pub(crate) periods: u32,
    pub(crate) groups: Vec<Group>,
}

/// Counts the calls between two times. An end that is not given is the first or the last call. `None` if there is none.
pub(crate) async fn count(
    store: &Store,
    since: Option<i64>,
    until: Option<i64>,
    periods: u32,
    pins: &Pins,
) -> Result<Option<Totals>> {
    let range = since.unwrap_or(0)..=until.unwrap_or(i64::MAX);
    let visible = format!("{} AND {}", listed_within(&range), pins::within(pins));
    let (first, last, hours) = tokio::try_join!(
        edge(store, &visible, "DESC"),
        edge(store, &visible, "ASC"),
        stamps(store, HOUR, &range)
    )?;
    let Some((first, last)) = first.zip(last) else { return Ok(None) };
    // Calls that arrive meanwhile may lie outside this.
    let range = since.unwrap_or(first)..=until.unwrap_or(last);
    let length = i128::from(*range.end()) - i128::from(*range.start()) + 1;
    let period = round_up(length, i128::from(periods) * i128::from(MILLISECOND)) / i64::from(periods);
    let slot = SLOT_LENGTHS.iter().map(|seconds| seconds * 1000 * MILLISECOND).rfind(|&slot| slot <= period);

    // The cached counts cover all users, so a pinned key cannot use them.
    let Some(slot) = slot.filter(|_| pins.is_empty() && hours.values().sum::<u64>() >= FEW_ROWS) else {
        let start = *range.start();
        let calls =
            counted(&format!("{} AND {visible}", listed_within(&range)), start, period, EXACT_WHEN_FEW);
        let groups = summed(store, &calls, "slot", EXACT_WHEN_FEW).await?;
        return Ok(Some(Totals { start, period, periods, groups }));
    };
    // Each period is a whole number of slots.
    let start = range.start() / slot * slot;
    let length = i128::from(*range.end()) - i128::from(start) + 1;
    let period = round_up(length, i128::from(periods) * i128::from(slot)) / i64::from(periods);
    let periods = u32::try_from(round_up(length, period.into()) / period).unwrap_or(periods);

    // A slot that `since` or `until` cuts through is counted directly.
    let whole_from =
        if since.is_some() { round_up(range.start().to_owned().into(), slot.into()) } else { start };
    let whole_to = if until.is_some() { range.end().saturating_add(1) / slot - 1 } else { last / slot };
    let slots = (whole_from / slot).max(first / slot)..=whole_to.min(last / slot);
    let mut sources = vec![kept(store, slot, slots, &hours).await?];
    let cut = [
        (first < whole_from).then(|| *range.start()..=whole_from - 1),
        (last / slot > whole_to).then(|| ((whole_to + 1) * slot).max(whole_from)..=*range.end()),
    ];
    sources.extend(cut.iter().flatten().map(|range| counted(&listed_within(range), 0, slot, SKETCH)));
    let period_of = format!("intDiv(slot - {}, {})", start / slot, period / slot);
    let groups = summed(store, &sources.join(" UNION ALL "), &period_of, SKETCH).await?;
    Ok(Some(Totals { start, period, periods, groups }))
}

fn round_up(number: i128, step: i128) -> i64 {
    ((number + step - 1) / step * step).try_into().unwrap_or(i64::MAX)
}

/// The time of the first or the last call. A row that has since been replaced may widen the range a little.
async fn edge(store: &Store, condition: &str, order: &str) -> Result<Option<i64>> {
    let sql = format!(
        "SELECT toUnixTimestamp64Nano(listed_at) FROM actions WHERE {IS_CURRENT} AND {condition}
         ORDER BY -toUnixTimestamp64Nano(listed_at) {order} LIMIT 1"
    );
    Ok(store.client_for_few_rows().query(&sql).fetch_all().await?.pop())
}

/// The stamp of each stretch of this length, a whole number of hours, that the range touches.
pub(crate) async fn stamps(
    store: &Store,
    length: i64,
    range: &RangeInclusive<i64>,
) -> Result<BTreeMap<i64, u64>> {
    let sql = format!(
        "SELECT toInt64(intDiv(hour, {})) AS stretch, sum(changes) FROM action_hours
         WHERE stretch BETWEEN ? AND ? GROUP BY stretch",
        length / HOUR
    );
    let query =
        store.client_for_few_rows().query(&sql).bind(range.start() / length).bind(range.end() / length);
    Ok(query.fetch_all::<(i64, u64)>().await?.into_iter().collect())
}

/// Counts the slots whose cached counts are missing or stale, and returns a query for the counts of all.
async fn kept(
    store: &Store,
    slot: i64,
    slots: RangeInclusive<i64>,
    hours: &BTreeMap<i64, u64>,
) -> Result<String> {
    let times_of = |number: i64| number * slot..=(number * slot).saturating_add(slot - 1);
    // Hours are visited rather than slots, since a stray time can put a great many empty slots in the range.
    let mut stamps = BTreeMap::<i64, u64>::new();
    for (hour, changes) in hours {
        let (first, last) = (hour * HOUR / slot, (hour * HOUR).saturating_add(HOUR - 1) / slot);
        for number in first.max(*slots.start())..=last.min(*slots.end()) {
            *stamps.entry(number).or_default() += changes;
        }
    }
    let sql = "SELECT slot, stamp FROM action_totals FINAL WHERE slot_length = ? AND dimension = 'counted'
               AND slot BETWEEN ? AND ?";
    let query = store.client_for_few_rows().query(sql).bind(slot).bind(slots.start()).bind(slots.end());
    let found: BTreeSet<(i64, u64)> = query.fetch_all().await?.into_iter().collect();
    let void = Vec::from_iter(stamps.iter().filter(|&(&number, &stamp)| !found.contains(&(number, stamp))));
    if !void.is_empty() {
        let in_void: Vec<_> =
            void.iter().map(|&(&number, _)| format!("({})", listed_within(&times_of(number)))).collect();
        let (numbers, stamps): (Vec<i64>, Vec<u64>) = void.into_iter().unzip();
        let sql = format!(
            "INSERT INTO action_totals (slot_length, stamp, {COLUMNS})
             SELECT {slot}, transform(slot, CAST(?, 'Array(Int64)'), CAST(?, 'Array(UInt64)'), toUInt64(0)), * FROM ({})",
            counted(&format!("({})", in_void.join(" OR ")), 0, slot, SKETCH)
        );
        store.client_for_actions().query(&sql).bind(&numbers).bind(&stamps).execute().await?;
        // This row says that a slot is counted, even if it has no calls, and so it comes last.
        let sql = "INSERT INTO action_totals (slot_length, dimension, slot, stamp)
                   SELECT ?, 'counted', slot, stamp FROM system.one ARRAY JOIN ? AS slot, ? AS stamp";
        store.client().query(sql).bind(slot).bind(&numbers).bind(&stamps).execute().await?;
    }
    // Another reader may have counted a slot again since. Names that it no longer has keep an older stamp.
    let (numbers, stamps): (Vec<i64>, Vec<u64>) = stamps.into_iter().chain([(-1, 0)]).unzip();
    Ok(format!(
        "SELECT {COLUMNS} FROM action_totals FINAL
         WHERE slot_length = {slot} AND dimension != 'counted' AND slot IN {numbers:?}
             AND stamp >= transform(slot, CAST({numbers:?}, 'Array(Int64)'), CAST({stamps:?}, 'Array(UInt64)'), toUInt64(0))"
    ))
}

const COLUMNS: &str = "slot, dimension, key, calls, errors, denials, durations, loops";

/// A query for the counts, with the [`COLUMNS`], of the calls that meet a condition, in slots from `start` on.
fn counted(condition: &str, start: i64, slot: i64, (quantiles, levels): (&str, &str)) -> String {
    format!(
        "SELECT slot, facet.1 AS dimension, facet.2 AS key, count() AS calls,
             countIf(is_error AND NOT is_denied) AS errors, countIf(is_denied) AS denials,
             {quantiles}StateIf({levels})(ifNull(duration_us, 0) / 1000, duration_us IS NOT NULL) AS durations,
             uniqExactStateIf(trace, is_looping) AS loops
         FROM (
             SELECT toInt64(intDiv(toUnixTimestamp64Nano(listed_at) - {start}, {slot})) AS slot, duration_us,
                 toUInt8(action_status = 'error') AS is_error, toUInt8(effect = 'deny') AS is_denied,
                 cityHash64(trace_id) AS trace,
                 trace GLOBAL IN (SELECT cityHash64(trace_id) FROM traces FINAL WHERE looping AND NOT hidden) AS is_looping,
                 arrayJoin([('period', ''), ('tool', toString(tool)), ('policy', toString(policy))]) AS facet
             FROM actions FINAL WHERE {IS_CURRENT} AND {condition})
         WHERE facet != ('policy', '') GROUP BY slot, dimension, key"
    )
}

/// Adds up the slots of `source`: in all, by the period that `period_of` gives a slot, by tool and by policy.
async fn summed(
    store: &Store,
    source: &str,
    period_of: &str,
    (quantiles, levels): (&str, &str),
) -> Result<Vec<Group>> {
    let sql = format!(
        "SELECT facet.1 AS dimension, facet.2 AS name, {quantiles}Merge({levels})(durations) AS latency,
             sum(calls) AS call_count, sum(errors) AS error_count, sum(denials) AS denial_count,
             uniqExactMerge(loops) AS loop_count
         FROM (
             SELECT calls, errors, denials, durations, loops, arrayJoin(if(dimension = 'period',
                 [('total', ''), ('period', toString({period_of}))], [(toString(dimension), toString(key))])) AS facet
             FROM ({source}))
         GROUP BY facet ORDER BY call_count DESC, name LIMIT {MAX_NAMES} BY dimension"
    );
    store.client_for_actions().query(&sql).fetch_all().await
}
