//! Works out the rows of `actions` from the events of one trace.

use std::collections::BTreeMap;

use foldhash::HashMap;
use reach_analysis::action::{Facts, State};
use reach_ledger::Format1Routers;
use reach_schemas::approval::{Approval, ApprovalState};
use reach_schemas::event::RecordedBy;
use reach_schemas::{Code, Effect, EventKind, Json, Status};
use serde::{Deserialize, Serialize};

use crate::store::Row;

const FOR_EVER: i64 = i64::MAX;
/// How many other senders' claims a record points at. `kind=all` lists the rest.
const MAX_CLAIMS: usize = 8;
/// An action's history is worked out for so many of its latest arrivals, since each takes a pass over its events.
const MAX_HISTORY: usize = 32;

/// A row of `actions`. Times are nanoseconds since 1970. Fields that `events` has too are copied from there.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, clickhouse::Row, Serialize, Deserialize)]
pub(super) struct ActionRow {
    /// The event's time, or that of its receipt if it is dated ahead.
    pub(super) listed_at: i64,
    pub(super) log: String,
    pub(super) leaf: u64,
    pub(super) version: u64,
    pub(super) received_at: i64,
    pub(super) trace_id: String,
    /// It was an action's record from this time of receipt until just before that one. Both are 0 if never.
    pub(super) shown_from: i64,
    pub(super) shown_until: i64,
    /// The same for any earlier time that it was, which only events that arrive out of order bring about.
    shown_earlier: Vec<(i64, i64)>,
    is_resend: bool,
    sender: String,
    recorded_by: String,
    kind: String,
    agent_id: String,
    role: String,
    scene: String,
    tool: String,
    policy: String,
    effect: String,
    status: String,
    code: String,
    replay_of: String,
    /// The event's duration in whole microseconds.
    duration_us: Option<i64>,
    /// How the action stands while this is its record.
    action_status: String,
    action_code: String,
    /// What a router recorded of its approval. The state is `covered` if that was extended from another action.
    approval_state: String,
    answered_by: String,
    covered_by: String,
    /// The event's user, or else its trace's, and since when that has been known.
    for_user: String,
    user_known_at: i64,
    in_session: String,
    session_known_at: i64,
    /// The log and leaf of the router's event that holds the approval, if this one does not, and of each claim.
    beside: Vec<(String, u64)>,
}

/// The first of some events to name a user, and the first to name a session.
#[derive(Clone, Copy, Default)]
struct Firsts<'a> {
    user: Option<&'a Row>,
    session: Option<&'a Row>,
}

/// The events whose user and session the other events of their trace inherit, if they name none.
#[derive(Clone, Copy, Default)]
pub(crate) struct Naming<'a> {
    of_routers: Firsts<'a>,
    of_anyone: Firsts<'a>,
}

impl<'a> Naming<'a> {
    /// `rows` are in order of arrival.
    pub(crate) fn among(rows: &'a [Row], routers: &Format1Routers) -> Self {
        let firsts = |counts: &dyn Fn(&Row) -> bool| {
            let first = |name: fn(&Row) -> &String| {
                rows.iter().find(|row| !name(row).is_empty() && !row.is_admin() && counts(row))
            };
            Firsts { user: first(|row| &row.user_id), session: first(|row| &row.session_id) }
        };
        let is_routers =
            |row: &Row| routers.recorded_by(row.format, &row.sender, row.routed) != RecordedBy::Sender;
        Self { of_routers: firsts(&is_routers), of_anyone: firsts(&|_| true) }
    }

    /// With what it lacks taken from that of later events.
    pub(crate) fn or(self, later: Self) -> Self {
        let or = |own: Firsts<'a>, later: Firsts<'a>| Firsts {
            user: own.user.or(later.user),
            session: own.session.or(later.session),
        };
        Self {
            of_routers: or(self.of_routers, later.of_routers),
            of_anyone: or(self.of_anyone, later.of_anyone),
        }
    }

    /// Copies of its events, without their payloads, from which it can be made again.
    pub(crate) fn rows(&self) -> Vec<Row> {
        let bare = |row: &Row| Row { payload: String::new(), messages: String::new(), ..row.clone() };
        let mut rows = Vec::from_iter(self.events().map(bare));
        Row::sort_by_trace(&mut rows);
        rows
    }

    pub(super) fn has(&self, is_wanted: impl Fn(&Row) -> bool) -> bool {
        self.events().any(is_wanted)
    }

    fn events(&self) -> impl Iterator<Item = &'a Row> {
        [self.of_routers, self.of_anyone]
            .into_iter()
            .flat_map(|firsts| [firsts.user, firsts.session])
            .flatten()
    }

    /// An event's user and session, each with the time of receipt since which it has been known.
    fn of(&self, event: &Row, is_claim: bool) -> [(String, i64); 2] {
        // No other key's word goes into a router's record.
        let Firsts { user, session } = if is_claim { self.of_anyone } else { self.of_routers };
        // A row whose identity was erased, or withheld when it arrived, had one and gets no other.
        let inherits = event.has_identity() && !event.was_withheld() && !event.is_admin();
        let user_of = |row: &Row| match user {
            Some(first) if row.user_id.is_empty() => (first.user_id.clone(), first.received_at),
            _ => (row.user_id.clone(), 0),
        };
        let own_user = if inherits { user_of(event) } else { (event.user_id.clone(), 0) };
        let own_session = match session {
            Some(first) if inherits && event.session_id.is_empty() && user_of(first).0 == own_user.0 => {
                (first.session_id.clone(), first.received_at)
            }
            _ => (event.session_id.clone(), 0),
        };
        [own_user, own_session]
    }
}

