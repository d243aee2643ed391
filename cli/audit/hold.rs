//! `reach audit hold`.

use reach_schemas::audit::{Hold, HoldList, HoldRequest, Subject};

use super::erase::SubjectFlags;
use crate::shared::{self, output};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Keep data from erasure and expiry, that which is yet to come included
    #[command(after_help = "Example:\n  reach audit hold add --user u_204 --reason 'case 17'")]
    #[command(group(clap::ArgGroup::new("subject").required(true)))]
    Add {
        #[command(flatten)]
        whose: SubjectFlags,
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

pub(super) async fn run(command: Command) -> anyhow::Result<()> {
    let client = shared::client()?;
    match command {
        Command::Add { whose, all: _, reason, json } => {
            let hold = client.add_hold(&HoldRequest { subject: whose.subject(), reason }).await?;
            if json { output::json(&hold)? } else { outln!("{}", hold.id)? }
        }
        Command::List { json: true } => output::json(&client.holds().await?)?,
        Command::List { json: false } => {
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
        Command::Release { id, json } => {
            let hold = client.release_hold(&id).await?;
            if json { output::json(&hold)? } else { outln!("released {}", hold.id)? }
        }
    }
    Ok(())
}
