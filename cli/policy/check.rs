//! `reach check`.

use reach_policy::{Answer, Question, Rules, Tool};
use reach_schemas::text::visible;
use reach_schemas::{Decision, Effect, Object, Risk, Timestamp};
use serde::Serialize;
use serde_json::json;

use super::Common;
use crate::shared::{Exit, output};

#[derive(clap::Args)]
pub(crate) struct Check {
    /// The agent
    #[arg(long)]
    agent: Option<String>,
    /// Its role
    #[arg(long)]
    role: String,
    /// The scene that it acts in
    #[arg(long)]
    scene: Option<String>,
    /// The user that it acts for
    #[arg(long)]
    user: Option<String>,
    /// The tool, as namespace.name. Without it: every tool that this caller can reach, and whether each answers
    #[arg(long)]
    tool: Option<String>,
    /// The arguments
    #[arg(long, value_name = "JSON", requires = "tool", value_parser = object)]
    payload: Option<Object>,
    /// One of the tool's operations [default: its first]
    #[arg(long, requires = "tool")]
    operation: Option<String>,
    /// What the tool's facts would be, by name. None is fetched
    #[arg(long, value_name = "JSON", requires = "tool", value_parser = object)]
    facts: Option<Object>,
    /// What conditions see as `now`
    #[arg(long, value_parser = reach_schemas::time::parse_instant)]
    time: Option<Timestamp>,
    #[command(flatten)]
    common: Common,
}

fn object(text: &str) -> anyhow::Result<Object> {
    serde_json::from_str(text)
        .map_err(|error| anyhow::anyhow!("{error}; write a JSON object, such as '{{\"amount\": 120}}'"))
}

pub(super) async fn run(check: Check) -> anyhow::Result<Exit> {
    let Check { agent, role, scene, user, tool, payload, operation, facts, time, common } = check;
    let rules = common.rules()?;
    let question = Question {
        tool: tool.clone().unwrap_or_default(),
        agent: agent.unwrap_or_default(),
        payload: payload.unwrap_or_default(),
        facts: facts.unwrap_or_default(),
        time: time.unwrap_or_else(Timestamp::now),
        role,
        scene,
        user,
        operation,
    };
    if tool.is_none() {
        return list_reachable(&rules, &question, &common).await;
    }
    let answer = rules.answer(&question, &reach_router::resolve_path).unwrap_or_else(|unknown| {
        let reason = [unknown.message].into_iter().chain(unknown.help).collect::<Vec<_>>().join("; ");
        let decision = Decision { effect: Effect::Deny, reason: Some(reason), ..Decision::default() };
        Answer { decision, ..Answer::default() }
    });
    if common.json {
        output::json(&answer.decision)?;
    } else {
        outln!(
            "{}",
            reach_tui::text::decision(&answer.decision, Some(&rules.policies.record().policies)).trim_end()
        )?;
        obligations(&answer).iter().try_for_each(|line| outln!("{}", visible(line)))?;
    }
    let facts = rules.catalogue.get(&question.tool).map(|tool| tool.facts()).unwrap_or_default();
    for fact in facts.iter().filter(|fact| !question.facts.contains_key(&fact.name)) {
        let (name, tool) = (visible(&fact.name), visible(&fact.tool));
        note!(
            "note: the router would first read `{name}` with {tool}; give it with --facts '{{\"{name}\": ...}}'"
        );
    }
    for state in rules.catalogue.get(&question.tool).iter().flat_map(|tool| &tool.spec().requires) {
        note!("note: the conversation must also have been granted `{}`", visible(state));
    }
    Ok((answer.decision.effect == Effect::Allow).into())
}

fn obligations(answer: &Answer) -> Vec<String> {
    let listed =
        |label, names: &[String]| (!names.is_empty()).then(|| format!("{label}: {}", names.join(", ")));
    let limits = answer.limits.iter().map(|(policy, limits)| {
        let all = json!(limits);
        let set = all
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null() && **value != json!({}));
        let set: Vec<String> =
            set.map(|(limit, value)| format!("{limit} {value}").replace('"', "")).collect();
        format!("Limits of {policy}: {}", set.join(", "))
    });
    let args = (!answer.changes.is_empty()).then(|| format!("The tool would get: {}", json!(answer.args)));
    let approvers =
        listed("Approvers", &answer.approvers).filter(|_| answer.decision.effect == Effect::Approve);
    let lines = [args, listed("Hidden from the result", &answer.hidden), approvers]
        .into_iter()
        .flatten()
        .chain(limits);
    lines.filter(|_| answer.decision.effect != Effect::Deny).collect()
}

#[derive(Serialize)]
struct Reachable {
    name: String,
    risk: Risk,
    /// Why its endpoint did not answer, if it did not.
    problem: Option<String>,
}

/// Exits 1 only if there is no tool to reach: the answer is about policy, and a service may just be down.
async fn list_reachable(rules: &Rules, question: &Question, common: &Common) -> anyhow::Result<Exit> {
    let all = rules.catalogue.tools().map(|tool| &**tool);
    let tools: Vec<&Tool> = all.filter(|tool| rules.policies.could_reach(tool, &question.caller())).collect();
    let probed = tools.iter().zip(reach_router::probe(&common.config_dir, &tools).await?);
    let tools: Vec<Reachable> = probed
        .map(|(tool, answer)| Reachable {
            name: tool.name().into(),
            risk: tool.risk(),
            problem: answer.err().map(|error| error.message),
        })
        .collect();
    if common.json {
        output::json(&json!({"tools": tools}))?;
    } else if tools.is_empty() {
        outln!("This caller can reach no tool. Add --tool NAME to see the nearest policy.")?;
    } else {
        let row = |tool: &Reachable| {
            [tool.name.clone(), tool.risk.to_string(), tool.problem.clone().unwrap_or("ok".into())]
        };
        output::table(["TOOL", "RISK", "ENDPOINT"], tools.iter().map(row))?;
    }
    Ok((!tools.is_empty()).into())
}
