//! `reach actions`.

use reach_schemas::Json;
use reach_schemas::gateway::{Finding, Settlement, UnsettledCall};
use reach_schemas::text::one_line;

use super::action_id;
use super::call::{print_outcome, unless_refused};
use crate::shared::{Exit, client, output};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show the calls whose outcome is unknown, or whose result has not come
    #[command(after_help = "Example:\n  reach actions list --json")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Record what became of such a call
    #[command(
        after_help = "Example:\n  reach actions settle ACTION_ID succeeded --reason 'Refund R-9 is in the ledger'"
    )]
    Settle {
        /// The call, from `reach actions list`; the start of its id is enough
        action_id: String,
        /// `succeeded`, `failed`, or `not_run`, which frees its idempotency key
        finding: Finding,
        /// How you know, for the audit log
        #[arg(long)]
        reason: String,
        /// The result that the agent gets, if it succeeded
        #[arg(long, value_name = "JSON", value_parser = Json::parse)]
        result: Option<Json>,
        /// Print the whole outcome as JSON
        #[arg(long)]
        json: bool,
    },
}

pub(super) async fn run(command: Command) -> anyhow::Result<Exit> {
    let client = client()?;
    match command {
        Command::List { json: true } => output::json(&client.unsettled().await?)?,
        Command::List { json: false } => match client.unsettled().await?.actions {
            calls if calls.is_empty() => note!("No call is unsettled."),
            calls => output::table(
                ["ACTION", "STATE", "BEGAN", "AGENT", "TOOL", "ARGUMENTS"],
                calls.into_iter().map(row),
            )?,
        },
        Command::Settle { action_id, finding, reason, result, json } => {
            let unsettled = client.unsettled().await?.actions;
            let action_id = action_id::complete(action_id, unsettled.into_iter().map(|call| call.action_id))?;
            let settled = client.settle(&action_id, &Settlement { finding, reason, data: result }).await;
            let Some(outcome) = unless_refused(settled)? else { return Ok(Exit::No) };
            print_outcome(&outcome, json)?;
        }
    }
    Ok(Exit::Yes)
}

fn row(call: UnsettledCall) -> [String; 6] {
    let state = if call.accepted { "pending" } else { "unknown" };
    let args = one_line(call.args.unwrap_or_default().get(), 80);
    [call.action_id, state.into(), format!("{:.0}", call.started_at), call.agent_id, call.tool, args]
}
