//! `reach audit erase`.

use std::convert::Infallible;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use reach_client::{Client, ClientError};
use reach_schemas::audit::{ErasureReceipt, ErasureRequest, RemovalProgress, RemovalStage, Subject};
use reach_schemas::text::visible;

use crate::shared::output::counted;
use crate::shared::{self, Exit, output, progress};

const POLL_EVERY: Duration = Duration::from_millis(300);
/// Without a terminal, progress is a line at most this often, so a quick erasure prints none.
const LINE_EVERY: Duration = Duration::from_secs(5);

/// Whose data is meant. The command that takes these flags says whether one is required.
#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct SubjectFlags {
    /// A user's events, and the events of their traces that name no user; also their name as an approver
    #[arg(long, group = "subject")]
    user: Option<String>,
    /// Every event of one trace
    #[arg(long, group = "subject")]
    trace: Option<String>,
    /// Every event that holds this text, in any case
    #[arg(long = "match", value_name = "TEXT", group = "subject")]
    text: Option<String>,
}

impl SubjectFlags {
    pub(super) fn subject(self) -> Option<Subject> {
        self.user.map(Subject::User).or(self.trace.map(Subject::Trace)).or(self.text.map(Subject::Match))
    }
}

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("subject").required(true)))]
pub(crate) struct Arguments {
    #[command(flatten)]
    whose: SubjectFlags,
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

pub(super) async fn run(arguments: Arguments) -> anyhow::Result<Exit> {
    let Arguments { whose, reason, dry_run, yes, json } = arguments;
    let client = shared::client()?;
    let subject = whose.subject().context("give --user, --trace or --match")?;
    let request = ErasureRequest { subject, reason: reason.unwrap_or_default(), dry_run: !yes };
    let Some(mut receipt) = unless_held(erase(&client, &request).await)? else { return Ok(Exit::No) };
    if !yes && !dry_run && receipt.blocked_by.is_empty() {
        note!("{}", describe(&receipt));
        ensure!(io::stdin().is_terminal(), "nothing was erased; add --yes to erase without being asked");
        write!(io::stderr(), "This cannot be undone. Erase? [y/N] ").context("nothing was erased")?;
        let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
        if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
            note!("Nothing was erased.");
            return Ok(Exit::No);
        }
        let erased = unless_held(erase(&client, &ErasureRequest { dry_run: false, ..request }).await)?;
        let Some(erased) = erased else { return Ok(Exit::No) };
        receipt = erased;
    }
    if json { output::json(&receipt) } else { outln!("{}", describe(&receipt)) }?;
    Ok(receipt.blocked_by.is_empty().into())
}

async fn erase(client: &Client, request: &ErasureRequest) -> Result<ErasureReceipt, ClientError> {
    if request.dry_run {
        let _spinner = progress::spinner("Counting");
        return client.erase(request).await;
    }
    tokio::select! {
        receipt = client.erase(request) => receipt,
        never = show_progress(client) => match never {},
    }
}

async fn show_progress(client: &Client) -> Infallible {
    let (spinner, mut last_line) = (progress::spinner("Counting"), Instant::now());
    loop {
        tokio::time::sleep(POLL_EVERY).await;
        // If the server is gone, the erasure's own request says so.
        let Some(progress) = client.removals().await.ok().and_then(|status| status.progress) else {
            continue;
        };
        let message = describe_progress(progress);
        if spinner.is_hidden() && last_line.elapsed() >= LINE_EVERY {
            note!("{message}");
            last_line = Instant::now();
        }
        spinner.set_message(message);
    }
}

fn describe_progress(RemovalProgress { stage, done, total }: RemovalProgress) -> String {
    match stage {
        RemovalStage::Finding => "Step 1 of 5: finding the events".into(),
        RemovalStage::Rows => format!("Step 2 of 5: {done} of {total} events erased"),
        RemovalStage::Index => "Step 3 of 5: rewriting the search index".into(),
        RemovalStage::Traces => format!("Step 4 of 5: {done} of {total} traces updated"),
        RemovalStage::Files => "Step 5 of 5: deleting old files".into(),
    }
}

/// A legal hold is a true "no", not a failure to run.
fn unless_held(reply: Result<ErasureReceipt, ClientError>) -> Result<Option<ErasureReceipt>, ClientError> {
    match reply {
        Err(ClientError::Refused { code, message, .. }) if code == "held" => {
            note!("reach: {}", visible(&message));
            Ok(None)
        }
        other => other.map(Some),
    }
}

fn describe(receipt: &ErasureReceipt) -> String {
    let ErasureReceipt { events, traces, audit_reads, mentions, .. } = receipt;
    let what = format!(
        "the payload and identity of {} in {}, and {} that named them",
        counted(*events, "event", "events"),
        counted(*traces, "trace", "traces"),
        counted(*audit_reads, "audit read", "audit reads")
    );
    let mut lines = vec![match &receipt.erasure_id {
        Some(id) => format!("Erased {what}. The log records this as {id}."),
        None => format!("Would erase {what}."),
    }];
    if *events == 0 && receipt.approvers == 0 {
        lines.push(
            "No event matches, or all were erased before. A user or a trace must be spelt exactly.".into(),
        );
    }
    if receipt.waiting > 0 {
        lines.push(format!(
            "That ends {} for approval.",
            counted(receipt.waiting, "open request", "open requests")
        ));
    }
    let details = [
        (
            receipt.listed_under_others,
            "That includes {} with no user, listed under another user of the same trace.",
        ),
        (receipt.approvers, "The approver is erased too, so their name goes from {}."),
        (
            receipt.approvers_in_payloads,
            "The approver's name goes with the payload of {} in stored format 1.",
        ),
        (receipt.approvers_kept, "Who approved stays in {}; the reason that they gave goes."),
    ];
    for (count, line) in details.into_iter().filter(|&(count, _)| count > 0) {
        lines.push(line.replace("{}", &counted(count, "event", "events")));
    }
    lines.extend(receipt.blocked_by.iter().map(|hold| {
        format!(
            "Blocked by the legal hold {} ({}); `reach audit hold release` ends it.",
            hold.id, hold.reason
        )
    }));
    if *mentions > 0 {
        let traces = receipt.mentioned_in.join(", ");
        lines.push(format!(
            "Also mentioned in {}, which --match would erase. Traces: {traces}",
            counted(*mentions, "other event", "other events")
        ));
    }
    lines.push("Out of reach:".into());
    lines.extend(receipt.out_of_reach.iter().map(|place| format!("  {place}")));
    lines.iter().map(|line| visible(line)).collect::<Vec<_>>().join("\n")
}
