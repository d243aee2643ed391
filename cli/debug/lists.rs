//! `reach traces` and `reach search`.

use std::num::NonZeroU32;

use reach_schemas::Status;
use reach_schemas::traces::{SearchQuery, TraceFilter};
use reach_tui::text;

use super::Origin;
use crate::shared::{Exit, output};

#[derive(clap::Args)]
pub(crate) struct TracesArgs {
    /// Only those that ended so: success, error or pending
    #[arg(long)]
    status: Option<Status>,
    /// Only those with a loop
    #[arg(long, num_args = 0..=1, default_missing_value = "true", value_name = "BOOL")]
    looping: Option<bool>,
    /// Only those in which this agent acted
    #[arg(long)]
    agent: Option<String>,
    /// Only this user's
    #[arg(long)]
    user: Option<String>,
    /// Only this conversation's
    #[arg(long)]
    session: Option<String>,
    /// Only those with this scene
    #[arg(long)]
    scene: Option<String>,
    /// Only those that called this tool
    #[arg(long)]
    tool: Option<String>,
    /// Only those in which this policy decided a call
    #[arg(long)]
    policy: Option<String>,
    #[command(flatten)]
    page: Page,
}

#[derive(clap::Args)]
pub(crate) struct SearchArgs {
    /// What to find; an event must hold every word
    #[arg(required = true)]
    words: Vec<String>,
    #[command(flatten)]
    page: Page,
}

#[derive(clap::Args)]
struct Page {
    /// From this time on: RFC 3339, a date, or a span such as 90m or 7d
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Up to this time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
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

impl Page {
    fn note_period(&self) {
        output::period_of(self.since.as_deref(), self.until.as_deref());
    }
}

pub(super) async fn traces(args: TracesArgs) -> anyhow::Result<Exit> {
    let TracesArgs { status, looping, agent, user, session, scene, tool, policy, page } = args;
    page.note_period();
    let Page { since, until, limit, cursor, from, json } = page;
    let filter = TraceFilter {
        status,
        looping,
        agent,
        user,
        session,
        scene,
        tool,
        policy,
        since,
        until,
        cursor,
        ..TraceFilter::default()
    };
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

pub(super) fn note_lag(behind: u64, unanswered: &[String]) {
    if let Some(lag) = text::lag(behind, unanswered) {
        note!("This is not complete: {lag}.");
    }
}

pub(super) async fn search(args: SearchArgs) -> anyhow::Result<Exit> {
    args.page.note_period();
    let Page { since, until, limit, cursor, from, json } = args.page;
    let query = SearchQuery { q: args.words.join(" "), since, until, limit: Some(limit.get()), cursor };
    let found = from.open(None)?.search(query).await?;
    if json {
        output::json(&found)?;
    } else if found.hits.is_empty() {
        note!("Nothing matches.");
    } else {
        let (heading, rows) = text::hits(&found.hits);
        output::table(heading, rows)?;
        if found.next.is_some() {
            note!("{} of {} hits; raise --limit to see more.", found.hits.len(), found.total);
        }
    }
    note_lag(found.behind, &found.unanswered);
    Ok((!found.hits.is_empty()).into())
}
