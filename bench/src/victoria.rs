//! VictoriaTraces, with its default settings but for a retention that takes the generated times.

use std::process::Command;

use tempfile::TempDir;

use crate::process::{Process, free_port, wait_until};
use crate::server::{http_client, sum_of_metric};

pub(crate) const OTLP_PATH: &str = "/insert/opentelemetry/v1/traces";
const PROGRAM: &str = "victoria-traces";

pub(crate) struct Victoria {
    pub(crate) process: Process,
    pub(crate) port: u16,
}

impl Victoria {
    /// No package has it, so it is run only if it is on the `PATH`.
    pub(crate) fn is_installed() -> bool {
        Command::new(PROGRAM).arg("-version").output().is_ok()
    }

    pub(crate) fn start() -> anyhow::Result<Self> {
        let (port, mut command) = (free_port()?, Command::new(PROGRAM));
        command.args([
            &format!("-httpListenAddr=127.0.0.1:{port}"),
            "-storageDataPath=data",
            "-retentionPeriod=100y",
        ]);
        Ok(Self { process: Process::listening(&mut command, TempDir::new()?, port)?, port })
    }

    pub(crate) fn wait_for(&self, spans: usize) -> anyhow::Result<()> {
        let http = http_client()?;
        wait_until(|| {
            let metrics = http.get(format!("http://127.0.0.1:{}/metrics", self.port)).send()?.text()?;
            let rows = ["vl_storage_rows{", "vt_storage_rows{"].map(|name| sum_of_metric(&metrics, name, ""));
            Ok(rows.iter().sum::<f64>() >= spans as f64)
        })
    }
}