/// Each distinct agent, scene and user of a trace's events, as `actions` has them, in three lists of one length.
/// A verdict that names no agent or scene takes those of the first step.
#[derive(Default)]
pub(crate) struct Owners {
    pub(crate) agents: Vec<String>,
    pub(crate) scenes: Vec<String>,
    pub(crate) users: Vec<String>,
}

impl Owners {
    /// `events` are of one trace, in order of arrival.
    pub(crate) fn of(events: &[Row], naming: Naming<'_>, routers: &Format1Routers) -> Self {
        let mut seen = foldhash::HashSet::default();
        let (mut owners, first_step) = (Self::default(), events.iter().find(|event| !event.is_verdict()));
        for event in events {
            let is_claim =
                routers.recorded_by(event.format, &event.sender, event.routed) == RecordedBy::Sender;
            let [(user, _), _] = naming.of(event, is_claim);
            let is_bare_verdict = event.is_verdict() && event.agent_id.is_empty() && event.scene.is_empty();
            let Row { agent_id, scene, .. } = first_step.filter(|_| is_bare_verdict).unwrap_or(event);
            if seen.insert((agent_id, scene, user.clone())) {
                owners.agents.push(agent_id.clone());
                owners.scenes.push(scene.clone());
                owners.users.push(user);
            }
        }
        owners
    }
}

/// What is needed, beyond some events of a trace, to work out their rows.
pub(super) struct Fold<'a> {
    pub(super) routers: &'a Format1Routers,
    pub(super) naming: Naming<'a>,
    pub(super) version: u64,
}

/// A group of events whose rows depend on one another. `read::UNIT` must not split such a group.
#[derive(PartialEq, Eq, Hash)]
enum Unit<'a> {
    Action(&'a str),
    /// An event of no action, with its resends.
    Event(&'a str),
    Alone(usize),
}

impl Fold<'_> {
    /// Adds the rows that the `is_new` events bring or change. `events` are in order of arrival, and include all
    /// that share an action or an id with any of them.
    pub(super) fn rows(&self, events: &[Row], is_new: impl Fn(&Row) -> bool, out: &mut Vec<ActionRow>) {
        let mut units: HashMap<Unit<'_>, Vec<&Row>> = HashMap::default();
        for (index, event) in events.iter().enumerate() {
            let unit = match (event.action_id.as_str(), event.event_id.as_str()) {
                ("", "") => Unit::Alone(index),
                ("", event_id) => Unit::Event(event_id),
                (action_id, _) => Unit::Action(action_id),
            };
            units.entry(unit).or_default().push(event);
        }
        let is_newly_named = self.naming.has(&is_new);
        let has_changed = |event: &&Row| {
            is_new(event) || (is_newly_named && (event.user_id.is_empty() || event.session_id.is_empty()))
        };
        for (unit, events) in units.into_iter().filter(|(_, events)| events.iter().any(has_changed)) {
            self.unit(&events, matches!(unit, Unit::Action(_)), out);
        }
    }

    fn unit(&self, events: &[&Row], is_action: bool, out: &mut Vec<ActionRow>) {
        let mut versions: HashMap<(&str, &str), Vec<u64>> = HashMap::default();
        let (mut counted, mut facts) = (Vec::new(), Vec::new());
        for &event in events {
            let (mut is_first, mut is_resend) = (true, false);
            if events.len() > 1 && !event.event_id.is_empty() {
                let earlier = versions.entry((&event.sender, &event.event_id)).or_default();
                // Without a payload there is no fingerprint, and nothing to tell two versions apart by.
                let is_same =
                    |&known: &u64| known == event.fingerprint || known == 0 || event.fingerprint == 0;
                (is_first, is_resend) = (earlier.is_empty(), earlier.iter().any(is_same));
                earlier.extend((!is_resend).then_some(event.fingerprint));
            }
            let (mut row, own_facts) = self.row_of(event);
            row.is_resend = is_resend;
            if is_action && is_first && own_facts.is_of_a_call() {
                counted.push(out.len());
                facts.push(own_facts);
            } else if !is_action && !is_resend && own_facts.is_of_a_call() {
                (row.shown_from, row.shown_until) = (row.received_at, FOR_EVER);
            }
            out.push(row);
        }
        mark_records(&facts, &counted, out);
    }

    /// The row of an event that is no action's record.
    fn row_of<'a>(&self, event: &'a Row) -> (ActionRow, Facts<'a>) {
        let recorded_by = self.routers.recorded_by(event.format, &event.sender, event.routed);
        let is_claim = recorded_by == RecordedBy::Sender;
        let approval = (!is_claim).then(|| approval_of(event)).flatten();
        let facts = Facts {
            sender: &event.sender,
            tool: &event.tool,
            is_claim,
            kind: EventKind::named(&event.kind).unwrap_or_default(),
            effect: Effect::named(&event.effect).unwrap_or_default(),
            status: Status::named(&event.status).unwrap_or_default(),
            code: Code::named(&event.code),
            approval: approval.as_ref().map(|approval| approval.state),
            is_replay: !event.replay_of.is_empty(),
            time: event.timed.then_some(event.time.into()),
            has_source: !event.source_id.is_empty(),
            seq: event.seq,
        };
        let (status, code) = facts.outcome();
        let [(for_user, user_known_at), (in_session, session_known_at)] = self.naming.of(event, is_claim);
        let Approval { approver, extended_from, .. } = approval.unwrap_or_default();
        let covered_by = extended_from.unwrap_or_default();
        let approval_state =
            if covered_by.is_empty() { facts.approval.map_or("", ApprovalState::as_str) } else { "covered" };
        let row = ActionRow {
            listed_at: event.listed_at(),
            log: event.log.clone(),
            leaf: event.leaf,
            version: self.version,
            received_at: event.received_at,
            trace_id: event.trace_id.clone(),
            sender: event.sender.clone(),
            recorded_by: recorded_by.as_str().into(),
            kind: event.kind.clone(),
            agent_id: event.agent_id.clone(),
            role: event.role.clone(),
            scene: event.scene.clone(),
            tool: event.tool.clone(),
            policy: event.policy.clone(),
            effect: event.effect.clone(),
            status: event.status.clone(),
            code: event.code.clone(),
            replay_of: event.replay_of.clone(),
            duration_us: event.duration_ms.map(|ms| (ms * 1e3).round() as i64),
            action_status: status.as_str().into(),
            action_code: code.map_or("", Code::as_str).into(),
            approval_state: approval_state.into(),
            answered_by: approver.unwrap_or_default(),
            covered_by,
            for_user,
            user_known_at,
            in_session,
            session_known_at,
            ..ActionRow::default()
        };
        (row, facts)
    }
}

