//! Calls that bring nothing new.
//!
//! A call makes *progress* when it succeeds with a result that it has not had before. The calls from one
//! piece of progress to the next are a *stall*, and a call *echoes* when its stall has already had that same
//! call and result, or that same error. Enough echoes raise the alarm, and from then on the stall's
//! fruitless calls are refused. Any progress ends the stall, and a call not yet tried in it always runs.
//!
//! Pauses are measured from the start of one try to the start of the next, so time spent in a call counts.

use std::time::Duration;

use jiff::SignedDuration;
use reach_schemas::{LoopKind, Timestamp};

use super::recent::Recent;
use super::{Call, Reply};
use crate::fingerprint::mix;

const DEFAULT_POLL_BUDGET: Duration = Duration::from_secs(3600);
/// The pause that makes asking again a poll, when the answer was "not yet".
const POLL_PAUSE: SignedDuration = SignedDuration::from_secs(5);
/// The same for any other answer, for each call in between: longer than a model takes to think.
const IDLE_PAUSE: SignedDuration = SignedDuration::from_secs(30);
/// The pause after which a refused read is let through once. It doubles each time.
const FIRST_PROBE_PAUSE: SignedDuration = SignedDuration::from_secs(2);
/// Coming back to a question once or twice after a long break is not polling.
const POLLS_BEFORE_BUDGET: u32 = 3;

/// How many calls without progress a stall needs before it can count as a loop.
const BASE_THRESHOLD: u32 = 2;
/// The threshold rises by one for every this many calls that made progress.
const PROGRESS_PER_BONUS: u64 = 8;
/// The most that progress can add to the threshold.
const MAX_PROGRESS_BONUS: u64 = 2;
/// What is added to the threshold while the replies invite a retry.
const RETRY_BONUS: u32 = 4;

/// The last time that a call was made.
#[derive(Debug, Clone, Copy)]
struct Tried {
    stall: u64,
    position: u64,
    /// When it was last made, even if it was refused.
    asked_at: Option<Timestamp>,
    /// When it was last let through.
    ran_at: Option<Timestamp>,
    /// How often in this stall it was let through in spite of the alarm.
    probes: u32,
    reply: Reply,
    fruitless: bool,
    /// Whether the try now running came after a pause.
    paced: bool,
}

impl Tried {
    fn is_due_a_probe(&self, now: Option<Timestamp>) -> bool {
        let pause = FIRST_PROBE_PAUSE.saturating_mul(2_i32.saturating_pow(self.probes));
        now.zip(self.ran_at).is_some_and(|(now, ran_at)| now.duration_since(ran_at) >= pause)
    }
}

/// The stalls in which an exchange or an error was first and last seen.
#[derive(Debug, Clone, Copy)]
struct Seen {
    first: u64,
    last: u64,
}

#[derive(Debug, Default)]
struct Stall {
    fruitless: u32,
    echoes: u32,
    /// The first call that brought a known result, to compare the others with.
    sample: Option<Call>,
    mixes_tools: bool,
    mixes_agents: bool,
    alarm: Option<LoopKind>,
    polls: u32,
    polling_since: Option<Timestamp>,
    /// How long paced polling had gone on at the last poll.
    polled_for: Option<Duration>,
    is_overdue: bool,
}

#[derive(Debug)]
pub(super) struct Repeats {
    poll_budget: Duration,
    /// Calls recorded so far.
    position: u64,
    /// Those that made progress, which also numbers the stalls.
    progress: u64,
    stall: Stall,
    calls: Recent<Tried>,
    exchanges: Recent<Seen>,
    errors: Recent<Seen>,
}

impl Default for Repeats {
    fn default() -> Self {
        Self::new(DEFAULT_POLL_BUDGET)
    }
}

impl Repeats {
    pub(super) fn new(poll_budget: Duration) -> Self {
        Self {
            poll_budget,
            position: 0,
            progress: 0,
            stall: Stall::default(),
            calls: Recent::default(),
            exchanges: Recent::default(),
            errors: Recent::default(),
        }
    }

    /// The number of the present stall.
    pub(super) fn stall(&self) -> u64 {
        self.progress
    }

    pub(super) fn end_stall(&mut self) {
        self.progress += 1;
        self.stall = Stall::default();
    }

    pub(super) fn polled_for(&self) -> Option<Duration> {
        self.stall.polled_for
    }

    pub(super) fn check(&mut self, call: &Call, now: Option<Timestamp>) -> Option<LoopKind> {
        let key = call.key()?;
        let mut tried = self.calls.get(key)?;
        tried.paced = self.has_paused(&tried, now);
        let is_excused = tried.paced && !self.stall.is_overdue;
        let is_looping = tried.stall == self.progress && tried.fruitless && !is_excused;
        let mut refusal = self.stall.alarm.filter(|_| is_looping && call.is_refusable);
        // Something other than the agent may have changed the answer. Polling has had its hour to find out.
        if refusal.is_some() && call.is_read && !self.stall.is_overdue && tried.is_due_a_probe(now) {
            (refusal, tried.ran_at, tried.probes) = (None, now, tried.probes.saturating_add(1));
        }
        if refusal.is_some() {
            // Hammering at a refusal is not a pause.
            tried.asked_at = now;
        }
        self.calls.insert(key, tried);
        refusal
    }

