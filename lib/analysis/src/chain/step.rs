//! The events of one action, merged into a step. [`State`] decides which of them count.

use foldhash::HashMap;
use reach_schemas::audit::{CLAIMED_APPROVAL_FIELD, CLAIMED_BY_FIELD, CLAIMS_FIELD};
use reach_schemas::event::{COST_FIELD, Tokens};
use reach_schemas::failure::reports_failure;
use reach_schemas::json::View;
use reach_schemas::words::DATED_AHEAD;
use reach_schemas::{Decision, Effect, Event, EventKind, Json, Status, Step, StepKind, Timestamp};

use super::fold::Group;
use crate::action::{Facts, State};
use crate::read::frameworks::{PARTIAL, UNWRAPPED};
use crate::read::{AGENT_OPERATION, SPAN_NAME};

/// How many conflicting events, and how many claims, a step shows.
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

/// An event whose decision has been read, which is done only once.
struct Decided {
    event: Event,
    decision: Decision,
    status: Status,
}

impl From<Event> for Decided {
    fn from(mut event: Event) -> Self {
        let decision = event.full_decision();
        // So that the decision is not parsed again to find the status.
        let sent = (event.decision.take(), event.allowed.replace(decision.effect != Effect::Deny));
        let status = event.effective_status();
        (event.decision, event.allowed) = sent;
        Self { event, decision, status }
    }
}

impl Decided {
    fn facts(&self) -> Facts<'_> {
        let event = &self.event;
        let approval = event.approval.as_ref().filter(|_| !event.is_claim());
        Facts {
            sender: event.receipt.as_ref().map_or("", |receipt| &receipt.sender),
            is_claim: event.is_claim(),
            tool: &event.tool,
            kind: event.kind,
            effect: self.decision.effect,
            status: self.status,
            code: event.code.as_deref().and_then(reach_schemas::Code::named),
            approval: approval.and_then(|approval| Some(approval.decode()?.state)),
            is_replay: event.replay_of.is_some(),
            time: event.time.map(Timestamp::as_nanosecond),
            has_source: event.source_id.is_some(),
            seq: event.seq,
        }
    }

    fn is_span(&self) -> bool {
        self.event.extra.contains_key(SPAN_NAME)
    }

    fn is_partial(&self) -> bool {
        self.event.extra.contains_key(PARTIAL)
    }

    /// What a span may add to a router's record: where the call stands in the trace, and its attributes.
    fn place_in_trace(self) -> Self {
        let Event { tool, action_id, event_id, parent_id, extra, .. } = self.event;
        Event { tool, action_id, event_id, parent_id, extra, ..Event::default() }.into()
    }
}

pub(super) fn draft(Group { events, mut conflicts, time_at_arrival }: Group) -> Draft {
    let events: Vec<Decided> = events.into_iter().map(Decided::from).collect();
    let state = State::of(&events.iter().map(Decided::facts).collect::<Vec<_>>());
    let mut events: Vec<_> = events.into_iter().map(Some).collect();
    let mut take = |place: &usize| events.get_mut(*place).and_then(Option::take);
    let mut draft = Draft::default();
    let Some(record) = take(&state.record) else { return draft };
    let (kind, is_claim, is_span) = (record.event.kind, record.event.is_claim(), record.is_span());

    // A span of a call, and the record of that call, tell of one thing: they are merged unless they disagree.
    let tells_the_same = |other: &Decided| match other.event.kind {
        EventKind::Call => {
            other.is_span() != is_span && [state.status, Status::Pending].contains(&other.status)
        }
        _ => true,
    };
    let (mut merged, mut claims, mut refusal) = (Vec::new(), Vec::new(), None);
    for other in state.claims.iter().filter_map(&mut take) {
        match tells_the_same(&other) {
            true if is_claim => merged.push(other),
            true if other.is_span() => merged.push(other.place_in_trace()),
            _ => claims.push(other.event),
        }
    }
    for other in state.other_tries.iter().filter_map(&mut take) {
        let facts = other.facts();
        // A coding agent tells of one call in several records, which complete one another.
        if (other.is_span() != is_span && tells_the_same(&other))
            || (other.is_partial() && record.is_partial())
        {
            merged.push(other);
        } else if facts.is_refusal() {
            refusal = other.event.code.or(Some("denied".into()));
        } else if facts.kind == EventKind::Call && facts.status != Status::Pending && !facts.is_replay {
            conflicts.push(other.event);
        }
    }
    // Where both tell how it ended, the span has less detail, so the other is laid over it.
    let has_more_detail =
        |other: &Decided| is_span && other.event.kind == EventKind::Call && other.status == state.status;
    let (over, under): (Vec<_>, Vec<_>) = merged.into_iter().partition(has_more_detail);
    let leading_up = state.leading_up.iter().filter_map(&mut take);
    under.into_iter().chain(leading_up).chain([record]).chain(over).for_each(|event| draft.add(event));

    let step = &mut draft.step;
    step.status = state.status;
    if matches!(kind, EventKind::Started | EventKind::Approval) {
        step.code = state.code.map(|code| code.to_string());
    }
    if kind == EventKind::Started {
        step.error = Some("it started, and no end is recorded".into());
    }
    step.warnings.extend(refusal.map(|code| format!("Another try with this id was refused: {code}.")));
    conflicts.iter_mut().for_each(|event| event.receipt = None);
    list(step, "conflicts", conflicts, |count| {
        format!("Conflict: {count} more with this id and other content")
    });
    list(step, CLAIMS_FIELD, claims, |count| format!("Claim: {count} more with this id, from other keys"));
    draft.sort_time = step.time.or(time_at_arrival);
    draft
}

