//! A chain's loops: its steps played through the guard's own rules, and each alarm traced back to its steps.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use reach_schemas::event::LoopMode;
use reach_schemas::text::one_line;
use reach_schemas::{Code, Effect, Json, Loop, LoopKind, Risk, Status, Step, StepKind};

use super::circles::{Circles, Standing};
use super::repeats::Repeats;
use super::{Call, POLL_BUDGET, Reply};
use crate::fingerprint::mix;
use crate::steps::{ended, has_code};

/// No rule fires on fewer calls.
const FEWEST_CALLS: usize = 2;
/// How many tools a summary names.
const NAMED_TOOLS: usize = 4;

/// A call that was played.
struct Played {
    step: usize,
    stall: u64,
    call: u64,
    /// `None` if the live guard refused it.
    reply: Option<Reply>,
    alarm: Option<LoopKind>,
    refused: bool,
}

impl Played {
    fn exchange(&self) -> Option<u64> {
        self.reply.map(|reply| mix(self.call, reply.hash))
    }

    fn error(&self) -> Option<u64> {
        self.reply.filter(|reply| reply.failed && reply.has_text).map(|reply| reply.hash)
    }
}

pub(crate) fn find(steps: &[Step]) -> Vec<Loop> {
    let mut loops = find_circles(steps);
    let in_circle: HashSet<usize> = loops.iter().flat_map(|circle| circle.steps.iter().copied()).collect();
    let calls: Vec<&Step> =
        steps.iter().filter(|step| is_guarded(step, steps) && !in_circle.contains(&step.index)).collect();
    if calls.len() >= FEWEST_CALLS {
        let played = play(&calls);
        let (mut free_from, mut start) = (0, 0);
        for stall in played.chunk_by(|left, right| left.stall == right.stall) {
            let end = start + stall.len();
            if let Some(kind) = stall.iter().find_map(|call| call.alarm) {
                loops.push(trace_back(kind, &played[free_from..start], stall, steps));
                free_from = end;
            }
            start = end;
        }
    }
    loops.sort_by_key(|found| found.steps.first().copied());
    loops
}

fn is_guarded(step: &Step, steps: &[Step]) -> bool {
    // Two layers of instrumentation record one call as a span inside a span.
    let is_second_record = step.parent.map(|parent| &steps[parent]).is_some_and(|parent| {
        parent.kind == StepKind::Tool && parent.tool == step.tool && parent.args == step.args
    });
    // The router's own "try again later" asks for the same call again.
    let was_put_off = step.decision.effect != Effect::Unchecked
        && [Code::RateLimited, Code::CircuitOpen, Code::Unavailable]
            .into_iter()
            .any(|code| has_code(step, code));
    step.kind == StepKind::Tool
        && !was_put_off
        && loop_mode(step) != LoopMode::Off
        && step.replay_of.is_none()
        && !has_code(step, Code::ApprovalRequired)
        && !is_second_record
}

fn loop_mode(step: &Step) -> LoopMode {
    step.handling.as_ref().and_then(|handling| handling.loops).unwrap_or_default()
}

fn as_call(step: &Step) -> Call {
    let call = Call::new(&step.tool, step.args.as_ref().map(Json::get))
        .reading(step.decision.input.as_ref().is_some_and(|input| input.risk == Some(Risk::Read)))
        .refusable(loop_mode(step) == LoopMode::Refuse);
    let call = step.agent_id.as_ref().map_or(call, |agent| call.by(agent));
    let was_turned_away = step.decision.effect == Effect::Deny
        || [Code::InvalidArguments, Code::ToolNotFound].into_iter().any(|code| has_code(step, code));
    if was_turned_away { call.turned_away() } else { call }
}

