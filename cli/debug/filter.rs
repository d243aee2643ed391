//! The flags that choose traces, which `reach traces` and `reach failures` share.

use reach_schemas::Status;
use reach_schemas::traces::{TraceFilter, VerdictFilter, status_named};

use crate::shared::output;

#[derive(clap::Args)]
#[command(next_help_heading = "Filters (a name may end in *)")]
pub(super) struct FilterArgs {
    /// Only those that ended so: success, error (or failed) or pending
    #[arg(long, value_parser = status_named)]
    status: Option<Status>,
    /// Only those that were judged so: passed, failed or none
    #[arg(long)]
    verdict: Option<VerdictFilter>,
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
    /// Only those of this version of the agent
    #[arg(long)]
    version: Option<String>,
    /// Only those from this environment
    #[arg(long)]
    environment: Option<String>,
    /// Only those with this tag
    #[arg(long)]
    tag: Option<String>,
    /// Only those of this task
    #[arg(long)]
    task: Option<String>,
    /// Only those that failed in this way, as `reach failures` words it
    #[arg(long, value_name = "SUMMARY")]
    failure: Option<String>,
    /// Only those with each of these words in their id, request, cause, task or agent
    #[arg(long, value_name = "WORDS")]
    text: Option<String>,
    #[command(flatten)]
    period: Period,
}

#[derive(clap::Args)]
pub(super) struct Period {
    /// From this time on: RFC 3339, a date, or a span such as 90m or 7d
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Up to this time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
}

impl Period {
    /// Tells the user how the times were understood, and returns `since` and `until`.
    pub(super) fn announce(self) -> (Option<String>, Option<String>) {
        output::period_of(self.since.as_deref(), self.until.as_deref());
        (self.since, self.until)
    }
}

impl FilterArgs {
    pub(super) fn into_filter(self) -> TraceFilter {
        let (since, until) = self.period.announce();
        TraceFilter {
            status: self.status,
            verdict: self.verdict,
            looping: self.looping,
            agent: self.agent,
            user: self.user,
            session: self.session,
            scene: self.scene,
            tool: self.tool,
            policy: self.policy,
            version: self.version,
            environment: self.environment,
            tag: self.tag,
            task: self.task,
            failure: self.failure,
            text: self.text,
            since,
            until,
            ..TraceFilter::default()
        }
    }
}