/// Shows, in the step's field `name`, events that did not count.
fn list(step: &mut Step, name: &str, mut events: Vec<Event>, warning: fn(usize) -> String) {
    if events.is_empty() {
        return;
    }
    step.warnings.push(format!("{}; see `{name}`.", warning(events.len())));
    events.sort_by_cached_key(|event| Json::of(event).to_string());
    events.truncate(SHOWN_CONFLICTS);
    events.iter_mut().for_each(Event::set_claimed_approval_apart);
    step.extra.insert(name.into(), Json::of(&events));
}

impl Draft {
    pub(super) fn is_span(&self) -> bool {
        self.step.extra.contains_key(SPAN_NAME)
    }

    /// Whether no policy saw it. What a router recorded is never changed by what others say of the run.
    pub(super) fn is_unchecked(&self) -> bool {
        self.step.decision.effect == Effect::Unchecked
    }

    /// Takes from another record of the same step whatever this one lacks, and answers to its ids too.
    pub(super) fn fill_from(&mut self, other: Self) {
        let (step, from) = (&mut self.step, other.step);
        fill(&mut step.args, from.args);
        fill_result(step, from.result);
        fill(&mut step.model_output, from.model_output);
        fill(&mut step.cost_usd, from.cost_usd);
        fill(&mut step.user_id, from.user_id);
        fill(&mut self.session_id, other.session_id);
        let detail = |tokens: &Tokens| (tokens.total, tokens.cached, tokens.reasoning);
        step.tokens = from.tokens.into_iter().chain(step.tokens).max_by_key(detail);
        for (name, value) in from.extra {
            step.extra.entry(name).or_insert(value);
        }
        for warning in from.warnings {
            if !step.warnings.contains(&warning) {
                step.warnings.push(warning);
            }
        }
        self.aliases.extend(from.id.into_iter().chain(other.aliases));
    }

    /// Lays an event of a later stage over what is known.
    fn add(&mut self, Decided { mut event, decision, .. }: Decided) {
        let step = &mut self.step;
        let detail = |decision: &Decision| {
            (decision.effect != Effect::Unchecked, decision.policy_set.is_some(), decision.policy.is_some())
        };
        let is_decided = decision.effect != Effect::Unchecked;
        // A call that was decided again after its approval may be denied with no policy to name.
        if detail(&decision) >= detail(&step.decision) || decision.effect == Effect::Deny {
            step.decision = decision;
        }
        // These fields speak for the collector, whatever a sender put under their names.
        event
            .extra
            .retain(|name, _| ![CLAIMS_FIELD, CLAIMED_APPROVAL_FIELD, CLAIMED_BY_FIELD].contains(&&**name));
        let claims_authority = event.is_claim() && (is_decided || event.approval.is_some());
        let claimant =
            event.receipt.as_ref().filter(|_| claims_authority).map(|receipt| Json::of(&receipt.sender));
        event.extra.extend(claimant.map(|key| (CLAIMED_BY_FIELD.into(), key)));
        event.set_claimed_approval_apart();
        event.extra.remove(UNWRAPPED);
        event.extra.remove(PARTIAL);
        (step.code, step.error) = (event.code, event.error);
        step.kind = match event.kind {
            EventKind::Model => StepKind::Model,
            EventKind::Span if event.operation.as_deref() == Some(AGENT_OPERATION) => StepKind::Agent,
            EventKind::Span => StepKind::Other,
            _ => StepKind::Tool,
        };
        step.tool = event.tool;
        if event.receipt.as_ref().is_some_and(|receipt| receipt.dated_ahead) {
            event.warnings.push(DATED_AHEAD.into());
        }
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
        let cost = event
            .extra
            .get(COST_FIELD)
            .and_then(|cost| View::from(cost).as_f64())
            .filter(|cost| *cost >= 0.0);
        if cost.is_some() {
            event.extra.remove(COST_FIELD);
            step.cost_usd = cost;
        }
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

/// Gives a step the result that it lacks. A call that was only a success for want of one is judged by it.
pub(super) fn fill_result(step: &mut Step, result: Option<Json>) {
    let Some(result) = result.filter(|_| step.result.is_none()) else { return };
    let was_success = step.kind == StepKind::Tool && step.status == Status::Success;
    if was_success && reports_failure(&step.tool, step.args.as_ref(), &result) {
        step.status = Status::Error;
    }
    step.result = Some(result);
}

fn fill<T>(known: &mut Option<T>, other: Option<T>) {
    if known.is_none() {
        *known = other;
    }
}

/// Each draft's position, by each of its ids. Of two with one id, the earlier in time has it.
pub(super) fn positions_by_id(drafts: &[Draft]) -> HashMap<&str, usize> {
    let mut positions: HashMap<&str, usize> = HashMap::default();
    for (position, draft) in drafts.iter().enumerate() {
        for id in draft.step.id.iter().chain(&draft.aliases) {
            let known = positions.entry(id).or_insert(position);
            if draft.step.time < drafts[*known].step.time {
                *known = position;
            }
        }
    }
    positions
}

/// Removes the drafts that are marked.
pub(super) fn remove_merged(drafts: &mut Vec<Draft>, is_merged: Vec<bool>) {
    let mut is_merged = is_merged.into_iter();
    drafts.retain(|_| is_merged.next() != Some(true));
}

fn overlay<T>(known: &mut Option<T>, later: Option<T>) {
    if later.is_some() {
        *known = later;
    }
}
