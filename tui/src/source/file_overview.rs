//! The overview, over the traces of a file.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use reach_query::{ParamError, TimeRange};
use reach_schemas::traces::{Overview, OverviewQuery, Tally};
use reach_schemas::{Chain, Effect, Status, Step, StepKind};

use super::TraceFile;

type StepInChain<'a> = (&'a Chain, &'a Step);

impl TraceFile {
    pub(super) fn overview(&self, query: &OverviewQuery) -> Result<Overview, ParamError> {
        let times = TimeRange::parse(&query.since, &query.until)?;
        let steps = self.chains.iter().flat_map(|chain| chain.steps.iter().map(move |step| (&**chain, step)));
        let calls: Vec<StepInChain<'_>> =
            steps.filter(|(_, step)| step.kind == StepKind::Tool && times.contains(step.time)).collect();
        let mut overview = Overview {
            total: tally(&calls),
            by_tool: busiest_first(&calls, |step| Some(&step.tool)),
            by_policy: busiest_first(&calls, |step| step.decision.policy.as_ref()),
            ..Overview::default()
        };
        let runs = self.chains.iter().filter(|chain| times.contains(chain.started_at));
        reach_query::spend::add_to(
            &mut overview,
            &Vec::from_iter(runs.flat_map(|chain| reach_analysis::spend(chain))),
        );
        let times = calls.iter().filter_map(|(_, step)| step.time);
        if let (Some(first), Some(last)) = (times.clone().min(), times.max()) {
            let periods = i64::from(query.buckets.unwrap_or(1).max(1));
            let since_first = |time: reach_schemas::Timestamp| time.duration_since(first).as_millis() as i64;
            let length_ms = since_first(last) / periods + 1;
            let by_period = grouped(&calls, |step| Some(since_first(step.time?) / length_ms));
            overview.bucket_ms = length_ms.unsigned_abs();
            overview.over_time = (0..periods)
                .filter_map(|period| {
                    let start = first.checked_add(SignedDuration::from_millis(period * length_ms)).ok()?;
                    Some((start, by_period.get(&period).cloned().unwrap_or_default()))
                })
                .collect();
        }
        Ok(overview)
    }
}

fn busiest_first(calls: &[StepInChain<'_>], name: fn(&Step) -> Option<&String>) -> Vec<(String, Tally)> {
    let mut tallies: Vec<_> =
        grouped(calls, name).into_iter().map(|(name, tally)| (name.clone(), tally)).collect();
    tallies.sort_by_key(|(_, tally)| Reverse(tally.calls));
    tallies
}

fn grouped<'a, K: Ord>(calls: &[StepInChain<'a>], key: impl Fn(&'a Step) -> Option<K>) -> BTreeMap<K, Tally> {
    let mut groups: BTreeMap<K, Vec<StepInChain<'_>>> = BTreeMap::new();
    for call in calls {
        key(call.1).into_iter().for_each(|key| groups.entry(key).or_default().push(*call));
    }
    groups.into_iter().map(|(key, calls)| (key, tally(&calls))).collect()
}

fn tally(calls: &[StepInChain<'_>]) -> Tally {
    let count = |fits: fn(&Step) -> bool| calls.iter().filter(|(_, step)| fits(step)).count() as u64;
    let looping: BTreeSet<_> =
        calls.iter().filter(|(chain, _)| !chain.loops.is_empty()).map(|(chain, _)| &chain.trace_id).collect();
    let mut durations: Vec<f64> = calls.iter().filter_map(|(_, step)| step.duration_ms).collect();
    durations.sort_by(f64::total_cmp);
    let percentile =
        |percent: usize| durations.get((durations.len() * percent).div_ceil(100).saturating_sub(1)).copied();
    Tally {
        calls: calls.len() as u64,
        errors: count(|step| step.status == Status::Error && step.decision.effect != Effect::Deny),
        denials: count(|step| step.decision.effect == Effect::Deny),
        loops: looping.len() as u64,
        p50_ms: percentile(50),
        p95_ms: percentile(95),
    }
}
