//! Times Agent-Reach beside its peers, on the same input in the same run, and checks every answer.
//!
//! `bench/run` installs the peers and starts this. docs/performance.md gives the method.

mod conversations;
mod grpc;
mod jaeger;
mod load;
mod mcp_server;
mod payloads;
mod process;
mod report;
mod server;
mod suites;
mod text;
mod victoria;
mod wire;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Options {
    /// The suites to run [default: all]
    suites: Vec<Suite>,
    /// Tiny inputs: check the answers, and ignore the timings
    #[arg(long)]
    short: bool,
    /// How often each measurement is taken
    #[arg(long, default_value_t = 3, default_value_if("short", "true", "1"))]
    rounds: usize,
    /// Events in an import, and calls that are decided again. A burst has half as many
    #[arg(long, default_value_t = 1_000_000, default_value_if("short", "true", "2000"))]
    events: usize,
    /// Events in the store that queries run on
    #[arg(long, default_value_t = 10_000_000, default_value_if("short", "true", "4000"))]
    stored: usize,
    /// The seed of all generated input
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The folder of the peers' scripts
    #[arg(long)]
    peers: PathBuf,
}

impl Options {
    /// `full`, or a hundredth of it in a short run.
    fn scaled(&self, full: usize) -> usize {
        if self.short { full.div_ceil(100) } else { full }
    }

    fn period(&self, full_millis: usize) -> Duration {
        Duration::from_millis(self.scaled(full_millis) as u64)
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Suite {
    Decide,
    Embedded,
    Gateway,
    Mcp,
    Ingest,
    Memory,
    Queries,
    Bulk,
    Debugger,
    Recorded,
}

fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    report::header()?;
    for suite in if options.suites.is_empty() { Suite::value_variants() } else { &options.suites } {
        match suite {
            Suite::Decide => suites::decide::run(&options),
            Suite::Embedded => suites::embedded::run(&options),
            Suite::Gateway => suites::gateway::run(&options),
            Suite::Mcp => suites::mcp::run(&options),
            Suite::Ingest => suites::ingest::run(&options),
            Suite::Memory => suites::memory::run(&options),
            Suite::Queries => suites::queries::run(&options),
            Suite::Bulk => suites::bulk::run(&options),
            Suite::Debugger => suites::debugger::run(&options),
            Suite::Recorded => suites::recorded::run(&options),
        }?;
    }
    Ok(())
}
