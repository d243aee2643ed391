//! `reach audit`.

mod destination;
mod erase;
mod export;
mod filter;
mod hold;
mod notes;
pub(crate) mod proof;
mod query;

use std::path::PathBuf;

use reach_schemas::audit::ExportFormat;

use crate::shared::{self, Exit, output, progress};
use destination::Destination;
use filter::Filter;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Query, export and verify the audit log; erase a person's data
    #[command(subcommand, after_help = "Example:\n  reach audit query --user u_204 --since 90d")]
    Audit(Box<Audit>),
}

#[derive(clap::Subcommand)]
pub(crate) enum Audit {
    /// Show who did what, for whom, and under which rule
    #[command(
        after_help = "Examples:\n  reach audit query --tool order.refund --where 'args.amount>500'\n  \
                            reach audit query --since 2027-01-01 --until 2027-03-31 --group-by agent,effect"
    )]
    Query(query::Arguments),
    /// Write the matching records to a file, with a manifest
    #[command(after_help = "Example:\n  reach audit export --user u_204 --output u_204.xlsx")]
    Export {
        #[command(flatten)]
        filter: Filter,
        /// csv, jsonl, xlsx or parquet [default: by the file's name, else csv]
        #[arg(long)]
        format: Option<ExportFormat>,
        /// The file to write, with FILE.manifest.json beside it [default: standard output]
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
        /// With --output, print the manifest; without, write JSON lines
        #[arg(long)]
        json: bool,
    },
    /// Write one HTML page about a period, fit to print
    #[command(
        after_help = "Example:\n  reach audit report --since 2027-01-01 --until 2027-03-31 --output q1.html"
    )]
    Report {
        #[command(flatten)]
        filter: Filter,
        /// The file to write [default: standard output]
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
        /// Write its figures and records as JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a signed checkpoint of each log, to keep away from the server
    #[command(after_help = "Example:\n  reach audit checkpoint > monday.checkpoint")]
    Checkpoint {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print the public key of each collector
    #[command(after_help = "Example:\n  reach audit pubkey > reach.pub")]
    Pubkey {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Check that nothing was changed or left out. Exits 1 if anything was
    #[command(
        after_help = "Examples:\n  reach audit verify --checkpoint monday.checkpoint --public-key reach.pub\n  \
                            reach audit verify --bundle tr_41c.json --public-key reach.pub"
    )]
    Verify(proof::VerifyArguments),
    /// Mend the table that queries select from, where `verify` finds that it differs from the log
    #[command(after_help = "Example:\n  reach audit rebuild")]
    Rebuild {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Write records with proofs that a third party can check offline
    #[command(after_help = "Example:\n  reach audit prove tr_41c --output tr_41c.json")]
    Prove(proof::ProveArguments),
    /// Remove a person's data from disk. The log still verifies
    #[command(after_help = "Example:\n  reach audit erase --user u_204 --reason 'ticket 8841'")]
    Erase(erase::Arguments),
    /// Legal holds, which block erasure and expiry
    #[command(subcommand, after_help = "Example:\n  reach audit hold add --user u_204 --reason 'case 17'")]
    Hold(hold::Command),
}

pub(crate) async fn run(Command::Audit(command): Command) -> anyhow::Result<Exit> {
    match *command {
        Audit::Query(arguments) => query::run(arguments).await?,
        Audit::Export { filter, format, output, json } => export::run(filter, format, output, json).await?,
        Audit::Report { filter, output, json } => {
            let (client, filter) = (shared::client()?, filter.into());
            notes::period(&filter);
            let waiting = progress::spinner("The server is writing the report");
            let report = if json {
                format!("{}\n", client.audit_report_json(&filter).await?)
            } else {
                client.audit_report(&filter).await?
            };
            drop(waiting);
            Destination::write_whole(output.as_deref(), report.as_bytes())?;
        }
        Audit::Checkpoint { json } => {
            let heads = proof::heads().await?;
            if json { output::json(&heads)? } else { outln!("{}", heads.notes().trim_end())? }
        }
        Audit::Pubkey { json } => {
            let heads = proof::heads().await?.checkpoints;
            let keys: std::collections::BTreeSet<_> = heads.into_iter().map(|head| head.public_key).collect();
            let keys = Vec::from_iter(keys);
            if json { output::json(&keys)? } else { outln!("{}", keys.join("\n"))? }
        }
        Audit::Verify(arguments) => return proof::run_verify(arguments).await,
        Audit::Rebuild { json } => {
            let waiting = progress::spinner("The server is comparing its audit records with the log");
            let rebuilt = shared::client()?.rebuild_audit().await?;
            drop(waiting);
            let traces = output::counted(rebuilt.traces as usize, "trace", "traces");
            if json { output::json(&rebuilt)? } else { outln!("Rebuilt the audit records of {traces}.")? }
        }
        Audit::Prove(arguments) => proof::run_prove(arguments).await?,
        Audit::Erase(arguments) => return erase::run(arguments).await,
        Audit::Hold(command) => hold::run(command).await?,
    }
    Ok(Exit::Yes)
}
