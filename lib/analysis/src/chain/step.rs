//! The events of one action, merged into a step. The furthest stage decides how it ended.

use reach_schemas::approval::ApprovalState;
use reach_schemas::{Code, Effect, Event, EventKind, Json, Status, Step, StepKind, Timestamp};

use super::fold::Group;
use crate::read::{AGENT_OPERATION, SPAN_NAME};

/// How many conflicting events a step shows.
const SHOWN_CONFLICTS: usize = 8;

/// A step that has no place in the tree yet.
#[derive(Default)]
pub(super) struct Draft {
    pub(super) step: Step,
    /// Its ids other than the step's own, by which a child may also name it.
    pub(super) aliases: Vec<String>,
    /// The parents that its events name, the most trusted last.
    pub(super) parent_ids: Vec<String>,
    pub(super) session_id: Option<String>,
    /// The router process that numbered its first event, and that number.
    pub(super) sequence: Option<(Option<String>, u64)>,
    /// Where it stands in time: its own start, or that of the event that arrived before it.
    pub(super) sort_time: Option<Timestamp>,
}

/// How far an action had got when an event was written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    /// A span that only goes with a call, such as that of its approval, never says how the call ended.
    Aside,
    AwaitsApproval,
    Answered,
    Started,
    AwaitsResult,
    Unknown,
    /// A span tells how it ended, but with less detail than the router's own record.
    Traced,
    Finished,
}

fn stage(event: &Event) -> Stage {
    let has_code = |code: Code| event.code.as_deref() == Some(code.as_str());
    let is_pending = event.status == Some(Status::Pending);
    match event.kind {
        EventKind::Span => Stage::Aside,
        EventKind::Approval => Stage::Answered,
        EventKind::Started => Stage::Started,
        _ if has_code(Code::ApprovalRequired) => Stage::AwaitsApproval,
        _ if is_pending && event.code.is_none() && event.effect() == Effect::Approve => Stage::AwaitsApproval,
        _ if is_pending => Stage::AwaitsResult,
        _ if has_code(Code::OutcomeUnknown) => Stage::Unknown,
        _ if event.extra.contains_key(SPAN_NAME) => Stage::Traced,
        _ => Stage::Finished,
    }
}

/// Whether a limit kept the tool from running.
fn was_refused(event: &Event) -> bool {
    let code = event.code.as_deref().and_then(|code| code.parse().ok());
    matches!(
        code,
        Some(
            Code::RateLimited
                | Code::BudgetExceeded
                | Code::CircuitOpen
                | Code::LoopDetected
                | Code::Unavailable
        )
    )
}

pub(super) fn draft(Group { mut events, mut conflicts, time_at_arrival }: Group) -> Draft {
    let mut draft = Draft::default();
    if events.len() > 1 {
        events.sort_by_cached_key(|event| {
            let is_routers = !event.extra.contains_key(SPAN_NAME);
            (stage(event), is_routers, event.time, event.seq, event.time.and(event.event_id.clone()))
        });
        // A call that was refused may be sent again under its id.
        let latest_start = events.iter().filter_map(|event| event.time).max();
        let is_earlier_try = |event: &mut Event| was_refused(event) && event.time < latest_start;
        let has_later_try = events.iter().any(|event| {
            event.time == latest_start
                && stage(event) >= Stage::Started
                && !event.extra.contains_key(SPAN_NAME)
        });
        if has_later_try {
            let codes: Vec<_> =
                events.extract_if(.., is_earlier_try).filter_map(|event| event.code).collect();
            if let Some(code) = codes.last() {
                draft.step.warnings.push(format!("An earlier try with this id was refused: {code}."));
            }
        }
        let rivals = events.iter().rev().skip(1).filter(|event| stage(event) == Stage::Finished);
        conflicts.extend(rivals.take(SHOWN_CONFLICTS).cloned());
    }
    let mut furthest = Stage::Finished;
    for event in events {
        furthest = stage(&event);
        draft.add(event);
    }
    let step = &mut draft.step;
    let answer = step.approval.as_ref().map(|approval| approval.state);
    match (furthest, answer) {
        (Stage::Started, _) => {
            (step.status, step.code) = (Status::Error, Some(Code::OutcomeUnknown.to_string()));
            step.error = Some("it started, and no end is recorded".into());
        }
        (Stage::Answered, Some(ApprovalState::Rejected | ApprovalState::Expired)) => {
            (step.status, step.code) = (Status::Error, Some(Code::ApprovalRejected.to_string()));
        }
        (Stage::Answered, _) if step.status != Status::Error => {
            (step.status, step.code) = (Status::Pending, None)
        }
        _ => {}
    }
    if !conflicts.is_empty() {
        conflicts.sort_by_cached_key(|event| Json::of(event).to_string());
        let count = conflicts.len();
        step.warnings
            .push(format!("Conflict: {count} more with this id and other content; see `conflicts`."));
        conflicts.truncate(SHOWN_CONFLICTS);
        step.extra.insert("conflicts".into(), Json::of(&conflicts));
    }
    draft.sort_time = step.time.or(time_at_arrival);
    draft
}

