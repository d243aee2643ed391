//! The Agent Trajectory Interchange Format, which Harbor writes.

use foldhash::HashMap;
use reach_schemas::Event;
use reach_schemas::event::COST_FIELD;
use reach_schemas::json::{Fields, View};
use reach_schemas::message::Speaker;

use super::{Run, Stamp, content_id, instant, is_true};
use crate::read::message::{Part, SentMessage, ToolResult, name_in, read_call, read_result, tokens_in};
use crate::read::output::Output;

/// Each level of sub-agents is scanned once more than the one above it.
const MAX_DEPTH: usize = 16;
const TRAJECTORY_ID: &[&str] = &["trajectory_id", "session_id"];

pub(in crate::read) fn is_trajectory(fields: &Fields<'_>) -> bool {
    fields.str("schema_version").is_some_and(|version| version.starts_with("ATIF-v"))
}

pub(in crate::read) fn read(trajectory: &Fields<'_>, output: &mut Output<'_>) {
    let template = Event {
        session_id: name_in(trajectory, &["session_id"]),
        agent_id: name_in(&trajectory.object("agent"), &["name"]),
        ..Event::new(trace_id(trajectory), "assistant")
    };
    read_agent(trajectory, Run::new(template), "", MAX_DEPTH, output);
}

/// An id that stays the same as the trajectory grows, unless nothing but its steps tells it from another.
///
/// A session's id is not enough: its continuations share it, and some tools write the same one in every file.
fn trace_id(trajectory: &Fields<'_>) -> String {
    let steps = trajectory.objects("steps");
    let is_own_reply = |step: &Fields<'_>| {
        step.str("source").as_deref() == Some("agent") && !is_true(step.get("is_copied_context"))
    };
    let opening = steps.split_inclusive(is_own_reply).next().unwrap_or_default();
    if trajectory.any(TRAJECTORY_ID).is_none() && opening.iter().all(|step| step.get("timestamp").is_none()) {
        return content_id(trajectory.get("steps").map(View::get));
    }
    let said = opening
        .iter()
        .flat_map(|step| ["timestamp", "message", "tool_calls", "metrics"].map(|name| step.get(name)));
    let names = TRAJECTORY_ID.iter().map(|name| trajectory.get(name));
    content_id(names.chain(said).flatten().map(View::get))
}

fn read_agent(trajectory: &Fields<'_>, mut run: Run, path: &str, depth: usize, output: &mut Output<'_>) {
    name_in(&trajectory.object("agent"), &["model_name"])
        .into_iter()
        .for_each(|model| run.template.tool = model);
    let (steps, mut parents) = (trajectory.objects("steps"), HashMap::default());
    for (place, step) in steps.iter().enumerate() {
        let has_ended = place + 1 < steps.len() || trajectory.get("final_metrics").is_some();
        match is_true(step.get("is_copied_context")) {
            true => output.skip("step copied from another trajectory"),
            false => add_step(&mut run, step, has_ended, &mut parents),
        }
    }
    let template = run.template.clone();
    output.events(run.finish());
    for (place, inner) in trajectory.objects("subagent_trajectories").iter().enumerate() {
        let Some(depth) = depth.checked_sub(1) else { return output.skip("sub-agent nested too deep") };
        let (path, name) = (format!("{path}{}.", place + 1), name_in(&inner.object("agent"), &["name"]));
        let mut run = Run::sub_agent(&template, path.trim_end_matches('.'), name.as_deref());
        run.set_parent(TRAJECTORY_ID.iter().find_map(|name| parents.remove(&name_in(inner, &[name])?)));
        read_agent(inner, run, &path, depth, output);
    }
}

/// Adds to `parents` the call that started each sub-agent.
fn add_step(run: &mut Run, step: &Fields<'_>, has_ended: bool, parents: &mut HashMap<String, String>) {
    let speaker = match step.str("source").as_deref() {
        Some("agent") => Speaker::Assistant,
        Some("user") => Speaker::User,
        _ => Speaker::System,
    };
    let calls: Vec<_> = step.objects("tool_calls").iter().map(read_call).collect();
    let ids: Vec<_> = calls.iter().map(|call| call.id.clone()).collect();
    let mut message = SentMessage::saying(speaker, step.get("message"));
    message.parts.extend(step.str("reasoning_content").map(|text| Part::Reasoning(text.into())));
    message.parts.extend(calls.into_iter().map(Part::Call));
    (message.model, message.tokens) = (name_in(step, &["model_name"]), tokens_in(step.get("metrics")));
    let id = name_in(step, &["step_id"]).map(|number| format!("step-{number}"));
    run.add(message, Stamp { id, ..Stamp::at(instant(step.get("timestamp"))) });
    if let Some((turn, cost)) = run.latest_turn().zip(step.object("metrics").get(COST_FIELD)) {
        turn.extra.insert(COST_FIELD.into(), cost.to_json());
    }

    let results = step.object("observation").objects("results");
    // Results that name no call are those of the last calls: one screen may answer a whole batch of keys.
    let unnamed = results.iter().filter(|result| result.get("source_call_id").is_none()).count();
    let named: foldhash::HashSet<_> =
        results.iter().map(|result| name_in(result, &["source_call_id"])).collect();
    let mut unanswered: Vec<_> = ids.into_iter().filter(|id| id.is_none() || !named.contains(id)).collect();
    let mut in_order = unanswered.split_off(unanswered.len().saturating_sub(unnamed)).into_iter();
    for id in unanswered.into_iter().filter(|_| has_ended) {
        run.answer(ToolResult { id, ..ToolResult::default() }, None);
    }
    for sent in results {
        let Part::Result(result) = read_result(&sent, sent.get("content")) else { continue };
        let Some(id) = name_in(&sent, &["source_call_id"]).map(Some).or_else(|| in_order.next()) else {
            run.hear(result.into_message(), None);
            continue;
        };
        for agent in sent.objects("subagent_trajectory_ref") {
            parents.extend(name_in(&agent, TRAJECTORY_ID).zip(id.as_ref().map(|id| run.action_id(id))));
        }
        run.answer(ToolResult { id, ..result }, None);
    }
}