fn play(steps: &[&Step]) -> Vec<Played> {
    let calls: Vec<Call> = steps.iter().map(|step| as_call(step)).collect();
    let mut recurs: HashMap<u64, bool> = HashMap::default();
    for key in calls.iter().filter_map(Call::key) {
        recurs.entry(key).and_modify(|recurs| *recurs = true).or_default();
    }
    let mut limits = steps.iter().flat_map(|step| &step.handling).flat_map(|handling| &handling.limits);
    let budget =
        limits.find(|limit| limit.limit == POLL_BUDGET).map(|limit| Duration::try_from_secs_f64(limit.max));
    let mut repeats = budget.and_then(Result::ok).map_or_else(Repeats::default, Repeats::new);
    let play_one = |(step, call): (&&Step, Call)| {
        if step.handling.as_ref().is_some_and(|handling| handling.follows_user_message) {
            repeats.end_stall();
        }
        let (refusal, stall_before) = (repeats.check(&call, step.time), repeats.stall());
        let reply = (!has_code(step, Code::LoopDetected)).then(|| {
            let failed = step.status == Status::Error;
            // The result of a call that is made once is compared with nothing, so it need not be read.
            let is_compared = failed || call.key().is_some_and(|key| recurs[&key]);
            let text = step.result.as_ref().map(Json::get).or(step.error.as_deref());
            let reply = Reply::new(text.filter(|_| is_compared), failed);
            Reply { invites_retry: reply.invites_retry || step.status == Status::Pending, ..reply }
        });
        let warning = reply.and_then(|reply| repeats.record(&call, reply, step.time));
        // A refusal belongs to the stall that earned it, even if the recorded call went on to make progress.
        let refused = refusal.is_some();
        let stall = if refused { stall_before } else { repeats.stall() };
        Some(Played {
            step: step.index,
            stall,
            call: call.key()?,
            reply,
            alarm: refusal.or(warning),
            refused,
        })
    };
    steps.iter().zip(calls).filter_map(play_one).collect()
}

/// The loop in a stall: the calls that recur in it, with their first round, which may lie before it.
fn trace_back(kind: LoopKind, before: &[Played], stall: &[Played], steps: &[Step]) -> Loop {
    let exchanges: HashSet<u64> = stall.iter().filter_map(Played::exchange).collect();
    let first_round =
        before.iter().rev().take_while(|call| call.exchange().is_some_and(|key| exchanges.contains(&key)));
    let lead_in = &before[before.len() - first_round.count()..];
    let span = || lead_in.iter().chain(stall);
    let mut counts: HashMap<u64, usize> = HashMap::default();
    for key in span().flat_map(|call| [call.exchange(), call.error()]).flatten() {
        *counts.entry(key).or_default() += 1;
    }
    let recurs = |key: Option<u64>| key.and_then(|key| counts.get(&key)).is_some_and(|count| *count > 1);
    let members: Vec<&Played> =
        span().filter(|call| call.refused || recurs(call.exchange()) || recurs(call.error())).collect();
    let period = match kind {
        LoopKind::SameError => 1,
        _ => period(&members.iter().map(|call| call.call).collect::<Vec<_>>()),
    };
    let stop_at = members.iter().find(|call| call.refused).map(|call| call.step);
    describe(
        Loop {
            kind,
            period,
            stop_at,
            steps: members.iter().map(|call| call.step).collect(),
            ..Loop::default()
        },
        steps,
    )
}

/// The shortest round that the sequence repeats; if it has none, how many different items it has.
fn period(items: &[u64]) -> usize {
    // For each start of the sequence, the longest end of it that is also a start (Knuth, Morris and Pratt).
    let mut borders = vec![0; items.len()];
    for end in 1..items.len() {
        let mut border = borders[end - 1];
        while border > 0 && items[end] != items[border] {
            border = borders[border - 1];
        }
        borders[end] = border + usize::from(items[end] == items[border]);
    }
    let shortest = items.len() - borders.last().unwrap_or(&0);
    let period =
        if shortest * 2 <= items.len() { shortest } else { items.iter().collect::<HashSet<_>>().len() };
    period.max(1)
}

