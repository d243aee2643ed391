//! Decides a workload file with Cedar, and prints the microseconds that one decision takes.
//!
//! Cedar has no index of its own, so each request is given only the policies of its role and namespace.
//! Requests and their policy sets are prepared before the clock starts.

use std::collections::HashMap;
use std::hint::black_box;
use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Context as _, ensure};
use cedar_policy::{Authorizer, Context, Decision, Entities, PolicySet, Request};
use serde::Deserialize;
use serde_json::json;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Deserialize)]
struct Workload {
    rules: Vec<Case>,
    requests: Vec<(Case, bool)>,
    millis: u64,
}

#[derive(Deserialize)]
struct Case {
    role: String,
    namespace: String,
    scene: String,
    amount: i64,
}

fn main() -> anyhow::Result<()> {
    let path = std::env::args().nth(1).context("usage: cedar-peer WORKLOAD.json")?;
    let workload: Workload = serde_json::from_slice(&std::fs::read(path)?)?;

    let mut texts: HashMap<_, String> = HashMap::new();
    for Case { role, namespace, scene, amount } in &workload.rules {
        *texts.entry((role, namespace)).or_default() += &format!(
            r#"permit(principal == Role::"{role}", action, resource == Namespace::"{namespace}")
               when {{ context.scene == "{scene}" && context.amount <= {amount} }};"#
        );
    }
    let mut sets = HashMap::new();
    for (key, text) in texts {
        sets.insert(key, text.parse::<PolicySet>()?);
    }

    let (authorizer, entities) = (Authorizer::new(), Entities::empty());
    let mut prepared = Vec::new();
    for (Case { role, namespace, scene, amount }, allowed) in &workload.requests {
        let request = Request::new(
            format!(r#"Role::"{role}""#).parse()?,
            r#"Action::"call""#.parse()?,
            format!(r#"Namespace::"{namespace}""#).parse()?,
            Context::from_json_value(json!({"scene": scene, "amount": amount}), None)?,
            None,
        )?;
        let set = sets.get(&(role, namespace)).context("a request has no policies")?;
        let decision = authorizer.is_authorized(&request, set, &entities).decision();
        ensure!((decision == Decision::Allow) == *allowed, "Cedar gave a wrong answer");
        prepared.push((request, set));
    }

    let (started, mut decisions) = (Instant::now(), 0);
    while started.elapsed() < Duration::from_millis(workload.millis) {
        for (request, set) in &prepared {
            black_box(authorizer.is_authorized(request, set, &entities));
        }
        decisions += prepared.len();
    }
    Ok(writeln!(std::io::stdout(), "{}", started.elapsed().as_secs_f64() * 1e6 / decisions as f64)?)
}
