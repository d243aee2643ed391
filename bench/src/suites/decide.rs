//! One decision among many policies, beside Cedar and OPA.

use std::hint::black_box;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use reach_policy::{Catalogue, PolicySet, Principal, ProposedCall, Source, ToolsFile};
use reach_schemas::{Effect, Object, Timestamp};
use serde::Serialize;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::Options;
use crate::process::timed;
use crate::report::{Unit, beside, rounds};

const NAMESPACES: usize = 20;

/// A policy's conditions with its limit, or a request with its amount.
#[derive(Clone, Serialize)]
struct Case {
    role: String,
    namespace: String,
    scene: String,
    amount: usize,
}

#[derive(Serialize)]
struct Workload {
    rules: Vec<Case>,
    /// Each with whether it must be allowed.
    requests: Vec<(Case, bool)>,
    millis: u64,
}

pub(crate) fn run(options: &Options) -> anyhow::Result<()> {
    let spread =
        |count| (0..count).map(|i| case(i % 100, i / 100 % NAMESPACES, i / 2000, 100 + i % 900)).collect();
    let crowded = (0..options.scaled(1000)).map(|i| case(0, 0, i, 100 + i)).collect();
    for (name, rules, uses_cel) in [
        ("10 policies", spread(10), false),
        ("1,000 policies", spread(options.scaled(1000)), false),
        ("10,000 policies", spread(options.scaled(10_000)), false),
        ("1,000 policies, all in CEL", spread(options.scaled(1000)), true),
        ("1,000 policies of one role and tool", crowded, false),
    ] {
        let workload = workload(options, rules);
        let (catalogue, policies) = load(&workload.rules, uses_cel)?;
        let folder = TempDir::new()?;
        let [ours, cedar] = rounds(options.rounds, || {
            Ok([reach(&workload, &catalogue, &policies)?, cedar(&workload, folder.path())?])
        })?;
        let work = format!("Decide and record why, among {name}");
        beside(&work, Unit::Micros, &ours, "Cedar", &cedar)?;
        beside(&work, Unit::Micros, &ours, "OPA", &opa(options, &workload, folder.path())?)?;
    }
    Ok(())
}

fn case(role: usize, namespace: usize, scene: usize, amount: usize) -> Case {
    Case {
        role: format!("role{role}"),
        namespace: format!("ns{namespace}"),
        scene: format!("scene{scene}"),
        amount,
    }
}

/// Each request is aimed at one policy. One in five is over its limit.
fn workload(options: &Options, rules: Vec<Case>) -> Workload {
    let mut random = SmallRng::seed_from_u64(options.seed);
    let requests = (0..options.scaled(500)).map(|number| {
        let (rule, allowed) = (&rules[random.random_range(0..rules.len())], number % 5 != 4);
        let amount = if allowed { random.random_range(1..=rule.amount) } else { rule.amount + 1 };
        (Case { amount, ..rule.clone() }, allowed)
    });
    Workload { requests: requests.collect(), rules, millis: options.scaled(500) as u64 }
}

fn load(rules: &[Case], uses_cel: bool) -> anyhow::Result<(Catalogue, PolicySet)> {
    let tools = (0..NAMESPACES).map(|number| {
        format!(
            "  - {{name: pay, namespace: ns{number}, description: Pays., endpoint: 'http://127.0.0.1/pay', \
             method: POST, parameters: {{amount: {{type: number, required: true}}}}}}\n"
        )
    });
    let tools = Source::new("tools.yaml", format!("tools:\n{}", tools.collect::<String>()));
    let catalogue = Catalogue::new(
        ToolsFile::parse(&tools, &|_| Err(std::io::Error::other("no files")))?.tools,
        Vec::new(),
    )?;
    let policies = rules.iter().enumerate().map(|(number, Case { role, namespace, scene, amount })| {
        // A plain comparison would be answered without CEL.
        let limit = if uses_cel {
            format!("when: args.amount - {amount} <= 0")
        } else {
            format!("amount_lte: {amount}")
        };
        format!(
            "  - {{name: p{number}, effect: allow, namespace: {namespace}, scene: {scene}, \
             conditions: {{role: {role}, {limit}}}}}\n"
        )
    });
    let policies = Source::new("policies.yaml", format!("policies:\n{}", policies.collect::<String>()));
    let policies = PolicySet::parse(&policies, &catalogue)?;
    Ok((catalogue, policies))
}