/// Applies the rule after each arrival of an action's events. `row_indexes` says where in `rows` the row of each is.
fn mark_records(facts: &[Facts<'_>], row_indexes: &[usize], rows: &mut [ActionRow]) {
    let received_at = |event: usize, rows: &[ActionRow]| rows[row_indexes[event]].received_at;
    let mut shown: Vec<usize> = Vec::new();
    // For each event, the state as of the last time that it was the record.
    let mut as_record = BTreeMap::new();
    for last in facts.len().saturating_sub(MAX_HISTORY)..facts.len() {
        let now = received_at(last, rows);
        if last + 1 < facts.len() && received_at(last + 1, rows) == now {
            continue;
        }
        let state = State::of(&facts[..=last]);
        let mut records = [&state.other_runs[..], &[state.record]].concat();
        records.sort_unstable();
        for &event in shown.iter().filter(|event| records.binary_search(event).is_err()) {
            rows[row_indexes[event]].shown_until = now;
        }
        for &event in records.iter().filter(|event| shown.binary_search(event).is_err()) {
            let row = &mut rows[row_indexes[event]];
            row.shown_earlier.extend((row.shown_until != 0).then_some((row.shown_from, row.shown_until)));
            // Before the history begins, the most that can be said is that it had arrived.
            (row.shown_from, row.shown_until) =
                (if shown.is_empty() { row.received_at } else { now }, FOR_EVER);
        }
        shown = records;
        as_record.insert(state.record, state);
    }
    for state in as_record.into_values() {
        let approval = state.approval(facts).filter(|&event| event != state.record);
        let beside = approval.iter().chain(state.claims.iter().take(MAX_CLAIMS));
        let beside = beside
            .map(|&event| (rows[row_indexes[event]].log.clone(), rows[row_indexes[event]].leaf))
            .collect();
        let approval = approval.map(|event| rows[row_indexes[event]].clone());
        let record = &mut rows[row_indexes[state.record]];
        record.beside = beside;
        if let Some(ActionRow { approval_state, answered_by, covered_by, .. }) = approval {
            (record.approval_state, record.answered_by, record.covered_by) =
                (approval_state, answered_by, covered_by);
        }
    }
}

/// Format 1 keeps an approval in the payload.
fn approval_of(event: &Row) -> Option<Approval> {
    #[derive(Deserialize)]
    struct Payload {
        approval: Json,
    }
    if event.format == 1 {
        return serde_json::from_str::<Payload>(&event.payload).ok()?.approval.decode().ok();
    }
    Some(Approval {
        state: ApprovalState::named(&event.approval)?,
        approver: Some(event.approver.clone()),
        extended_from: Some(event.extended_from.clone()),
        ..Approval::default()
    })
}

#[cfg(test)]
#[path = "tests.rs"]
mod tests;
