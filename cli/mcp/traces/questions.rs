//! The tools of `reach mcp --traces`.

use anyhow::{Context, ensure};
use reach_schemas::failures::SplitBy;
use reach_schemas::traces::{SearchQuery, TraceFilter, VerdictFilter};
use reach_schemas::{Chain, Status, Step};
use reach_tui::{Source, text};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Question, answers};

const DEFAULT_ROWS: u32 = 15;
const MAX_ROWS: u32 = 25;

fn rows(limit: Option<u32>) -> u32 {
    limit.unwrap_or(DEFAULT_ROWS).clamp(1, MAX_ROWS)
}

fn step_of(chain: &Chain, index: usize) -> anyhow::Result<&Step> {
    chain
        .steps
        .get(index)
        .with_context(|| format!("the run has {} steps, numbered from 0", chain.steps.len()))
}

/// Groups the failed runs by what went wrong, largest group first, with the ids of examples.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListFailures {
    /// From this time on: a span such as `12h` or `7d`, or a date.
    since: Option<String>,
    /// Up to this time.
    until: Option<String>,
    agent: Option<String>,
    version: Option<String>,
    environment: Option<String>,
    /// Split the counts, as by version to see whether a fix worked.
    by: Option<SplitBy>,
}

impl Question for ListFailures {
    const NAME: &'static str = "list_failures";

    async fn answer(self, source: &Source) -> anyhow::Result<String> {
        let Self { since, until, agent, version, environment, by } = self;
        let filter = TraceFilter { since, until, agent, version, environment, ..TraceFilter::default() };
        let mut failures = source.failures(filter, by).await?;
        failures.more_groups += failures.groups.len().saturating_sub(DEFAULT_ROWS as usize) as u64;
        failures.groups.truncate(DEFAULT_ROWS as usize);
        Ok(text::failures(&failures) + &answers::lag(failures.behind, &failures.unanswered))
    }
}

/// Lists runs, newest first, each with its id, status, request and cause.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListRuns {
    /// From this time on: a span such as `12h` or `7d`, or a date.
    since: Option<String>,
    /// Up to this time.
    until: Option<String>,
    status: Option<Status>,
    verdict: Option<VerdictFilter>,
    agent: Option<String>,
    version: Option<String>,
    task: Option<String>,
    /// A tool that the run called. It may end in `*`.
    tool: Option<String>,
    /// The summary of a group of failures, exactly as list_failures gave it.
    failure: Option<String>,
    limit: Option<u32>,
    /// From the end of the reply before.
    cursor: Option<String>,
}

impl Question for ListRuns {
    const NAME: &'static str = "list_runs";

    async fn answer(self, source: &Source) -> anyhow::Result<String> {
        let Self { since, until, status, verdict, agent, version, task, tool, failure, limit, cursor } = self;
        let filter = TraceFilter {
            since,
            until,
            status,
            verdict,
            agent,
            version,
            task,
            tool,
            failure,
            cursor,
            ..Default::default()
        };
        Ok(answers::runs(&source.list(filter, rows(limit) as usize).await?))
    }
}

/// Tells one run: its request, its cause and findings, and its steps with their numbers.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OpenRun {
    /// The run's id, or a unique prefix of it.
    trace_id: String,
    /// Where to go on from in a long run. By default it starts a little before the cause.
    from_step: Option<usize>,
}

impl Question for OpenRun {
    const NAME: &'static str = "open_run";

    async fn answer(self, source: &Source) -> anyhow::Result<String> {
        Ok(answers::run(&*source.trace(&self.trace_id).await?, self.from_step))
    }
}

/// Gives one step's arguments, where each came from, its decision and its result.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReadStep {
    /// The run's id, or a unique prefix of it.
    trace_id: String,
    step: usize,
    /// The byte to go on from, in a long step.
    offset: Option<usize>,
}

impl Question for ReadStep {
    const NAME: &'static str = "read_step";

    async fn answer(self, source: &Source) -> anyhow::Result<String> {
        let chain = source.trace(&self.trace_id).await?;
        Ok(answers::step(&chain, step_of(&chain, self.step)?, self.offset.unwrap_or(0)))
    }
}

/// Says where a value in a call's arguments came from, and which calls used it. Give `value`, or `step` and `arg`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct FollowValue {
    /// The run's id, or a unique prefix of it.
    trace_id: String,
    /// Such as an id or an address.
    value: Option<String>,
    step: Option<usize>,
    /// The argument's path, such as `items[0].sku`.
    arg: Option<String>,
}

impl Question for FollowValue {
    const NAME: &'static str = "follow_value";

    async fn answer(self, source: &Source) -> anyhow::Result<String> {
        let chain = source.trace(&self.trace_id).await?;
        let value = match (self.value, self.step.zip(self.arg)) {
            (Some(value), _) => value,
            (None, Some((step, arg))) => {
                let values = step_of(&chain, step)?
                    .args
                    .as_ref()
                    .map(reach_analysis::origins::values)
                    .unwrap_or_default();
                let paths = Vec::from_iter(values.iter().map(|(path, _)| path.as_str())).join(", ");
                let found = values.into_iter().find(|(path, _)| *path == arg);
                found.with_context(|| format!("step {step} has no argument {arg:?}; it has: {paths}"))?.1
            }
            (None, None) => anyhow::bail!("give `value`, or `step` and `arg`"),
        };
        ensure!(!value.trim().is_empty(), "the value is empty");
        Ok(answers::value(&chain, &value))
    }
}

/// Finds the runs that hold some words in an argument, a result or an error. It takes "phrases", OR, NOT and tool:name.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Search {
    query: String,
    /// From this time on: a span such as `12h` or `7d`, or a date.
    since: Option<String>,
    /// Up to this time.
    until: Option<String>,
    limit: Option<u32>,
    /// From the end of the reply before.
    cursor: Option<String>,
}

impl Question for Search {
    const NAME: &'static str = "search_runs";

    async fn answer(self, source: &Source) -> anyhow::Result<String> {
        let Self { query, since, until, limit, cursor } = self;
        let query = SearchQuery { q: query, since, until, limit: Some(rows(limit)), cursor };
        Ok(answers::hits(&source.search_runs(query).await?))
    }
}

/// Sets two runs side by side, and says where they part.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Compare {
    /// The run's id, or a unique prefix of it.
    trace_id: String,
    /// By default, the most alike run that passed.
    other: Option<String>,
}

impl Question for Compare {
    const NAME: &'static str = "diff_runs";

    async fn answer(self, source: &Source) -> anyhow::Result<String> {
        let left = source.trace(&self.trace_id).await?;
        let right = match &self.other {
            Some(id) => source.trace(id).await?,
            None => source.partner(&left).await?,
        };
        Ok(text::diff(&left, &right, &reach_analysis::diff(&left, &right)))
    }
}