/// Microseconds to decide and write the grounds, as the router does for every call.
fn reach(workload: &Workload, catalogue: &Catalogue, policies: &PolicySet) -> anyhow::Result<f64> {
    let amount = |case: &Case| Object::from_iter([("amount".into(), case.amount.into())]);
    let (args, facts): (Vec<_>, _) =
        (workload.requests.iter().map(|(case, _)| amount(case)).collect(), Object::new());
    let mut calls = Vec::new();
    for ((case, allowed), args) in workload.requests.iter().zip(&args) {
        let tool = catalogue.get(&format!("{}.pay", case.namespace)).context("no such tool")?;
        let caller =
            Principal { agent_id: "bench", role: &case.role, scene: Some(&case.scene), user_id: None };
        let call = ProposedCall {
            tool,
            caller,
            operation: None,
            args,
            facts: &facts,
            paths: &[],
            now: Timestamp::now(),
        };
        ensure!((policies.decide(call).effect() == Effect::Allow) == *allowed, "a wrong decision");
        calls.push(call);
    }
    let (started, mut decisions) = (Instant::now(), 0);
    while started.elapsed() < Duration::from_millis(workload.millis) {
        calls.iter().for_each(|&call| drop(black_box(policies.decide(call).to_record())));
        decisions += calls.len();
    }
    Ok(started.elapsed().as_secs_f64() * 1e6 / decisions as f64)
}

fn cedar(workload: &Workload, folder: &Path) -> anyhow::Result<f64> {
    let path = folder.join("workload.json");
    std::fs::write(&path, serde_json::to_vec(workload)?)?;
    Ok(timed(Command::new("cedar-peer").arg(path))?.0.parse()?)
}

/// `opa bench` takes one input, so OPA is timed on the first request. Its rules are written so that it indexes them.
fn opa(options: &Options, workload: &Workload, folder: &Path) -> anyhow::Result<Vec<f64>> {
    let rules = workload.rules.iter().map(|Case { role, namespace, scene, amount }| {
        format!(
            "allow if {{ input.role == \"{role}\"; input.namespace == \"{namespace}\"; \
             input.scene == \"{scene}\"; input.amount <= {amount} }}\n"
        )
    });
    std::fs::write(
        folder.join("p.rego"),
        format!("package p\ndefault allow := false\n{}", rules.collect::<String>()),
    )?;
    let ask = |(request, _): &(Case, bool), args: &[&str]| {
        std::fs::write(folder.join("input.json"), json!(request).to_string())?;
        let mut opa = Command::new("opa");
        opa.current_dir(folder).args(args).args([
            "--data",
            "p.rego",
            "--input",
            "input.json",
            "data.p.allow",
        ]);
        anyhow::Ok(timed(&mut opa)?.0)
    };
    for request in workload.requests.iter().step_by(4).take(2) {
        ensure!(
            ask(request, &["eval", "--format", "raw"])? == request.1.to_string(),
            "OPA gave a wrong answer"
        );
    }
    let count = options.rounds.to_string();
    let printed =
        ask(&workload.requests[0], &["bench", "--format", "json", "--metrics=false", "--count", &count])?;
    let micros = |result: Value| Some(result["T"].as_f64()? / result["N"].as_f64()? / 1e3);
    let results = serde_json::Deserializer::from_str(&printed).into_iter();
    results.map(|result| micros(result?).context("OPA printed no timing")).collect()
}
