//! Looking at traces: `reach tui`, `replay`, `traces`, `failures`, `search`, `diff` and `verdict`.

mod diff;
mod filter;
mod lists;
mod replay;
mod verdict;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::ensure;
use reach_schemas::text::visible;
use reach_tui::{Debugger, LocalPolicies, Options, Source, TraceFile};

use crate::serve::settings;
use crate::shared::{Exit, client, progress};

/// A smaller folder opens before a progress bar could be read.
const LARGE_FOLDER_BYTES: u64 = 8 << 20;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Open the debugger on the live list of traces
    #[command(after_help = "Examples:\n  reach tui\n  reach tui --search SO-7731")]
    Tui {
        /// Start with a search for these words
        #[arg(long, value_name = "WORDS")]
        search: Option<String>,
        #[command(flatten)]
        from: Origin,
        #[command(flatten)]
        what_if: WhatIf,
    },
    /// Show where a run went wrong, and why: the debugger on a terminal, short text in a pipe
    #[command(
        after_help = "Examples:\n  reach replay tr_41c\n  reach replay --file run.jsonl --config-dir .\n  \
        reach replay tr_41c --export bug.json\n  reach replay --session s_9 | less"
    )]
    Replay(replay::Args),
    /// List traces, newest first
    #[command(after_help = "Examples:\n  reach traces --status failed --agent support-bot --since 2h\n  \
        reach traces --tool 'order.*' --sort cost")]
    Traces(Box<lists::TracesArgs>),
    /// Group the failed runs by what went wrong
    #[command(
        after_help = "Examples:\n  reach failures --since 1d\n  reach failures --file runs/ --by version"
    )]
    Failures(Box<lists::FailuresArgs>),
    /// Record whether a run did its task
    #[command(after_help = "Example:\n  reach verdict tr_41c --failed --note 'refunded the wrong card'")]
    Verdict(verdict::Args),
    /// Find words in arguments, results and errors; exits 1 if there is no hit
    #[command(after_help = "Example:\n  reach search SO-7731 refund --since 7d")]
    Search(lists::SearchArgs),
    /// Compare two traces, and show the first step where they part
    #[command(
        after_help = "Examples:\n  reach diff tr_41c tr_3f0\n  reach diff tr_41c    # against the nearest run that passed"
    )]
    Diff(diff::Args),
}

#[derive(clap::Args)]
pub(crate) struct Origin {
    /// Read this file or folder, with no server: events, spans, an agent's history, a transcript or an export; `-` is standard input
    #[arg(long)]
    pub(crate) file: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct WhatIf {
    /// Decide every step again under this folder's policies; no tool is called
    #[arg(long, value_name = "DIR")]
    config_dir: Option<PathBuf>,
}

pub(crate) async fn run(command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::Tui { search, from, what_if } => {
            ensure!(
                is_interactive(),
                "`reach tui` needs a terminal; in a pipe use `reach traces`, `search` or `replay`"
            );
            debug(
                from.open(what_if.config_dir.as_deref())?,
                Options { search, what_if: what_if.local_policies()?, ..Options::default() },
            )
            .await
        }
        Command::Replay(args) => replay::run(args).await,
        Command::Traces(args) => lists::traces(*args).await,
        Command::Failures(args) => lists::failures(*args).await,
        Command::Verdict(args) => verdict::run(args).await,
        Command::Search(args) => lists::search(args).await,
        Command::Diff(args) => diff::run(args).await,
    }
}

impl Origin {
    /// A file is read with the `prices` and `errors_when` of the `reach.yaml` in `config_dir`, or in this folder.
    pub(crate) fn open(&self, config_dir: Option<&Path>) -> anyhow::Result<Source> {
        let Some(path) = &self.file else { return Ok(Source::Server(client()?)) };
        let file = TraceFile::open_with_progress(file_at(path), &analyser(config_dir)?, show_progress())?;
        file.damage.iter().chain(&file.notes).for_each(|note| show_note(note));
        Ok(Source::File(Arc::new(file)))
    }
}

fn analyser(config_dir: Option<&Path>) -> anyhow::Result<reach_analysis::Analyser> {
    settings::analyser(config_dir.unwrap_or(Path::new(".")))
}

fn file_at(path: &Path) -> &Path {
    if path == Path::new("-") { Path::new("/dev/stdin") } else { path }
}

/// Shows a bar until it is dropped.
fn show_progress() -> impl FnMut(u64, u64) {
    let mut bar = None;
    move |done, total| {
        if done > 0 && total > LARGE_FOLDER_BYTES {
            bar.get_or_insert_with(|| progress::bytes(total)).set_position(done);
        }
    }
}

fn show_note(note: &str) {
    note!("reach: {}", visible(note));
}

impl WhatIf {
    fn local_policies(self) -> anyhow::Result<Option<LocalPolicies>> {
        let Some(dir) = self.config_dir else { return Ok(None) };
        let has = |name| dir.join(name).is_file();
        ensure!(
            has("policies.yaml") || has("reach.yaml"),
            "{} has no policies.yaml; `reach init` writes one",
            dir.display()
        );
        Ok(has("policies.yaml").then(|| local_policies(dir.clone())))
    }
}

pub(crate) fn local_policies(dir: PathBuf) -> LocalPolicies {
    LocalPolicies { dir, read: reach_router::read_rules }
}

/// Whether there is a terminal that the debugger can draw on.
pub(crate) fn is_interactive() -> bool {
    io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

async fn debug(source: Source, options: Options) -> anyhow::Result<Exit> {
    Debugger::new(source, options).run().await?;
    Ok(Exit::Yes)
}
