//! `reach call`.

use std::io;

use anyhow::Context;
use reach_client::ClientError;
use reach_schemas::files;
use reach_schemas::json::exact;
use reach_schemas::limits::MAX_FILE_BYTES;
use reach_schemas::text::visible;
use reach_schemas::{Action, Outcome, Status};

use crate::shared::{Exit, client, output};

/// The longest that the gateway holds one request for a pending call.
const WAIT_MS: u64 = 60_000;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The tool, as namespace.name
    #[arg(required_unless_present_any = ["intent", "tool_flag"])]
    tool: Option<String>,
    /// The arguments, as a JSON object; `-` reads them from standard input
    arguments: Option<String>,
    /// The tool, as `reach check` takes it
    #[arg(long = "tool", value_name = "TOOL", conflicts_with = "tool")]
    tool_flag: Option<String>,
    /// The arguments, as `reach check` takes them
    #[arg(long, value_name = "JSON", conflicts_with = "arguments")]
    payload: Option<String>,
    /// What is wanted, in words, in place of a tool
    #[arg(long, conflicts_with_all = ["tool", "tool_flag"])]
    intent: Option<String>,
    /// The idempotency key, which anything but a read needs
    #[arg(long, visible_alias = "idempotency-key")]
    key: Option<String>,
    /// The user to act for
    #[arg(long)]
    user: Option<String>,
    /// The scene to act in
    #[arg(long)]
    scene: Option<String>,
    /// One of the key's roles [default: its first]
    #[arg(long)]
    role: Option<String>,
    /// One of the tool's operations [default: its first]
    #[arg(long)]
    operation: Option<String>,
    /// The version of the tool
    #[arg(long, value_name = "VERSION")]
    tool_version: Option<String>,
    /// The run that the call belongs to [default: a new one]
    #[arg(long, value_name = "ID")]
    trace: Option<String>,
    /// The conversation that the run belongs to
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// How long to wait for the tool
    #[arg(long)]
    timeout_ms: Option<u64>,
    /// Wait for the approval or the result, if the call is pending
    #[arg(long)]
    wait: bool,
    /// Print the whole outcome as JSON
    #[arg(long)]
    json: bool,
}

pub(super) async fn run(arguments: Arguments) -> anyhow::Result<Exit> {
    let payload = match arguments.arguments.or(arguments.payload) {
        Some(text) if text == "-" => {
            files::read_text(io::stdin(), MAX_FILE_BYTES).context("cannot read the arguments")?
        }
        text => text.unwrap_or_else(|| "null".into()),
    };
    let payload = exact::parse(&payload)
        .context("the arguments are not JSON; write them like '{\"order_id\": \"SO-7\"}'")?;
    let action = Action {
        tool: arguments.tool.or(arguments.tool_flag),
        intent: arguments.intent,
        payload,
        idempotency_key: arguments.key,
        scene: arguments.scene,
        role: arguments.role,
        operation: arguments.operation,
        version: arguments.tool_version,
        trace_id: arguments.trace,
        session_id: arguments.session,
        timeout_ms: arguments.timeout_ms,
        ..Action::default()
    };
    let client = client()?;
    let mut outcome = client.call(&arguments.user.into_iter().fold(action, Action::for_user)).await?;
    if arguments.wait && outcome.status == Status::Pending {
        note!("Waiting for action {}", visible(&outcome.action_id));
        while outcome.status == Status::Pending {
            outcome = client.outcome(&outcome.action_id, WAIT_MS).await?;
        }
    }
    print_outcome(&outcome, arguments.json)?;
    Ok((outcome.status != Status::Error).into())
}

/// That it is too late, or not this person's to say, is a true "no" and no failure to run. It is printed here.
pub(super) fn unless_refused(answer: Result<Outcome, ClientError>) -> anyhow::Result<Option<Outcome>> {
    match answer {
        Err(error) if matches!(error.status(), Some(403 | 409)) => {
            note!("reach: {}", visible(&error.to_string()));
            Ok(None)
        }
        answer => Ok(Some(answer?)),
    }
}

/// The result alone goes to standard output, so that it can be piped.
pub(super) fn print_outcome(outcome: &Outcome, json: bool) -> io::Result<()> {
    if json {
        return output::json(outcome);
    }
    match &outcome.data {
        Some(data) if outcome.status == Status::Success => outln!("{}", visible(data.get()))?,
        _ => outln!("{}: {}", outcome.code, visible(&outcome.message))?,
    }
    for warning in &outcome.warnings {
        note!("warning: {}", visible(warning));
    }
    note!("action {}, trace {}", visible(&outcome.action_id), visible(&outcome.trace_id));
    Ok(())
}
