//! `reach audit erase` and `hold`.

use std::io::{self, IsTerminal};

use anyhow::{Context, ensure};
use reach_client::ClientError;
use reach_schemas::audit::{ErasureReceipt, ErasureRequest, Hold, HoldList, HoldRequest, Subject};
use reach_schemas::text::visible;

use crate::shared::{self, Exit, output};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("subject").required(true)))]
pub(crate) struct Arguments {
    /// A user's events, and the events of their traces that name no user
    #[arg(long, group = "subject")]
    user: Option<String>,
    /// Every event of one trace
    #[arg(long, group = "subject")]
    trace: Option<String>,
    /// Every event that holds this text, in any case
    #[arg(long = "match", value_name = "TEXT", group = "subject")]
    text: Option<String>,
    /// Why. It is kept for ever, so name a ticket and not a person
    #[arg(long, required_unless_present = "dry_run")]
    reason: Option<String>,
    /// Only show what would be erased
    #[arg(long, conflicts_with = "yes")]
    dry_run: bool,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
pub(crate) enum HoldCommand {
    /// Keep data from erasure and expiry, that which is yet to come included
    #[command(after_help = "Example:\n  reach audit hold add --user u_204 --reason 'case 17'")]
    #[command(group(clap::ArgGroup::new("subject").required(true)))]
    Add {
        /// A user's events
        #[arg(long, group = "subject")]
        user: Option<String>,
        /// One trace
        #[arg(long, group = "subject")]
        trace: Option<String>,
        /// Every event that holds this text
        #[arg(long = "match", value_name = "TEXT", group = "subject")]
        text: Option<String>,
        /// Everything
        #[arg(long, group = "subject")]
        all: bool,
        /// Why
        #[arg(long)]
        reason: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// List the holds in force
    #[command(after_help = "Example:\n  reach audit hold list")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// End a hold
    #[command(after_help = "Example:\n  reach audit hold release hold-5f2c91d0a7be")]
    Release {
        /// Its id, as `list` shows it
        id: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

fn subject(user: Option<String>, trace: Option<String>, text: Option<String>) -> Option<Subject> {
    user.map(Subject::User).or(trace.map(Subject::Trace)).or(text.map(Subject::Match))
}

pub(super) async fn run(arguments: Arguments) -> anyhow::Result<Exit> {
    let Arguments { user, trace, text, reason, dry_run, yes, json } = arguments;
    let client = shared::client()?;
    let subject = subject(user, trace, text).context("give --user, --trace or --match")?;
    let request = ErasureRequest { subject, reason: reason.unwrap_or_default(), dry_run: !yes };
    let Some(mut receipt) = unless_held(client.erase(&request).await)? else { return Ok(Exit::No) };
    if !yes && !dry_run && receipt.blocked_by.is_empty() {
        eprintln!("{}", describe(&receipt));
        ensure!(io::stdin().is_terminal(), "nothing was erased; add --yes to erase without being asked");
        eprint!("This cannot be undone. Erase? [y/N] ");
        let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
        if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
            eprintln!("Nothing was erased.");
            return Ok(Exit::No);
        }
        let erased = unless_held(client.erase(&ErasureRequest { dry_run: false, ..request }).await)?;
        let Some(erased) = erased else { return Ok(Exit::No) };
        receipt = erased;
    }
    if json { output::json(&receipt) } else { outln!("{}", describe(&receipt)) }?;
    Ok(receipt.blocked_by.is_empty().into())
}

/// A legal hold is a true "no", not a failure to run.
fn unless_held(reply: Result<ErasureReceipt, ClientError>) -> Result<Option<ErasureReceipt>, ClientError> {
    match reply {
        Err(ClientError::Refused { code, message, .. }) if code == "held" => {
            eprintln!("reach: {}", visible(&message));
            Ok(None)
        }
        other => other.map(Some),
    }
}

fn describe(receipt: &ErasureReceipt) -> String {
    let ErasureReceipt { events, traces, audit_reads, mentions, .. } = receipt;
    let what = format!(
        "the payload and identity of {events} events in {traces} traces, and {audit_reads} audit reads that named them"
    );
    let mut lines = vec![match &receipt.erasure_id {
        Some(id) => format!("Erased {what}. The log records this as {id}."),
        None => format!("Would erase {what}."),
    }];
    lines.extend(receipt.blocked_by.iter().map(|hold| {
        format!(
            "Blocked by the legal hold {} ({}); `reach audit hold release` ends it.",
            hold.id, hold.reason
        )
    }));
    if *mentions > 0 {
        let traces = receipt.mentioned_in.join(", ");
        lines.push(format!(
            "Also mentioned in {mentions} other events, which --match would erase. Traces: {traces}"
        ));
    }
    lines.push("Out of reach:".into());
    lines.extend(receipt.out_of_reach.iter().map(|place| format!("  {place}")));
    lines.iter().map(|line| visible(line)).collect::<Vec<_>>().join("\n")
}

pub(super) async fn run_hold(command: HoldCommand) -> anyhow::Result<()> {
    let client = shared::client()?;
    match command {
        HoldCommand::Add { user, trace, text, all: _, reason, json } => {
            let hold = client.add_hold(&HoldRequest { subject: subject(user, trace, text), reason }).await?;
            if json { output::json(&hold)? } else { outln!("{}", hold.id)? }
        }
        HoldCommand::List { json: true } => output::json(&client.holds().await?)?,
        HoldCommand::List { json: false } => {
            let HoldList { holds } = client.holds().await?;
            let rows = holds.into_iter().map(|Hold { id, subject, reason, placed_by, placed_at }| {
                let keeps = match subject {
                    Some(Subject::User(user)) => format!("user {user}"),
                    Some(Subject::Trace(trace)) => format!("trace {trace}"),
                    Some(Subject::Match(text)) => format!("events that hold {text}"),
                    None => "everything".into(),
                };
                [id, keeps, placed_by, format!("{placed_at:.0}"), reason]
            });
            output::table(["ID", "KEEPS", "BY", "SINCE", "REASON"], rows)?;
        }
        HoldCommand::Release { id, json } => {
            let hold = client.release_hold(&id).await?;
            if json { output::json(&hold)? } else { outln!("released {}", hold.id)? }
        }
    }
    Ok(())
}
