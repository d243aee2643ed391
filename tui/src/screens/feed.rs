//! Keeps one piece of a screen's data fresh, with at most one request for it under way.

use jiff::SignedDuration;
use reach_schemas::Timestamp;

use super::Context;
use crate::request::{Answer, Reply, Request, Ticket};

/// The least time between an answer and the next request.
const PAUSE: SignedDuration = SignedDuration::from_millis(700);
/// An event is announced when it is accepted, and can be read a moment later.
const SETTLING: SignedDuration = SignedDuration::from_secs(3);

#[derive(Debug, Default)]
pub(crate) struct Feed {
    pending: Option<Ticket>,
    asked_at: Timestamp,
    answered_at: Option<Timestamp>,
    changed_at: Option<Timestamp>,
    /// Whether what to ask for has changed since the last request.
    is_outdated: bool,
    /// Why the last request failed.
    pub(crate) failure: Option<String>,
}

impl Feed {
    /// The answer to any earlier request will be ignored.
    pub(crate) fn ask(&mut self, request: Request, context: &mut Context) {
        (self.pending, self.asked_at, self.is_outdated) = (Some(context.ask(request)), context.now, false);
    }

    /// The reply, if it is this feed's and a good one.
    pub(crate) fn take<'a>(
        &mut self,
        ticket: Ticket,
        answer: &'a Answer,
        context: &Context,
    ) -> Option<&'a Reply> {
        self.pending.take_if(|pending| *pending == ticket)?;
        self.answered_at = Some(context.now);
        self.failure = answer.as_ref().err().map(ToString::to_string);
        answer.as_ref().ok()
    }

    pub(crate) fn is_loading(&self) -> bool {
        self.pending.is_some()
    }

    pub(crate) fn is_first_load(&self) -> bool {
        self.answered_at.is_none()
    }

    /// What to ask for has changed, and may change again at the next key. It is due once nothing is under way.
    pub(crate) fn outdate(&mut self) {
        self.is_outdated = true;
    }

    pub(crate) fn awaits_request(&self) -> bool {
        self.is_outdated && !self.is_loading()
    }

    /// The data has changed at its source.
    pub(crate) fn touch(&mut self, context: &Context) {
        self.changed_at = Some(context.now);
    }

    /// Whether to ask again. A slow query rests for longer, so that watching never loads a server much.
    pub(crate) fn is_due(&self, context: &Context) -> bool {
        let Some(answered_at) = self.answered_at.filter(|_| !self.is_loading()) else { return false };
        let is_stale =
            self.changed_at.is_some_and(|changed| self.asked_at.duration_since(changed) < SETTLING);
        let rest = match self.failure {
            Some(_) if context.file.is_none() => SETTLING,
            _ if is_stale => PAUSE.max(answered_at.duration_since(self.asked_at).saturating_mul(3)),
            _ => return false,
        };
        context.now.duration_since(answered_at) >= rest
    }
}