    pub(super) fn record(&mut self, call: &Call, reply: Reply, began: Option<Timestamp>) -> Option<LoopKind> {
        self.position += 1;
        let key = call.key();
        let exchange = key.map(|key| mix(key, reply.hash));
        let fruitless =
            reply.failed || exchange.is_some_and(|exchange| self.exchanges.get(exchange).is_some());
        if !fruitless {
            self.end_stall();
        }
        let (key, stall) = (key?, self.progress);
        let before = self.calls.get(key);
        let probes = before.filter(|before| before.stall == stall).map_or(0, |before| before.probes);
        let (position, asked_at, ran_at) = (self.position, began, began);
        self.calls
            .insert(key, Tried { stall, position, asked_at, ran_at, probes, reply, fruitless, paced: false });
        let exchange = note(&mut self.exchanges, exchange?, stall);
        if !fruitless {
            return None;
        }
        if let Some(before) = before.filter(|before| before.paced && exchange.is_some()) {
            return self.record_poll(before.asked_at, began);
        }

        let repeats_call = exchange.is_some_and(|seen| seen.last == stall);
        let repeats_error = reply.failed
            && reply.has_text
            && note(&mut self.errors, reply.hash, stall).is_some_and(|seen| seen.last == stall);
        self.stall.fruitless = self.stall.fruitless.saturating_add(1);
        if exchange.is_some() {
            let sample = *self.stall.sample.get_or_insert(*call);
            self.stall.mixes_tools |= sample.tool != call.tool;
            self.stall.mixes_agents |= sample.agent != call.agent;
        }
        if !repeats_call && !repeats_error {
            return None;
        }
        // Batch work repeats its routine calls for each item, so one echo of those proves little.
        let has_come_full_circle = exchange.is_some_and(|seen| seen.first == stall);
        self.stall.echoes = self.stall.echoes.saturating_add(if has_come_full_circle { 2 } else { 1 });
        if self.stall.alarm.is_none()
            && self.stall.echoes >= 2
            && self.stall.fruitless >= self.stall_threshold(reply)
        {
            let period = before.filter(|_| repeats_call).map(|before| self.position - before.position);
            self.stall.alarm = Some(self.kind(call, reply, period));
        }
        self.stall.alarm
    }

    /// A paced poll is no waste, and forgives the calls around it, until the time budget is spent.
    fn record_poll(&mut self, previous: Option<Timestamp>, began: Option<Timestamp>) -> Option<LoopKind> {
        let polls = self.stall.polls.saturating_add(1);
        let polling_since = self.stall.polling_since.or(previous);
        let waited =
            began.zip(polling_since).and_then(|(end, start)| end.duration_since(start).try_into().ok());
        let is_overdue =
            polls >= POLLS_BEFORE_BUDGET && waited.is_some_and(|waited: Duration| waited > self.poll_budget);
        let alarm = is_overdue.then_some(LoopKind::Polling);
        self.stall =
            Stall { polls, polling_since, polled_for: waited, is_overdue, alarm, ..Stall::default() };
        alarm
    }

    fn has_paused(&self, tried: &Tried, now: Option<Timestamp>) -> bool {
        let Some((now, asked_at)) = now.zip(tried.asked_at) else { return false };
        let pause = now.duration_since(asked_at);
        if tried.reply.invites_retry && !tried.reply.failed {
            return pause >= POLL_PAUSE;
        }
        let gaps = i32::try_from(self.position - tried.position + 1).unwrap_or(i32::MAX);
        pause >= IDLE_PAUSE.saturating_mul(gaps)
    }

    fn stall_threshold(&self, reply: Reply) -> u32 {
        let earned = (self.progress / PROGRESS_PER_BONUS).min(MAX_PROGRESS_BONUS) as u32;
        BASE_THRESHOLD + earned + if reply.invites_retry { RETRY_BONUS } else { 0 }
    }

    fn kind(&self, call: &Call, reply: Reply, period: Option<u64>) -> LoopKind {
        match period {
            None => LoopKind::SameError,
            Some(_) if reply.invites_retry && !reply.failed && !self.stall.mixes_tools => LoopKind::Polling,
            Some(1) => LoopKind::Repeat,
            Some(_) if self.stall.mixes_agents => LoopKind::Delegation,
            Some(_) if call.turns_pages && !self.stall.mixes_tools => LoopKind::Paging,
            Some(_) => LoopKind::Cycle,
        }
    }
}

/// Notes that `key` was seen in this stall, and returns when it had been seen before.
fn note(sightings: &mut Recent<Seen>, key: u64, stall: u64) -> Option<Seen> {
    let before = sightings.get(key);
    sightings.insert(key, Seen { first: before.map_or(stall, |seen| seen.first), last: stall });
    before
}
