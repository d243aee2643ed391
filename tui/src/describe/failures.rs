//! The words for groups of failed runs.

use reach_schemas::failures::{FailureGroup, Failures, Split};

use crate::format::{count, preview};
use crate::theme::BARS;

/// `12 of 40 runs failed, in 3 ways.`
pub(crate) fn total(failures: &Failures) -> String {
    let runs = count(failures.runs, "run");
    match failures.groups.len() as u64 + failures.more_groups {
        _ if failures.runs == 0 => "No runs match.".into(),
        0 => format!("No fault seen in {runs}."),
        ways => format!("{} of {runs} failed, in {}.", failures.failed, count(ways, "way")),
    }
}

pub(crate) fn split_name(split: &Split) -> String {
    preview(split.name.as_deref().unwrap_or("(none)"), 40)
}

/// `v1: 8 of 20 (40%) · v2: 0 of 20 (0%)`, for one group or for all. `None` if the runs are not split.
pub(crate) fn shares(splits: &[Split], group: Option<&FailureGroup>) -> Option<String> {
    let has_verdicts = splits.iter().any(|split| split.judged > 0);
    let shares = splits.iter().enumerate().map(|(place, split)| {
        let failed = group.map_or(split.failed, |group| group.split_counts.get(place).copied().unwrap_or(0));
        let percent = failed as f64 * 100.0 / split.runs.max(1) as f64;
        // A version whose runs await their verdicts would otherwise look like a fix.
        let unjudged = split.runs.saturating_sub(split.judged);
        let doubt =
            if has_verdicts && unjudged > 0 { format!(", {unjudged} not judged") } else { String::new() };
        format!("{}: {failed} of {} ({percent:.0}%{doubt})", split_name(split), split.runs)
    });
    shares.reduce(|all, share| format!("{all} · {share}"))
}

/// The counts as at most `width` bars, oldest first. A dot is a period with none.
pub(crate) fn trend(counts: &[u64], width: usize) -> String {
    let periods = counts.chunks(counts.len().div_ceil(width).max(1));
    let sums: Vec<f64> = periods.map(|counts| counts.iter().map(|count| *count as f64).sum()).collect();
    let top = sums.iter().copied().fold(1.0, f64::max);
    let bar = |sum: &f64| if *sum == 0.0 { "·" } else { BARS[(sum / top * 8.0).ceil() as usize] };
    sums.iter().map(bar).collect()
}
