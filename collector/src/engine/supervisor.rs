//! Starts the engine, starts it again when it dies or freezes, and stops it.

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use reach_schemas::ids::new_id;
use reach_schemas::private_files::create_private_folder;
use reach_schemas::text::one_line;
use tokio::process::{Child, ChildStdin, Command};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::frozen::wait_until_frozen;
use super::{EngineError, config};
use crate::store::{Address, Health};

/// Loading a large store takes a while.
const START_TIMEOUT: Duration = Duration::from_secs(300);
const STOP_TIMEOUT: Duration = Duration::from_secs(20);
const LONGEST_RESTART_PAUSE: Duration = Duration::from_secs(10);

/// A running engine. Dropping it stops the engine without waiting.
pub(crate) struct Engine {
    /// Where it listens, which changes at each restart.
    pub(crate) address: watch::Receiver<Address>,
    supervisor: JoinHandle<()>,
    stop: DropGuard,
}

struct Launcher {
    library: PathBuf,
    folder: PathBuf,
    memory_bytes: usize,
    health: watch::Receiver<Health>,
}

struct Process {
    child: Child,
    /// Held apart from `child`, whose `wait` would close it.
    stdin: Option<ChildStdin>,
}

impl Engine {
    /// Runs this same program as `engine run LIBRARY FOLDER`, which must call [`super::run`].
    pub(crate) async fn start(
        folder: &Path,
        memory_bytes: usize,
        health: watch::Receiver<Health>,
    ) -> Result<Self, EngineError> {
        let launcher =
            Launcher { library: super::library().await?, folder: folder.into(), memory_bytes, health };
        // Another program can take the free port before the engine binds it.
        let (process, address) = match launcher.launch().await {
            Ok(launched) => launched,
            Err(_) => launcher.launch().await?,
        };
        let (announce, address) = watch::channel(address);
        let stop = CancellationToken::new();
        let supervisor = tokio::spawn(launcher.supervise(process, announce, stop.clone()));
        Ok(Self { address, supervisor, stop: stop.drop_guard() })
    }

    pub(crate) async fn stop(self) {
        drop(self.stop);
        if let Err(error) = self.supervisor.await {
            tracing::error!(%error, "the engine's supervisor failed");
        }
    }
}

impl Launcher {
    async fn supervise(
        self,
        mut process: Process,
        announce: watch::Sender<Address>,
        stop: CancellationToken,
    ) {
        while let Some(status) = stop.run_until_cancelled(self.wait_for_end(&mut process.child)).await {
            tracing::warn!(status, "the embedded ClickHouse stopped; starting it again");
            let Some((next, address)) = stop.run_until_cancelled(self.relaunch()).await else { return };
            process = next;
            announce.send_replace(address);
        }
        // ClickHouse waits for idle connections, so the pool that holds them goes first.
        announce.send_modify(Address::disconnect);
        drop(process.stdin);
        if timeout(STOP_TIMEOUT, process.child.wait()).await.is_err() {
            let killed = process.child.kill().await;
            tracing::warn!(?killed, "the embedded ClickHouse did not stop in time");
        }
    }

    /// Returns how the engine ended. One that freezes is ended here.
    async fn wait_for_end(&self, child: &mut Child) -> String {
        let frozen = wait_until_frozen(child.id(), self.health.clone());
        tokio::select! {
            ended = child.wait() => ended.map_or_else(|error| error.to_string(), |status| status.to_string()),
            () = frozen => child.kill().await.map_or_else(|error| error.to_string(), |()| "frozen, and killed".into()),
        }
    }

    async fn relaunch(&self) -> (Process, Address) {
        let mut pause = Duration::from_millis(100);
        loop {
            sleep(pause).await;
            match self.launch().await {
                Ok(launched) => return launched,
                Err(error) => tracing::error!("{error}"),
            }
            pause = LONGEST_RESTART_PAUSE.min(pause * 2);
        }
    }

    async fn launch(&self) -> Result<(Process, Address), EngineError> {
        let failed = |cause: String| EngineError::Start { cause, log: self.log_path() };
        let (mut process, address) = self.spawn().map_err(|error| failed(error.to_string()))?;
        let client = address.client();
        let answers = async {
            while client.query("SELECT 1").execute().await.is_err() {
                sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::select! {
            answered = timeout(START_TIMEOUT, answers) => match answered {
                Ok(()) => Ok((process, address)),
                Err(_) => Err(failed("it never answered".into())),
            },
            _ = process.child.wait() => Err(failed(self.last_log_line())),
        }
    }

    fn spawn(&self) -> io::Result<(Process, Address)> {
        create_private_folder(&self.folder)?;
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let url = config::write(&self.folder, port, &new_id(), self.memory_bytes)?;
        let address = Address::parse(&url, None).map_err(io::Error::other)?;
        if self.log_path().exists() {
            fs::rename(self.log_path(), self.folder.join("previous.log"))?;
        }
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["engine", "run"]).args([&self.library, &self.folder]);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(File::create(self.log_path())?);
        // In a group of its own, Ctrl-C does not reach it, and it stays up for the collector's last inserts.
        let mut child = command.process_group(0).kill_on_drop(true).spawn()?;
        Ok((Process { stdin: child.stdin.take(), child }, address))
    }

    fn log_path(&self) -> PathBuf {
        self.folder.join("engine.log")
    }

    fn last_log_line(&self) -> String {
        let log = fs::read_to_string(self.log_path()).unwrap_or_default();
        let line = log.lines().rfind(|line| !line.trim().is_empty());
        one_line(line.map_or("it exited without a message", |line| line.trim_start_matches("reach: ")), 300)
    }
}
