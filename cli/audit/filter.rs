//! The filters of `/api/audit`, as flags.

use reach_schemas::audit::AuditFilter;
use reach_schemas::event::RecordedBy;
use reach_schemas::{Effect, Status};

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub(crate) struct Filter {
    /// The user that the agent acted for
    #[arg(long)]
    user: Option<String>,
    /// The agent
    #[arg(long)]
    agent: Option<String>,
    /// The tool
    #[arg(long)]
    tool: Option<String>,
    /// The scene
    #[arg(long)]
    scene: Option<String>,
    /// The policy that decided
    #[arg(long)]
    policy: Option<String>,
    /// allow, approve, deny or unchecked
    #[arg(long)]
    effect: Option<Effect>,
    /// success, error or pending
    #[arg(long)]
    status: Option<Status>,
    /// The conversation
    #[arg(long)]
    session: Option<String>,
    /// The run
    #[arg(long)]
    trace: Option<String>,
    /// The name of the key that sent the record
    #[arg(long)]
    sender: Option<String>,
    /// router, for what a router decided and recorded; sender, for what other keys only claim
    #[arg(long, value_name = "WHO")]
    recorded_by: Option<RecordedBy>,
    /// Who approved or rejected the call, or the call whose approval covers it, as a router recorded it
    #[arg(long)]
    approver: Option<String>,
    /// A recorded value, such as 'args.amount>500' or 'result.id=R-9', with = != < <= > >= or ~ (contains)
    #[arg(long = "where", value_name = "CONDITION")]
    conditions: Vec<String>,
    /// call, started, approval, model, span, verdict, admin or all [default: one record an action]
    #[arg(long)]
    kind: Option<String>,
    /// RFC 3339, a date, or a span such as 7d
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// The same; a date includes that day
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// The zone of dates and of the times shown, such as Asia/Shanghai or UTC+8 [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    tz: Option<String>,
    /// Words to search for
    #[arg(long = "q", short = 'q', visible_alias = "search", value_name = "WORDS")]
    q: Option<String>,
}

impl From<Filter> for AuditFilter {
    fn from(flags: Filter) -> Self {
        #[rustfmt::skip]
        let Filter {
            user, agent, tool, scene, policy, effect, status, session, trace, sender, recorded_by, approver,
            conditions, kind, since, until, tz, q,
        } = flags;
        let conditions = (!conditions.is_empty()).then(|| conditions.join(" and "));
        #[rustfmt::skip]
        let filter = Self {
            user, agent, tool, scene, policy, effect, status, session, trace, sender, recorded_by, approver,
            conditions, kind, since, until, tz, q, ..Self::default()
        };
        filter
    }
}
