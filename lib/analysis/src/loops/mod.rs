//! Repetition without new information, found one call at a time.
//!
//! The router runs a [`Detector`] for each trace as its guard, and a chain's loops come from replaying its
//! steps through the same rules. Each call costs O(1), and memory is bounded however long the trace runs.
//!
//! ```
//! use reach_analysis::loops::{Call, Detector, Reply};
//!
//! let mut detector = Detector::default();
//! let call = Call::new("order.get", Some(r#"{"id": 7}"#));
//! let reply = Reply::new(Some("no such order"), true);
//! assert!(detector.record(&call, reply, None).is_none());
//! assert!(detector.record(&call, reply, None).is_some(), "the second failure is warned of");
//! assert!(detector.check(&call, None).is_some(), "the third try is refused");
//! assert!(detector.check(&Call::new("order.get", Some(r#"{"id": 8}"#)), None).is_none());
//! ```

mod call;
mod circles;
mod recent;
mod repeats;
mod replay;

use std::time::Duration;

use reach_schemas::{LoopKind, Timestamp};

pub use call::{Call, Reply};
use circles::{Circles, Standing};
use repeats::Repeats;
pub(crate) use replay::find;

/// The limit under which an event records paced polling, in seconds, so that a replay has the guard's own budget.
pub const POLL_BUDGET: &str = "poll_budget_s";

/// A loop that the agent is in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    /// What kind.
    pub kind: LoopKind,
    /// What is happening and how to get out of it, written for a model.
    pub hint: String,
}

impl Finding {
    fn new(kind: LoopKind, consequence: &str) -> Self {
        let (fact, way_out) = match kind {
            LoopKind::Repeat => {
                ("This call keeps giving the same result", "Use that result, or change the call")
            }
            LoopKind::Cycle => ("The same calls keep giving the same results", "Take another approach"),
            LoopKind::SameError => {
                ("Each try gives the same error", "Fix what the error names, or report it")
            }
            LoopKind::Paging => ("The pages have wrapped round to ones already read", "Stop paging"),
            LoopKind::Delegation => {
                ("The work is being handed round the same agents", "Do it yourself, or report back")
            }
            LoopKind::Polling => (
                "Polling keeps giving the same answer",
                "Wait at least 5 seconds between polls, or report the delay if it has been long",
            ),
        };
        Self { kind, hint: format!("Loop: {fact}, so {consequence}. {way_out}.") }
    }
}

/// Watches the calls of one trace.
#[derive(Debug, Default)]
pub struct Detector {
    repeats: Repeats,
    circles: Circles,
}

impl Detector {
    /// A detector that lets paced polling go on for this long, in place of an hour.
    pub fn with_poll_budget(budget: Duration) -> Self {
        Self { repeats: Repeats::new(budget), circles: Circles::default() }
    }

    /// How long paced polling has gone on, if that is what the trace is doing.
    pub fn polled_for(&self) -> Option<Duration> {
        self.repeats.polled_for()
    }

    /// The user has said something new, which may be to try again. It ends any loop but one of delegation.
    pub fn note_user_message(&mut self) {
        self.repeats.end_stall();
    }

    /// Before a call: the loop for which it should be refused, if there is one.
    pub fn check(&mut self, call: &Call, now: Option<Timestamp>) -> Option<Finding> {
        let kind = match self.circles.enter(call) {
            Standing::Refused if call.is_refusable => LoopKind::Delegation,
            _ => self.repeats.check(call, now)?,
        };
        Some(Finding::new(kind, "this call was refused"))
    }

    /// After a call: the loop that its caller should be warned of, if there is one.
    ///
    /// Record each call once, however often it was retried, and leave out idempotent replays, calls that
    /// still await approval, and calls that [`check`](Self::check) refused.
    pub fn record(&mut self, call: &Call, reply: Reply, began: Option<Timestamp>) -> Option<Finding> {
        let repeated = self.repeats.record(call, reply, began);
        let kind = if self.circles.has_warned(call) { LoopKind::Delegation } else { repeated? };
        let consequence =
            if call.is_refusable { "a repeat will be refused" } else { "a repeat is unlikely to help" };
        Some(Finding::new(kind, consequence))
    }
}
