//! The `reach` command: arguments, wiring and printing.

#[macro_use]
mod shared;

mod audit;
mod debug;
mod demo;
#[cfg(test)]
#[path = "../tests/docs/mod.rs"]
mod docs;
mod doctor;
mod gateway;
mod import;
mod init;
mod intent;
mod keys;
mod mcp;
mod models;
mod policy;
mod rerun;
mod serve;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use shared::Exit;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Decides every tool call of an AI agent by policy, records why, and replays it.
#[derive(Parser)]
#[command(name = "reach", version, max_term_width = 110, after_help = "Start with:\n  reach demo")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// See it work: sample agents in a small shop, and the debugger on a run that failed
    #[command(after_help = "Example:\n  reach demo")]
    Demo(demo::Args),
    /// Write a working configuration to start from
    #[command(after_help = "Example:\n  reach init my-agent")]
    Init(init::Args),
    #[command(flatten)]
    Serve(serve::Command),
    /// Check the configuration, the engine, the ports and the disk, and say how to mend each
    #[command(after_help = "It takes the flags of `reach serve`, and exits 1 if that would not start.\n\n\
        Example:\n  reach doctor --config-dir config")]
    Doctor(doctor::Args),
    #[command(flatten)]
    Debug(debug::Command),
    /// Run an agent again, with its calls answered from a recorded run; exits 1 if its writes differ
    ///
    /// The command gets REACH_URL and REACH_KEY of a private gateway, and the run's request on standard input and in
    /// REACH_REQUEST. No real tool is reached through that gateway.
    #[command(after_help = "Examples:\n  reach rerun tr_41c -- python agent.py\n  \
        reach rerun tr_41c --like tr_3f0 -- python agent.py\n  reach rerun --file run.json -- python agent.py")]
    Rerun(rerun::Args),
    #[command(flatten)]
    Import(import::Command),
    #[command(flatten)]
    Policy(policy::Command),
    #[command(flatten)]
    Gateway(gateway::Command),
    #[command(flatten)]
    Mcp(mcp::Command),
    #[command(flatten)]
    Models(models::Command),
    #[command(flatten)]
    Audit(audit::Command),
    /// Add, list and revoke API keys
    #[command(subcommand, after_help = "Example:\n  reach keys add ci --can ingest")]
    Keys(keys::Command),
    /// Print the completion script for a shell
    #[command(after_help = "Example:\n  reach completions zsh > ~/.zfunc/_reach")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    let finished = tokio::runtime::Runtime::new().map_err(anyhow::Error::from).and_then(|runtime| {
        let finished = runtime.block_on(run(command));
        // A read of standard input may still be waiting, and must not hold up the exit.
        runtime.shutdown_background();
        finished
    });
    shared::exit_code(finished)
}

async fn run(command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::Demo(args) => demo::run(args).await,
        Command::Init(args) => init::run(args).await,
        Command::Serve(command) => serve::run(command).await,
        Command::Doctor(args) => doctor::run(args).await,
        Command::Debug(command) => debug::run(command).await,
        Command::Rerun(args) => rerun::run(args).await,
        Command::Import(command) => import::run(command).await,
        Command::Policy(command) => policy::run(command).await,
        Command::Gateway(command) => gateway::run(command).await,
        Command::Mcp(command) => mcp::run(command).await,
        Command::Models(command) => models::run(command).await,
        Command::Audit(command) => audit::run(command).await,
        Command::Keys(command) => keys::run(command).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "reach", &mut script);
            outln!("{}", String::from_utf8_lossy(&script).trim_end())?;
            Ok(Exit::Yes)
        }
    }
}
