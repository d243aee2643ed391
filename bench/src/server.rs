//! `reach serve`, with default settings, on an empty data folder.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use reach_schemas::api::Stats;
use reqwest::blocking::Client;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use crate::process::{Process, free_port, wait_until};

pub(crate) const ADMIN_KEY: &str = "the-admin-key-of-this-benchmark";

pub(crate) struct Server {
    pub(crate) process: Process,
    pub(crate) port: u16,
    pub(crate) grpc_port: u16,
    pub(crate) ready_millis: f64,
    http: Client,
}

impl Server {
    pub(crate) fn start(config_files: &[(&str, &str)]) -> anyhow::Result<Self> {
        let (folder, port, http) = (TempDir::new()?, free_port()?, http_client()?);
        for (name, text) in config_files {
            std::fs::write(folder.path().join(name), text)?;
        }
        let grpc_port = free_port()?;
        let (mut command, started) = (serve(folder.path(), port, grpc_port), Instant::now());
        let process = Process::listening(&mut command, folder, port)?;
        Self { process, port, grpc_port, ready_millis: 0.0, http }.once_ready(started)
    }

    /// Stops it, and starts it again on what it has stored.
    pub(crate) fn restart(mut self) -> anyhow::Result<Self> {
        self.process.stop();
        let started = Instant::now();
        self.process.resume(&mut serve(self.process.folder(), self.port, self.grpc_port), self.port)?;
        self.once_ready(started)
    }

    fn once_ready(self, started: Instant) -> anyhow::Result<Self> {
        let ready = format!("http://127.0.0.1:{}/readyz", self.port);
        wait_until(|| Ok(self.http.get(&ready).send()?.status().is_success()))?;
        Ok(Self { ready_millis: started.elapsed().as_secs_f64() * 1e3, ..self })
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> anyhow::Result<T> {
        let request = self.http.get(format!("http://127.0.0.1:{}{path}", self.port)).query(query);
        let response = request.bearer_auth(ADMIN_KEY).send()?;
        let (status, body) = (response.status(), response.text()?);
        anyhow::ensure!(status.is_success(), "{path}: {status} {body}");
        Ok(serde_json::from_str(&body)?)
    }

    /// `reach`, aimed at this server.
    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new("reach");
        command.args(args).current_dir(self.process.folder());
        command.env("REACH_URL", format!("http://127.0.0.1:{}", self.port)).env("REACH_KEY", ADMIN_KEY);
        command
    }

    /// Waits until at least `events` events are both stored and searchable.
    pub(crate) fn wait_for(&self, events: usize) -> anyhow::Result<()> {
        wait_until(|| {
            let stats: Stats = self.get("/api/stats", &[])?;
            Ok(stats.stored.min(stats.indexed) >= stats.accepted.max(events as u64))
        })
    }

    /// How many events are stored, searchable, in the audit's records and in the list of traces.
    pub(crate) fn finished(&self) -> anyhow::Result<u64> {
        let stats: Stats = self.get("/api/stats", &[])?;
        Ok(stats.stored.min(stats.indexed).min(stats.auditable).min(stats.summarised))
    }

    /// Waits until nothing is left to do for at least `events` events.
    pub(crate) fn wait_until_finished(&self, events: usize) -> anyhow::Result<()> {
        self.wait_for(events)?;
        wait_until(|| Ok(self.finished()? >= events as u64))
    }
}

fn serve(folder: &Path, port: u16, grpc_port: u16) -> Command {
    let mut command = Command::new("reach");
    command.args(["serve", "--config-dir", ".", "--data-dir", "data"]);
    command.args([
        "--listen",
        &format!("127.0.0.1:{port}"),
        "--grpc-listen",
        &format!("127.0.0.1:{grpc_port}"),
    ]);
    command.env("REACH_ADMIN_KEY", ADMIN_KEY).env("XDG_STATE_HOME", folder);
    command
}

pub(crate) fn http_client() -> anyhow::Result<Client> {
    // Sooner than the server closes an idle connection, or a request could cross its closing.
    Ok(Client::builder().no_proxy().timeout(None).pool_idle_timeout(Duration::from_secs(10)).build()?)
}

/// The sum of the Prometheus samples whose lines begin with `name` and hold `label`.
pub(crate) fn sum_of_metric(metrics: &str, name: &str, label: &str) -> f64 {
    let lines = metrics.lines().filter(|line| line.starts_with(name) && line.contains(label));
    lines.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
}
