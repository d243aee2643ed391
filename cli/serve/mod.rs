//! `reach serve`, and the commands that look after its data.

mod backup;
mod destination;
mod health;
mod server;
pub(crate) mod settings;

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use reach_collector::{Part, Settings, engine};

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::shared::logging::{self, LogFormat};
use crate::shared::{Exit, StopSignals, local, output};
pub(crate) use server::{Server, bind_ports, is_served};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run the collector, and the gateway when tools are configured
    #[command(
        after_help = "Each flag is also a key of reach.yaml; the flag wins.\n\nExamples:\n  reach serve\n  \
        reach serve --listen 0.0.0.0:4318 --clickhouse http://reach@clickhouse:8123/reach"
    )]
    Serve(Serve),
    /// Have the running server write a backup, and print its path
    #[command(after_help = "Example:\n  mv \"$(reach backup)\" /mnt/backups/")]
    Backup {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Make a new data folder from a backup
    #[command(
        after_help = "Example:\n  reach restore /mnt/backups/reach-2027*.tar.zst --data-dir /var/lib/reach"
    )]
    Restore(backup::Restore),
    /// The embedded ClickHouse
    #[command(subcommand, after_help = "Example:\n  reach engine fetch")]
    Engine(EngineCommand),
}

#[derive(clap::Args)]
pub(crate) struct Serve {
    /// The folder of reach.yaml, tools.yaml and policies.yaml, none of which need exist
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub(crate) config_dir: PathBuf,
    /// Where to keep data [default: `reach` in your user's data folder]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The address for HTTP [default: 127.0.0.1:4318]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// The address for OTLP over gRPC, or `off` [default: 127.0.0.1:4317]
    #[arg(long, value_name = "HOST:PORT")]
    grpc_listen: Option<String>,
    /// Your own ClickHouse in place of the embedded one; REACH_CLICKHOUSE_PASSWORD may hold the password
    #[arg(long, value_name = "URL")]
    clickhouse: Option<String>,
    /// Run one half alone
    #[arg(long, value_name = "PART", value_parser = PossibleValuesParser::new(["collector", "gateway"])
        .map(|part| if part == "gateway" { Part::Gateway } else { Part::Collector }))]
    only: Option<Part>,
    /// With `--only gateway`: the collector to send events to, with the `route` key in REACH_KEY
    #[arg(long, value_name = "URL")]
    collector: Option<String>,
    /// How to write logs; REACH_LOG sets their level
    #[arg(long, value_enum, default_value_t, env = "REACH_LOG_FORMAT")]
    log_format: LogFormat,
}

impl Serve {
    /// The keys of `reach.yaml`, with these flags over them.
    pub(crate) fn settings(&self) -> anyhow::Result<Settings> {
        let file = settings::load(&self.config_dir)?;
        Ok(Settings {
            data_dir: self.data_dir.clone().or(file.data_dir),
            listen: self.listen.clone().or(file.listen),
            grpc_listen: self.grpc_listen.clone().or(file.grpc_listen),
            clickhouse: self.clickhouse.clone().or(file.clickhouse),
            only: self.only.or(file.only),
            collector: self.collector.clone().or(file.collector),
            ..file
        })
    }
}

#[derive(clap::Subcommand)]
pub(crate) enum EngineCommand {
    /// Download it now, if need be, and print its path
    #[command(after_help = "Example:\n  cp \"$(reach engine fetch)\" /media/usb/")]
    Fetch {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// What `reach serve` starts as its child
    #[command(hide = true)]
    Run { library: PathBuf, folder: PathBuf },
}

pub(crate) async fn run(command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::Serve(flags) => serve(flags).await?,
        Command::Backup { json } => backup::back_up(json).await?,
        Command::Restore(flags) => backup::restore(flags).await?,
        Command::Engine(EngineCommand::Fetch { json }) => {
            logging::start("info", LogFormat::Text);
            let path = engine::library().await?;
            if json {
                output::json(&serde_json::json!({"path": path}))?
            } else {
                outln!("{}", path.display())?
            }
        }
        Command::Engine(EngineCommand::Run { library, folder }) => engine::run(&library, &folder)?,
    }
    Ok(Exit::Yes)
}

async fn serve(flags: Serve) -> anyhow::Result<()> {
    logging::start("warn,reach=info", flags.log_format);
    let settings = flags.settings()?;
    // With a handler, a write past `ulimit -f` fails as on a full disk, and does not kill the server.
    let _file_too_large = signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?;
    // The usual soft limit of 1,024 would let connections take the descriptors that the journal needs.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let server = Server::start(&flags.config_dir, settings).await?;
    let mut stop = StopSignals::listen()?;
    let announcement = local::announce(&server.url, &server.data_dir)
        .inspect_err(|error| tracing::warn!("local commands will need REACH_URL and REACH_KEY: {error}"));
    if announcement.is_ok() {
        tracing::info!(
            "try `reach tui`; other programs, and the page at /audit, need a key from `reach keys add`"
        );
    }
    stop.next().await;
    drop(announcement);
    tracing::info!("stopping; a second signal stops at once, and loses nothing that was acknowledged");
    tokio::select! {
        () = server.shutdown() => tracing::info!("stopped"),
        () = stop.next() => {}
    }
    Ok(())
}
