//! `reach doctor`: tries what `reach serve` needs, with the server's own code, and leaves nothing behind.

use std::path::Path;

use anyhow::Context;
use indicatif::HumanBytes;
use reach_collector::{Part, Settings, engine};
use reach_policy::{Rules, Tool};
use reach_router::Router;
use reach_schemas::text::visible;
use serde::Serialize;
use serde_json::json;
use tempfile::TempDir;

use crate::serve::{self, Serve};
use crate::shared::output::counted;
use crate::shared::{Exit, local, output};

/// With less free space than this, ClickHouse soon cannot merge.
const LOW_SPACE: u64 = 2 << 30;
/// With less than this, the journal cannot take one request of the largest size.
const NO_SPACE: u64 = reach_schemas::limits::MAX_REQUEST_BYTES as u64;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    serve: Serve,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// The server would start, but something needs attention.
    Warning,
    /// The server would not start.
    Problem,
}

/// Where the status is not `Ok`, the message says how to mend it.
type Verdict = anyhow::Result<(Status, String)>;

#[derive(Serialize)]
struct Check {
    name: &'static str,
    status: Status,
    message: String,
}

impl Check {
    fn new(name: &'static str, verdict: Verdict) -> Self {
        let (status, message) = verdict.unwrap_or_else(|error| (Status::Problem, format!("{error:#}")));
        Self { name, status, message }
    }
}

pub(crate) async fn run(Args { serve, json }: Args) -> anyhow::Result<Exit> {
    let checks = examine(&serve).await;
    let is_well = checks.iter().all(|check| check.status != Status::Problem);
    if json {
        output::json(&json!({"ok": is_well, "checks": checks}))?;
        return Ok(is_well.into());
    }
    for Check { name, status, message } in &checks {
        let status = match status {
            Status::Ok => "ok",
            Status::Warning => "warning",
            Status::Problem => "PROBLEM",
        };
        let mut label = format!("{status:9}{name}");
        for line in message.lines() {
            outln!("{:24}{}", std::mem::take(&mut label), visible(line))?;
        }
    }
    Ok(is_well.into())
}

async fn examine(flags: &Serve) -> Vec<Check> {
    let settings = match flags.settings() {
        Ok(settings) => settings,
        // The other checks would be of the wrong ports and folders.
        Err(error) => return vec![Check::new("configuration", Err(error))],
    };
    let mut checks = Vec::new();
    if settings.only != Some(Part::Collector) {
        checks.extend(rules_and_tools(&flags.config_dir).await);
    } else {
        checks.push(Check::new("configuration", Ok((Status::Ok, "a collector alone needs no tools".into()))));
    }
    if settings.only != Some(Part::Gateway) {
        checks.push(Check::new("engine", clickhouse(&settings).await));
    }
    let data_dir = settings.data_dir.clone().map_or_else(local::default_data_dir, Ok);
    let is_served = data_dir.as_ref().is_ok_and(|folder| serve::is_served(folder));
    checks.push(Check::new("ports", ports(&settings, is_served).await));
    if let Some(folder) = data_dir.as_ref().ok().filter(|folder| folder.is_dir()) {
        checks.push(Check::new("removals", removals(folder, is_served)));
    }
    checks.push(Check::new("disk", data_dir.and_then(|folder| disk(&folder))));
    checks
}

async fn rules_and_tools(config_dir: &Path) -> Vec<Check> {
    let rules = match load(config_dir).await {
        Ok(rules) => rules,
        Err(error) => return vec![Check::new("configuration", Err(error))],
    };
    let tools: Vec<&Tool> = rules.catalogue.tools().map(|tool| &**tool).collect();
    let mut checks = vec![Check::new("configuration", Ok(summary(&rules, tools.len())))];
    if !tools.is_empty() {
        checks.push(Check::new("tools", probe(config_dir, &tools).await));
    }
    checks
}

/// Starts a router as the server would, but apart from the real one's state and from those whom it tells.
async fn load(config_dir: &Path) -> anyhow::Result<Rules> {
    let scratch = scratch_folder()?;
    let settings = reach_router::read_settings(config_dir)?;
    let apart = reach_router::Settings { state_url: None, otel: None, alerts: Vec::new(), ..settings };
    let router = Router::builder().config_dir(config_dir).settings(apart).data_dir(scratch.path());
    router.build().await?.shutdown().await;
    Ok(reach_router::read_rules(config_dir)?)
}

fn scratch_folder() -> anyhow::Result<TempDir> {
    TempDir::new().context("cannot make a scratch folder; set TMPDIR")
}

