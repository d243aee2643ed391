//! Which calls change something.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use foldhash::HashMap;
use reach_schemas::json::View;
use reach_schemas::shell::{Program, command_line, programs};
use reach_schemas::tool_name::ToolName;
use reach_schemas::{Json, Risk, Step, StepKind};
use regex::bytes::Regex;

use crate::fingerprint::pattern;

/// Tools that only think, calculate, plan, wait, or speak to the user.
const THINKS: &str = "answer ask calc calculate calculator clarify compute finish handoff handover plan reason reflect \
    respond sequentialthinking sleep think thinking todo todos todowrite wait";
/// What may stand beside those. Any other word names something in the world, as in `upgrade_plan`.
const ABOUT_THINKING: &str = "a agent clarification deep enter exit expression final follow followup for human list \
    math mode question questions read sequential step task the to tool up user with write";
/// The names under which coding agents and frameworks start a sub-agent.
const DELEGATES: [&str; 5] = ["Task", "Agent", "spawn_agent", "delegate", "delegate_work_to_coworker"];
/// `transfer_to_billing` hands over, and `transfer_to_account` does not.
const MONEY: &str = "account bank card checking funds iban money payee recipient savings wallet";
const MAX_LOOK_BYTES: usize = 1000;
const HINTS: [&str; 2] = ["annotations", "mcp.tool.annotations"];

static SQL_CHANGE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    pattern(concat!(
        r"\b((insert|merge|replace)\s[\w\s]*into|delete\s+from|update\s[^;]+\sset|truncate|grant|revoke",
        r"|(alter|create|drop)\s[\w\s]*(database|function|index|role|schema|table|trigger|user|view))\s",
    ))
});
static SQL_READ: LazyLock<Option<Regex>> = LazyLock::new(|| pattern(r"^\s*(describe|select|show|with)\s"));

/// What a registry says of a tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ToolTraits {
    /// How much harm it can do.
    pub risk: Risk,
    /// Whether outsiders write all of its result.
    pub untrusted: bool,
}

/// What a tool's name says, which is worked out once for all its calls.
#[derive(Clone, Copy)]
struct Guess {
    only_thinks: bool,
    writes: bool,
    takes_sql: bool,
}

/// The risk that the router recorded counts first, then the registry's, then MCP's hint, and then the name.
pub(crate) fn mark_writes(steps: &mut [Step], tools: &BTreeMap<String, ToolTraits>) {
    let mut guesses: HashMap<&str, Guess> = HashMap::default();
    for step in steps.iter_mut().filter(|step| step.kind == StepKind::Tool) {
        let Step { tool, args, decision, extra, writes, .. } = step;
        let guess = *guesses.entry(tool).or_insert_with(|| Guess {
            only_thinks: only_thinks(tool),
            writes: name_suggests_a_write(tool),
            takes_sql: ToolName::new(tool).says("database db mysql postgres query sql sqlite"),
        });
        let recorded = decision.input.as_ref().and_then(|input| input.risk);
        let risk = recorded.or_else(|| Some(tools.get(tool)?.risk));
        let is_read_only = || {
            let hints = HINTS.iter().find_map(|name| extra.get(*name))?;
            View::from(hints).fields().get("readOnlyHint")?.as_bool()
        };
        let by_statement = args.as_ref().filter(|_| guess.takes_sql).and_then(sql_writes);
        let may_write = match risk.map(|risk| risk == Risk::Read).or_else(is_read_only) {
            Some(is_read) => !is_read && !guess.only_thinks && by_statement != Some(false),
            None => by_statement.unwrap_or(guess.writes),
        };
        *writes = may_write && !only_looks(tool, args.as_ref()) && !only_lists_steps(tool, args.as_ref());
    }
}

/// `None` if the arguments hold no statement of which that can be told.
fn sql_writes(args: &Json) -> Option<bool> {
    let fields = View::from(args).fields();
    let statement = ["sql", "query", "statement"].iter().find_map(|name| fields.get(name)?.as_str())?;
    // What stands in quotes is data.
    let code: String = statement.split('\'').step_by(2).collect();
    let is = |kind: &Option<Regex>| kind.as_ref().is_some_and(|kind| kind.is_match(code.as_bytes()));
    is(&SQL_CHANGE).then_some(true).or(is(&SQL_READ).then_some(false))
}

/// Codex keeps its list of things to do with `update_plan`, and a shop changes a subscription with it.
fn only_lists_steps(tool: &str, args: Option<&Json>) -> bool {
    let lists_steps = |args| View::from(args).fields().get("plan").is_some_and(|plan| plan.is_array());
    tool == "update_plan" && args.is_some_and(lists_steps)
}

/// Whether it is a call to a shell that runs nothing but the likes of `ls` and `git diff`.
fn only_looks(tool: &str, args: Option<&Json>) -> bool {
    command_line(tool, args).is_some_and(|line| {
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
    // An MCP client puts the server's name before the tool's.
    let name = ToolName::new(tool.rsplit("__").next().unwrap_or(tool));
    let hands_over = name.says("handoff transfer escalate") && name.says("to") && !name.says(MONEY);
    let calculates = name.verb() == Some("calculate") && name.looks_up();
    (name.says(THINKS) && name.says_only(&[THINKS, ABOUT_THINKING]))
        || calculates
        || hands_over
        || DELEGATES.contains(&tool)
}