fn find_circles(steps: &[Step]) -> Vec<Loop> {
    let mut circles = Circles::default();
    let mut loops: Vec<Loop> = Vec::new();
    if steps.iter().all(|step| step.parent.is_none()) {
        return loops;
    }
    // For each step: the nearest tool or agent step at or above it, and the loop that it is in.
    let mut actors: Vec<Option<usize>> = Vec::with_capacity(steps.len());
    let mut loop_of: HashMap<usize, usize> = HashMap::default();
    for step in steps {
        let above = step.parent.and_then(|parent| actors[parent]);
        let is_actor = matches!(step.kind, StepKind::Tool | StepKind::Agent);
        actors.push(if is_actor { Some(step.index) } else { above });
        if !is_actor {
            continue;
        }
        let mut call = Call::new("", None);
        (call.id, call.parent) = (Some(step.index as u64), above.map(|above| above as u64));
        let standing = circles.enter(&step.agent_id.as_ref().map_or(call, |agent| call.by(agent)));
        if standing == Standing::Clear {
            continue;
        }
        let upward = std::iter::successors(Some(step.index), |below| actors[steps[*below].parent?]);
        let line: Vec<usize> = upward.clone().take_while(|index| !loop_of.contains_key(index)).collect();
        let joined = upward.skip(line.len()).find_map(|index| loop_of.get(&index).copied());
        let number = joined.unwrap_or_else(|| {
            loops.push(Loop { kind: LoopKind::Delegation, ..Loop::default() });
            loops.len() - 1
        });
        loop_of.extend(line.iter().map(|index| (*index, number)));
        let circle = &mut loops[number];
        circle.steps.extend(line.iter().rev());
        circle.stop_at = circle
            .stop_at
            .or((standing == Standing::Refused && loop_mode(step) == LoopMode::Refuse).then_some(step.index));
    }
    let with_period = |mut circle: Loop| {
        circle.steps.sort_unstable();
        let agents = circle.steps.iter().map(|index| steps[*index].agent_id.as_deref().unwrap_or_default());
        circle.period = period(&agents.map(crate::fingerprint::hash).collect::<Vec<_>>());
        describe(circle, steps)
    };
    loops.into_iter().map(with_period).collect()
}

/// Fills in the summary, and what was spent after the first round.
fn describe(mut found: Loop, steps: &[Step]) -> Loop {
    let members: Vec<&Step> = found.steps.iter().map(|index| &steps[*index]).collect();
    let (first_round, wasted) = members.split_at(found.period.min(members.len()));
    let name = |step: &&Step| match (found.kind, &step.agent_id) {
        (LoopKind::Delegation, Some(agent)) => one_line(agent, 60),
        _ => one_line(&step.tool, 60),
    };
    let mut names: Vec<String> = first_round.iter().map(name).collect();
    names.dedup();
    if names.len() > NAMED_TOOLS {
        names.splice(NAMED_TOOLS.., ["…".into()]);
    }
    let (round, times) = (names.join(" ▶ "), members.len().div_ceil(found.period).max(2));
    found.summary = match found.kind {
        LoopKind::SameError => format!("{round}, the same error {times} times"),
        LoopKind::Paging => format!("{round}, the same {} pages {times} times", found.period),
        LoopKind::Polling => format!("{round}, polled {times} times"),
        LoopKind::Cycle if names.len() == 1 => {
            format!("{round}, the same {} calls {times} times", found.period)
        }
        _ => format!("{round}, {times} times"),
    };

    // The model's thinking between the calls is wasted too, so take the whole stretch where times are known.
    let from = first_round
        .last()
        .and_then(|last| if found.kind == LoopKind::Delegation { last.time } else { ended(last) });
    let until = wasted.iter().filter_map(|step| ended(step)).max();
    found.wasted_ms = match from.zip(until) {
        Some((from, until)) => until.duration_since(from).as_millis_f64().max(0.0),
        None => wasted.iter().filter_map(|step| step.duration_ms).fold(0.0, |sum, ms| sum + ms),
    };
    let first_turn = first_round.last().and_then(|step| step.turn);
    let turns = wasted.iter().filter_map(|step| step.turn).filter(|turn| Some(*turn) != first_turn);
    let spenders: HashSet<usize> = turns.chain(wasted.iter().map(|step| step.index)).collect();
    let tokens = spenders.into_iter().filter_map(|index| steps[index].tokens);
    found.wasted_tokens = tokens.fold(0, |sum, tokens| sum.saturating_add(tokens.total));
    found
}
