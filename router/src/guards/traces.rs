//! What recent traces have done: their loop detectors, their counts of calls, and how deep each call lies.

use std::time::Duration;

use parking_lot::Mutex;
use reach_analysis::loops::Detector;

use super::{Recent, key_of};

const MAX_TRACES: usize = 20_000;
const MAX_ACTIONS: usize = 100_000;

pub(crate) struct Trace {
    pub(crate) detector: Detector,
    pub(crate) calls: u64,
    /// The hash of what the user last said.
    user_said: Option<u64>,
}

impl Trace {
    /// Returns whether these words are new, in which case they end any loop.
    pub(crate) fn hear(&mut self, user_said: &str) -> bool {
        let hash = key_of(user_said);
        let is_new = self.user_said.replace(hash) != Some(hash);
        if is_new {
            self.detector.note_user_message();
        }
        is_new
    }
}

#[derive(Default)]
struct SeenAction {
    depth: u32,
    reusable_by: Option<u64>,
}

pub(crate) struct Traces {
    traces: Mutex<Recent<Box<Trace>>>,
    actions: Mutex<Recent<SeenAction>>,
    poll_budget: Duration,
}

impl Traces {
    pub(crate) fn new(poll_budget: Duration) -> Self {
        Self { traces: Recent::new(MAX_TRACES).into(), actions: Recent::new(MAX_ACTIONS).into(), poll_budget }
    }

    pub(crate) fn with<T>(&self, key: u64, work: impl FnOnce(&mut Trace) -> T) -> T {
        let new = || {
            Box::new(Trace {
                detector: Detector::with_poll_budget(self.poll_budget),
                calls: 0,
                user_said: None,
            })
        };
        work(self.traces.lock().entry(key, new))
    }

    /// Gives a call this id, if no recent call had it, or only this agent's own call that was turned back.
    /// Of calls that race for one id, one gets it.
    pub(crate) fn take_id(&self, action_id: &str, agent: &str) -> bool {
        let (mut actions, key) = (self.actions.lock(), key_of(action_id));
        let is_free = actions.get(key).is_none_or(|seen| seen.reusable_by == Some(key_of(agent)));
        if is_free {
            *actions.entry(key, SeenAction::default) = SeenAction::default();
        }
        is_free
    }

    /// Lets an agent send a refused call again under the same id.
    pub(crate) fn allow_reuse(&self, action_id: &str, agent: &str) {
        self.actions.lock().entry(key_of(action_id), SeenAction::default).reusable_by = Some(key_of(agent));
    }

    /// Notes a call, and returns how many calls stand above it. A parent that is not known counts as a root.
    pub(crate) fn descend(&self, action_id: &str, parent_id: Option<&str>) -> u32 {
        let mut actions = self.actions.lock();
        let depth = parent_id
            .map_or(0, |parent| actions.entry(key_of(parent), SeenAction::default).depth.saturating_add(1));
        *actions.entry(key_of(action_id), SeenAction::default) = SeenAction { depth, reusable_by: None };
        depth
    }
}