async fn probe(config_dir: &Path, tools: &[&Tool]) -> Verdict {
    let answers = reach_router::probe(config_dir, tools).await?;
    let failed = tools.iter().zip(answers).filter_map(|(tool, answer)| Some((tool.name(), answer.err()?)));
    let failed: Vec<String> = failed.map(|(tool, why)| format!("{tool}: {why}")).collect();
    if failed.is_empty() {
        return Ok((Status::Ok, "every tool's service answers".into()));
    }
    let way_out = "Start the service, set the credential, or correct the entry in tools.yaml.";
    Ok((Status::Warning, format!("{}\n{way_out}", failed.join("\n"))))
}

fn summary(rules: &Rules, tools: usize) -> (Status, String) {
    let policies = rules.policies.len();
    let both = format!("{} and {}", counted(tools, "tool", "tools"), counted(policies, "policy", "policies"));
    match (tools, policies, rules.policies.lint().len()) {
        (0, 0, _) => (Status::Ok, format!("{both}; `reach init` writes some to start from")),
        (_, 0, _) => (Status::Warning, format!("{both}, so every call is denied; write policies.yaml")),
        (_, _, 0) => (Status::Ok, both),
        (_, _, findings) => {
            let findings = counted(findings, "doubtful rule", "doubtful rules");
            (Status::Warning, format!("{both}, with {findings}; see `reach policy lint`"))
        }
    }
}

async fn clickhouse(settings: &Settings) -> Verdict {
    let library = match settings.clickhouse {
        Some(_) => None,
        None => match engine::installed()? {
            Some(library) => Some(library),
            None => {
                let message = "not downloaded yet. The first `reach serve` fetches it (180 MB), and so does \
                    `reach engine fetch`; with no network, set REACH_ENGINE to a copy of libchdb.so";
                return Ok((Status::Warning, message.into()));
            }
        },
    };
    let mut scratch = scratch_folder()?;
    let answer = reach_collector::try_clickhouse(settings, scratch.path()).await;
    // The error names the engine's log, which is in there.
    scratch.disable_cleanup(answer.is_err() && library.is_some());
    let address = answer?;
    let message = match library {
        Some(library) => format!("{} starts and answers", library.display()),
        None => format!("ClickHouse at {address} answers"),
    };
    Ok((Status::Ok, message))
}

async fn ports(settings: &Settings, is_served: bool) -> Verdict {
    if is_served {
        return Ok((Status::Ok, "not tried, as a server is running on this data folder".into()));
    }
    let (http, grpc) = serve::bind_ports(settings).await?;
    let grpc = grpc.map_or("off".into(), |grpc| format!("free at {}", grpc.url()));
    Ok((Status::Ok, format!("HTTP is free at {}, and gRPC is {grpc}", http.url())))
}

fn removals(data_dir: &Path, is_served: bool) -> Verdict {
    let status = reach_collector::unfinished_removals(data_dir).context("cannot read audit/erasures.json")?;
    if status.unfinished == 0 {
        return Ok((Status::Ok, "no erasure or expiry is unfinished".into()));
    }
    let next = if is_served { "the server keeps trying" } else { "start the server to go on" };
    let unfinished = counted(status.unfinished, "erasure or expiry is", "erasures or expiries are");
    let failures: String =
        status.failures.iter().map(|cause| format!("\nThe last try failed: {cause}")).collect();
    Ok((Status::Warning, format!("{unfinished} unfinished; {next}{failures}")))
}

fn disk(data_dir: &Path) -> Verdict {
    let data_dir = std::path::absolute(data_dir)?;
    let shown = data_dir.display();
    let way_out = "name another folder with --data-dir";
    // The server makes the folder, in the nearest one that there is.
    let nearest = data_dir.ancestors().find(|folder| folder.exists()).unwrap_or(&data_dir);
    tempfile::tempfile_in(nearest).and_then(|file| file.sync_all()).map_err(|error| {
        anyhow::anyhow!("cannot write in {} ({}); mend that, or {way_out}", nearest.display(), error.kind())
    })?;
    let space = rustix::fs::statvfs(nearest).with_context(|| format!("cannot measure {shown}"))?;
    let free = space.f_bavail.saturating_mul(space.f_frsize);
    let status = match free {
        ..NO_SPACE => Status::Problem,
        NO_SPACE..LOW_SPACE => Status::Warning,
        LOW_SPACE.. => {
            return Ok((Status::Ok, format!("{shown} is writable, with {} free", HumanBytes(free))));
        }
    };
    let advice = format!("make room, set `retention` in reach.yaml, or {way_out}");
    Ok((status, format!("{shown} has only {} free; {advice}", HumanBytes(free))))
}
