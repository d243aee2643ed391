//! How a rerun's writes compare with those that were expected.

use std::fmt;

use reach_analysis::recording::{has_written, unshared};
use reach_schemas::chain::Diff;
use reach_schemas::text::one_line;
use reach_schemas::{Chain, Json, Step, StepKind};
use serde::Serialize;

use super::gateway::Rerun;
use crate::shared::output::counted;

const CALL_CHARS: usize = 200;

#[derive(Serialize)]
pub(super) struct Report<'a> {
    /// The run whose writes were expected.
    expected: &'a str,
    same_writes: bool,
    missing_writes: Vec<Call<'a>>,
    extra_writes: Vec<Call<'a>>,
    unrecorded_calls: Vec<Call<'a>>,
    diff: Diff,
    #[serde(skip)]
    chains: [&'a Chain; 2],
    #[serde(skip)]
    write_count: usize,
}

#[derive(Serialize)]
struct Call<'a> {
    tool: &'a str,
    args: Option<&'a Json>,
}

fn calls<'a>(steps: impl IntoIterator<Item = &'a Step>) -> Vec<Call<'a>> {
    steps.into_iter().map(|step| Call { tool: &step.tool, args: step.args.as_ref() }).collect()
}

impl<'a> Report<'a> {
    pub(super) fn new(expected: &'a Chain, Rerun { chain, unrecorded }: &'a Rerun) -> Self {
        let is_unrecorded = |step: &Step| step.kind == StepKind::Tool && unrecorded.contains(&step.index);
        let wanted: Vec<_> = expected.steps.iter().filter(|step| has_written(step)).collect();
        // A write that was not recorded would have run.
        let made: Vec<_> = chain
            .steps
            .iter()
            .filter(|step| has_written(step) || (step.writes && is_unrecorded(step)))
            .collect();
        let [missing, extra] = unshared(&wanted, &made);
        Self {
            expected: &expected.trace_id,
            same_writes: missing.is_empty() && extra.is_empty(),
            missing_writes: calls(missing),
            extra_writes: calls(extra),
            unrecorded_calls: calls(chain.steps.iter().filter(|step| is_unrecorded(step))),
            diff: reach_analysis::diff(expected, chain),
            chains: [expected, chain],
            write_count: wanted.len(),
        }
    }

    pub(super) fn has_same_writes(&self) -> bool {
        self.same_writes
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [expected, rerun] = self.chains;
        if rerun.steps.is_empty() {
            writeln!(formatter, "The command made no call. It must send them to REACH_URL, with REACH_KEY.")?;
        } else if self.same_writes || self.diff.first.is_some() {
            writeln!(formatter, "{}", reach_tui::text::diff(expected, rerun, &self.diff))?;
        }
        let lists = [
            ("Not recorded", &self.unrecorded_calls),
            ("Missing write", &self.missing_writes),
            ("Extra write", &self.extra_writes),
        ];
        for (heading, calls) in lists {
            for Call { tool, args } in calls {
                let call = format!("{tool} {}", args.map_or("", Json::get));
                writeln!(formatter, "{heading}: {}", one_line(&call, CALL_CHARS))?;
            }
        }
        let expected = one_line(self.expected, CALL_CHARS);
        match self.same_writes {
            true => writeln!(
                formatter,
                "The writes are the same as those of {expected}: {}.",
                counted(self.write_count, "write", "writes")
            ),
            false => writeln!(formatter, "The writes differ from those of {expected}."),
        }
    }
}
