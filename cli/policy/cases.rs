//! `reach policy test`.

use std::path::PathBuf;

use reach_schemas::Timestamp;
use reach_schemas::text::visible;
use serde_json::json;

use super::{Common, read_source};
use crate::shared::{Exit, output};

#[derive(clap::Args)]
pub(crate) struct Test {
    /// Files of cases [default: policy-tests.yaml in the configuration folder]
    files: Vec<PathBuf>,
    #[command(flatten)]
    common: Common,
}

pub(super) fn run(Test { mut files, common }: Test) -> anyhow::Result<Exit> {
    let rules = common.rules()?;
    if files.is_empty() {
        files.push(common.config_dir.join("policy-tests.yaml"));
    }
    let mut cases = Vec::new();
    for file in &files {
        let results = rules.test(&read_source(file)?, Timestamp::now(), &reach_router::resolve_path)?;
        anyhow::ensure!(!results.is_empty(), "{} has no cases under `tests:`", file.display());
        cases.extend(results);
    }
    let failed = cases.iter().filter(|case| case.failure.is_some()).count();
    let passed = cases.len() - failed;
    if common.json {
        output::json(&json!({"passed": passed, "failed": failed, "cases": cases}))?;
        return Ok((failed == 0).into());
    }
    for case in &cases {
        let Some(failure) = &case.failure else {
            outln!("ok    {}", visible(&case.name))?;
            continue;
        };
        outln!(
            "FAIL  {}\n{failure}\n{}",
            visible(&case.name),
            reach_tui::text::decision(&case.decision, None)
        )?;
    }
    outln!("{passed} passed, {failed} failed.")?;
    Ok((failed == 0).into())
}
