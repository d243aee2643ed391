//! `reach approvals`.

use std::io;

use reach_schemas::Status;
use reach_schemas::approval::{Answer, ApprovalDecision, ApprovalRequest};
use reach_schemas::text::{one_line, visible};

use super::action_id;
use super::call::{print_outcome, unless_refused};
use crate::shared::{Exit, client, output};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show the calls that wait, with their exact arguments
    #[command(after_help = "Example:\n  reach approvals list --json")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Let a call run, and print what it came to
    #[command(
        after_help = "Example:\n  reach approvals approve ACTION_ID --reason 'Checked with the customer'"
    )]
    Approve {
        #[command(flatten)]
        answer: Arguments,
        /// Also approve like calls later in this trace: the same tool and text, and no larger quantities
        #[arg(long)]
        extend: bool,
        /// An argument in which a like call may have any value; implies --extend
        #[arg(long, value_name = "ARGUMENT", value_delimiter = ',')]
        any: Vec<String>,
    },
    /// Refuse a call
    #[command(
        after_help = "Example:\n  reach approvals reject ACTION_ID --reason 'The order was never paid'"
    )]
    Reject(Arguments),
}

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The call, from `reach approvals list`; the start of its id is enough
    action_id: String,
    /// Why, for the audit log
    #[arg(long)]
    reason: Option<String>,
    /// Pass on this user's answer, where the policy names `user` as an approver
    #[arg(long)]
    user: Option<String>,
    /// Print the whole outcome as JSON
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(command: Command) -> anyhow::Result<Exit> {
    let client = client()?;
    let (answer, decision, extend, any) = match command {
        Command::Approve { answer, extend, any } => (answer, Answer::Approve, extend, any),
        Command::Reject(answer) => (answer, Answer::Reject, false, Vec::new()),
        Command::List { json } => {
            let list = client.approvals().await?;
            match list.approvals.as_slice() {
                _ if json => output::json(&list)?,
                [] => note!("No call is waiting."),
                requests => requests.iter().try_for_each(print_request)?,
            }
            return Ok(Exit::Yes);
        }
    };
    let body = ApprovalDecision { decision, reason: answer.reason, extend, any };
    // A host that passes on its user's answer may not be allowed the list, and gives the whole id.
    let waiting = client.approvals().await.unwrap_or_default().approvals;
    let action_id =
        action_id::complete(answer.action_id, waiting.into_iter().map(|request| request.action_id))?;
    let outcome = match &answer.user {
        Some(user) => client.decide_approval_as_user(&action_id, user, &body).await,
        None => client.decide_approval(&action_id, &body).await,
    };
    let Some(outcome) = unless_refused(outcome)? else { return Ok(Exit::No) };
    print_outcome(&outcome, answer.json)?;
    Ok((decision == Answer::Reject || outcome.status != Status::Error).into())
}

/// Not a table: an approver must see the arguments whole.
fn print_request(request: &ApprovalRequest) -> io::Result<()> {
    let approvers = request.approvers.join(", ");
    outln!("{}  {}", visible(&request.action_id), visible(&request.tool))?;
    let lines = [
        ("arguments", Some(request.args.get().to_owned())),
        ("agent", Some(request.agent_id.clone())),
        ("for user", request.user_id.clone()),
        ("scene", request.scene.clone()),
        ("model said", request.model_output.as_deref().map(|words| one_line(words, 500))),
        ("policy", request.policy.clone()),
        ("approvers", Some(if approvers.is_empty() { "any approve key".into() } else { approvers })),
        ("trace", Some(request.trace_id.clone())),
        ("expires", Some(format!("{:.0}", request.expires_at))),
    ];
    for (label, text) in lines {
        text.map_or(Ok(()), |text| outln!("  {label:<10}  {}", visible(&text)))?;
    }
    outln!()
}
