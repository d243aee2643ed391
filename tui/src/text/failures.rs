//! Failed runs, grouped by what went wrong.

use ratatui::text::Line;
use reach_schemas::failures::Failures;

use super::{indented, plain, utc};
use crate::describe::failures::{shares, total, trend};
use crate::format::count;

const TREND_WIDTH: usize = 24;

/// Each group with its count, when it was first and last seen, its trend and some of its runs.
pub fn failures(failures: &Failures) -> String {
    let mut lines = vec![Line::raw(total(failures))];
    lines.extend(shares(&failures.splits, None).map(Line::raw));
    let digits = failures.groups.iter().map(|group| group.count.to_string().len()).max().unwrap_or(0);
    for group in &failures.groups {
        lines.extend([Line::default(), Line::raw(format!("{:digits$}  {}", group.count, group.summary))]);
        let seen = group.first.zip(group.last).map(|(first, last)| {
            format!("first {}, last {}  {}", utc(first), utc(last), trend(&group.trend, TREND_WIDTH))
        });
        let examples = (!group.examples.is_empty()).then(|| format!("such as {}", group.examples.join(" ")));
        let facts = [shares(&failures.splits, Some(group)), seen, examples];
        lines.extend(indented(facts.into_iter().flatten().map(Line::raw).collect(), digits + 2));
    }
    if failures.more_groups > 0 {
        let rest = format!("… and {}", count(failures.more_groups, "smaller group"));
        lines.extend([Line::default(), Line::raw(rest)]);
    }
    plain(&lines)
}
