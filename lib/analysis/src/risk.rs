//! Which calls change something.

use std::collections::BTreeMap;

use foldhash::HashMap;
use reach_schemas::json::View;
use reach_schemas::shell::{Program, command_line, programs};
use reach_schemas::tool_name::ToolName;
use reach_schemas::{Risk, Step, StepKind};

/// Tools that only think, calculate, plan, wait, or speak to the user.
const THINKS: &str = "answer ask calc calculate calculator clarify compute finish handoff handover plan reason reflect \
    respond sequentialthinking sleep think thinking todo todos todowrite wait";
/// The names under which coding agents and frameworks start a sub-agent.
const DELEGATES: [&str; 5] = ["Task", "Agent", "spawn_agent", "delegate", "delegate_work_to_coworker"];
/// `transfer_to_billing` hands over, and `transfer_to_account` does not.
const MONEY: &str = "account bank card checking funds iban money payee recipient savings wallet";
const MAX_LOOK_BYTES: usize = 1000;
const HINTS: [&str; 2] = ["annotations", "mcp.tool.annotations"];

/// What a registry says of a tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ToolTraits {
    /// How much harm it can do.
    pub risk: Risk,
    /// Whether outsiders write all of its result.
    pub untrusted: bool,
}

/// The risk that the router recorded counts first, then the registry's, then MCP's hint, and then the name.
pub(crate) fn mark_writes(steps: &mut [Step], tools: &BTreeMap<String, ToolTraits>) {
    let mut by_name: HashMap<String, bool> = HashMap::default();
    for step in steps.iter_mut().filter(|step| step.kind == StepKind::Tool) {
        let recorded = step.decision.input.as_ref().and_then(|input| input.risk);
        let risk = recorded.or_else(|| Some(tools.get(&step.tool)?.risk));
        let is_read_only = || {
            let hints = HINTS.iter().find_map(|name| step.extra.get(*name))?;
            View::from(hints).fields().get("readOnlyHint")?.as_bool()
        };
        step.writes = match risk.map(|risk| risk == Risk::Read).or_else(is_read_only) {
            Some(is_read) => !is_read && !only_thinks(&step.tool),
            None => match by_name.get(&step.tool) {
                Some(writes) => *writes,
                None => *by_name.entry(step.tool.clone()).or_insert(name_suggests_a_write(&step.tool)),
            },
        };
        step.writes = step.writes && !only_looks(step);
    }
}

/// Whether it is a call to a shell that runs nothing but the likes of `ls` and `git diff`.
fn only_looks(step: &Step) -> bool {
    command_line(&step.tool, step.args.as_ref()).is_some_and(|line| {
        let may_hide_more = line.len() > MAX_LOOK_BYTES
            || ["$(", "`", "<<", "-delete", "-exec"].iter().any(|sign| line.contains(sign));
        !may_hide_more && programs(&line).iter().all(Program::probes)
    })
}

/// Whether a tool of which only the name is known is taken to change something.
pub fn name_suggests_a_write(tool: &str) -> bool {
    !ToolName::new(tool).looks_up() && !only_thinks(tool)
}

/// Whether it thinks, calculates or hands over, and so changes nothing in the world.
pub(crate) fn only_thinks(tool: &str) -> bool {
    let name = ToolName::new(tool);
    let hands_over = name.says("transfer escalate") && name.says("to") && !name.says(MONEY);
    let has_other_verb = name.verb().is_some_and(|verb| !matches!(verb, "calculate" | "write"));
    (name.says(THINKS) && (!has_other_verb || tool == "update_plan"))
        || hands_over
        || DELEGATES.contains(&tool)
}
