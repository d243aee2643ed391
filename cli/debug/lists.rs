//! `reach traces`, `reach failures` and `reach search`.

use std::io::{self, Write};
use std::num::NonZeroU32;

use reach_schemas::failures::SplitBy;
use reach_schemas::traces::{SearchQuery, SortBy, TraceFilter};
use reach_tui::text;

use super::Origin;
use super::filter::{FilterArgs, Period};
use crate::shared::{Exit, output};

#[derive(clap::Args)]
pub(crate) struct TracesArgs {
    /// Sort by time, id, status, agent, request, cause, steps, duration, tokens or cost: the newest or largest first, and text from A to Z
    #[arg(long, value_name = "COLUMN")]
    sort: Option<SortBy>,
    /// Turn the order round
    #[arg(long, num_args = 0..=1, default_missing_value = "true", value_name = "BOOL")]
    reverse: Option<bool>,
    #[command(flatten)]
    page: Page,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(clap::Args)]
pub(crate) struct FailuresArgs {
    /// Split the counts by version, environment or agent
    #[arg(long, value_name = "LABEL")]
    by: Option<SplitBy>,
    #[command(flatten)]
    from: Origin,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

#[derive(clap::Args)]
pub(crate) struct SearchArgs {
    /// What to find; an event must hold every word
    #[arg(required = true)]
    words: Vec<String>,
    #[command(flatten)]
    period: Period,
    #[command(flatten)]
    page: Page,
}

#[derive(clap::Args)]
struct Page {
    /// How many to print
    #[arg(long, default_value = "50")]
    limit: NonZeroU32,
    /// Go on from the `next` of an earlier --json
    #[arg(long)]
    cursor: Option<String>,
    #[command(flatten)]
    from: Origin,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) async fn traces(args: TracesArgs) -> anyhow::Result<Exit> {
    let TracesArgs { sort, reverse, page: Page { limit, cursor, from, json }, filter } = args;
    let filter = TraceFilter { sort, reverse, cursor, ..filter.into_filter() };
    let found = from.open(None)?.list(filter, limit.get() as usize).await?;
    if json {
        output::json(&found)?;
    } else if found.traces.is_empty() {
        note!("No traces match.");
    } else {
        let (heading, rows) = text::traces(&found.traces);
        output::table(heading, rows)?;
        if found.next.is_some() {
            note!("There are more; raise --limit to see them.");
        }
    }
    note_lag(found.behind, &found.unanswered);
    Ok(Exit::Yes)
}

pub(super) async fn failures(args: FailuresArgs) -> anyhow::Result<Exit> {
    let found = args.from.open(None)?.failures(args.filter.into_filter(), args.by).await?;
    if args.json {
        output::json(&found)?;
    } else {
        write!(io::stdout(), "{}", text::failures(&found))?;
    }
    note_lag(found.behind, &found.unanswered);
    Ok(Exit::Yes)
}

pub(super) fn note_lag(behind: u64, unanswered: &[String]) {
    if let Some(lag) = text::lag(behind, unanswered) {
        note!("This is not complete: {lag}.");
    }
}

pub(super) async fn search(args: SearchArgs) -> anyhow::Result<Exit> {
    let (since, until) = args.period.announce();
    let Page { limit, cursor, from, json } = args.page;
    let query = SearchQuery { q: args.words.join(" "), since, until, limit: Some(limit.get()), cursor };
    let source = from.open(None)?;
    let found = if json { source.search(query).await? } else { source.search_runs(query).await? };
    if json {
        output::json(&found)?;
    } else if found.hits.is_empty() {
        note!("Nothing matches.");
    } else {
        let (heading, rows) = text::hits(&found.hits);
        output::table(heading, rows)?;
        if found.next.is_some() {
            note!("{} events match in all; raise --limit to see more runs.", found.total);
        }
    }
    note_lag(found.behind, &found.unanswered);
    Ok((!found.hits.is_empty()).into())
}
