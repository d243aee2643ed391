//! `reach policy diff` and `reach policy review`: the rules against calls that were really made.

use std::fs::File;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::Context;
use futures_util::TryStreamExt;
use reach_analysis::read::{self, ReadError};
use reach_policy::{GrantedTools, ImpactTally, ShiftGroup, Usage};
use reach_schemas::audit::AuditFilter;
use reach_schemas::text::visible;
use reach_schemas::time::{Edge, parse_bound};
use reach_schemas::{Event, Step, StepKind, Timestamp};
use reach_tui::ByTrace;

use super::{Common, counted};
use crate::shared::local::has_server;
use crate::shared::{Exit, client, output};

const MAX_GROUPS: u32 = 1000;

#[derive(clap::Args)]
pub(crate) struct Recorded {
    /// Take the calls from a file that `reach import` could load, instead of from the server
    #[arg(long = "file", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Only calls from this time on: RFC 3339, a date, or a span such as 7d
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Only calls up to this time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// Only this agent's calls
    #[arg(long)]
    agent: Option<String>,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub(crate) struct Diff {
    #[command(flatten)]
    recorded: Recorded,
    /// The role of calls that were recorded without one, as imported calls are
    #[arg(long)]
    role: Option<String>,
    /// Their scene, likewise
    #[arg(long)]
    scene: Option<String>,
}

impl Recorded {
    fn filter(&self) -> AuditFilter {
        let (since, until, agent) = (self.since.clone(), self.until.clone(), self.agent.clone());
        AuditFilter { since, until, agent, ..AuditFilter::default() }
    }

    fn period(&self) -> anyhow::Result<RangeInclusive<Timestamp>> {
        let bound = |text: &Option<String>, edge| {
            text.as_ref()
                .map(|text| parse_bound(text, edge, Timestamp::now(), &jiff::tz::TimeZone::UTC))
                .transpose()
        };
        let (since, until) = (bound(&self.since, Edge::Since)?, bound(&self.until, Edge::Until)?);
        Ok(since.unwrap_or(Timestamp::MIN)..=until.unwrap_or(Timestamp::MAX))
    }

    fn note_period(&self) {
        output::period_of(self.since.as_deref(), self.until.as_deref());
    }

    /// Tells the steps that the flags ask about.
    fn selector(&self) -> anyhow::Result<impl Fn(&Step) -> bool> {
        let period = self.period()?;
        Ok(move |step: &Step| {
            step.time.is_none_or(|time| period.contains(&time))
                && (self.agent.is_none() || self.agent == step.agent_id)
        })
    }

    async fn visit_stored(filter: &AuditFilter, mut visit: impl FnMut(&str, Step)) -> anyhow::Result<()> {
        let mut records = std::pin::pin!(client()?.audit_records(filter).await?);
        while let Some(record) = records.try_next().await? {
            let chain = reach_analysis::chain(vec![record]);
            chain.steps.into_iter().for_each(|step| visit(&chain.trace_id, step));
        }
        Ok(())
    }

