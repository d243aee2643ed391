//! The one rule that turns an action's events into its state. The debugger's chain and the collector's `actions`
//! table both call it, so they cannot disagree.
//!
//! 1. If a router reported on the action, only routers count. Otherwise the first sender to end it counts. What
//!    any other sender says is a claim, and changes nothing.
//! 2. An action can be tried more than once under its id. A try in which the tool may have run outranks any in
//!    which it did not, and a later try outranks an earlier one.
//! 3. Within a try, the furthest stage counts.
//!
//! The rule reads only what a leaf's envelope holds, so erasing a payload never changes a state.

use reach_schemas::approval::ApprovalState;
use reach_schemas::{Code, Effect, EventKind, Status};

/// What the rule reads of one event.
#[derive(Debug, Clone, Copy, Default)]
pub struct Facts<'a> {
    /// The name of the key that sent it.
    pub sender: &'a str,
    /// Whether that key could not `route`. The collector sets this and `sender`; the rest is the sender's word.
    pub is_claim: bool,
    /// The tool.
    pub tool: &'a str,
    /// What it records.
    pub kind: EventKind,
    /// What policy said.
    pub effect: Effect,
    /// How it ended.
    pub status: Status,
    /// Its code, if that is one of the router's.
    pub code: Option<Code>,
    /// Where its approval stood, if it has one that a router recorded.
    pub approval: Option<ApprovalState>,
    /// Whether it repeats an earlier outcome.
    pub is_replay: bool,
    /// When its try began, in nanoseconds since 1970.
    pub time: Option<i128>,
    /// Whether it names its source, as a router's own records do and the spans that it exports do not.
    pub has_source: bool,
    /// Its number at its source.
    pub seq: Option<u64>,
}

/// An action's state. Events are named by their place in the list that was given.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct State {
    /// The event that is the action's record.
    pub record: usize,
    /// How the action stands.
    pub status: Status,
    /// Why, if that is one of the router's codes.
    pub code: Option<Code>,
    /// The events that led up to the record, earliest stage first.
    pub leading_up: Vec<usize>,
    /// The events of other tries, and endings that the record replaced.
    pub other_tries: Vec<usize>,
    /// Those of `other_tries` that the audit shows as records of their own: a router ran the tool or may have, denied
    /// the call, or called another tool under the same id.
    pub other_runs: Vec<usize>,
    /// The events of the senders that do not count.
    pub claims: Vec<usize>,
}

impl State {
    /// The state of the action with these events, which are in order of arrival and hold no resends.
    pub fn of(events: &[Facts<'_>]) -> Self {
        let mut state = if events.len() > 1 { Self::ranking(events) } else { Self::default() };
        if let Some(record) = events.get(state.record) {
            (state.status, state.code) = record.outcome();
        }
        state
    }

    /// The event that holds the action's approval.
    pub fn approval(&self, events: &[Facts<'_>]) -> Option<usize> {
        let furthest_first = [self.record].into_iter().chain(self.leading_up.iter().rev().copied());
        furthest_first
            .into_iter()
            .find(|&place| events.get(place).is_some_and(|event| event.approval.is_some()))
    }

    fn ranking(events: &[Facts<'_>]) -> Self {
        let counts = is_trusted_among(events);
        let (counted, claims): (Vec<_>, Vec<_>) =
            (0..events.len()).partition(|&place| counts(&events[place]));
        let timeline = Timeline::of(counted.iter().map(|&place| &events[place]));
        let mut ranked: Vec<_> =
            counted.into_iter().map(|place| (timeline.rank(&events[place]), place)).collect();
        ranked.sort_unstable();
        let Some((top, record)) = ranked.pop() else { return Self::default() };

        // Whatever waited up to this time belongs to a try that has ended.
        let endings = ranked.iter().filter(|(rank, _)| rank.stage.is_ending() && rank.time < top.time);
        let last_earlier_ending = endings.map(|(rank, _)| rank.time).max();
        let mut state = Self { record, claims, ..Self::default() };
        for (number, &(rank, place)) in ranked.iter().enumerate() {
            let leads_up = match rank.stage {
                Stage::Aside => true,
                Stage::Waiting | Stage::Answered => Some(rank.time) > last_earlier_ending,
                stage => !stage.is_ending() && stage != Stage::Replay && rank.run == top.run,
            };
            if leads_up { &mut state.leading_up } else { &mut state.other_tries }.push(place);

            let event = &events[place];
            let next = ranked.get(number + 1).map_or(top, |&(next, _)| next);
            // A router that has crashed may record an ending twice.
            let ends_its_try = (next.run, next.time) != (rank.run, rank.time);
            let is_another_call = event.effect == Effect::Deny || event.tool != events[record].tool;
            let stands_alone = match rank.stage {
                stage if stage.is_ending() && is_another_call => ends_its_try,
                Stage::Finished => {
                    event.status == Status::Success && (ends_its_try || events[record].status != event.status)
                }
                Stage::Started | Stage::Accepted | Stage::Unknown => next.run != rank.run,
                _ => false,
            };
            state.other_runs.extend((stands_alone && event.has_source && !event.is_claim).then_some(place));
        }
        state
    }
}

impl Facts<'_> {
    /// How an action stands whose record is this event.
    pub fn outcome(&self) -> (Status, Option<Code>) {
        let is_refused = matches!(self.approval, Some(ApprovalState::Rejected | ApprovalState::Expired));
        match self.kind {
            EventKind::Started => (Status::Error, Some(Code::OutcomeUnknown)),
            EventKind::Approval if is_refused => (Status::Error, Some(Code::ApprovalRejected)),
            EventKind::Approval if self.status != Status::Error => (Status::Pending, None),
            _ => (self.status, self.code),
        }
    }

    /// Whether it is about a tool call, unlike a model's turn or a span that only shares the call's id.
    pub fn is_of_a_call(&self) -> bool {
        matches!(self.kind, EventKind::Call | EventKind::Started | EventKind::Approval)
    }

    /// Whether it says that the call was refused, and so did not run.
    pub fn is_refusal(&self) -> bool {
        self.stage() == Stage::Refused
    }

    /// The stage, as far as the event alone tells it.
    fn stage(&self) -> Stage {
        match (self.kind, self.code) {
            _ if !self.is_of_a_call() => Stage::Aside,
            (EventKind::Approval, _) => Stage::Answered,
            (EventKind::Started, _) => Stage::Started,
            _ if self.is_replay => Stage::Replay,
            (_, Some(Code::ApprovalRequired)) => Stage::Waiting,
            (_, Some(Code::Ok)) if self.status == Status::Pending => Stage::Accepted,
            _ if self.status == Status::Pending => Stage::Waiting,
            (_, Some(Code::OutcomeUnknown)) => Stage::Unknown,
            (_, Some(Code::Ok | Code::Timeout | Code::UpstreamError)) => Stage::Finished,
            (_, None) if self.effect != Effect::Deny => Stage::Finished,
            _ if self.status == Status::Success => Stage::Finished,
            _ => Stage::Refused,
        }
    }
}

/// Returns a test of whether an event's sender is trusted to report the action's state.
fn is_trusted_among<'a>(events: &[Facts<'a>]) -> impl Fn(&Facts<'_>) -> bool + use<'a> {
    let has_router = events.iter().any(|event| !event.is_claim && event.is_of_a_call());
    let first_to_end = events.iter().find(|event| event.stage().is_ending()).map(|event| event.sender);
    move |event| match has_router {
        true => !event.is_claim,
        false => first_to_end.is_none_or(|sender| sender == event.sender),
    }
}

/// How far a try had got when an event was written. From `Started` on, the tool may have run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    /// A span that only goes with a call, such as that of its approval, never says how the call ended.
    Aside,
    Replay,
    Waiting,
    Answered,
    Refused,
    Started,
    /// It started, and then ended with a refusal's code, as when the tool itself says "too many requests".
    Stopped,
    Accepted,
    Unknown,
    Finished,
}

