//! `reach check`, `reach policy` and `reach tools import`.

mod cases;
mod check;
mod import;
mod lint;
mod recorded;

use std::path::PathBuf;

pub(crate) use import::{ImportTools, import_tools};
use reach_policy::Rules;

use crate::shared::Exit;
use crate::shared::input::read_source;
use crate::shared::output::counted;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Explain what the policies would say of a call, without making it
    #[command(
        after_help = "Examples:\n  reach check --role support --scene order_refund --tool order.refund \\\n    \
        --payload '{\"order_id\": \"SO-7\", \"amount\": 800}'\n  reach check --role support --scene order_refund"
    )]
    Check(Box<check::Check>),
    /// Find mistakes in policies, test them, and try them on recorded calls
    #[command(subcommand, after_help = "Example:\n  reach policy lint")]
    Policy(PolicyCommand),
}

#[derive(clap::Subcommand)]
pub(crate) enum PolicyCommand {
    /// Find shadowed, contradictory and too wide policies; exit 1 if there are any
    #[command(after_help = "Example:\n  reach policy lint --config-dir config")]
    Lint(Common),
    /// Run the cases of policy-tests.yaml; exit 1 if any fails
    #[command(after_help = "Example:\n  reach policy test")]
    Test(cases::Test),
    /// Decide recorded calls again under these policies, and show what would change
    #[command(after_help = "Examples:\n  reach policy diff --config-dir proposed --since 7d\n  \
        reach policy diff --file transcripts.jsonl --role support")]
    Diff(recorded::Diff),
    /// List grants that were never used, and write grants with no reason; exit 1 if there are any
    #[command(after_help = "Example:\n  reach policy review --since 90d")]
    Review(recorded::Recorded),
}

#[derive(clap::Args)]
pub(crate) struct Common {
    /// The folder that holds tools.yaml and policies.yaml
    #[arg(long, value_name = "DIR", default_value = ".")]
    config_dir: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Common {
    /// The gateway takes a missing file for no policies. Here it is far more likely the wrong folder.
    fn rules(&self) -> anyhow::Result<Rules> {
        let has = |name| self.config_dir.join(name).exists();
        anyhow::ensure!(
            has("policies.yaml") || has("tools.yaml"),
            "{} has no policies.yaml; pass --config-dir, or write one with `reach init`",
            self.config_dir.display()
        );
        Ok(reach_router::read_rules(&self.config_dir)?)
    }
}

pub(crate) async fn run(command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::Check(arguments) => check::run(*arguments).await,
        Command::Policy(PolicyCommand::Lint(arguments)) => lint::run(&arguments),
        Command::Policy(PolicyCommand::Test(arguments)) => cases::run(arguments),
        Command::Policy(PolicyCommand::Diff(arguments)) => recorded::diff(arguments).await,
        Command::Policy(PolicyCommand::Review(arguments)) => recorded::review(arguments).await,
    }
}