    /// Visits every step, whatever the flags select.
    fn visit_files(&self, mut visit: impl FnMut(&str, Step)) -> anyhow::Result<()> {
        let mut events = ByTrace::default();
        for path in &self.files {
            let cannot_read = || format!("cannot read {}", path.display());
            for event in read::events(File::open(path).with_context(cannot_read)?) {
                match event {
                    // No policy sees a result, or what a model wrote.
                    Ok(event) => {
                        events.extend([Event { output_snapshot: None, model_output: None, ..event }])
                    }
                    Err(error @ ReadError::Record { .. }) => {
                        note!("{}: {}", path.display(), visible(&error.to_string()));
                    }
                    Err(error) => return Err(error).with_context(cannot_read),
                }
            }
        }
        events.for_each_chain(&Default::default(), |chain| {
            chain.steps.into_iter().for_each(|step| visit(&chain.trace_id, step));
            Ok(())
        })
    }
}

pub(super) async fn diff(Diff { recorded, role, scene }: Diff) -> anyhow::Result<Exit> {
    let (rules, is_selected) = (recorded.common.rules()?, recorded.selector()?);
    let longest_window = rules.policies.limits().filter_map(|limits| Some(limits.window?.0)).max();
    let is_from_server = recorded.files.is_empty();
    let has_background = !is_from_server || longest_window.is_some();
    let mut tally = ImpactTally::new(&rules, is_from_server);
    let add = |trace_id: &str, mut step: Step| {
        if step.decision.policy_set.is_none() {
            (step.role, step.scene) =
                (step.role.or_else(|| role.clone()), step.scene.or_else(|| scene.clone()));
        }
        if has_background && !is_selected(&step) {
            tally.add_background(&step)
        } else {
            tally.add(trace_id, &step)
        }
    };
    if is_from_server {
        let mut filter = recorded.filter();
        // Earlier calls, and other agents', draw on the same counts and sums.
        if let Some(window) = longest_window {
            let earliest = recorded.period()?.start().checked_sub(window + window / 100).ok();
            (filter.since, filter.agent) =
                (earliest.filter(|time| *time > Timestamp::UNIX_EPOCH).map(|time| time.to_string()), None);
        }
        Recorded::visit_stored(&filter, add).await?
    } else {
        recorded.visit_files(add)?
    }
    let impact = tally.finish();
    recorded.note_period();
    if rules.policies.limits().any(|limits| limits.rate_per_minute.or(limits.concurrency).is_some()) {
        note!(
            "`rate_per_minute` and `concurrency` are not replayed: they only make a caller wait and try again."
        );
    }
    if recorded.common.json {
        output::json(&impact)?;
        return Ok(Exit::Yes);
    }
    let row = |ShiftGroup { shift, calls, traces }: &ShiftGroup| {
        let after = shift.after.map_or("cannot tell", |effect| effect.as_str());
        let why = shift.policy.iter().chain(&shift.why).cloned().collect::<Vec<_>>().join(": ");
        let trace = traces.first().cloned().unwrap_or_default();
        [calls.to_string(), shift.tool.clone(), format!("{} ▶ {after}", shift.before), why, trace]
    };
    if !impact.groups().is_empty() {
        output::table(
            ["CALLS", "TOOL", "CHANGE", "BECAUSE", "FOR EXAMPLE"],
            impact.groups().into_iter().map(row),
        )?;
    }
    let (calls, changed, unknown) =
        (counted(impact.calls, "call", "calls"), impact.changed, impact.cannot_tell);
    outln!(
        "{calls}: {changed} would change, {} would not, {unknown} cannot be told.",
        impact.calls - changed - unknown
    )?;
    Ok(Exit::Yes)
}

pub(super) async fn review(recorded: Recorded) -> anyhow::Result<Exit> {
    let (rules, mut usage) = (recorded.common.rules()?, Usage::default());
    let is_known = !recorded.files.is_empty() || has_server();
    if !recorded.files.is_empty() {
        let is_selected = recorded.selector()?;
        recorded.visit_files(|_, step| {
            let winner =
                step.decision.policy.as_ref().filter(|_| step.kind == StepKind::Tool && is_selected(&step));
            winner.iter().for_each(|policy| usage.add(policy, &step.tool, 1));
        })?;
    } else if is_known {
        count_stored(&recorded, &mut usage).await?;
    } else {
        note!("Unused grants were not looked for: set REACH_URL, or give recorded calls with --file.");
    }
    recorded.note_period();
    let review = rules.policies.review(is_known.then_some(&usage));
    let is_clean = review == reach_policy::Review::default();
    if recorded.common.json {
        output::json(&review)?;
    } else if is_clean {
        outln!("Nothing to review in {}.", counted(rules.policies.len(), "policy", "policies"))?;
    } else {
        let unused = review.unused.iter().map(|grant| {
            [
                grant.policy.clone(),
                "never used".into(),
                format!("{} for {}", grant.target, grant.roles.join(", ")),
            ]
        });
        let rows = |grants: &[GrantedTools], finding: &str| -> Vec<[String; 3]> {
            grants
                .iter()
                .map(|grant| [grant.policy.clone(), finding.into(), grant.tools.join(", ")])
                .collect()
        };
        let others =
            [rows(&review.wider_than_used, "never used for"), rows(&review.unjustified, "no reason given")];
        output::table(["POLICY", "FINDING", "GRANTS"], unused.chain(others.into_iter().flatten()))?;
    }
    Ok(is_clean.into())
}

async fn count_stored(recorded: &Recorded, usage: &mut Usage) -> anyhow::Result<()> {
    let filter =
        AuditFilter { group_by: Some("policy,tool".into()), limit: Some(MAX_GROUPS), ..recorded.filter() };
    let counts = client()?.audit_counts(&filter).await?;
    if counts.total_groups > counts.groups.len() as u64 {
        let add =
            |_: &str, step: Step| step.decision.policy.iter().for_each(|name| usage.add(name, &step.tool, 1));
        return Recorded::visit_stored(&recorded.filter(), add).await;
    }
    for group in counts.groups {
        if let [policy, tool] = group.values.as_slice() {
            usage.add(policy, tool, group.count);
        }
    }
    Ok(())
}
