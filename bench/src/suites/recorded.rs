//! Calls that the router recorded, decided again under a tighter policy: `policy diff` and What-if.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::ensure;
use reach_router::{Caller, ConnectorError, Router};
use reach_schemas::{Action, Object, Risk, Status};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::Options;
use crate::payloads::{CALLS_PER_TRACE, SampleCalls};
use crate::process::{megabytes_in, wait_until};
use crate::report::{Unit, alone, rounds};

const TOOLS: &str = "tools: [{name: quote, namespace: shop, endpoint: 'http://127.0.0.1/quote', method: GET, \
                     parameters: {order_id: {type: string}, amount: {type: integer}, query: {type: string}}}]";
const OLD_LIMIT: u64 = 800;
const NEW_LIMIT: u64 = 750;

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    for count in [options.events / 10, options.events] {
        let folder = TempDir::new()?;
        let changed = tokio::runtime::Runtime::new()?.block_on(record(options, count, folder.path()))?;
        fs::write(folder.path().join("tools.yaml"), TOOLS)?;
        fs::write(folder.path().join("policies.yaml"), policies(NEW_LIMIT))?;
        let [diff, diff_memory, what_if, what_if_memory] = rounds(options.rounds, || {
            let (printed, diff, diff_memory) = reach(&["policy", "diff", "--json"], folder.path())?;
            let impact: Value = serde_json::from_reader(printed)?;
            ensure!(impact["calls"] == count && impact["changed"] == changed, "a wrong diff: {impact}");

            let (printed, what_if, what_if_memory) = reach(&["replay"], folder.path())?;
            let mut told = 0;
            for line in printed.lines() {
                told += usize::from(line?.ends_with("shop.quote (was allow)"));
            }
            ensure!(told == changed, "What-if changes {told} steps, not {changed}");
            Ok([count as f64 / diff, diff_memory, count as f64 / what_if, what_if_memory])
        })?;
        alone(&format!("`policy diff --file`, {count} calls"), Unit::PerSecond, &diff)?;
        alone(&format!("`policy diff --file`, {count} calls: peak memory"), Unit::Megabytes, &diff_memory)?;
        alone(&format!("What-if, {count} calls"), Unit::PerSecond, &what_if)?;
        alone(&format!("What-if, {count} calls: peak memory"), Unit::Megabytes, &what_if_memory)?;
    }
    Ok(())
}

fn policies(limit: u64) -> String {
    format!(
        "policies: [{{name: small, effect: allow, tool: shop.quote, conditions: {{role: clerk, amount_lte: {limit}}}}}]"
    )
}

/// Writes calls.jsonl, and returns how many of its calls only the old limit allows.
async fn record(options: &Options, count: usize, folder: &Path) -> anyhow::Result<usize> {
    let echo = |args: Object| async move { Ok::<_, ConnectorError>(json!({"quoted": args.get("order_id")})) };
    let router = Router::builder()
        .data_dir(folder.join("data"))
        .event_file(folder.join("calls.jsonl"))
        .policies_yaml(policies(OLD_LIMIT))
        .tool("shop.quote", "Quotes a price.", Risk::Read, echo)
        .build()
        .await?;
    let (mut calls, caller, mut changed) =
        (SampleCalls::new(options.seed, count), Caller::new("bench", "clerk"), 0);
    calls.text_bytes = 0;
    for number in 0..count {
        let call = calls.get(number);
        let args: Value = serde_json::from_str(&call.args)?;
        let amount = args["amount"].as_u64().unwrap_or_default();
        changed += usize::from(amount > NEW_LIMIT && amount <= OLD_LIMIT);
        let action = Action::new("shop.quote", args).in_trace(hex::encode(call.trace_id)).for_user(call.user);
        let outcome = router.call(&caller, action).await;
        ensure!((outcome.status == Status::Success) == (amount <= OLD_LIMIT), "{}", outcome.message);
        if number % (1000 * CALLS_PER_TRACE) == 0 || number + 1 == count {
            router.flush().await?;
        }
    }
    router.shutdown().await;
    Ok(changed)
}

/// What a command on calls.jsonl printed, the seconds that it took, and its peak megabytes.
fn reach(args: &[&str], folder: &Path) -> anyhow::Result<(BufReader<File>, f64, f64)> {
    let (printed, started, mut peak) = (folder.join("printed"), Instant::now(), 0.0_f64);
    let mut command = Command::new("reach");
    command.args(args).args(["--file", "calls.jsonl", "--config-dir", "."]).current_dir(folder);
    let mut child = command.stdout(File::create(&printed)?).spawn()?;
    wait_until(|| {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id()))?;
        peak = peak.max(megabytes_in(&status, "VmHWM:").unwrap_or_default());
        Ok(child.try_wait()?.is_some())
    })?;
    ensure!(child.wait()?.success(), "{command:?} failed");
    Ok((BufReader::new(File::open(printed)?), started.elapsed().as_secs_f64(), peak))
}