impl Draft {
    /// Lays an event of a later stage over what is known.
    fn add(&mut self, mut event: Event) {
        let step = &mut self.step;
        let decision = event.full_decision();
        // So that the decision is not parsed again to find the status.
        (event.decision, event.allowed) = (None, Some(decision.effect != Effect::Deny));
        let detail = |decision: &reach_schemas::Decision| {
            (decision.effect != Effect::Unchecked, decision.policy_set.is_some(), decision.policy.is_some())
        };
        // A call that was decided again after its approval may be denied with no policy to name.
        if detail(&decision) >= detail(&step.decision) || decision.effect == Effect::Deny {
            step.decision = decision;
        }
        step.status = event.effective_status();
        (step.code, step.error) = (event.code, event.error);
        step.kind = match event.kind {
            EventKind::Model => StepKind::Model,
            EventKind::Span if event.operation.as_deref() == Some(AGENT_OPERATION) => StepKind::Agent,
            EventKind::Span => StepKind::Other,
            _ => StepKind::Tool,
        };
        step.tool = event.tool;
        step.time = step.time.into_iter().chain(event.time).min();
        overlay(&mut step.duration_ms, event.duration_ms);
        overlay(&mut step.args, event.input_snapshot);
        overlay(&mut step.result, event.output_snapshot);
        overlay(&mut step.agent_id, event.agent_id);
        overlay(&mut step.role, event.role);
        overlay(&mut step.scene, event.scene);
        overlay(&mut step.user_id, event.user_id);
        overlay(&mut step.operation, event.operation);
        overlay(&mut step.model_output, event.model_output);
        overlay(&mut step.replay_of, event.replay_of);
        overlay(&mut self.session_id, event.session_id);

        // A sender may give these another shape; then they are shown as they came.
        macro_rules! decoded {
            ($field:ident) => {
                event.$field.and_then(|encoded| {
                    encoded
                        .decode()
                        .or_else(|| event.extra.insert(stringify!($field).into(), encoded.json).and(None))
                })
            };
        }
        overlay(&mut step.tokens, decoded!(tokens));
        overlay(&mut step.approval, decoded!(approval));
        overlay(&mut step.handling, decoded!(handling));
        if let Some(attempts) = decoded!(attempts) {
            step.attempts = attempts;
        }
        for (name, value) in [("connector", event.connector), ("idempotency_key", event.idempotency_key)] {
            event.extra.extend(value.map(|value| (name.into(), Json::of(&value))));
        }
        step.extra.append(&mut event.extra);
        if !step.warnings.is_empty() {
            let known: foldhash::HashSet<&String> = step.warnings.iter().collect();
            event.warnings.retain(|warning| !known.contains(warning));
        }
        step.warnings.append(&mut event.warnings);

        match event.action_id {
            Some(action_id) => {
                step.id = Some(action_id);
                self.aliases.extend(event.event_id);
            }
            None => step.id = event.event_id,
        }
        self.parent_ids.extend(event.parent_id);
        if self.sequence.is_none() {
            self.sequence = event.seq.map(|seq| (event.source_id, seq));
        }
    }
}

fn overlay<T>(known: &mut Option<T>, later: Option<T>) {
    if later.is_some() {
        *known = later;
    }
}
