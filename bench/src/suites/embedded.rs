//! Whole calls through the embedded router to no-op handlers, with every event spooled to disk.

use std::io::Write;
use std::process::Command;
use std::time::Instant;

use anyhow::ensure;
use reach_router::{Caller, ConnectorError, Router};
use reach_schemas::{Action, Risk, Status};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tempfile::TempDir;

use crate::Options;
use crate::payloads::CALLS_PER_TRACE;
use crate::process::timed;
use crate::report::{Unit, beside, rounds};

const TOOLS: usize = 10;
const WRITERS: usize = 64;

#[derive(Deserialize, JsonSchema)]
struct Item {
    id: usize,
}

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let (reads, writes) = (options.scaled(200_000), options.scaled(2000));
    let [read, toolkit, one_writer, many_writers, syncs] = rounds(options.rounds, || {
        let mut toolkit = Command::new("python");
        toolkit.arg(options.peers.join("governance.py")).arg((reads / 10).to_string());
        Ok([
            1e6 / runtime.block_on(calls_per_second(Risk::Read, 1, reads))?,
            timed(&mut toolkit)?.0.parse()?,
            runtime.block_on(calls_per_second(Risk::Write, 1, writes))?,
            runtime.block_on(calls_per_second(Risk::Write, WRITERS, writes / 4))?,
            syncs_per_second(writes)?,
        ])
    })?;
    beside("A whole embedded read call", Unit::Micros, &read, "agent-governance-toolkit decides", &toolkit)?;
    beside("Write calls, one caller", Unit::PerSecond, &one_writer, "bare fdatasync", &syncs)?;
    Ok(beside("Write calls, 64 callers", Unit::PerSecond, &many_writers, "one caller", &one_writer)?)
}

/// The clock stops when the last event is in the spool. The actions are made before it starts.
async fn calls_per_second(risk: Risk, callers: usize, calls_each: usize) -> anyhow::Result<f64> {
    let folder = TempDir::new()?;
    let policies = (0..TOOLS).map(|n| {
        format!("  - {{name: p{n}, effect: allow, tool: shop.tool_{n}, conditions: {{role: clerk}}}}\n")
    });
    let mut builder = Router::builder()
        .data_dir(folder.path())
        .policies_yaml(format!("policies:\n{}", policies.collect::<String>()));
    for number in 0..TOOLS {
        let answer = |item: Item| async move { Ok::<_, ConnectorError>(item.id) };
        builder = builder.tool(&format!("shop.tool_{number}"), "Does nothing.", risk, answer);
    }
    let router = builder.build().await?;

    let action = |number: usize| Action {
        trace_id: Some(format!("{:032x}", number / CALLS_PER_TRACE)),
        idempotency_key: (risk != Risk::Read).then(|| format!("key-{number}")),
        ..Action::new(format!("shop.tool_{}", number % TOOLS), json!({"id": number}))
    };
    let work: Vec<Vec<_>> = (0..callers)
        .map(|caller| (0..calls_each).map(|n| action(caller * calls_each + n)).collect())
        .collect();
    let started = Instant::now();
    let tasks = work.into_iter().map(|actions| {
        let router = router.clone();
        tokio::spawn(async move {
            let caller = Caller::new("bench", "clerk");
            for action in actions {
                let outcome = router.call(&caller, action).await;
                ensure!(outcome.status == Status::Success, "a call failed: {}", outcome.message);
            }
            Ok(())
        })
    });
    for finished in futures_util::future::try_join_all(tasks).await? {
        finished?;
    }
    router.shutdown().await;
    Ok((callers * calls_each) as f64 / started.elapsed().as_secs_f64())
}

fn syncs_per_second(count: usize) -> anyhow::Result<f64> {
    let (mut file, started) = (tempfile::tempfile()?, Instant::now());
    for _ in 0..count {
        file.write_all(&[b'x'; 512])?;
        file.sync_data()?;
    }
    Ok(count as f64 / started.elapsed().as_secs_f64())
}
