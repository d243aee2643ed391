//! `reach policy lint`.

use serde_json::json;

use super::{Common, counted};
use crate::shared::{Exit, output};

pub(super) fn run(common: &Common) -> anyhow::Result<Exit> {
    let policies = common.rules()?.policies;
    let findings = policies.lint();
    if common.json {
        output::json(&json!({"policies": policies.len(), "findings": findings}))?;
    } else {
        findings.iter().try_for_each(|finding| outln!("{}\n", finding.detail))?;
        outln!(
            "{} in {}.",
            counted(findings.len(), "finding", "findings"),
            counted(policies.len(), "policy", "policies")
        )?;
    }
    Ok(findings.is_empty().into())
}
