//! The outcomes that this gateway sent last, so that a read or a refusal, which has no row, can be asked for again.

use bytes::Bytes;
use http::StatusCode;
use parking_lot::Mutex;

use crate::Caller;
use crate::guards::{Recent, key_of};

const MAX_OUTCOMES: usize = 2000;
const MAX_OUTCOME_BYTES: usize = 16 << 10;

#[derive(Default)]
struct Answer {
    user: String,
    status: StatusCode,
    body: Bytes,
}

pub(crate) struct Answered(Mutex<Recent<Answer>>);

impl Default for Answered {
    fn default() -> Self {
        Self(Recent::new(MAX_OUTCOMES).into())
    }
}

impl Answered {
    pub(super) fn keep(&self, agent: &str, user: String, action_id: &str, status: StatusCode, body: &Bytes) {
        if body.len() <= MAX_OUTCOME_BYTES {
            let answer = Answer { user, status, body: body.clone() };
            *self.0.lock().entry(key_of((agent, action_id)), Answer::default) = answer;
        }
    }

    pub(super) fn find(&self, caller: &Caller, action_id: &str) -> Option<(StatusCode, Bytes)> {
        let answers = self.0.lock();
        let answer = answers.get(key_of((caller.agent.as_str(), action_id)))?;
        caller.covers(&answer.user).then(|| (answer.status, answer.body.clone()))
    }

    pub(crate) fn forget_all(&self) {
        *self.0.lock() = Recent::new(MAX_OUTCOMES);
    }
}
