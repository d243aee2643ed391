//! Jaeger with Badger on disk, and a queue long enough to drop nothing.

use std::process::Command;

use anyhow::ensure;
use serde_json::Value;
use tempfile::TempDir;

use crate::process::{Process, free_port, wait_until};
use crate::server::{http_client, sum_of_metric};

pub(crate) struct Jaeger {
    _process: Process,
    pub(crate) zipkin_port: u16,
    admin_port: u16,
    query_port: u16,
}

impl Jaeger {
    pub(crate) fn start(queue_size: usize) -> anyhow::Result<Self> {
        let (zipkin_port, admin_port, query_port) = (free_port()?, free_port()?, free_port()?);
        let mut command = Command::new("jaeger-all-in-one");
        command.env("SPAN_STORAGE_TYPE", "badger").args([
            "--log-level=error",
            "--badger.ephemeral=false",
            "--badger.directory-key=data/keys",
            "--badger.directory-value=data/values",
            &format!("--collector.queue-size={queue_size}"),
        ]);
        for (flag, port) in [
            ("collector.zipkin.host-port", zipkin_port),
            ("admin.http.host-port", admin_port),
            ("query.http-server.host-port", query_port),
            ("query.grpc-server.host-port", free_port()?),
            ("collector.grpc-server.host-port", free_port()?),
            ("collector.http-server.host-port", free_port()?),
            ("http-server.host-port", free_port()?),
            ("processor.jaeger-binary.server-host-port", free_port()?),
            ("processor.jaeger-compact.server-host-port", free_port()?),
            ("processor.zipkin-compact.server-host-port", free_port()?),
        ] {
            command.arg(format!("--{flag}=127.0.0.1:{port}"));
        }
        let process = Process::listening(&mut command, TempDir::new()?, zipkin_port)?;
        Ok(Self { _process: process, zipkin_port, admin_port, query_port })
    }

    pub(crate) fn wait_for(&self, spans: usize) -> anyhow::Result<()> {
        let http = http_client()?;
        wait_until(|| {
            let metrics = http.get(format!("http://127.0.0.1:{}/metrics", self.admin_port)).send()?.text()?;
            let sum = |name, label| sum_of_metric(&metrics, name, label);
            let saved = "jaeger_spans_saved_by_svc_total";
            let lost = sum("jaeger_spans_dropped_total", "") + sum(saved, r#"result="err""#);
            ensure!(lost == 0.0, "Jaeger lost {lost} spans");
            Ok(sum(saved, r#"result="ok""#) >= spans as f64)
        })
    }

    pub(crate) fn spans_of(&self, trace_id: &str) -> anyhow::Result<usize> {
        let url = format!("http://127.0.0.1:{}/api/traces/{trace_id}", self.query_port);
        let reply: Value = http_client()?.get(url).send()?.json()?;
        Ok(reply["data"][0]["spans"].as_array().map_or(0, Vec::len))
    }
}