impl Stage {
    fn is_ending(self) -> bool {
        matches!(self, Self::Refused | Self::Stopped | Self::Finished)
    }
}

/// The highest is the action's record. Fields compare in order, and of equals the last to arrive wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_first_hand: bool,
    /// Which time the tool was run; `None` if it was not.
    run: Option<usize>,
    /// Orders the tries that ran nothing.
    time_unless_run: Option<i128>,
    stage: Stage,
    /// False for a span or a model's turn that is still open, which its ended version replaces.
    is_closed: bool,
    /// A router's own record says more than the span that it exported for the same call.
    has_source: bool,
    time: Option<i128>,
    seq: Option<u64>,
}

/// When an action's tries began. If any event has no time, they are all taken as one try.
struct Timeline {
    is_timed: bool,
    /// The time and number of each `started`, in order.
    starts: Vec<(Option<i128>, Option<u64>)>,
    /// The time of each request for approval, in order.
    requests: Vec<Option<i128>>,
}

impl Timeline {
    fn of<'a>(events: impl Iterator<Item = &'a Facts<'a>> + Clone) -> Self {
        let is_timed = events.clone().filter(|event| event.is_of_a_call()).all(|event| event.time.is_some());
        let at = |stage| events.clone().filter(move |event| event.stage() == stage);
        let time = |event: &Facts<'_>| event.time.filter(|_| is_timed);
        let mut starts: Vec<_> = at(Stage::Started).map(|event| (time(event), event.seq)).collect();
        let mut requests: Vec<_> = at(Stage::Waiting).map(time).collect();
        starts.sort_unstable();
        starts.dedup_by_key(|&mut (time, _)| time);
        requests.sort_unstable();
        Self { is_timed, starts, requests }
    }

    fn rank(&self, event: &Facts<'_>) -> Rank {
        let mut time = event.time.filter(|_| self.is_timed);
        let starts_so_far = self.starts.partition_point(|&(start, _)| start <= time);
        let latest_start = starts_so_far.checked_sub(1).map(|last| self.starts[last]);
        let follows_own_start = latest_start.is_some_and(|(start, seq)| match seq.zip(event.seq) {
            Some((seq_of_start, seq)) => start == time && seq > seq_of_start,
            None => start == time && self.is_timed,
        });
        let is_plainly_pending = event.code.is_none() && event.effect != Effect::Approve;
        let stage = match event.stage() {
            Stage::Refused if follows_own_start => Stage::Stopped,
            Stage::Waiting if latest_start.is_some() && is_plainly_pending => Stage::Accepted,
            stage => stage,
        };
        if stage == Stage::Answered {
            // An answer is timed when it was given, and belongs to the latest request before that.
            let requests_so_far = self.requests.partition_point(|&request| request <= time);
            time = requests_so_far.checked_sub(1).and_then(|last| self.requests[last]);
        }
        // A sender may time `started` a moment after the call that it belongs to. Only a failure can precede it.
        let is_failure = stage == Stage::Finished && event.status == Status::Error;
        let run = if is_failure { starts_so_far } else { starts_so_far.max(self.starts.len().min(1)) };
        let run = (stage >= Stage::Started).then_some(run);
        Rank {
            is_first_hand: stage > Stage::Replay,
            run,
            time_unless_run: time.filter(|_| run.is_none() && stage > Stage::Replay),
            stage,
            is_closed: stage != Stage::Aside || event.status != Status::Pending,
            has_source: event.has_source,
            time,
            seq: event.seq,
        }
    }
}
