//! Whole calls through the embedded router to handlers that answer at once, with every event spooled to disk.

use std::io::Write;
use std::process::Command;
use std::sync::Arc;
use std::time::Instant;

use anyhow::ensure;
use reach_router::{Caller, ConnectorError, Router};
use reach_schemas::{Action, Json, Risk, Status};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tempfile::TempDir;

use crate::Options;
use crate::payloads::{CALLS_PER_TRACE, SampleCalls};
use crate::process::timed;
use crate::report::{Unit, alone, beside, rounds};

const TOOLS: usize = 10;
const WRITERS: usize = 64;
const DIFFERENT_RESULTS: usize = 256;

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
            1e6 / runtime.block_on(calls_per_second(Risk::Read, 1, reads, |id| id))?,
            timed(&mut toolkit)?.0.parse()?,
            runtime.block_on(calls_per_second(Risk::Write, 1, writes, |id| id))?,
            runtime.block_on(calls_per_second(Risk::Write, WRITERS, writes / 4, |id| id))?,
            syncs_per_second(writes)?,
        ])
    })?;
    beside("A whole embedded read call", Unit::Micros, &read, "agent-governance-toolkit decides", &toolkit)?;
    for (size, bytes, count) in [("100 B", 100, reads), ("100 KB", 100_000, reads / 100)] {
        let results: Arc<[Json]> = results(options, DIFFERENT_RESULTS, bytes)?.into();
        let answer = move |id: usize| results[id % DIFFERENT_RESULTS].clone();
        let [read] = rounds(options.rounds, || {
            Ok([1e6 / runtime.block_on(calls_per_second(Risk::Read, 1, count, answer.clone()))?])
        })?;
        alone(&format!("A whole embedded read call, {size} results"), Unit::Micros, &read)?;
    }
    beside("Write calls, one caller", Unit::PerSecond, &one_writer, "bare fdatasync", &syncs)?;
    Ok(beside("Write calls, 64 callers", Unit::PerSecond, &many_writers, "one caller", &one_writer)?)
}

/// Results of about this many bytes, each with words of its own.
pub(super) fn results(options: &Options, count: usize, bytes: usize) -> anyhow::Result<Vec<Json>> {
    const OTHER_FIELDS_BYTES: usize = 55;
    let mut calls = SampleCalls::new(options.seed, count);
    calls.text_bytes = bytes - OTHER_FIELDS_BYTES;
    (0..count).map(|number| Ok(Json::parse(&calls.get(number).result)?)).collect()
}

/// The clock stops when the last event is in the spool. The actions are made before it starts.
async fn calls_per_second<Output: Serialize + Send + 'static>(
    risk: Risk,
    callers: usize,
    calls_each: usize,
    result: impl Fn(usize) -> Output + Clone + Send + Sync + 'static,
) -> anyhow::Result<f64> {
    let folder = TempDir::new()?;
    let policies = (0..TOOLS).map(|n| {
        format!("  - {{name: p{n}, effect: allow, tool: shop.tool_{n}, conditions: {{role: clerk}}}}\n")
    });
    let mut builder = Router::builder()
        .data_dir(folder.path())
        .policies_yaml(format!("policies:\n{}", policies.collect::<String>()));
    for number in 0..TOOLS {
        let result = result.clone();
        let answer = move |item: Item| std::future::ready(Ok::<_, ConnectorError>(result(item.id)));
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
