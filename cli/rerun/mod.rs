//! `reach rerun`: an agent runs again, and a recording answers its calls.

mod gateway;
mod report;
mod tools;

use std::ffi::OsString;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use reach_schemas::Chain;
use reach_schemas::message::Speaker;
use reach_schemas::text::one_line;
use reach_tui::Source;

use crate::debug::Origin;
use crate::shared::{Exit, StopSignals, output};
use gateway::PrivateGateway;
use report::Report;

/// Linux takes no longer value in the environment.
const MAX_VARIABLE_BYTES: usize = 120 << 10;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The run, or a unique prefix of its id. It may be left out if --file holds only one
    trace_id: Option<String>,
    #[command(flatten)]
    from: Origin,
    /// Expect the writes of this passing run, whose results answer too. With no id, the nearest of its task
    #[arg(long, value_name = "ID", num_args = 0..=1)]
    like: Option<Option<String>>,
    /// Take the tools' descriptions and schemas from this folder's tools.yaml; no connector is used
    #[arg(long, value_name = "DIR", default_value = ".")]
    config_dir: PathBuf,
    /// Print the comparison as JSON, and the command's own output on standard error
    #[arg(long)]
    json: bool,
    /// The agent
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<Exit> {
    let source = args.from.open(Some(&args.config_dir))?;
    let recorded = match (&args.trace_id, &source) {
        (Some(id), _) => source.trace(id).await?,
        (None, Source::File(file)) => match file.chains.as_slice() {
            [only] => only.clone(),
            all => {
                bail!("{} holds {} runs; name one, as `reach traces --file` lists them", file.name, all.len())
            }
        },
        (None, Source::Server(_)) => bail!("name the run, as `reach traces` lists them, or give --file"),
    };
    let expected = match &args.like {
        None => recorded.clone(),
        Some(None) if recorded.passed() == Some(true) => recorded.clone(),
        Some(None) => {
            let none = "no run of this task has passed; give one a verdict, or name a run after --like";
            source.trace(recorded.nearest_passing.as_ref().context(none)?).await?
        }
        Some(Some(id)) => source.trace(id).await?,
    };
    ensure!(
        args.like.is_none() || expected.passed() != Some(false),
        "the verdict of {} is that it failed; --like takes a run that passed",
        one_line(&expected.trace_id, 80)
    );
    // The run to be like answers first, since it shows the world as the right writes leave it.
    let runs =
        if Arc::ptr_eq(&recorded, &expected) { vec![&*recorded] } else { vec![&*expected, &*recorded] };

    let folder = tempfile::Builder::new().prefix("reach-rerun-").tempdir()?;
    let gateway = PrivateGateway::start(&runs, &recorded, &args.config_dir, folder.path()).await?;
    let ended = run_agent(&args, &recorded, &gateway, folder.path()).await;
    let rerun = gateway.finish().await;
    let ended = ended?;

    let report = Report::new(&expected, &rerun);
    if args.json {
        output::json(&report)?;
    } else {
        output::unless_unread(write!(io::stdout(), "{report}"))?;
    }
    if !ended.success() {
        ensure!(!report.has_same_writes(), "the writes are the same, but the command failed ({ended})");
        note!("reach: the command failed ({ended})");
    }
    Ok(report.has_same_writes().into())
}

async fn run_agent(
    args: &Args,
    recorded: &Chain,
    gateway: &PrivateGateway,
    folder: &Path,
) -> anyhow::Result<ExitStatus> {
    let (program, arguments) = args.command.split_first().context("give the agent's command after `--`")?;
    let request = recorded.request.as_deref().unwrap_or_else(|| {
        note!("reach: this run's request was not recorded, so the command is given none");
        ""
    });
    let mut input = tempfile::tempfile_in(folder)?;
    input.write_all(request.as_bytes())?;
    input.rewind()?;
    let said = recorded.conversation.iter().filter(|said| said.role == Speaker::User).map(|said| &said.text);
    let messages = folder.join("user-messages.json");
    std::fs::write(&messages, serde_json::to_vec(&Vec::from_iter(said))?)?;
    let fits_in_variable = request.len() <= MAX_VARIABLE_BYTES && !request.contains('\0');

    let mut stop = StopSignals::listen()?;
    let mut agent = tokio::process::Command::new(program)
        .args(arguments)
        .env_remove("REACH_ADMIN_KEY")
        .env_remove("REACH_REQUEST")
        .env("REACH_URL", &gateway.url)
        .env("REACH_KEY", &gateway.key)
        .envs(fits_in_variable.then_some(("REACH_REQUEST", request)))
        .env("REACH_USER_MESSAGES", messages)
        .stdin(input)
        .stdout(if args.json { io::stderr().into() } else { Stdio::inherit() })
        .kill_on_drop(true)
        .spawn()
        .with_context(|| format!("cannot run {}", program.display()))?;
    tokio::select! {
        ended = agent.wait() => Ok(ended?),
        () = stop.next() => bail!("stopped before the command had ended"),
    }
}
